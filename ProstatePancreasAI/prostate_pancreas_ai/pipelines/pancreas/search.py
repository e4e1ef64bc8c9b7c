"""What every search for the pancreas shares: where to look, which pieces to keep, and when to decline."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ...core.errors import InputError, NoConfidentResult
from ...imaging.intensity import window
from ...imaging.resample import Lattice
from ...imaging.volume import Box, bounding_box, whole_box
from ..base import Request
from ..masks import components, expected_dice
from ..prediction import Prediction

CONTEXT_MM = 45
SLAB_MM = 60
"""A scan shorter than this cannot hold a whole pancreas."""
FAINTEST = 0.1
"""Under this probability, nothing has been found."""
_AIR_HU, _SOFT_TISSUE_HU, _UNENHANCED_HU, _BONE_HU = -200, 15, 55, 400
_VOXELS_PER_SLAB = 4_000_000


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
    flag = "" if request.anyway else " Use --anyway for the model's best draft."
    return NoConfidentResult(f"No plausible pancreas was found: {reason}. {advice}{flag}")


def nothing_found(request: Request) -> NoConfidentResult:
    return declined("nothing in the scan looks like one", request)


def doubted(prediction: Prediction, reason: str | None, request: Request) -> Prediction:
    """With a reason for doubt, the scan is declined, unless the user wants the draft anyway."""
    if reason is None:
        return prediction
    if not request.anyway or not prediction.whole.any():
        raise declined(reason, request)
    return replace(prediction, is_doubtful=True).noting(f"This draft is doubtful: {reason}. Check every slice.")


def with_contrast_note(prediction: Prediction, gland_hu: float) -> Prediction:
    note = "The gland takes up little or no contrast agent, and on such a scan most tumors cannot be seen."
    return prediction.noting(note) if gland_hu < _UNENHANCED_HU else prediction


def slab_of(lattice: Lattice, first: int, count: int) -> Lattice:
    start = lattice.start + np.array([first * lattice.step[0], 0, 0])
    return Lattice(start, lattice.step, (min(count, lattice.shape[0] - first), *lattice.shape[1:]))


def windowed(hu: np.ndarray, lattice: Lattice, hu_window: list[float]) -> np.ndarray:
    """The scan at the lattice's samples. It is read in slabs, so that a scan of any length needs little memory."""
    # Three slices in each sample leave little noise, so more are not read.
    stride = max(int(lattice.step[0] / 2.5), 1)
    hu, scale = hu[::stride], np.array([stride, 1, 1])
    lattice = Lattice(lattice.start / scale, lattice.step / scale, lattice.shape)
    pictures = np.empty(lattice.shape, np.float32)
    count = max(int(_VOXELS_PER_SLAB / hu[0].size / lattice.step[0]), 1)
    for first in range(0, len(pictures), count):
        slab = slab_of(lattice, first, count)
        # Skipping slices may have dropped the last ones.
        slab.start[0] -= max(slab.start[0] + slab.step[0] * (slab.shape[0] - 1) - len(hu) + 0.6, 0)
        near = slab.reach(hu.shape)
        inside = Lattice(slab.start - [part.start for part in near], slab.step, slab.shape)
        above_air = np.clip(hu[near], _AIR_HU, _BONE_HU, dtype=np.float32) - _AIR_HU
        pictures[first : first + count] = window(inside.sample(above_air) + _AIR_HU, *hu_window)
    return pictures


def moved(values: np.ndarray, source: Lattice, target: Lattice) -> np.ndarray:
    relative = Lattice((source.start - target.start) / target.step, source.step / target.step, source.shape)
    return relative.paste(values, whole_box(target.shape))


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    return float(2 * np.minimum(first, second).sum() / max(first.sum() + second.sum(), 1e-9))


def trunk(request: Request) -> tuple[np.ndarray, np.ndarray]:
    """The body's centre and size in voxels, from a thinned copy and without the table."""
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
    return centre, size


def _width_doubt(trunk_mm: np.ndarray, limits: Limits) -> str | None:
    is_narrow = trunk_mm[2] < limits.min_trunk_mm
    return f"the body is {trunk_mm[2]:.0f} mm wide, like a head, a limb or a cropped scan" if is_narrow else None


