"""Run a 3D network over a volume of any size, in slabs, so that its memory stays small."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..models.runner import Model

_MULTIPLE, _LEAST_SLICES = 8, 24
_VOXELS_PER_RUN = 1_500_000
_HALO_SLICES = 8


def _probabilities(model: Model, channels: np.ndarray, classes: list[int]) -> np.ndarray:
    """The border goes on to a size that the network takes, as it does in training."""
    shape = np.array(channels.shape[1:])
    missing = np.maximum(-shape % _MULTIPLE, _LEAST_SLICES - shape)
    before = missing // 2
    padded = np.pad(channels, [(0, 0), *zip(before, missing - before, strict=True)], "edge")
    logits = model.run(padded[None])[0][0]
    logits -= logits.max(3, keepdims=True)
    np.exp(logits, out=logits)
    packed = logits[:, :, :, classes] / logits.sum(3, keepdims=True)
    whole = np.empty((len(classes), *padded.shape[1:]), np.float32)
    for depth, row, column in np.ndindex(2, 2, 2):
        whole[:, depth::2, row::2, column::2] = packed[depth, row, column]
    return whole[:, *map(slice, before, before + shape)]


def slab_probabilities(model: Model, channels: np.ndarray, structures: Iterable[str]) -> Iterator[np.ndarray]:
    """For (channels, depth, height, width): each structure's probability, one run of slices after the other."""
    classes = [model.card.labels.index(structure) for structure in structures]
    slices = channels.shape[1]
    most = max(_VOXELS_PER_RUN // channels[0, 0].size, 6 * _HALO_SLICES)
    runs = 1 if slices <= most else int(np.ceil(slices / (most - 2 * _HALO_SLICES)))
    for own in np.array_split(np.arange(slices), runs):
        first = max(own[0] - _HALO_SLICES, 0)
        answer = _probabilities(model, channels[:, first : own[-1] + 1 + _HALO_SLICES], classes)
        yield answer[:, own[0] - first : own[-1] + 1 - first]


def probability_of(structure: str, model: Model, channels: np.ndarray) -> np.ndarray:
    return np.concatenate([slab[0] for slab in slab_probabilities(model, channels, [structure])])
