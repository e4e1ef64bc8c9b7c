"""Locate the gland in the whole field of view, then refine it in a window fitted to its size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..anatomy.targets import PROSTATE
from ..core.errors import InputError, NoConfidentResult
from ..imaging.intensity import standardise
from ..imaging.resample import Lattice
from ..imaging.volume import Volume, bounding_box
from ..models.runner import Model, class_probabilities
from .base import Pipeline, Request
from .joined import Ensemble
from .masks import strongest_component
from .prediction import Prediction
from .prostate_confidence import USUAL_FIT, Doubts, doubts_of, fitted_dice

_UNSURE = "the model is unsure of its best candidate"
_MAX_REFINEMENTS = 3
_MAX_LOCATE_SAMPLES = 2_000_000


@dataclass(frozen=True)
class Settings:
    slice_mm: float
    """Thinner slices than the model saw are averaged to this."""
    locate_mm: float
    refine_pixels: int
    refine_margin: float
    """The window's side over the gland's widest extent."""
    peripheral_weight: float
    """The network gives doubtful voxels to the larger zone too readily; this evens that out."""
    min_ml: float
    max_ml: float
    min_confidence: float
    """Of the Dice that the probabilities promise, before any fit."""
    min_agreement: float
    dice_fit: Sequence[float] = USUAL_FIT

    def window_mm(self, gland_mm: float) -> float:
        return max(70.0, min(self.refine_margin * gland_mm, gland_mm + 50))


def _no_gland(reason: str) -> NoConfidentResult:
    return NoConfidentResult(
        f"No plausible prostate was found: {reason}. Check that this is an axial T2 of the prostate."
    )


def _gland(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    gland = strongest_component(1 - probabilities[0], threshold)
    if not gland.any():
        raise _no_gland("nothing in the scan looks like one")
    return gland


def _locate(image: np.ndarray, whole: Lattice, model: Model) -> np.ndarray:
    stack = standardise(whole.sample(image))
    # A whole pelvis is taken in overlapping slabs, to bound the memory.
    depth = max(16, _MAX_LOCATE_SAMPLES // stack[0].size)
    halo = 4
    parts = []
    for start in range(0, len(stack), depth):
        first = max(start - halo, 0)
        answer = class_probabilities(model, stack[first : start + depth + halo])
        parts.append(answer[:1, start - first : start - first + depth])
    return np.concatenate(parts, 1)


def _window(lattice: Lattice, gland: np.ndarray, whole: Lattice, spacing: np.ndarray, settings: Settings) -> Lattice:
    centre, size = lattice.extent(bounding_box(gland) or ())
    pixel_mm = settings.window_mm((size * spacing)[1:].max()) / settings.refine_pixels
    middle = (centre[0] - whole.start[0]) / whole.step[0]
    half = size[0] / whole.step[0] / 2 + 4
    first = max(round(middle - half + 0.5), 0)
    last = min(round(middle + half - 0.5), whole.shape[0] - 1)
    centre[0] = whole.start[0] + whole.step[0] * (first + last) / 2
    step = np.array([whole.step[0], *(pixel_mm / spacing[1:])])
    return Lattice.around(centre, step, (last - first + 1, settings.refine_pixels, settings.refine_pixels))


def _settled(before: Lattice, after: Lattice) -> bool:
    shift = np.abs(after.start - before.start)[1:] / before.step[1:] / before.shape[1]
    return bool(shift.max() < 0.08 and abs(np.log(after.step[1] / before.step[1])) < 0.15)


def _positive(scan: Volume) -> np.ndarray:
    """Standardised scans have a negative background; the model takes zero for "not scanned"."""
    floor = np.percentile(scan.array[:, ::4, ::4], 5)
    return scan.array.astype(np.float32) - floor if floor < 0 else scan.array


def _overview(image: np.ndarray, spacing: np.ndarray, settings: Settings) -> Lattice:
    """Coarse samples over all that was scanned."""
    if spacing[1:].max() > 2.4:
        raise InputError(
            f"The axial pixels measure {spacing[2]:.1f} x {spacing[1]:.1f} mm, as in a sagittal or coronal scan. "
            "Give the axial T2."
        )
    scanned = bounding_box(image > 0)
    if scanned is None or scanned[0].stop - scanned[0].start < 3:
        raise InputError("The scan has fewer than 3 axial slices with signal. Give the whole axial T2 volume.")
    centre, size = Lattice(np.zeros(3), np.ones(3), image.shape).extent(scanned)
    is_thin = spacing[0] < 0.7 * settings.slice_mm
    slices = max(round(size[0] * spacing[0] / settings.slice_mm), 1) if is_thin else int(size[0])
    step = np.array([size[0] / slices, *(settings.locate_mm / spacing[1:])])
    height, width = (int(max(128, 16 * np.ceil(pixels / 16 - 0.25))) for pixels in (size / step)[1:])
    if max(height, width) * settings.locate_mm > 1000:
        raise InputError("The scan is more than a metre wide, so its pixel spacing must be wrong. Export it again.")
    return Lattice.around(centre, step, (slices, height, width))


def _close_view(request: Request, model: Model, settings: Settings) -> tuple[Lattice, np.ndarray, np.ndarray]:
    """A window that is fitted to the gland, the scan in it, and the network's answer to that."""
    scan = request.scan
    image = _positive(scan)
    spacing = scan.grid.spacing
    whole = _overview(image, spacing, settings)

    request.progress(0.0, "Locating the gland")
    background = _locate(image, whole, model)
    if request.region is not None:
        background = 1 - (1 - background) * whole.sample_part(request.region, scan.grid)
    window = _window(whole, _gland(background, 0.5), whole, spacing, settings)
    for attempt in range(1, _MAX_REFINEMENTS + 1):
        request.progress(0.2 + 0.1 * attempt, "Outlining the zones")
        stack = standardise(window.sample(image))
        answer = class_probabilities(model, stack)
        better = _window(window, _gland(answer, 0.5), whole, spacing, settings)
        if attempt == _MAX_REFINEMENTS or _settled(window, better):
            break
        window = better
    return window, stack, answer


