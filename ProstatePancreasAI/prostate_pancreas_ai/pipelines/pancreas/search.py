"""What every search for the pancreas shares: where to look, which pieces to keep, and when to decline."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.errors import InputError, NoConfidentResult
from ...imaging.resample import Lattice
from ...imaging.volume import Box, bounding_box, whole_box
from ..base import Request
from ..masks import components

CONTEXT_MM = 45
SLAB_MM = 60
"""A scan shorter than this cannot hold a whole pancreas."""
_SOFT_TISSUE_HU = 15


@dataclass(frozen=True)
class Limits:
    min_ml: float
    max_ml: float
    max_height_mm: float
    min_confidence: float
    min_trunk_mm: float


def declined(reason: str, request: Request) -> NoConfidentResult:
    advice = (
        "If this is an abdominal CT, limit the search with an ROI around the pancreas."
        if request.region is None
        else "Check that this is an abdominal CT, and that the box holds the whole pancreas."
    )
    return NoConfidentResult(f"No plausible pancreas was found: {reason}. {advice}")


def network_lattice(centre: np.ndarray, size: np.ndarray, slices: int, step_in_plane: np.ndarray) -> Lattice:
    height, width = (int(max(96, 16 * np.ceil(pixels / 16))) for pixels in size[1:] / step_in_plane)
    return Lattice.around(centre, np.array([size[0] / slices, *step_in_plane]), (slices, height, width))


def slab_of(lattice: Lattice, first: int, count: int) -> Lattice:
    start = lattice.start + np.array([first * lattice.step[0], 0, 0])
    return Lattice(start, lattice.step, (min(count, lattice.shape[0] - first), *lattice.shape[1:]))


def _trunk(request: Request) -> Lattice:
    """The body's extent, from a thinned copy and without the table."""
    hu, spacing = request.scan.array, request.scan.grid.spacing
    stride = np.maximum(np.array([6, 4, 4]) // spacing, 1).astype(int)
    stride[0] = min(stride[0], max(len(hu) // 8, 1))
    thinned = hu[:: stride[0], :: stride[1], :: stride[2]]
    solid = ndimage.binary_opening(thinned > -200, np.ones((1, 3, 3))) & (thinned > _SOFT_TISSUE_HU)
    box = bounding_box(solid, 2)
    if box is None:
        raise declined("the scan shows no soft tissue", request)
    centre, size = Lattice(np.zeros(3), stride.astype(float), thinned.shape).extent(box)
    centre[0], size[0] = (len(hu) - 1) / 2, len(hu)
    return Lattice.around(centre, np.ones(3), tuple(int(pixels) for pixels in size))


def search_extent(request: Request, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """The centre and size, in voxels, of the trunk or of the region with its surroundings."""
    grid, spacing = request.scan.grid, request.scan.grid.spacing
    if spacing[1:].max() > 3.5:
        raise InputError(
            f"The axial pixels measure {spacing[1:].max():.1f} mm, which is too coarse. Give the axial CT."
        )
    trunk = _trunk(request)
    centre, size = trunk.extent(whole_box(trunk.shape))
    if (size * spacing)[1:].max() > 1000:
        raise InputError("The body is more than a metre wide, so the pixel spacing must be wrong. Export it again.")
    if request.region is not None:
        corners = grid.indices(request.region.grid.corners())
        return corners.mean(0), np.ptp(corners, axis=0) + np.array([0, 2, 2]) * CONTEXT_MM / spacing
    if (width_mm := size[2] * spacing[2]) < limits.min_trunk_mm:
        raise declined(f"the body is {width_mm:.0f} mm wide, like a head, a limb or a cropped scan", request)
    return centre, size


def across_slices(probability: np.ndarray, slice_mm: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(probability, 2.0 / slice_mm, axis=0, mode="nearest")


def one_organ(probability: np.ndarray, threshold: float, spacing: np.ndarray, is_slab: bool) -> np.ndarray:
    """The strongest body, with the sizeable pieces that a thin neck, or the slab's edge, has cut off from it."""
    mask = probability > threshold
    if not mask.any():
        return mask
    regions = components(mask)
    strength = np.bincount(regions[mask], probability[mask] - threshold)
    sizeable, main = np.flatnonzero(strength > 0.08 * strength.max()), regions == strength.argmax()
    if len(sizeable) < 2:
        return main
    pieces = np.isin(regions, sizeable)
    box = bounding_box(pieces) or ()
    is_near = ndimage.distance_transform_edt(~main[box], spacing) < (90 if is_slab else 25)
    return np.isin(regions, np.unique(regions[box][pieces[box] & is_near]))


def check_size(mask: np.ndarray, box: Box, request: Request, limits: Limits) -> None:
    grid = request.scan.grid
    millilitres, slice_mm = mask.sum() * grid.voxel_ml, grid.spacing[0]
    height_mm = mask.any((1, 2)).sum() * slice_mm
    reaches_end = (box[0].start == 0 and mask[0].any()) or (box[0].stop == grid.shape[0] and mask[-1].any())
    is_partial = reaches_end or request.region is not None or grid.shape[0] * slice_mm < SLAB_MM
    # Where only part of the organ can be seen, ask for a plausible area on each slice instead.
    least_ml = min(limits.min_ml, 0.1 * height_mm) if is_partial else limits.min_ml
    if not mask.any() or not least_ml <= millilitres <= limits.max_ml:
        raise declined(f"the best candidate measures {millilitres:.1f} ml", request)
    if height_mm > limits.max_height_mm:
        raise declined(f"the best candidate is {height_mm:.0f} mm tall", request)
