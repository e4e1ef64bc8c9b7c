"""U-Nets that others trained with torch, run on ONNX Runtime."""
