"""What one label map lacks, it borrows from another patient's, which is bent until their shared organs coincide."""

import numpy as np
from numpy.random import Generator
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree

from ....volumes.patches import interpolated, nearest
from .tissues import GLAND, SPACING_MM, Tissue, any_of, at_border, positions_mm

_ORGANS = (
    Tissue.AORTA,
    Tissue.INFERIOR_VENA_CAVA,
    Tissue.STOMACH,
    Tissue.LIVER,
    Tissue.SPLEEN,
    Tissue.KIDNEY_LEFT,
    Tissue.KIDNEY_RIGHT,
)
_GLAND_POINTS, _ORGAN_POINTS, _ROUNDS = 130, 30, 4
_SLAB_MM = 50
"""Scans end at different heights, so only this much above and below the gland is matched."""
_CONTROL_STEP_MM = 14


def _surfaces(tissues: np.ndarray) -> dict[Tissue, np.ndarray]:
    """Points on the gland and on each organ, in millimetres."""
    merged = np.where(any_of(tissues, GLAND), np.uint8(Tissue.PANCREAS), tissues)
    is_surface = at_border(merged) & any_of(merged, (Tissue.PANCREAS, *_ORGANS))
    points, owners = positions_mm(is_surface), merged[is_surface]
    gland = points[owners == Tissue.PANCREAS]
    is_level = np.abs(points[:, 0] - gland[:, 0].mean()) < _SLAB_MM
    organs = {organ: points[is_level & (owners == organ)] for organ in _ORGANS}
    return {Tissue.PANCREAS: gland} | {organ: own for organ, own in organs.items() if len(own) > 10 * _ORGAN_POINTS}


def _fit_shift(random: Generator, own: dict[Tissue, np.ndarray], other: dict[Tissue, np.ndarray]) -> RBFInterpolator:
    """From a point of `own` to its match in `other`, by iterated closest points in both directions."""
    shared = [organ for organ in own if organ in other]
    sources = {organ: random.choice(own[organ], 1000) for organ in shared}
    targets = {organ: random.choice(other[organ], 1000) for organ in shared}
    moved = {}
    for organ, points in sources.items():
        standard = (points - points.mean(0)) / points.std(0)
        moved[organ] = standard * targets[organ].std(0) + targets[organ].mean(0)
    for _ in range(_ROUNDS):
        starts, ends = [], []
        for organ in shared:
            count = _GLAND_POINTS if organ == Tissue.PANCREAS else _ORGAN_POINTS
            forwards = KDTree(targets[organ]).query(moved[organ][:count])[1]
            backwards = KDTree(moved[organ]).query(targets[organ][:count])[1]
            starts += [sources[organ][:count], sources[organ][backwards]]
            ends += [targets[organ][forwards], targets[organ][:count]]
        start, end = np.concatenate(starts), np.concatenate(ends)
        shift = RBFInterpolator(start, end - start, None, 0.12, "inverse_multiquadric", 1 / 40, degree=0)
        moved = {organ: points + shift(points) for organ, points in sources.items()}
    return shift


def completed(random: Generator, own: np.ndarray, donor: np.ndarray) -> np.ndarray:
    """`own` amid the donor's other tissues, in the donor's field of view."""
    own_surfaces, donor_surfaces = _surfaces(own), _surfaces(donor)
    shift = _fit_shift(random, own_surfaces, donor_surfaces)
    offset_mm = own_surfaces[Tissue.PANCREAS].mean(0) - donor_surfaces[Tissue.PANCREAS].mean(0)
    corner = np.rint(offset_mm / SPACING_MM).astype(int)

    size_mm = (np.array(donor.shape) - 1) * SPACING_MM
    axes = [np.linspace(0, size, int(size / _CONTROL_STEP_MM) + 2) for size in size_mm]
    control = np.stack(np.meshgrid(*axes, indexing="ij"), -1) + corner * SPACING_MM
    control += shift(control.reshape(-1, 3)).reshape(control.shape)
    has_own = np.bincount(own.ravel(), minlength=len(Tissue)) > 0
    has_own[list(GLAND)] = True
    lent = np.where(has_own, Tissue.FAT, np.arange(len(Tissue))).astype(np.uint8)[donor]
    result = nearest(lent, interpolated(control / SPACING_MM, donor.shape))

    low, high = np.maximum(corner, 0), np.minimum(corner + donor.shape, own.shape)
    shown = own[tuple(map(slice, low, high))]
    np.copyto(result[tuple(map(slice, low - corner, high - corner))], shown, where=shown != Tissue.FAT)
    if has_own[Tissue.AORTA]:
        # Beyond its own slices, the map would have a body without organs.
        return result[low[0] - corner[0] : high[0] - corner[0]]
    return result
