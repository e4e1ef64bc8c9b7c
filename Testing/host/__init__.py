"""A stand-in for desktop Slicer: real MRML and real Qt widgets, behind PythonQt's rules."""
