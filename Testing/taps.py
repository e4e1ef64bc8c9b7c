"""The ONNX model inside the TAPS wheel, described by a model.json. For tests and benchmarks only."""

import json
import subprocess

from Testing.helpers import BIN

# The Makefile puts TAPS here, with MONAI 1.5. MONAI 1.6 undoes the scan's z-score on TAPS's logits too, which moves
# its threshold by an amount that depends on the scan.
PACKAGES = BIN.parent / "taps"

CARD = {
    "format_version": 1,
    "organ": "prostate",
    "labels": ["background", "Prostate"],
    "threshold": 0.55,
    "preprocessing": {
        "axes": "RAS",
        "spacing_mm": [0.8, 0.8, 3.0],
        "intensity": ["z-score-nonzero"],
        "window": [128, 128, 32],
        "foreground_margin": 5,
        "smoothing_voxels": 2.5,
    },
}


def taps_folder(folder):
    folder.mkdir()
    (folder / "model_v1.onnx").symlink_to(PACKAGES / "taps/resources/model_v1.onnx")
    (folder / "model.json").write_text(json.dumps(CARD))
    return folder


def taps_command(scan, output):
    return "env", f"PYTHONPATH={PACKAGES}", PACKAGES / "bin/taps", "segment", scan, output, "--device", "cpu", "--exact"


def run_taps(scan, output):
    subprocess.run(taps_command(scan, output), check=True, capture_output=True)
    return output
