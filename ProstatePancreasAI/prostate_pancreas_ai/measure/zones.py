"""A zone for every voxel of the prostate, also where a lesion was painted over the zones."""

from collections.abc import Mapping

import numpy as np

from .sizes import row_ends

ZONES = ("peripheral_zone", "central_gland", "central_zone", "anterior_stroma")
PERIPHERAL, CENTRAL, CENTRAL_ZONE, STROMA = range(1, 5)


def _in_outline(plane: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Which pixels lie in the convex hull of a slice."""
    from scipy.spatial import ConvexHull

    if not plane.any():
        return np.zeros(len(pixels), bool)
    corners = row_ends(plane)[:, None] + [[0, -0.5], [0, 0.5], [-0.5, 0], [0.5, 0]]
    sides = ConvexHull(corners.reshape(-1, 2)).equations
    return (pixels @ sides[:, :2].T + sides[:, 2] <= 0).all(1)


def zone_map(gland: np.ndarray, drawn: Mapping[str, np.ndarray], hidden: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Each voxel's place in ZONES, from 1, and 0 outside. All zero without zones. The arrays are in axial order.

    `hidden` is what may have been painted over the zones.
    """
    from scipy import ndimage

    zones = np.zeros(gland.shape, np.uint8)
    for number, name in enumerate(ZONES, 1):
        zones[drawn[name] & gland] = number
    lacking = [number for number in (PERIPHERAL, CENTRAL) if not (zones == number).any()]
    if len(lacking) == 2:
        return np.zeros_like(zones)
    if lacking:
        # One zone drawn inside the whole gland leaves the other.
        zones[gland & ~hidden & (zones == 0)] = lacking[0]
    for plane, within in zip(zones, gland, strict=True):
        # The central gland is convex, so a dent in it was its own, and the peripheral zone wraps around it.
        for number in (CENTRAL, PERIPHERAL):
            open_pixels = np.argwhere(within & (plane == 0))
            if len(open_pixels):
                plane[tuple(open_pixels[_in_outline(plane == number, open_pixels)].T)] = number
    if (gland & (zones == 0)).any():
        nearest = ndimage.distance_transform_edt(zones == 0, spacing, return_distances=False, return_indices=True)
        zones = zones[tuple(nearest)] * gland
    return zones
