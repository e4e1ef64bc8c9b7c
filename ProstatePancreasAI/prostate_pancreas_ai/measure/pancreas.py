"""The pancreas's head, body and tail, along its centre line."""

from dataclasses import dataclass

import numpy as np

from ..imaging.segments import Mask, Segmentation
from ..imaging.volume import AxialView, Grid
from .sizes import share_at

PARTS = ("head", "body", "tail")
_STEP_MM = 2.5
_SHORTEST_MM = 50
_SPECK_SHARE = 0.05
# A path crosses a gap in the mask only where there is no way around it.
_GAP_COST = 30.0
# The head with the neck, as a share of the centre line: the usual, and the limits for one that a vein marks.
_HEAD_SHARE, _HEAD_SHARES = 0.4, (0.15, 0.6)


@dataclass(frozen=True, eq=False)
class Parts:
    masks: dict[str, Mask]
    basis: str
    """What set the borders, for the user."""
    length_mm: float | None = None

    def of(self, lesion: Mask, grid: Grid) -> str | None:
        """The part that holds most of the lesion; for one that replaced its tissue, the part nearest to most of it."""
        from scipy.spatial import KDTree

        if not lesion.count:
            return None
        shared = {name: np.count_nonzero(mask.over(lesion.box) & lesion.voxels) for name, mask in self.masks.items()}
        if any(shared.values()):
            return max(shared, key=lambda name: shared[name])
        own = _positions(lesion, grid)[:: max(1, lesion.count // 1000)]
        distances = np.array([KDTree(_positions(mask, grid)).query(own)[0] for mask in self.masks.values()])
        is_beside = distances.min() <= 2 * grid.spacing.max()
        return list(self.masks)[np.bincount(distances.argmin(0)).argmax()] if is_beside else None


def _positions(mask: Mask, grid: Grid) -> np.ndarray:
    return grid.region(mask.box).positions(np.argwhere(mask.voxels))


def _coarse(whole: Mask, grid: Grid) -> tuple[np.ndarray, Grid]:
    """On cubes along the patient's axes, without specks."""
    from scipy import ndimage

    corners = AxialView(grid.region(whole.box)).grid.corners()
    affine = np.diag([_STEP_MM, _STEP_MM, _STEP_MM, 1])
    affine[:3, 3] = corners.min(0).round(3) - _STEP_MM / 2
    cubes = Grid(tuple((np.ptp(corners, axis=0)[::-1].round(3) / _STEP_MM).astype(int) + 3), affine)
    inside = share_at(whole, grid, cubes.positions(np.moveaxis(np.indices(cubes.shape), 0, -1))) >= 0.4
    pieces, _ = ndimage.label(inside, np.ones((3, 3, 3)))
    return inside & (np.bincount(pieces.ravel()) >= _SPECK_SHARE * inside.sum())[pieces], cubes


def centre_line(whole: Mask, grid: Grid) -> np.ndarray | None:
    """LPS positions, 1 mm apart, from the end in the head to the tip of the tail."""
    from scipy import ndimage
    from skimage.graph import MCP_Geometric

    inside, cubes = _coarse(whole, grid)
    if not inside.any():
        return None
    voxels, paths = np.argwhere(inside), MCP_Geometric(np.where(inside, 1.0, _GAP_COST))

    def farthest_from(start: np.ndarray) -> np.ndarray:
        costs, _ = paths.find_costs([start], voxels)
        return voxels[costs[inside].argmax()]

    # The head lies furthest to the patient's right, though a tail may curl back or a head hook to the left.
    tail = farthest_from(voxels[voxels[:, 2].argmin()])
    head = farthest_from(tail)
    depth = ndimage.distance_transform_edt(inside)
    middle = MCP_Geometric(np.where(inside, 1 / np.maximum(depth, 1) ** 2, _GAP_COST))
    middle.find_costs([head], [tail])
    path = cubes.positions(np.array(middle.traceback(tail)))
    line = ndimage.gaussian_filter1d(np.pad(path, ((8, 8), (0, 0)), "reflect", reflect_type="odd"), 2, axis=0)[8:-8]
    along = np.concatenate([[0], np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])
    return np.column_stack([np.interp(np.arange(along[-1] + 0.5), along, axis) for axis in line.T])


def _neck_at_vein(line: np.ndarray, segmentation: Segmentation) -> float | None:
    """Millimetres along the line to the left edge of the superior mesenteric vein, where it passes the gland."""
    from scipy.spatial import KDTree

    vein = _positions(segmentation.mask("superior_mesenteric_vein"), segmentation.grid)
    near = vein[KDTree(line).query(vein)[0] < 25]
    to_the_right = np.flatnonzero(line[:, 0] <= np.percentile(near[:, 0], 98)) if len(near) else np.zeros(0)
    if len(to_the_right) and _HEAD_SHARES[0] < to_the_right[-1] / len(line) < _HEAD_SHARES[1]:
        return float(to_the_right[-1])
    return None


def find_parts(whole: Mask, segmentation: Segmentation) -> Parts | None:
    """None for a gland that is too short to divide, as in a few slices."""
    from scipy.spatial import KDTree

    drawn = {name: segmentation.mask(f"pancreas_{name}") for name in PARTS}
    if any(mask.count for mask in drawn.values()):
        return Parts({name: mask for name, mask in drawn.items() if mask.count}, "drawn")
    line = centre_line(whole, segmentation.grid)
    if line is None or len(line) < _SHORTEST_MM:
        return None
    length_mm, at_vein = len(line) - 1.0, _neck_at_vein(line, segmentation)
    neck_mm = at_vein or _HEAD_SHARE * length_mm
    _, along = KDTree(line).query(_positions(whole, segmentation.grid))
    numbers = np.zeros(whole.voxels.shape, np.uint8)
    numbers[whole.voxels] = 1 + np.digitize(along, [neck_mm, (neck_mm + length_mm) / 2])
    masks = {name: Mask.of(numbers == number, whole.box) for number, name in enumerate(PARTS, 1)}
    basis = "superior mesenteric vein" if at_vein else "shares of the centre line"
    return Parts({name: mask for name, mask in masks.items() if mask.count}, basis, length_mm)


def size_class(longest_mm: float) -> str:
    """Of the eighth edition of TNM, by the greatest dimension in whole millimetres. T4 depends on the arteries."""
    limits = {"T1a": 5, "T1b": 9, "T1c": 20, "T2": 40}
    return next((name for name, limit in limits.items() if round(longest_mm) <= limit), "T3")
