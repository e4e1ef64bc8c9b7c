"""MEITA's preprocessing of a slice, and the windows that it scores."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..imaging.filters import equalise, equalise_locally, niblack_threshold
from ..imaging.resample import resize
from ..models.runner import Model

_WINDOWS_PER_RUN = 256


@dataclass(frozen=True)
class Settings:
    hu_window: list[float]
    pixel_mm: float
    window_pixels: int
    stride_pixels: int
    smoothing_pixels: float
    eta: float
    channels: list[str]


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
    return np.stack([steps[name] for name in settings.channels])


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
