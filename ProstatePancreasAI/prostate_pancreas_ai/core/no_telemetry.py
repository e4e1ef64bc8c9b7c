"""Importing this switches off what our libraries would report, or write down about the computer.

They read these as they are imported, and MONAI imports ONNX Runtime by itself, so the package imports this first.
"""

import os

os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
)
