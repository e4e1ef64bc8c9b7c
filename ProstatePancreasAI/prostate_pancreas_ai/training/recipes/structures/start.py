"""A network begins with another model's weights, though its channels and structures differ."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from ....models.catalogue import Entry
from ....networks.unet3d import UNet3d
from ...onnx_weights import load_onnx_weights
from ...volumes.loss import some_voxels
from ...volumes.recipe import Batches

_BATCHES = 3
_FIRST_LAYER = "stem.0.0.weight"


def _likeness(earlier: UNet3d, channels: int, batches: Batches, classes: int) -> np.ndarray:
    """For each new class, how much of each earlier structure the earlier network sees in it."""
    likeness = np.zeros((classes, earlier.classes - 1))
    for seed in range(_BATCHES):
        images, labels, _ = batches(np.random.default_rng(seed))
        with torch.no_grad():
            logits, labels = some_voxels(earlier.eval()(images[:, :channels]), labels)
        is_class = labels == torch.arange(classes)[:, None]
        likeness += (is_class.float() @ logits[:, 1:].softmax(1).transpose(1, 2)).sum(0).numpy()
    return likeness


def _outputs_to_copy(labels: Sequence[str], known: Sequence[str], likeness: np.ndarray) -> list[int]:
    """A new structure takes over the likeliest output that is free. From random weights it would learn far slower."""
    taken = {label: known.index(label) for label in labels if label in known}
    for label, scores in zip(labels, likeness, strict=True):
        ranked = 1 + np.argsort(-scores, kind="stable")
        taken.setdefault(label, int(min(ranked, key=list(taken.values()).count)))
    return [taken[label] for label in labels]


def start_from(origin: Entry, network: nn.Module, labels: Sequence[str], batches: Batches) -> None:
    """A further channel starts without a say."""
    known = origin.card.labels
    channels = len(origin.card.inputs)
    earlier = UNet3d(channels, len(known))
    load_onnx_weights(earlier, origin.folder / origin.card.weights)
    state = earlier.state_dict()
    first = torch.zeros_like(network.state_dict()[_FIRST_LAYER])
    first[:, :channels] = state[_FIRST_LAYER]
    state[_FIRST_LAYER] = first
    outputs = _outputs_to_copy(labels, known, _likeness(earlier, channels, batches, len(labels)))
    for name in ("head.weight", "head.bias"):
        state[name] = state[name].unflatten(0, (8, len(known)))[:, outputs].flatten(0, 1)
    # Of two copies of an output, the earlier structure keeps its place until the new one is learned.
    is_second = torch.tensor([output in outputs[:index] for index, output in enumerate(outputs)])
    state["head.bias"] = state["head.bias"] - is_second.float().repeat(8)
    network.load_state_dict(state)
