"""SAM 2.1 on small crops: embed a picture once, then answer any number of prompts.

The graphs that we ship hold no weights. They are filled from the publisher's file on loading.
"""

import json
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from .device import Placement
from .hub import SAM
from .runner import OnnxGraph, gpu_provider

GRAPHS = Path(__file__).with_name("sam_graphs")
WEIGHT_SHAPES = "weight_shapes.json"
# Half the published size is four times quicker; at a quarter, pancreas Dice fell by 0.08.
SIZE = 512
# A click's label is 1 if it includes, and otherwise 0.
_FIRST_CORNER = 2
_SECOND_CORNER = 3
NOT_A_POINT = 4
# The publisher's test of a mask: how much of it is left when its threshold moves.
_STABILITY_STEP = 0.05
_LEAST_STABILITY = 0.98
Embedding = list[np.ndarray]


def _weights(path: Path, shapes: dict[str, list[int]]) -> dict[str, np.ndarray]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as stored:
            names = stored.keys()
            if any(name not in names or stored.get_slice(name).get_shape() != shapes[name] for name in shapes):
                raise InputError(f"{path.parent} holds another model than {SAM.name}. Give that model's folder.")
            return {name: stored.get_tensor(name).astype(np.float32, copy=False) for name in shapes}
    except (SafetensorError, OSError, TypeError) as error:
        raise InputError(f"{path} cannot be read ({error}). Copy it again.") from error


def _is_stable(logits: np.ndarray) -> bool:
    tight, loose = (int(np.count_nonzero(logits > level)) for level in (_STABILITY_STEP, -_STABILITY_STEP))
    return tight >= _LEAST_STABILITY * loose


class Sam:
    size = SIZE

    def __init__(self, folder: Path) -> None:
        self.placement = Placement(gpu_provider)
        shapes = json.loads((GRAPHS / WEIGHT_SHAPES).read_bytes())
        self._encoder, self._decoder = (
            OnnxGraph(GRAPHS / f"{name}.onnx", self.placement, _weights(folder / SAM.files[-1], shapes[name]))
            for name in ("encoder", "decoder")
        )

    def embed(self, picture: np.ndarray) -> Embedding:
        """`picture` is (size, size), from 0 to 1."""
        return self._encoder.run(picture.astype(np.float32))

    def decode(
        self,
        embedding: Embedding,
        box: np.ndarray | None,
        points: np.ndarray,
        include: list[bool],
        prior: np.ndarray | None,
    ) -> np.ndarray:
        """Logits at a quarter of the size. Positions are (row, column) in the picture."""
        corners, corner_labels = ([], []) if box is None else (list(box), [_FIRST_CORNER, _SECOND_CORNER])
        masks, quality = self._decoder.run(
            *embedding,
            np.array([*include, *corner_labels, NOT_A_POINT], np.int64),
            np.array([*points, *corners, (0, 0)], np.float32)[:, ::-1],
            np.zeros((SIZE // 4,) * 2, np.float32) if prior is None else prior.astype(np.float32),
            np.array([prior is not None]),
        )
        # A lone click can mean a part or the whole. The model offers three masks for that, after its usual one.
        ambiguous = box is None and prior is None and len(include) == 1
        chosen = 1 + quality[1:].argmax() if ambiguous or not _is_stable(masks[0]) else 0
        return masks[chosen].copy()
