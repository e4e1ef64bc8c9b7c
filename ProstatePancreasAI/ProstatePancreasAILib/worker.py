"""The child process: worker.py PACKAGES_FOLDER ARGUMENTS... runs `ppai ARGUMENTS...`. It never imports slicer."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # The private packages must come before Slicer's own NumPy and SimpleITK.
    sys.path[:1] = [*filter(None, [sys.argv.pop(1)]), str(Path(__file__).resolve().parents[1])]
    # Slicer's launcher sets this, and its ITK plugins do not fit the private SimpleITK.
    os.environ.pop("ITK_AUTOLOAD_PATH", None)

    from prostate_pancreas_ai.cli import run

    run()
