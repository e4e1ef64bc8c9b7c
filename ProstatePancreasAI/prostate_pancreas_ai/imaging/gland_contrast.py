"""A gland on CT, seen against its own density and without its surroundings. Training and use share this."""

import numpy as np
from scipy import ndimage

from .volume import bounding_box, voxel_distances_mm

_LEAST_LEVEL_HU = 40.0
_POINT_REACH_MM = 12.0


def gland_level(hu: np.ndarray, gland: np.ndarray, pixel_mm: float) -> float:
    """The density of the brighter, and so healthier, part of the gland."""
    box = bounding_box(gland, 2) or ()
    smooth = ndimage.gaussian_filter(hu[box].clip(-100, 300).astype(np.float32), (0, 1.2 / pixel_mm, 1.2 / pixel_mm))
    return float(np.percentile(smooth[gland[box]], 75))


def gland_picture(hu: np.ndarray, gland: np.ndarray, level_hu: float) -> np.ndarray:
    """From -2 to 2. Only the gland shows, since the crops that hold the real tumors show nothing else."""
    level_hu = max(level_hu, _LEAST_LEVEL_HU)
    relative = np.clip(0.7 + 2.6 * (hu - level_hu) / (level_hu + 40), -1.7, 2)
    return ((relative + 2) * gland - 2).astype(np.float32)


def tumor_channels(
    hu: np.ndarray, gland: np.ndarray, level_hu: float, point: np.ndarray | None, spacing_mm: np.ndarray
) -> np.ndarray:
    """The gland's picture, its outline, and the nearness to a marked voxel, which is zero where none was marked."""
    nearness = np.zeros(hu.shape, np.float32)
    if point is not None:
        nearness = 3 * np.exp(-voxel_distances_mm(hu.shape, point, spacing_mm) / _POINT_REACH_MM)
    return np.stack([gland_picture(hu, gland, level_hu), gland, nearness], dtype=np.float32)
