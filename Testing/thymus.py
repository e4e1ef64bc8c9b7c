"""A phantom and a model for structures that the source never names."""

import json

import numpy as np

from Testing.helpers import box, save
from Testing.tiny_onnx import write_linear_network

SHAPE = (20, 40, 40)
LEFT = box((4, 12), (10, 20), (5, 15), shape=SHAPE)
RIGHT = box((4, 12), (10, 20), (22, 30), shape=SHAPE)
THYMUS = LEFT + RIGHT
NODE = box((14, 18), (25, 30), (10, 15), shape=SHAPE)
SPACING = (1, 1, 2)
VOXEL_ML = 0.002


def model_for(folder, organ="thymus", labels=("Thymus", "Sentinel node"), inputs=("scan",), **settings):
    """The first label wins from 150, and the second from 250."""
    write_linear_network(folder / "net.onnx", range(3), [0, -150, -400])
    steps = {"axes": "RAS", "spacing_mm": [None] * 3, "intensity": [], "window": [32, 32, 16]} | settings
    card = {"format_version": 1, "organ": organ, "labels": ["background", *labels], "inputs": inputs}
    (folder / "model.json").write_text(json.dumps(card | {"preprocessing": steps}))
    return folder


def scan_at(path, first=THYMUS, second=NODE):
    values = 100 + 100.0 * first + 200.0 * second
    values[0, 0, 0] = 0
    return save(values.astype(np.float32), path, SPACING)
