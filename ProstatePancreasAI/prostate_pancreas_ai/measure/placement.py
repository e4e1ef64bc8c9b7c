"""Refuse masks that are not where their scan, or their partner, is. Nothing is resampled, so memory stays small."""

import numpy as np

from ..core.errors import InputError
from ..imaging.segments import Mask, Segmentation, box_shape, enclosing_box
from ..imaging.volume import Grid
from .anatomy import sample_positions

# More than a patient moves between two series of one exam.
_MOVED_MM = 20
_FAR_APART_MM = 150
_VOXELS_ALWAYS_ALLOWED = 50_000_000
_REMEDY = "Save it again with the scan's origin, spacing and direction."


class Misplaced(InputError):
    def __init__(self, wording: str = "", side: str = "") -> None:
        super().__init__(wording)
        self.side = side
        """Is "reference" or "prediction", where the fault is known to be that mask's."""


def _starts_at_zero(grid: Grid) -> bool:
    """As a mask does that was saved from a bare array."""
    return bool(np.abs(grid.affine[:3, 3]).max() < 1e-3)


def _is_shifted_copy(first: Grid, second: Grid) -> bool:
    return first.shape == second.shape and np.linalg.norm(first.corners() - second.corners(), axis=1).max() > _MOVED_MM


def _share_in_view(positions: np.ndarray, grid: Grid) -> float:
    indices = grid.indices(positions).round()
    return float(np.mean(((indices >= 0) & (indices < grid.shape)).all(1)))


def _share_in_mask(positions: np.ndarray, mask: Mask, grid: Grid) -> float:
    indices = grid.region(mask.box).indices(positions).round()
    in_box = indices[((indices >= 0) & (indices < mask.voxels.shape)).all(1)].astype(int)
    return np.count_nonzero(mask.voxels[tuple(in_box.T)]) / len(positions)


def check_on_scan(drawn: Segmentation, scan: Grid, name: str = "The mask") -> None:
    """Call it before moving the mask onto the scan's grid."""
    mask = drawn.mask()
    if drawn.grid.matches(scan) or not mask.count:
        return
    in_view = _share_in_view(sample_positions(mask, drawn.grid), scan)
    if _starts_at_zero(drawn.grid) != _starts_at_zero(scan) and (in_view < 0.5 or _is_shifted_copy(drawn.grid, scan)):
        if _starts_at_zero(drawn.grid):
            raise Misplaced(f"{name} has lost its origin: it starts at 0, 0, 0 and lies outside its place. {_REMEDY}")
        if drawn.grid.shape == scan.shape:
            raise Misplaced(f"The scan has lost its origin: it starts at 0, 0, 0. {name} does not. Export it again.")
    has_same_origin = np.allclose(drawn.grid.affine[:3, 3], scan.affine[:3, 3], atol=0.01)
    if has_same_origin and _is_shifted_copy(drawn.grid, scan):
        raise Misplaced(f"{name} has the scan's size and origin, but another spacing or direction. {_REMEDY}")
    if not in_view:
        raise Misplaced(f"{name} lies outside the scan. Check that they belong together.")


def check_belongs_to(drawn: Segmentation, scan: Grid) -> None:
    """For a mask to learn from, which must lie on its scan and not merely touch it."""
    check_on_scan(drawn, scan)
    mask = drawn.mask()
    if not mask.count or drawn.grid.matches(scan):
        return
    shift_mm = np.linalg.norm(drawn.grid.corners().mean(0) - scan.corners().mean(0))
    if sorted(drawn.grid.shape) == sorted(scan.shape) and shift_mm > scan.spacing.max():
        raise Misplaced(
            f"The mask has the scan's size, but lies {shift_mm:.0f} mm off it. Check that they belong together."
        )
    outside = 1 - _share_in_view(sample_positions(mask, drawn.grid), scan)
    if outside > 0.5:
        raise Misplaced(f"{outside:.0%} of the mask lies outside the scan. Check that they belong together.")


def check_same_place(reference: Segmentation, prediction: Segmentation) -> None:
    """A prediction that is merely wrong passes: it lies on the reference's grid, or in its field of view."""
    wanted, offered = reference.mask(), prediction.mask()
    if reference.grid.matches(prediction.grid) or not offered.count:
        return
    if wanted.count:
        _check_positions(reference.grid, wanted, prediction.grid, offered)
    moved = reference.grid.box_around(prediction.grid.region(offered.box).corners())
    needed = np.prod(box_shape(enclosing_box([wanted.box, moved])), dtype=float)
    largest_grid = max(np.prod(reference.grid.shape, dtype=float), np.prod(prediction.grid.shape, dtype=float))
    if needed > max(4 * largest_grid, _VOXELS_ALWAYS_ALLOWED):
        raise Misplaced(
            f"The two masks would take {needed:,.0f} of the reference's voxels, so they lie far apart or differ in "
            "scale. Check that they belong to one scan and that both spacings are in millimetres."
        )


def _check_positions(reference: Grid, wanted: Mask, prediction: Grid, offered: Mask) -> None:
    wanted_at, offered_at = sample_positions(wanted, reference), sample_positions(offered, prediction)
    apart_mm = np.linalg.norm(wanted_at.mean(0) - offered_at.mean(0))
    by_position = _share_in_mask(offered_at, wanted, reference)
    fits_by_voxel = False
    if _is_shifted_copy(reference, prediction):
        by_voxel = _share_in_mask(sample_positions(offered, reference), wanted, reference)
        fits_by_voxel = by_voxel > max(0.5, 2 * by_position)
    apart = not by_position and not _share_in_mask(wanted_at, offered, prediction) and apart_mm > _MOVED_MM
    sides = (("reference", reference, prediction, offered_at), ("prediction", prediction, reference, wanted_at))
    for name, own, other, other_at in sides:
        misses_the_other = apart and _share_in_view(other_at, own) < 1
        if _starts_at_zero(own) and not _starts_at_zero(other) and (fits_by_voxel or misses_the_other):
            raise Misplaced(
                f"The {name} seems to have lost its origin: it starts at 0, 0, 0, and the masks lie {apart_mm:.0f} mm "
                f"apart. {_REMEDY}",
                name,
            )
    if fits_by_voxel:
        raise Misplaced(
            f"The masks agree voxel by voxel but lie {apart_mm:.0f} mm apart, so one has a wrong origin or "
            f"direction. {_REMEDY}"
        )
    in_view = _share_in_view(wanted_at, prediction) or _share_in_view(offered_at, reference)
    if apart and apart_mm > _FAR_APART_MM and not in_view:
        raise Misplaced(f"The masks lie {apart_mm:.0f} mm apart. Check that they belong to one scan.")
