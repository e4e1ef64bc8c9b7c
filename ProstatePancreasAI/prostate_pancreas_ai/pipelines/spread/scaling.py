"""The Spread network knows no organ and no modality: size and brightness are taken from the structure itself."""

import numpy as np

from ...imaging.volume import bounding_box

CHANNELS = ("scan", "draft", "fixed slices", "marks")
"""The last two are 1 where the user says inside, -1 where outside, and 0 elsewhere."""
DOT_PIXELS = 2.5
"""The radius of a click, and half the width of a scribble."""
_PIXELS_ACROSS = 72
_MOST_CONTRAST = 2.5


def pixel_mm_for(size_mm: np.ndarray) -> float:
    """For a structure of this depth, height and width."""
    return float(np.sqrt(size_mm[1] * size_mm[2])) / _PIXELS_ACROSS


def standardised(image: np.ndarray, structure: np.ndarray) -> np.ndarray:
    """The structure's usual value becomes 0, and the usual difference from that in its box about 1."""
    box = bounding_box(structure, 2) or ()
    level = np.median(image[box][structure[box]] if box else image)
    differences = np.abs(image[box][:, ::2, ::2] - level)
    spread = np.median(differences) or differences.mean() or 1
    return np.arcsinh((image - level) / spread).clip(-_MOST_CONTRAST, _MOST_CONTRAST)
