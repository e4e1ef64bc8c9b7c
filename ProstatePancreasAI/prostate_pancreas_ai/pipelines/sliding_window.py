"""Any network that maps a window of a scan to a score for each label, as its card describes it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from ..anatomy.targets import Target
from ..core.errors import InputError, NoConfidentResult, needs_extra
from ..core.progress import Progress, silent
from ..imaging.resample import resample
from ..imaging.segments import Mask
from ..imaging.volume import Box, Grid, Volume, bounding_box, turned_grid
from ..models.hub import HubModel
from ..models.meanings import channel_groups, declared_target
from ..models.runner import Model
from .base import Request
from .masks import components, expected_dice, sizeable_pieces, strongest_component
from .others import OthersPipeline, against_background, divided, load_once
from .prediction import Prediction

_MAX_SAMPLES = 400_000_000
_CONTEXT_MM = 20
_SMALLEST_CROP_MM = 100
_PRESET_ML = (1.0, 1000.0)


def _z_score(values: np.ndarray, where: Any = True) -> np.ndarray:
    mean = values.mean(where=where, dtype=float)
    deviation = values.std(where=where, dtype=float)
    return np.where(where, (values - np.float32(mean)) / np.float32(deviation or 1), values)


def _window(values: np.ndarray, low: float, high: float, bottom: float = 0, top: float = 1) -> np.ndarray:
    return (values.clip(low, high) - low) * ((top - bottom) / ((high - low) or 1)) + bottom


_INTENSITY: dict[str, Callable[..., np.ndarray]] = {
    "window": _window,
    "percentiles": lambda values, low, high: _window(values, *map(float, np.percentile(values, [low, high]))),
    "min-max": lambda values, bottom=0, top=1: _window(values, float(values.min()), float(values.max()), bottom, top),
    "z-score": lambda values: _z_score(values),
    "z-score-nonzero": lambda values: _z_score(values, values != 0),
    "standardise": lambda values, mean, deviation: (values - mean) / deviation,
}


@dataclass(frozen=True)
class Settings:
    """docs/other-models.md explains each entry."""

    axes: str
    spacing_mm: list[float | None]
    intensity: list[Any]
    window: list[int]
    overlap: float = 0.5
    weighting: str = "gaussian"
    padding: str = "constant"
    output: str = "logits"
    smoothing_voxels: float = 0
    centre_crop: float = 1
    foreground_margin: int | None = None
    largest_only: bool | None = None
    min_ml: float | None = None
    max_ml: float | None = None

    def __post_init__(self) -> None:
        lines = sorted("RLAPSI".find(letter) // 2 for letter in str(self.axes).upper())
        checks = {
            "axes must be three letters such as RAS": lines == [0, 1, 2],
            "spacing_mm must be three sizes above 0, or null": len(self.spacing_mm) == 3
            and all(size is None or size > 0 for size in self.spacing_mm),
            "window must be two or three whole numbers": len(self.window) in (2, 3)
            and all(isinstance(size, int) and 0 < size <= 2048 for size in self.window),
            "overlap must be from 0 to 0.9": 0 <= self.overlap <= 0.9,
            "foreground_margin must be from 0 to 100 voxels": self.foreground_margin in (None, *range(101)),
            "centre_crop must be above 0 and up to 1": 0 < self.centre_crop <= 1,
            "weighting must be gaussian or constant": self.weighting in ("gaussian", "constant"),
            "padding must be constant or edge": self.padding in ("constant", "edge"),
            "output must be logits or probabilities": self.output in ("logits", "probabilities"),
            f"intensity must list steps among {', '.join(_INTENSITY)}": all(s[0] in _INTENSITY for s in self._steps),
        }
        if problem := next((rule for rule, holds in checks.items() if not holds), None):
            raise TypeError(problem)
        self.scaled(np.arange(3, dtype=np.float32))

    @property
    def _steps(self) -> list[list[Any]]:
        return [step if isinstance(step, list) and step else [str(step)] for step in self.intensity]

    def scaled(self, values: np.ndarray) -> np.ndarray:
        for name, *numbers in self._steps:
            values = _INTENSITY[name](values, *numbers)
        return values.astype(np.float32, copy=False)


def _window_logits(model: Model, window: np.ndarray, settings: Settings, groups: list[list[int]]) -> np.ndarray:
    """Cut down to the groups at once, since a hundred channels of a whole CT would not fit in memory."""
    is_flat = len(settings.window) == 2
    answer = model.run(window[None, ..., 0] if is_flat else window[None])[0]
    labels = model.card.labels
    single = answer.shape[1:2] == (1,) and len(labels) == 2
    if answer.shape[2:] != tuple(settings.window) or not (single or answer.shape[1] == len(labels)):
        raise InputError(
            f"{model.card.name} answers a window of {settings.window} with the shape {list(answer.shape)}, and its "
            f"model.json lists {len(labels)} labels. List one for each channel, with the background."
        )
    scores = answer[0].astype(np.float32, copy=False)
    if single:
        scores = np.stack([1 - scores[0] if settings.output == "probabilities" else 0 * scores[0], scores[0]])
    best = np.stack([reduce(np.maximum, (scores[channel] for channel in group)) for group in groups])
    logits = np.log(best.clip(1e-7)) if settings.output == "probabilities" else best
    return logits.reshape(len(groups), *window.shape[1:])


def _windows(shape: tuple[int, ...], sizes: tuple[int, ...], overlap: float) -> list[Box]:
    """The last one on each axis ends at the volume's edge."""
    along_axes = []
    for size, length in zip(sizes, shape, strict=True):
        stride = max(int(size * (1 - overlap)), 1)
        starts = [*range(0, length - size, stride), length - size]
        along_axes.append([slice(start, start + size) for start in starts])
    return list(product(*along_axes))


