"""Any network that maps a window of a scan to a score for each label, as its card describes it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from ..core.errors import InputError, NoConfidentResult
from ..core.progress import Progress, silent
from ..imaging.resample import resample
from ..imaging.segments import Mask
from ..imaging.volume import Box, Grid, Volume, bounding_box, turned_grid
from ..models.card import ModelCard
from ..models.hub import HubModel
from ..models.meanings import meanings, output_values
from ..models.runner import Model
from .base import Request
from .masks import expected_dice, sizeable_pieces, strongest_component
from .others import OthersPipeline
from .prediction import Prediction

_MAX_SAMPLES = 400_000_000
_CONTEXT_MM = 20
_SMALLEST_CROP_MM = 100


def _z_score(values: np.ndarray, where: Any = True) -> np.ndarray:
    mean, deviation = values.mean(where=where, dtype=float), values.std(where=where, dtype=float)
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
    largest_only: bool = True
    min_ml: float = 1
    max_ml: float = 1000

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


def _channel_groups(card: ModelCard) -> list[list[int]]:
    """The network's channels for everything else, then for each structure that we keep."""
    meant = meanings(card.labels, card.organ)
    return [
        [at for at, one in enumerate(meant) if one == key] for key in (None, *output_values(card.labels, card.organ))
    ]


def _window_logits(model: Model, window: np.ndarray, settings: Settings, groups: list[list[int]]) -> np.ndarray:
    """Cut down to the groups at once, since a hundred channels of a whole CT would not fit in memory."""
    flat = len(settings.window) == 2
    answer, labels = model.run(window[None, ..., 0] if flat else window[None])[0], model.card.labels
    single = answer.shape[1:2] == (1,) and len(labels) == 2
    if answer.shape[2:] != tuple(settings.window) or not (single or answer.shape[1] == len(labels)):
        raise InputError(
            f"{model.card.name} answers a window of {settings.window} with the shape {list(answer.shape)}, and its "
            f"model.json lists {len(labels)} labels. List one for each channel, with the background."
        )
    scores = answer[0].astype(np.float32, copy=False)
    if single:
        scores = np.stack([1 - scores[0] if settings.output == "probabilities" else 0 * scores[0], scores[0]])
    best = np.stack([reduce(np.maximum, (scores[at] for at in group)) for group in groups])
    logits = np.log(best.clip(1e-7)) if settings.output == "probabilities" else best
    return logits.reshape(len(groups), *window.shape[1:])


