"""The pancreas slice by slice, with no coarse view. Models trained by releases up to 0.2.0 run this way."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ...core.progress import Progress, silent
from ...imaging.intensity import window
from ...imaging.resample import Lattice
from ...imaging.volume import bounding_box, whole_box
from ...models.runner import Model, class_probabilities
from ...pipelines.base import Pipeline, Request
from ...pipelines.masks import expected_dice, strongest_component
from ...pipelines.pancreas.search import (
    CONTEXT_MM,
    SLAB_MM,
    Limits,
    doubted,
    nothing_found,
    one_organ,
    search_extent,
    size_doubt,
    slab_of,
)
from ...pipelines.prediction import Prediction
from .slices import across_slices, network_lattice

_PIXELS_PER_RUN = 400_000
# The second look at the organ: other sizes and contrast gains, whose agreement is our confidence.
_VIEWS = ((1.0, 1.0), (0.85, 1.15), (1.15, 0.9), (0.93, 0.85), (1.07, 1.25))


@dataclass(frozen=True)
class Settings(Limits):
    hu_window: list[float]
    pixel_mm: float
    slice_mm: float
    """Thinner slices are averaged to this."""
    min_mean_hu: float


def _predict(
    hu: np.ndarray, lattice: Lattice, model: Model, gain: float = 1, progress: Progress = silent
) -> np.ndarray:
    low, high = model.card.settings(Settings).hu_window
    probability = np.empty(lattice.shape, np.float32)
    count = max(1, _PIXELS_PER_RUN // probability[0].size)
    for first in range(0, len(probability), count):
        progress(0.6 * first / len(probability), "Searching the slices")
        slab = slab_of(lattice, first, count)
        near = slab.reach(hu.shape)
        inside = Lattice(slab.start - [part.start for part in near], slab.step, slab.shape)
        # The training slices were clipped before they were scaled, so the order is the same here.
        stack = inside.sample(np.clip(hu[near], low, high).astype(np.float32) - low) * gain + low
        probability[first : first + count] = 1 - class_probabilities(model, window(stack, low, high))[0]
    return probability


def _views(hu: np.ndarray, lattice: Lattice, model: Model, progress: Progress) -> np.ndarray:
    """The probability on `lattice` under each of _VIEWS."""
    whole = whole_box(lattice.shape)
    centre, size = lattice.extent(whole)
    answers = []
    for index, (zoom, gain) in enumerate(_VIEWS):
        progress(0.6 + 0.4 * index / len(_VIEWS), "Outlining the pancreas")
        view = network_lattice(centre, size, lattice.shape[0], lattice.step[1:] * zoom)
        relative = Lattice((view.start - lattice.start) / lattice.step, view.step / lattice.step, view.shape)
        answers.append(relative.paste(_predict(hu, view, model, gain), whole))
    return np.stack(answers)


class SliceSearch(Pipeline):
    cost = 9.0

    def predict(self, request: Request) -> Prediction:
        scan = request.scan
        threshold = self.threshold(request)
        settings = self.card.settings(Settings)
        hu = scan.array
        spacing = scan.grid.spacing
        centre, size = search_extent(request, settings)
        is_thin = spacing[0] < 0.7 * settings.slice_mm
        slices = round(size[0] * spacing[0] / settings.slice_mm) if is_thin else round(size[0])
        search = network_lattice(centre, size, max(slices, 1), settings.pixel_mm / spacing[1:])
        sample_mm = search.step * spacing

        def permitted(lattice: Lattice) -> np.ndarray | float:
            return 1.0 if request.region is None else lattice.sample_part(request.region, scan.grid)

        rough = across_slices(_predict(hu, search, self.model, progress=request.progress), sample_mm[0])
        rough *= permitted(search)
        seed = bounding_box(strongest_component(rough, 0.4))
        if seed is None:
            raise nothing_found(request)
        # The first look may have caught only the head or the tail; the second covers where the rest can be.
        reach = np.ceil(np.array([21, CONTEXT_MM, 2 * CONTEXT_MM]) / sample_mm).astype(int)
        around = tuple(
            slice(max(part.start - extra, 0), min(part.stop + extra, count))
            for part, extra, count in zip(seed, reach, search.shape, strict=True)
        )
        close = network_lattice(*search.extent(around), around[0].stop - around[0].start, search.step[1:])
        views = _views(hu, close, self.model, request.progress)
        probability = across_slices(views.mean(0), sample_mm[0]) * permitted(close)
        organ = one_organ(probability, threshold, sample_mm, is_slab=size[0] * spacing[0] < SLAB_MM)
        if not organ.any():
            raise nothing_found(request)
        nearby = ndimage.binary_dilation(organ, iterations=3)
        kept = bounding_box(nearby) or ()
        box = close.part(kept).reach(hu.shape)
        pancreas = close.paste(probability * (organ | (nearby & (probability <= threshold))), box)
        return Prediction(scan.grid, box, {"pancreas": pancreas}, confidence=expected_dice(probability * nearby, organ))

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        scan = request.scan
        settings = self.card.settings(Settings)
        mask = prediction.foreground > self.threshold(request)
        doubt = size_doubt(mask, prediction.box, request, settings)
        if doubt is None and not request.vouched:
            if (density := float(np.median(scan.array[prediction.box][mask]))) < settings.min_mean_hu:
                doubt = f"the best candidate measures {density:.0f} HU, darker than the glands that the model knows"
            elif (prediction.confidence or 0) < settings.min_confidence:
                doubt = f"the model's confidence is only {prediction.confidence:.2f}"
        return doubted(replace(prediction, masks={"pancreas": mask}), doubt, request)
