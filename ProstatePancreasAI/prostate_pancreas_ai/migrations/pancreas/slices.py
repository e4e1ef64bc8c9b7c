"""What the two searches by slices share."""

import numpy as np
from scipy import ndimage

from ...imaging.resample import Lattice


def network_lattice(centre: np.ndarray, size: np.ndarray, slices: int, step_in_plane: np.ndarray) -> Lattice:
    height, width = (int(max(96, 16 * np.ceil(pixels / 16))) for pixels in size[1:] / step_in_plane)
    return Lattice.around(centre, np.array([size[0] / slices, *step_in_plane]), (slices, height, width))


def across_slices(probability: np.ndarray, slice_mm: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(probability, 2.0 / slice_mm, axis=0, mode="nearest")
