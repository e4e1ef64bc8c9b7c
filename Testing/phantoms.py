"""Analytic shapes in patient space, drawn on any grid."""

import numpy as np
from scipy.spatial.transform import Rotation

from prostate_pancreas_ai.imaging.volume import Grid, Volume
from Testing.helpers import named


def grid_of(size_mm, spacing, degrees=(0, 0, 0), axes=(0, 1, 2), flips=(1, 1, 1)):
    """Centred near the origin. Sizes and spacings run left, back, up; `axes` says which each of i, j and k takes."""
    steps = (Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * spacing * flips)[:, axes]
    counts = np.round(np.divide(size_mm, spacing)).astype(int)[list(axes)]
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = steps, -steps @ (counts - 1) / 2 + [0.13, 0.07, 0.11]
    return Grid(tuple(counts[::-1].tolist()), affine)


def points(grid):
    return grid.positions(np.moveaxis(np.indices(grid.shape), 0, -1))


def ellipsoid(at, radii, centre=(0, 0, 0), degrees=(0, 0, 0)):
    own = (at - centre) @ Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    return ((own / radii) ** 2).sum(-1) <= 1


LESIONS = {"Lesion 1": ((16, 9, 0), 4), "Lesion 2": ((-8, -8, 12), 4), "Lesion 3": ((0, 10.5, -12), 3)}


def prostate(grid, lesions=LESIONS, painted_over=False):
    """50 by 36 by 42 mm, with a peripheral zone behind and beside the central gland."""
    at = points(grid)
    gland = ellipsoid(at, (25, 18, 21))
    central = gland & ellipsoid(at, (17, 14, 30), (0, -7, 0))
    drawn = {name: ellipsoid(at, radius, centre) & gland for name, (centre, radius) in lesions.items()}
    kept = ~np.any(list(drawn.values()), 0) if painted_over else True
    return named({"Peripheral zone": gland & ~central & kept, "Central gland": central & kept, **drawn}, grid.affine)


def adc_map(grid, lesions=LESIONS):
    """1,200 in the central gland, 700 in lesions, and 1,600 in the right peripheral zone but 1,400 in the left."""
    at = points(grid)
    values = np.where(at[..., 0] < 0, 1600.0, 1400.0)
    values[ellipsoid(at, (17, 14, 30), (0, -7, 0))] = 1200
    for centre, radius in lesions.values():
        values[ellipsoid(at, radius + 1, centre)] = 700
    return Volume(values.astype(np.float32), grid.affine)