def _window_weight(sizes: tuple[int, ...], weighting: str) -> np.ndarray:
    if weighting == "constant":
        return np.ones(sizes, np.float32)
    bells = []
    for size in sizes:
        from_centre = np.arange(size) - (size - 1) / 2
        deviation = size / 8
        bells.append(np.exp(-0.5 * (from_centre / deviation) ** 2))
    return reduce(np.multiply.outer, bells).clip(1e-3).astype(np.float32)


def stitched_logits(channels: np.ndarray, model: Model, target: Target, progress: Progress = silent) -> np.ndarray:
    settings = model.card.settings(Settings)
    groups = channel_groups(model.card.labels, target)
    if not groups[0]:
        raise InputError(f"The labels of {model.card.name} lack the background. List it, in its channel's place.")
    sizes = (*settings.window, 1)[:3]
    shape = np.array(channels.shape[1:])
    lacking = np.maximum(sizes - shape, 0)
    before = lacking // 2
    padded = np.pad(channels, [(0, 0), *zip(before, lacking - before, strict=True)], settings.padding)  # type: ignore[call-overload]
    weight = _window_weight(sizes, settings.weighting)
    total = np.zeros((len(groups), *padded.shape[1:]), np.float32)
    total_weight = np.zeros(padded.shape[1:], np.float32)
    windows = _windows(padded.shape[1:], sizes, settings.overlap)
    for index, box in enumerate(windows):
        progress(index / len(windows), f"Running {model.card.name}: window {index + 1} of {len(windows)}")
        total[:, *box] += weight * _window_logits(model, padded[:, *box], settings, groups)
        total_weight[box] += weight
    total /= total_weight
    if not np.isfinite(total).all():
        raise InputError(f"{model.card.name} answers with NaN or infinite values. Check its intensity steps.")
    return total[:, *map(slice, before, before + shape)]


