"""Simulated worse scans of a labelled prostate, which show what the network's doubts are worth."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from ....cohort.labelled import Labelled


def _with_pixels(labelled: Labelled, array: np.ndarray) -> Labelled:
    return replace(labelled, scan=labelled.scan.with_array(array.astype(np.float32)))


def _noisy(labelled: Labelled, random: Generator) -> Labelled:
    array = labelled.scan.array
    # Coarse pixels are given less, so that each scan has as much noise to the square millimetre.
    deviation = random.uniform(0.2, 0.6) * array[labelled.whole].mean() / max(labelled.scan.grid.spacing[1], 0.5)
    real, imaginary = deviation * random.standard_normal((2, *array.shape), np.float32)
    return _with_pixels(labelled, np.hypot(array + real, imaginary))


def _blurred(labelled: Labelled, random: Generator) -> Labelled:
    sigma = random.uniform(1.2, 3) / labelled.scan.grid.spacing
    return _with_pixels(labelled, ndimage.gaussian_filter(labelled.scan.array.astype(np.float32), sigma))


def _ghosted(labelled: Labelled, random: Generator) -> Labelled:
    """As when the patient moves."""
    array = labelled.scan.array
    share = random.uniform(0.25, 0.5)
    shift = round(random.uniform(6, 20) / labelled.scan.grid.spacing[2])
    ghosts = np.roll(array, shift, 2) / 2 + np.roll(array, -shift, 2) / 2
    return _with_pixels(labelled, (1 - share) * array + share * ghosts)


def _shaded(labelled: Labelled, random: Generator) -> Labelled:
    array = labelled.scan.array
    behind_mm = (np.arange(array.shape[1]) - np.nonzero(labelled.whole)[1].mean()) * labelled.scan.grid.spacing[1]
    return _with_pixels(labelled, array * np.exp(np.clip(behind_mm / random.uniform(15, 30), -3, 2))[:, None])


def _other_contrast(labelled: Labelled, random: Generator) -> Labelled:
    """The brightest tissue turns dark."""
    array = labelled.scan.array
    levels = [0, random.uniform(0.3, 0.6), 1, random.uniform(0.4, 0.9), random.uniform(0.3, 0.8)]
    return _with_pixels(labelled, np.interp(array / np.percentile(array, 99), [0, 0.1, 0.35, 0.7, 1], levels))


def _flipped(labelled: Labelled, axis: int) -> Labelled:
    """As when a header is wrong."""
    return replace(_with_pixels(labelled, np.flip(labelled.scan.array, axis)), whole=np.flip(labelled.whole, axis))


DEGRADATIONS: dict[str, Callable[[Labelled, Generator], Labelled]] = {
    "noise": _noisy,
    "blur": _blurred,
    "ghosts": _ghosted,
    "shading": _shaded,
    "contrast": _other_contrast,
    "flipped front to back": lambda labelled, _: _flipped(labelled, 1),
    "flipped head to foot": lambda labelled, _: _flipped(labelled, 0),
}
"""Of the masks, only `whole` follows the scan."""
