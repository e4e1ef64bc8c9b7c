"""Where a person who checks a model's mask should look first."""

from dataclasses import dataclass

import numpy as np

from ..imaging.volume import Grid, Volume

_MOST_SLICES = 3
# On thin slices the three most doubtful would be neighbours, and show the same thing.
_SHARE_APART = 1 / 12
_LEAST_DOUBT_ML = 0.01


@dataclass(frozen=True)
class DoubtfulSlice:
    index: int
    """Along the file's own head-to-foot axis, from 0."""
    position: list[float]
    """The centre of the doubt on it, in LPS millimetres."""
    doubt_ml: float
    """How much of it the model expects to have labelled wrongly."""


def doubtful_slices(chance_of_error: Volume, length: int, stored: Grid) -> list[DoubtfulSlice]:
    """The worst first. The volume is in axial order, and the organ spans `length` of its slices."""
    grid, chances = chance_of_error.grid, chance_of_error.array
    totals = chances.sum((1, 2), dtype=float) * grid.voxel_ml
    ends = stored.indices(grid.positions(np.array([[0, 0, 0], [1, 0, 0]])))
    stored_axis = int(np.abs(ends[1] - ends[0]).argmax())
    chosen: dict[int, DoubtfulSlice] = {}
    for at in np.argsort(-totals, kind="stable"):
        if len(chosen) == _MOST_SLICES or totals[at] < _LEAST_DOUBT_ML:
            break
        if all(abs(at - other) >= _SHARE_APART * length for other in chosen):
            profiles = chances[at].sum(1), chances[at].sum(0)
            position = grid.positions(np.array([at, *(np.average(range(len(one)), weights=one) for one in profiles)]))
            index = round(stored.indices(position)[stored_axis])
            chosen[at] = DoubtfulSlice(index, position.round(2).tolist(), round(float(totals[at]), 3))
    return list(chosen.values())