def _centre(grid: Grid, share: float) -> Box:
    kept = np.maximum(share * np.array(grid.shape[1:]), _SMALLEST_CROP_MM / grid.spacing[1:])
    margins = (0, *np.maximum((grid.shape[1:] - kept) // 2, 0).astype(int))
    return tuple(slice(margin, size - margin) for margin, size in zip(margins, grid.shape, strict=True))


def _near(request: Request) -> Grid | None:
    """The place that the stage before, or the user, has given."""
    if (rough := request.earlier) is not None:
        return rough.grid.region(Mask.of(sizeable_pieces(rough.whole), rough.box).box)
    return None if request.region is None else request.region.grid


class SlidingWindow(OthersPipeline):
    @property
    def extra(self) -> str:
        return "torch" if self.card.network else ""

    def open_model(self, download: bool, progress: Progress) -> Model:
        if not self.card.network:
            return super().open_model(download, progress)
        hub = HubModel.of(self.card) if self.card.source else None
        folder = hub.folder(download=download, progress=progress) if hub else self.folder
        assert folder is not None

        def build() -> Model:
            from ..networks.bundle import BundleModel

            return BundleModel(self.card, folder)

        with needs_extra(self.extra, self.card.name):
            return load_once(self.card, [folder], build)

    def _seen(self, request: Request) -> Grid:
        grid = request.scan.grid
        return grid if _near(request) else grid.region(_centre(grid, self.card.settings(Settings).centre_crop))

    def _channels(self, request: Request) -> tuple[np.ndarray, Grid]:
        settings = self.card.settings(Settings)
        near = _near(request)
        grid = turned_grid(self._seen(request), settings.axes, settings.spacing_mm)
        if np.prod(grid.shape, dtype=float) > _MAX_SAMPLES:
            raise InputError(
                f"At the spacing of {self.card.name}, the scan has over {_MAX_SAMPLES:,} voxels. Crop the scan."
            )
        # Scaled as a whole, as in training, and only then cut to the search.
        box = grid.box_within(near.corners(), _CONTEXT_MM) if near else grid.box
        floats = (scan.with_array(scan.array.astype(np.float32, copy=False)) for scan in request.scans)
        channels = np.stack([settings.scaled(resample(scan, grid))[box] for scan in floats])
        grid = grid.region(box)
        if (margin := settings.foreground_margin) is None:
            return channels, grid
        channels = np.pad(channels, [(0, 0), *[(margin, margin)] * 3])
        box = bounding_box(channels[0] > 0, margin) or grid.box
        return channels[:, *box], grid.region(tuple(slice(p.start - margin, p.stop - margin) for p in box))

    def predict(self, request: Request) -> Prediction:
        scan = request.scan
        threshold = self.threshold(request)
        channels, grid = self._channels(request)
        logits = stitched_logits(channels, self.model, self.target, request.progress)
        if blur := self.card.settings(Settings).smoothing_voxels:
            logits = ndimage.gaussian_filter(logits, blur, mode="nearest", axes=(1, 2, 3))
        around = bounding_box(logits[1:].max(0) - logits[0] > np.log(threshold / (1 - threshold)), 3)
        if around is None:
            return self.nothing_found(scan.grid)
        grid = grid.region(around)
        planes = softmax(logits[:, *around], 0)[1:]
        box = scan.grid.box_within(grid.corners())
        on_scan = [resample(Volume(plane, grid.affine), scan.grid.region(box)) for plane in planes]
        return Prediction(scan.grid, box, dict(zip(self.structures, on_scan, strict=True)), notes=tuple(self.notes))

    def _kept(self, probability: np.ndarray, prediction: Prediction, threshold: float) -> np.ndarray:
        """A preset is one body. Other structures may come in any number of pieces, unless the card says otherwise."""
        mask = probability > threshold
        largest_only = self.card.settings(Settings).largest_only
        if not (self.target.is_preset if largest_only is None else largest_only):
            return mask
        if not self.target.others or not mask.any():
            return strongest_component(probability, threshold)
        regions = components(mask)
        strongest = [np.bincount(regions[mask], own[mask]).argmax() for own in prediction.probabilities.values()]
        return mask & np.isin(regions, strongest)

    def _check_size(self, volume_ml: float) -> None:
        """The card's limits hold for its own target."""
        settings = self.card.settings(Settings)
        is_preset_alone = self.target.is_preset and not self.target.others
        least, most = _PRESET_ML if is_preset_alone else (0.0, np.inf)
        if self.target == declared_target(self.card):
            least = least if settings.min_ml is None else settings.min_ml
            most = most if settings.max_ml is None else settings.max_ml
        if not least <= volume_ml <= most:
            raise NoConfidentResult(
                f"{self.card.name} found no plausible {self.target.title}: it marks {volume_ml:.1f} ml."
            )

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        probability = against_background(prediction)
        mask = self._kept(probability, prediction, self.threshold(request))
        if not mask.any():
            return self.nothing_found(prediction.grid)
        self._check_size(mask.sum() * prediction.grid.voxel_ml)
        found = replace(prediction, masks=divided(mask, prediction), confidence=expected_dice(probability, mask))
        seen = self._seen(request)
        inside = seen.indices(found.grid.region(found.mask().box).corners())[:, 1:]
        if seen.shape != found.grid.shape and (inside.min() < 0.5 or (inside > np.array(seen.shape[1:]) - 1.5).any()):
            return found.noting(
                f"{self.card.name} looks at the middle of the scan, and the mask reaches its edge. Give an ROI."
            )
        return found