class LocateThenRefine(Pipeline):
    """Draws both zones, or the gland alone if the network learned from whole-gland masks."""

    def check_labels(self) -> None:
        if self.card.labels != ["background", "gland"]:
            super().check_labels()

    def averaging(self, members: Sequence[Pipeline]) -> Pipeline | None:
        are_alike = all(
            isinstance(member, LocateThenRefine) and member.card.labels == self.card.labels for member in members
        )
        return _InOneWindow(self, members) if are_alike else None

    def predict(self, request: Request) -> Prediction:
        return self.outline(request, [self.model])[0]

    def outline(self, request: Request, models: Sequence[Model]) -> tuple[Prediction, Doubts]:
        """The mean of the networks' answers to the window that the first one finds, and to its mirror image."""
        settings = self.card.settings(Settings)
        window, stack, first = _close_view(request, models[0], settings)
        answers = []
        each_doubts = []
        for index, model in enumerate(models):
            request.progress(0.6 + 0.3 * index / len(models), "Checking the result")
            direct = class_probabilities(model, stack) if index else first
            mirrored = class_probabilities(model, stack[..., ::-1])[..., ::-1]
            answers.append((direct + mirrored) / 2)
            each_doubts.append(doubts_of(direct, mirrored))
        doubts = Doubts(*np.mean(each_doubts, 0))
        if 1 - doubts.mirrored < settings.min_agreement or 1 - doubts.vague < settings.min_confidence:
            raise _no_gland(_UNSURE)
        grid = request.scan.grid
        probabilities = np.mean(answers, 0)
        box = window.reach(grid.shape)
        parts = {name: window.paste(probabilities[self.card.labels.index(name)], box) for name in self.structures}
        return Prediction(grid, box, parts, confidence=fitted_dice(doubts, settings.dice_fit)), doubts

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        settings = self.card.settings(Settings)
        gland = strongest_component(prediction.foreground, self.threshold(request))
        millilitres = gland.sum() * prediction.grid.voxel_ml
        if not settings.min_ml <= millilitres <= settings.max_ml:
            raise _no_gland(f"the best candidate measures {millilitres:.1f} ml")
        if "gland" in prediction.probabilities:
            return replace(prediction, masks={"gland": gland})
        peripheral, central = (prediction.probabilities[zone] for zone in PROSTATE.parts)
        is_central = central > settings.peripheral_weight * peripheral
        return replace(prediction, masks={"peripheral_zone": gland & ~is_central, "central_gland": gland & is_central})


class _InOneWindow(Ensemble):
    """Networks that share the search for the gland, and go by the name and the settings of the ensemble's card."""

    judge: LocateThenRefine

    def predict(self, request: Request) -> Prediction:
        return self.judge.outline(request, [member.model for member in self.parts])[0]

    @property
    def identities(self) -> list[dict[str, str]]:
        whole, *others = super().identities
        return [whole | {"further_sha256": " ".join(other["sha256"] for other in others)}]