def stitched_logits(channels: np.ndarray, model: Model, progress: Progress = silent) -> np.ndarray:
    settings, groups = model.card.settings(Settings), _channel_groups(model.card)
    if not groups[0]:
        raise InputError(f"The labels of {model.card.name} lack the background. List it, in its channel's place.")
    sizes = (*settings.window, 1)[:3]
    lacking = [max(size - length, 0) for size, length in zip(sizes, channels.shape[1:], strict=True)]
    padded = np.pad(channels, [(0, 0), *((gap // 2, gap - gap // 2) for gap in lacking)], settings.padding)  # type: ignore[call-overload]
    starts = [
        [*range(0, length - size, max(int(size * (1 - settings.overlap)), 1)), length - size]
        for size, length in zip(sizes, padded.shape[1:], strict=True)
    ]
    weight = np.ones(sizes, np.float32)
    if settings.weighting == "gaussian":
        bells = [np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / (size / 8)) ** 2) for size in sizes]
        weight = reduce(np.multiply.outer, bells).clip(1e-3).astype(np.float32)
    total, weights = np.zeros((len(groups), *padded.shape[1:]), np.float32), np.zeros(padded.shape[1:], np.float32)
    corners = list(product(*starts))
    for index, corner in enumerate(corners):
        progress(index / len(corners), f"Running {model.card.name}: window {index + 1} of {len(corners)}")
        box = tuple(slice(start, start + size) for start, size in zip(corner, sizes, strict=True))
        total[:, *box] += weight * _window_logits(model, padded[:, *box], settings, groups)
        weights[box] += weight
    total /= weights
    if not np.isfinite(total).all():
        raise InputError(f"{model.card.name} answers with NaN or infinite values. Check its intensity steps.")
    return total[:, *(slice(gap // 2, gap // 2 + n) for gap, n in zip(lacking, channels.shape[1:], strict=True))]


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

        return self.load_once(folder, build)

    def _seen(self, request: Request) -> Grid:
        grid = request.scan.grid
        return grid if _near(request) else grid.region(_centre(grid, self.card.settings(Settings).centre_crop))

    def _channels(self, request: Request) -> tuple[np.ndarray, Grid]:
        settings, near = self.card.settings(Settings), _near(request)
        grid = turned_grid(self._seen(request), settings.axes, settings.spacing_mm)
        if np.prod(grid.shape, dtype=float) > _MAX_SAMPLES:
            raise InputError(
                f"At the spacing of {self.card.name}, the scan has over {_MAX_SAMPLES:,} voxels. Crop the scan."
            )
        # Scaled as a whole, as in training, and only then cut to the search.
        box = grid.box_within(near.corners(), _CONTEXT_MM) if near else grid.box
        floats = (one.with_array(one.array.astype(np.float32, copy=False)) for one in request.scans)
        channels, grid = np.stack([settings.scaled(resample(one, grid))[box] for one in floats]), grid.region(box)
        if (margin := settings.foreground_margin) is None:
            return channels, grid
        channels = np.pad(channels, [(0, 0), *[(margin, margin)] * 3])
        box = bounding_box(channels[0] > 0, margin) or grid.box
        return channels[:, *box], grid.region(tuple(slice(p.start - margin, p.stop - margin) for p in box))

    def predict(self, request: Request) -> Prediction:
        card, scan, threshold = self.card, request.scan, self.threshold(request)
        channels, grid = self._channels(request)
        logits = stitched_logits(channels, self.model, request.progress)
        if blur := card.settings(Settings).smoothing_voxels:
            logits = ndimage.gaussian_filter(logits, blur, mode="nearest", axes=(1, 2, 3))
        around = bounding_box(logits[1:].max(0) - logits[0] > np.log(threshold / (1 - threshold)), 3)
        if around is None:
            raise NoConfidentResult(f"{card.name} found no {card.organ} in this scan.")
        grid, planes = grid.region(around), softmax(logits[:, *around], 0)[1:]
        box = scan.grid.box_within(grid.corners())
        on_scan = [resample(Volume(plane, grid.affine), scan.grid.region(box)) for plane in planes]
        return Prediction(scan.grid, box, dict(zip(self.structures, on_scan, strict=True)), notes=tuple(self.notes))

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        card, settings, threshold = self.card, self.card.settings(Settings), self.threshold(request)
        # The likeliest structure against the background, so that a threshold of 0.5 is the network's own choice.
        best = reduce(np.maximum, prediction.probabilities.values())
        probability = best / np.maximum(best + (1 - prediction.foreground), 1e-12)
        mask = strongest_component(probability, threshold) if settings.largest_only else probability > threshold
        millilitres = mask.sum() * prediction.grid.voxel_ml
        if not settings.min_ml <= millilitres <= settings.max_ml or not mask.any():
            raise NoConfidentResult(f"{card.name} found no plausible {card.organ}: it marks {millilitres:.1f} ml.")
        masks, free = {}, mask.copy()
        for name, part in reversed(list(prediction.probabilities.items())):
            masks[name] = free & (part == best)
            free &= ~masks[name]
        found = replace(prediction, masks=masks, confidence=expected_dice(probability, mask))
        seen = self._seen(request)
        inside = seen.indices(found.grid.region(found.mask().box).corners())[:, 1:]
        if seen.shape != found.grid.shape and (inside.min() < 0.5 or (inside > np.array(seen.shape[1:]) - 1.5).any()):
            return found.noting(
                f"{card.name} looks at the middle of the scan, and the mask reaches its edge. Give an ROI."
            )
        return found
