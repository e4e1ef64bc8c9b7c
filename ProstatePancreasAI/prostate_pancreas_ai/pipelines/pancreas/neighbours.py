"""The vessels and the gut around the pancreas, from the further outputs of the network that outlines it."""

import numpy as np

from ...anatomy.structures import NEIGHBOURS
from ...imaging.resample import Lattice
from ...imaging.segments import Mask
from ...imaging.volume import Grid, bounding_box
from ..base import Pipeline, Request
from ..volumes import slab_probabilities
from .coarse_to_fine import Settings, lattice_within
from .search import moved, nearby_pieces, trunk, windowed

_BELOW_MM, _ABOVE_MM = 180, 260
"""From the gland's middle: past the aorta's fork, and to its arch."""
_LONGEST_GAP_MM = 40
_CERTAIN = 255


def _outline(levels: np.ndarray, lattice: Lattice, grid: Grid) -> Mask:
    is_likely = levels > _CERTAIN / 2
    around = bounding_box(is_likely)
    if around is None:
        return Mask.union([])
    is_kept = np.zeros_like(is_likely)
    is_kept[around] = nearby_pieces(levels[around], _CERTAIN / 2, lattice.step * grid.spacing, _LONGEST_GAP_MM)
    kept = bounding_box(is_kept, 1) or ()
    part = lattice.part(kept)
    box = part.reach(grid.shape)
    return Mask.of(part.paste(levels[kept] * (is_kept == is_likely)[kept], box) > _CERTAIN / 2, box)


def _levels(pipeline: Pipeline, request: Request, lattice: Lattice) -> np.ndarray:
    """Each neighbour's probability, in a byte."""
    hu = windowed(request.scan.array, lattice, pipeline.card.settings(Settings).hu_window)
    slabs = slab_probabilities(pipeline.model, hu[None], NEIGHBOURS)
    return np.concatenate([(_CERTAIN * slab).astype(np.uint8) for slab in slabs], 1)


def find_neighbours(pipeline: Pipeline, request: Request, gland: Mask) -> dict[str, Mask]:
    """On the scan's grid. They overlap neither each other nor the gland. One that the scan does not show is empty."""
    grid, settings = request.scan.grid, pipeline.card.settings(Settings)
    request.progress(0.0, "Outlining the neighbours")
    centre, size = trunk(request)
    size[0] = (_BELOW_MM + _ABOVE_MM) / grid.spacing[0]
    centre[0] = (gland.box[0].start + gland.box[0].stop + (_ABOVE_MM - _BELOW_MM) / grid.spacing[0]) / 2
    fine, coarse = (
        lattice_within(request, centre, size, scale * np.array(settings.spacing_mm))
        for scale in (1, settings.locate_scale)
    )
    masks = {}
    views = _levels(pipeline, request, fine), _levels(pipeline, request, coarse)
    for name, close, wide in zip(NEIGHBOURS, *views, strict=True):
        # The wide view tells the stomach from bowel better, but loses what is thin.
        levels = (close + moved(wide, coarse, fine)) / 2 if name == "stomach" else close
        mask = _outline(levels, fine, grid)
        masks[name] = Mask.of(mask.voxels & ~gland.over(mask.box), mask.box)
    return masks
