"""The autoencoder that turns each voxel's signals into tissue maps."""

from collections.abc import Sequence

import numpy as np

from ...imaging.volume import Volume
from ..base import Mapper, Request
from ..prediction import Prediction
from .signal import MAPS

_VOXELS_PER_RUN = 50_000


def voxel_signals(frames: Sequence[Volume], inside: np.ndarray) -> np.ndarray:
    """A row for each voxel, relative to the first frame."""
    return np.column_stack([frame.array[inside].clip(0) / frames[0].array[inside] for frame in frames])


def as_maps(parameters: np.ndarray, region: Volume) -> Prediction:
    """`parameters` has a row for each voxel of the region."""
    maps = {name: region.with_array(np.zeros(region.array.shape, np.float32)) for name in MAPS}
    for name, column in MAPS.items():
        maps[name].array[region.array] = parameters[:, column]
    return Prediction(region.grid, maps=maps)


class TissueSignals(Mapper):
    """The scans are the frames of the card's protocol, and the region covers their whole grid."""

    def predict(self, request: Request) -> Prediction:
        signals = voxel_signals(request.scans, request.organ.array).clip(0, 1.5)
        runs = (signals[at : at + _VOXELS_PER_RUN] for at in range(0, len(signals), _VOXELS_PER_RUN))
        return as_maps(np.concatenate([self.model.run(some)[0] for some in runs]), request.organ)
