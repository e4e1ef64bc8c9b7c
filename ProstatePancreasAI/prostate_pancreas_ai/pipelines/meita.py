"""MEITA's preprocessing of a slice, and the windows that it scores."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import ndimage, special

from ..core.errors import NoConfidentResult
from ..imaging.filters import equalise, equalise_locally, niblack_threshold
from ..imaging.resample import resize
from ..imaging.volume import Volume, bounding_box
from ..models.runner import Model
from .base import Mapper, Request
from .prediction import Prediction

STEPS = ("clipped", "smoothed", "scaled", "enhanced", "thresholded", "closed", "gradient")
_WINDOWS_PER_RUN = 256
_TUMOR_SPAN_MM = 7.5


@dataclass(frozen=True)
class Settings:
    hu_window: list[float]
    pixel_mm: float
    window_pixels: int
    stride_pixels: int
    smoothing_pixels: float
    eta: float
    channels: list[str]
    within_region: list[str] = field(default_factory=list)
    """Further channels, which show only the morphology step's region of interest."""
    score_line: list[float] = field(default_factory=lambda: [1.0, 0.0])
    """The slope and intercept, on the logit scale, that calibrate the scores of slices and scans."""

    def calibrated(self, score: float) -> float:
        return float(special.expit(np.polyval(self.score_line, special.logit(np.clip(score, 1e-9, 1 - 1e-9)))))


def preprocessing_steps(hu: np.ndarray, pixel_mm: float, settings: Settings) -> dict[str, np.ndarray]:
    """Every step's picture, on the model's own pixel size."""
    low, high = settings.hu_window
    shape = tuple(max(round(size * pixel_mm / settings.pixel_mm), 4) for size in hu.shape)
    clipped = resize(np.clip(hu, low, high), shape)
    smoothed = ndimage.gaussian_filter(clipped, settings.smoothing_pixels)
    # The fixed window, rather than the slice's own range, lets density survive.
    scaled = np.clip((smoothed - low) / (high - low), 0, 1)
    local = equalise_locally(scaled, tuple(min(32, size) for size in shape), bins=64)
    enhanced = scaled + settings.eta * (local - equalise(scaled))
    thresholded = enhanced > niblack_threshold(enhanced, size=21, k=0.2)
    closed = ndimage.grey_closing(thresholded.view(np.uint8), size=3)
    steps = {
        "clipped": clipped,
        "smoothed": smoothed,
        "scaled": scaled,
        "enhanced": enhanced,
        "thresholded": thresholded,
        "closed": closed,
        "gradient": np.hypot(*np.gradient(enhanced)),
    }
    return {name: picture.astype(np.float32) for name, picture in steps.items()}


def network_channels(steps: dict[str, np.ndarray], settings: Settings) -> np.ndarray:
    whole = [steps[name] for name in settings.channels]
    return np.stack([*whole, *(steps[name] * steps["closed"] for name in settings.within_region)])


def window_centres(mask: np.ndarray, settings: Settings) -> np.ndarray:
    """A regular grid of pixels inside the mask, or its middle pixel if the grid misses it."""
    inside = np.argwhere(mask)
    on_grid = inside[(inside % settings.stride_pixels == settings.stride_pixels // 2).all(1)]
    return on_grid if len(on_grid) else inside[len(inside) // 2 :][:1]


def cut_windows(channels: np.ndarray, centres: np.ndarray, size: int) -> np.ndarray:
    """(windows, channels, size, size). Beyond the pancreas's box is zero, in training and in use alike."""
    padded = np.pad(channels, ((0, 0), (size // 2,) * 2, (size // 2,) * 2))
    every = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))
    return every[:, centres[:, 0], centres[:, 1]].swapaxes(0, 1)


def score_windows(windows: np.ndarray, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Each window's tumor probability, and where in it the network looked."""
    answers = [model.run(windows[at : at + _WINDOWS_PER_RUN]) for at in range(0, len(windows), _WINDOWS_PER_RUN)]
    logits, attention = (np.concatenate(parts) for parts in zip(*answers, strict=True))
    return 1 / (1 + np.exp(logits[:, 0] - logits[:, 1])), attention


def slice_score(probabilities: np.ndarray) -> float:
    """The mean of the six most probable windows, which cover about a square centimetre."""
    return float(np.sort(probabilities)[-6:].mean())


def _score_slice(
    hu: np.ndarray, mask: np.ndarray, pixel_mm: float, model: Model
) -> tuple[float, dict[str, np.ndarray]]:
    settings = model.card.settings(Settings)
    pictures = preprocessing_steps(hu, pixel_mm, settings)
    shape = pictures["scaled"].shape
    size = settings.window_pixels
    share = resize(mask, shape)
    centres = window_centres(share >= share.max() / 2, settings)
    scores, looks = score_windows(cut_windows(network_channels(pictures, settings), centres, size), model)
    marks = np.zeros((2, *shape), np.float32)
    marks[:, centres[:, 0], centres[:, 1]] = [scores, np.ones_like(scores)]
    weighted, weight = ndimage.gaussian_filter(marks, (0, *[0.6 * settings.stride_pixels] * 2), mode="constant")
    pictures["probability"] = weighted / np.maximum(weight, 1e-9)
    # Attention is weighted by each window's score, so that it shows what spoke for tumor.
    attention, cover = np.zeros((2, shape[0] + size, shape[1] + size), np.float32)
    for (row, column), score, look in zip(centres, scores, looks, strict=True):
        attention[row : row + size, column : column + size] += score * resize(look / look.max(), (size, size))
        cover[row : row + size, column : column + size] += 1
    pictures["attention"] = (attention / np.maximum(cover, 1))[size // 2 : -size // 2, size // 2 : -size // 2]
    return slice_score(scores), pictures


class MeitaWindows(Mapper):
    """The region is the pancreas, cut to its box."""

    def predict(self, request: Request) -> Prediction:
        grid = request.scan.grid
        inside = request.organ.array
        box = grid.box_within(request.organ.grid.corners())
        hu = request.scan.array[box]
        if not 10 < (density := np.median(hu[inside])) < 250:
            raise NoConfidentResult(
                f"The tissue in the mask measures {density:.0f} HU, unlike the enhanced glands that the model knows."
            )
        names = ("probability", "attention", *(STEPS if request.explain else ()))
        maps = {name: np.zeros(hu.shape, np.float32) for name in names}
        scores = {}
        for index in np.flatnonzero(inside.any((1, 2))).tolist():
            request.progress(index / len(hu), "Scoring the slices")
            crop: Any = (index, *(bounding_box(inside[index]) or ()))
            score, pictures = _score_slice(hu[crop], inside[crop], float(grid.spacing[1:].mean()), self.model)
            scores[box[0].start + index] = score
            for name in names:
                maps[name][crop] = resize(pictures[name], hu[crop].shape)
        # A tumor spans several slices; a lone high slice is more likely noise.
        span = min(max(round(_TUMOR_SPAN_MM / grid.spacing[0]), 1), len(scores))
        highest = np.convolve(list(scores.values()), np.ones(span) / span, "valid").max()
        settings = self.model.card.settings(Settings)
        return Prediction(
            grid,
            box,
            {"tumor": maps.pop("probability") * inside},
            score=settings.calibrated(highest),
            slice_scores={index: settings.calibrated(score) for index, score in scores.items()},
            maps={name: Volume(array, grid.region(box).affine) for name, array in maps.items()},
        )
