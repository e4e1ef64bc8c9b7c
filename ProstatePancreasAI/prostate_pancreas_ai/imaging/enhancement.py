"""Enhancement steps for pictures scaled from 0 to 1, whose last two axes are a slice."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import ndimage

from ..core.errors import InputError


def brightness(image: np.ndarray, power: float = 0.9) -> np.ndarray:
    """Map 0.02..0.9 to 0..1 through a power."""
    return np.clip((image - 0.02) / 0.88, 0, 1) ** power


def gamma(image: np.ndarray, exponent: float = 0.8) -> np.ndarray:
    top = max(image.max(), 1e-9)
    return top * (image / top) ** exponent


def stretch(image: np.ndarray, percentile: float = 5) -> np.ndarray:
    low, high = np.percentile(image, [percentile, 100 - percentile])
    return np.clip((image - low) / max(high - low, 1e-9), 0, 1)


def _in_plane(image: np.ndarray, pixels: float) -> tuple[int, ...]:
    return (1,) * (image.ndim - 2) + (max(round(pixels), 1),) * 2


def threshold(image: np.ndarray, pixels: float = 15) -> np.ndarray:
    """1 where a pixel is brighter than its surroundings."""
    return (image > ndimage.uniform_filter(image, _in_plane(image, pixels)) + 1e-6).astype(np.float32)


def morphology(image: np.ndarray, pixels: float = 3) -> np.ndarray:
    """An opening, then a closing."""
    size = _in_plane(image, pixels)
    return ndimage.grey_closing(ndimage.grey_opening(image, size), size)


STEPS: dict[str, Callable[..., np.ndarray]] = {
    step.__name__: step for step in (brightness, gamma, stretch, threshold, morphology)
}


def apply_steps(image: np.ndarray, steps: Iterable[str]) -> np.ndarray:
    """Each step is a name, with its own value if it differs from the default: "gamma" or "gamma=1.5"."""
    for step in steps:
        name, _, text = step.partition("=")
        try:
            values = [float(text)] if text else []
            valid = name in STEPS and all(0 < value < 50 for value in values)
        except ValueError:
            valid = False
        if not valid:
            raise InputError(
                f"Cannot use the step {step!r}. Give one of {', '.join(STEPS)}, with a value under 50 as in gamma=1.5."
            )
        image = STEPS[name](image, *values)
    return image.astype(np.float32)
