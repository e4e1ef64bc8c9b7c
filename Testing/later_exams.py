"""A later exam, simulated from a real scan by a known movement onto another grid, with lesions of known size."""

import numpy as np
from scipy.spatial.transform import Rotation

from prostate_pancreas_ai.imaging.resample import resample
from prostate_pancreas_ai.imaging.volume import Grid, Volume
from Testing.helpers import named
from Testing.phantoms import ellipsoid, points


def movement(centre, degrees, shift_mm):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    matrix[:3, 3] = centre + shift_mm - matrix[:3, :3] @ centre
    return matrix


def moved(matrix, position):
    return position @ matrix[:3, :3].T + matrix[:3, 3]


def middle(organ):
    return organ.grid.positions(np.argwhere(organ.array).mean(0))


def exam(scan, organ, name, lesions, matrix=None, spacing=None, size_mm=(110, 110, 90), seed=0):
    """`lesions` are {name: (centre in the scan, radius)}. They are painted dark. Returns the scan and its mask."""
    matrix = np.eye(4) if matrix is None else matrix
    spacing = np.array(scan.grid.spacing[::-1] if spacing is None else spacing)
    affine = np.diag([*spacing, 1])
    affine[:3, 3] = moved(matrix, middle(organ)) - np.array(size_mm) / 2
    grid = Grid(tuple((size_mm / spacing).astype(int)[::-1].tolist()), affine)
    values, share = (resample(Volume(one.array.astype(np.float32), matrix @ one.affine), grid) for one in (scan, organ))
    at = points(grid)
    drawn = {title: ellipsoid(at, radius, moved(matrix, centre)) for title, (centre, radius) in lesions.items()}
    level = np.median(values[share > 0.5])
    for lesion in drawn.values():
        values[lesion] = level / 2
    values += np.random.default_rng(seed).normal(0, 0.05 * abs(level), grid.shape).astype(np.float32)
    return Volume(values, affine), named({name: share > 0.5, **drawn}, affine)