def search_extent(request: Request, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """The centre and size, in voxels, of the trunk or of the region with its surroundings."""
    grid, spacing = request.scan.grid, request.scan.grid.spacing
    if spacing[1:].max() > 3.5:
        raise InputError(
            f"The axial pixels measure {spacing[1:].max():.1f} mm, which is too coarse. Give the axial CT."
        )
    centre, size = trunk(request)
    if (size * spacing)[1:].max() > 1000:
        raise InputError("The body is more than a metre wide, so the pixel spacing must be wrong. Export it again.")
    if request.region is not None:
        corners = grid.indices(request.region.grid.corners())
        return corners.mean(0), np.ptp(corners, axis=0) + np.array([0, 2, 2]) * CONTEXT_MM / spacing
    if not request.anyway and (doubt := _width_doubt(size * spacing, limits)):
        raise declined(doubt, request)
    return centre, size


def one_organ(probability: np.ndarray, threshold: float, spacing: np.ndarray, is_slab: bool) -> np.ndarray:
    """The strongest body, with the sizeable pieces that a thin neck, or the slab's edge, has cut off from it."""
    return nearby_pieces(probability, threshold, spacing, 90 if is_slab else 25)


def nearby_pieces(probability: np.ndarray, threshold: float, spacing: np.ndarray, reach_mm: float) -> np.ndarray:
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
    is_near = ndimage.distance_transform_edt(~main[box], spacing) < reach_mm
    return np.isin(regions, np.unique(regions[box][pieces[box] & is_near]))


def _reachable(threshold: float, probability: np.ndarray, request: Request) -> float:
    return min(threshold, float(probability.max()) / 2) if request.anyway else threshold


def around_organ(
    probability: np.ndarray, lattice: Lattice, request: Request, threshold: float, is_slab: bool
) -> tuple[np.ndarray, Box]:
    """The samples in and beside the organ, and the box of the scan that they cover."""
    grid = request.scan.grid
    # Well under the threshold, so that another member of an ensemble can still carry a doubtful part.
    low = 0.6 * _reachable(min(threshold, 0.5), probability, request)
    organ = one_organ(probability, low, lattice.step * grid.spacing, is_slab)
    if not organ.any():
        raise nothing_found(request)
    nearby = ndimage.binary_dilation(organ, iterations=3)
    kept = bounding_box(nearby) or ()
    return nearby, lattice.part(kept).reach(grid.shape)


def size_doubt(mask: np.ndarray, box: Box, request: Request, limits: Limits) -> str | None:
    grid = request.scan.grid
    if request.anyway and request.region is None and (doubt := _width_doubt(trunk(request)[1] * grid.spacing, limits)):
        return doubt
    millilitres, slice_mm = mask.sum() * grid.voxel_ml, grid.spacing[0]
    height_mm = mask.any((1, 2)).sum() * slice_mm
    reaches_end = (box[0].start == 0 and mask[0].any()) or (box[0].stop == grid.shape[0] and mask[-1].any())
    is_partial = reaches_end or request.region is not None or grid.shape[0] * slice_mm < SLAB_MM
    # Where only part of the organ can be seen, ask for a plausible area on each slice instead.
    least_ml = min(limits.min_ml, 0.1 * height_mm) if is_partial else limits.min_ml
    if not mask.any() or not least_ml <= millilitres <= limits.max_ml:
        return f"the best candidate measures {millilitres:.1f} ml"
    return f"the best candidate is {height_mm:.0f} mm tall" if height_mm > limits.max_height_mm else None


def judged(
    prediction: Prediction, request: Request, limits: Limits, threshold: float, confidence_line: list[float]
) -> Prediction:
    """With its mask, and with the network's certainty turned into the Dice to expect."""
    grid, probability = prediction.grid, prediction.foreground
    is_slab = grid.shape[0] * grid.spacing[0] < SLAB_MM
    mask = one_organ(probability, _reachable(threshold, probability, request), grid.spacing, is_slab)
    # Members that are each sure, but of different things, leave a doubtful mean.
    certainty = min(prediction.confidence or 0, expected_dice(probability, probability > 0.5))
    confidence = float(np.clip(np.polyval(confidence_line, certainty), 0, 1))
    doubt = size_doubt(mask, prediction.box, request, limits)
    if confidence < limits.min_confidence and not request.vouched:
        doubt = doubt or f"the model expects a Dice of only {confidence:.2f}"
    return doubted(replace(prediction, masks={"pancreas": mask}, confidence=confidence), doubt, request)
