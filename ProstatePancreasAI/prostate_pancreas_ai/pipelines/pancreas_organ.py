"""Find the pancreas slice by slice, then keep the one body that holds together across slices."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..core.errors import InputError, NoConfidentResult
from ..core.progress import Progress, silent
from ..imaging.intensity import window
from ..imaging.resample import Lattice
from ..imaging.segments import box_shape
from ..imaging.volume import bounding_box
from ..models.runner import Model, class_probabilities
from .base import Pipeline, Request
from .masks import components, expected_dice, strongest_component
from .prediction import Prediction

_PIXELS_PER_RUN = 400_000
_SOFT_TISSUE_HU = 15
_CONTEXT_MM = 45
_SLAB_MM = 60
# The second look at the organ: other sizes and contrast gains, whose agreement is our confidence.
_VIEWS = ((1.0, 1.0), (0.85, 1.15), (1.15, 0.9), (0.93, 0.85), (1.07, 1.25))


@dataclass(frozen=True)
class Settings:
    hu_window: list[float]
    pixel_mm: float
    slice_mm: float
    """Thinner slices are averaged to this."""
    min_ml: float
    max_ml: float
    max_height_mm: float
    min_confidence: float
    min_mean_hu: float
    min_trunk_mm: float


def _declined(reason: str, request: Request) -> NoConfidentResult:
    advice = (
        "If this is a contrast-enhanced abdominal CT, limit the search with an ROI around the pancreas."
        if request.region is None
        else "Check that this is a contrast-enhanced abdominal CT, and that the box holds the whole pancreas."
    )
    return NoConfidentResult(f"No plausible pancreas was found: {reason}. {advice}")


def _lattice(centre: np.ndarray, size: np.ndarray, slices: int, step_in_plane: np.ndarray) -> Lattice:
    height, width = (int(max(96, 16 * np.ceil(pixels / 16))) for pixels in size[1:] / step_in_plane)
    return Lattice.around(centre, np.array([size[0] / slices, *step_in_plane]), (slices, height, width))


def _slab(lattice: Lattice, first: int, count: int) -> Lattice:
    start = lattice.start + np.array([first * lattice.step[0], 0, 0])
    return Lattice(start, lattice.step, (min(count, lattice.shape[0] - first), *lattice.shape[1:]))


def _predict(
    hu: np.ndarray, lattice: Lattice, model: Model, gain: float = 1, progress: Progress = silent
) -> np.ndarray:
    low, high = model.card.settings(Settings).hu_window
    probability = np.empty(lattice.shape, np.float32)
    count = max(1, _PIXELS_PER_RUN // probability[0].size)
    for first in range(0, len(probability), count):
        progress(0.6 * first / len(probability), "Searching the slices")
        slab = _slab(lattice, first, count)
        near = slab.reach(hu.shape)
        inside = Lattice(slab.start - [part.start for part in near], slab.step, slab.shape)
        # The training slices were clipped before they were scaled, so the order is the same here.
        stack = inside.sample(np.clip(hu[near], low, high).astype(np.float32) - low) * gain + low
        probability[first : first + count] = 1 - class_probabilities(model, window(stack, low, high))[0]
    return probability


def _views(hu: np.ndarray, lattice: Lattice, model: Model, progress: Progress) -> np.ndarray:
    """The probability on `lattice` under each of _VIEWS."""
    whole = tuple(slice(0, size) for size in lattice.shape)
    centre, size = lattice.extent(whole)
    answers = []
    for index, (zoom, gain) in enumerate(_VIEWS):
        progress(0.6 + 0.4 * index / len(_VIEWS), "Outlining the pancreas")
        view = _lattice(centre, size, lattice.shape[0], lattice.step[1:] * zoom)
        relative = Lattice((view.start - lattice.start) / lattice.step, view.step / lattice.step, view.shape)
        answers.append(relative.paste(_predict(hu, view, model, gain), whole))
    return np.stack(answers)


def _trunk(request: Request) -> Lattice:
    """The body's extent, from a thinned copy and without the table."""
    hu, spacing = request.scan.array, request.scan.grid.spacing
    stride = np.maximum(np.array([6, 4, 4]) // spacing, 1).astype(int)
    stride[0] = min(stride[0], max(len(hu) // 8, 1))
    thinned = hu[:: stride[0], :: stride[1], :: stride[2]]
    solid = ndimage.binary_opening(thinned > -200, np.ones((1, 3, 3))) & (thinned > _SOFT_TISSUE_HU)
    box = bounding_box(solid, 2)
    if box is None:
        raise _declined("the scan shows no soft tissue", request)
    centre, size = Lattice(np.zeros(3), stride.astype(float), thinned.shape).extent(box)
    centre[0], size[0] = (len(hu) - 1) / 2, len(hu)
    return Lattice.around(centre, np.ones(3), tuple(int(pixels) for pixels in size))


def slice_probability(hu: np.ndarray, pixel_mm: float, model: Model) -> np.ndarray:
    """One slice on its own, with the views that a scan gets but no help from its neighbours."""
    size = np.array([1, *hu.shape])
    step = np.full(2, model.card.settings(Settings).pixel_mm / pixel_mm)
    centre, size = Lattice(np.zeros(3), np.ones(3), tuple(size)).extent(bounding_box(hu[None] > _SOFT_TISSUE_HU) or ())
    lattice = _lattice(centre, size, 1, step)
    return lattice.paste(
        _views(hu[None], lattice, model, silent).mean(0), tuple(map(slice, (0, 0, 0), (1, *hu.shape)))
    )[0]


def _across_slices(probability: np.ndarray, slice_mm: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(probability, 2.0 / slice_mm, axis=0, mode="nearest")


def _one_organ(probability: np.ndarray, threshold: float, spacing: np.ndarray, is_slab: bool) -> np.ndarray:
    """The strongest body, with the sizeable pieces that a thin neck, or the slab's edge, has cut off from it."""
    mask = probability > threshold
    main = strongest_component(probability, threshold)
    if not main.any():
        return main
    regions = components(mask)
    strength = np.bincount(regions[mask], probability[mask] - threshold)
    distance_mm = ndimage.distance_transform_edt(~main, spacing)
    near = np.unique(regions[mask & (distance_mm < (90 if is_slab else 25))])
    return np.isin(regions, near[strength[near] > 0.08 * strength.max()])


def _search_extent(request: Request, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The centre and size, in voxels, of the trunk or of the region with its surroundings."""
    grid, spacing = request.scan.grid, request.scan.grid.spacing
    if spacing[1:].max() > 3.5:
        raise InputError(
            f"The axial pixels measure {spacing[1:].max():.1f} mm, which is too coarse. Give the axial CT."
        )
    trunk = _trunk(request)
    centre, size = trunk.extent(tuple(slice(0, count) for count in trunk.shape))
    if (size * spacing)[1:].max() > 1000:
        raise InputError("The body is more than a metre wide, so the pixel spacing must be wrong. Export it again.")
    if request.region is not None:
        corners = grid.indices(request.region.grid.corners())
        return corners.mean(0), np.ptp(corners, axis=0) + np.array([0, 2, 2]) * _CONTEXT_MM / spacing
    if (width_mm := size[2] * spacing[2]) < settings.min_trunk_mm:
        raise _declined(f"the body is {width_mm:.0f} mm wide, like a head, a limb or a cropped scan", request)
    return centre, size


class SliceSearch(Pipeline):
    cost = 9.0

    def predict(self, request: Request) -> Prediction:
        scan, threshold, settings = request.scan, self.threshold(request), self.card.settings(Settings)
        hu, spacing = scan.array, scan.grid.spacing
        centre, size = _search_extent(request, settings)
        is_thin = spacing[0] < 0.7 * settings.slice_mm
        slices = round(size[0] * spacing[0] / settings.slice_mm) if is_thin else round(size[0])
        search = _lattice(centre, size, max(slices, 1), settings.pixel_mm / spacing[1:])
        sample_mm = search.step * spacing

        def permitted(lattice: Lattice) -> np.ndarray | float:
            return 1.0 if request.region is None else lattice.sample_part(request.region, scan.grid)

        rough = _across_slices(_predict(hu, search, self.model, progress=request.progress), sample_mm[0])
        rough *= permitted(search)
        seed = bounding_box(strongest_component(rough, 0.4))
        if seed is None:
            raise _declined("nothing in the scan looks like one", request)
        # The first look may have caught only the head or the tail; the second covers where the rest can be.
        reach = np.ceil(np.array([21, _CONTEXT_MM, 2 * _CONTEXT_MM]) / sample_mm).astype(int)
        around = tuple(
            slice(max(part.start - extra, 0), min(part.stop + extra, count))
            for part, extra, count in zip(seed, reach, search.shape, strict=True)
        )
        close = _lattice(*search.extent(around), around[0].stop - around[0].start, search.step[1:])
        views = _views(hu, close, self.model, request.progress)
        probability = _across_slices(views.mean(0), sample_mm[0]) * permitted(close)
        organ = _one_organ(probability, threshold, sample_mm, is_slab=size[0] * spacing[0] < _SLAB_MM)
        if not organ.any():
            raise _declined("nothing in the scan looks like one", request)
        nearby = ndimage.binary_dilation(organ, iterations=3)
        kept = bounding_box(nearby) or ()
        box = Lattice.around(close.extent(kept)[0], close.step, box_shape(kept)).reach(hu.shape)
        pancreas = close.paste(probability * (organ | (nearby & (probability <= threshold))), box)
        return Prediction(scan.grid, box, {"pancreas": pancreas}, confidence=expected_dice(probability * nearby, organ))

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        scan, settings, slices = request.scan, self.card.settings(Settings), prediction.box[0]
        mask = prediction.foreground > self.threshold(request)
        millilitres, slice_mm = mask.sum() * scan.grid.voxel_ml, scan.grid.spacing[0]
        height_mm = mask.any((1, 2)).sum() * slice_mm
        reaches_end = (slices.start == 0 and mask[0].any()) or (slices.stop == len(scan.array) and mask[-1].any())
        is_partial = reaches_end or request.region is not None or len(scan.array) * slice_mm < _SLAB_MM
        # Where only part of the organ can be seen, ask for a plausible area on each slice instead.
        least_ml = min(settings.min_ml, 0.1 * height_mm) if is_partial else settings.min_ml
        if not mask.any() or not least_ml <= millilitres <= settings.max_ml:
            raise _declined(f"the best candidate measures {millilitres:.1f} ml", request)
        if height_mm > settings.max_height_mm:
            raise _declined(f"the best candidate is {height_mm:.0f} mm tall", request)
        if request.vouched:
            return replace(prediction, masks={"pancreas": mask})
        if (density := float(np.median(scan.array[prediction.box][mask]))) < settings.min_mean_hu:
            reason = f"the best candidate measures {density:.0f} HU, darker than the glands that the model knows"
            raise _declined(reason, request)
        if (prediction.confidence or 0) < settings.min_confidence:
            raise _declined(f"the model's confidence is only {prediction.confidence:.2f}", request)
        return replace(prediction, masks={"pancreas": mask})
