"""Diameters of a mask, each with its two ends, so that it can be drawn."""

from dataclasses import dataclass

import numpy as np

from ..imaging.segments import Mask
from ..imaging.volume import AxialView, Grid

_MOST_STEPS = 400
_FEW_POINTS = 1000


@dataclass(frozen=True, eq=False)
class Diameter:
    ends: np.ndarray
    """Two LPS positions."""

    @property
    def mm(self) -> float:
        return float(np.linalg.norm(self.ends[1] - self.ends[0]))

    @property
    def middle(self) -> np.ndarray:
        return self.ends.mean(0)

    @property
    def direction(self) -> np.ndarray:
        return unit(self.ends[1] - self.ends[0])

    def resized(self, mm: float) -> "Diameter":
        return Diameter(self.middle + np.outer([-0.5, 0.5], self.direction * mm))


def unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)


def axial_axes(grid: Grid) -> np.ndarray:
    """Rows towards the left, the back and the head: the patient's own, tilted into the grid's axial slices."""
    steps = AxialView(grid).grid.affine[:3, :3]
    up = unit(np.cross(steps[:, 0], steps[:, 1]))
    left = unit(np.array([1.0, 0, 0]) - up[0] * up)
    return np.array([left, np.cross(up, left), up])


def share_at(mask: Mask, grid: Grid, positions: np.ndarray) -> np.ndarray:
    """The mask interpolated at LPS positions. Its outline is where this is one half."""
    from scipy import ndimage  # slow to import

    indices = np.moveaxis(grid.region(mask.box).indices(positions), -1, 0)
    return ndimage.map_coordinates(mask.voxels.view(np.uint8), indices, np.float32, order=1, mode="grid-constant")


def row_ends(voxels: np.ndarray) -> np.ndarray:
    """The indices of each row's first and last voxel. No other can lie on a longest chord, or on the convex hull."""
    filled = voxels.any(-1)
    rows = np.argwhere(filled)
    first = voxels.argmax(-1)
    last = voxels.shape[-1] - 1 - voxels[..., ::-1].argmax(-1)
    return np.concatenate([np.column_stack([rows, columns[filled]]) for columns in (first, last)])


def _farthest_pair(points: np.ndarray) -> np.ndarray:
    """Of pairs that tie, the one that runs most nearly through the middle."""
    middle = points.mean(0)
    # Both ends of the longest chord lie far enough out to beat a chord that is quickly found.
    radii = np.linalg.norm(points - middle, axis=1)
    found_mm = np.linalg.norm(points - points[radii.argmax()], axis=1).max()
    points = points[radii + radii.max() > found_mm - 1e-3]
    if len(points) > _FEW_POINTS:
        from scipy.spatial import ConvexHull  # slow to import

        points = points[np.sort(ConvexHull(points, qhull_options="QJ").vertices)]
    lengths = np.sqrt(sum(np.square(along[:, None] - along) for along in points.T))
    pairs = points[np.argwhere(lengths > lengths.max() - 1e-4)]
    return pairs[np.linalg.norm(pairs.mean(1) - middle, axis=1).round(3).argmin()]


def _long_axis(plane: np.ndarray, level: int, grid: Grid) -> Diameter:
    ends = row_ends(plane)
    centres = Diameter(_farthest_pair(grid.positions(np.column_stack([np.full(len(ends), level), ends]))))
    if not centres.mm:
        step = grid.affine[:3, 0]
        return Diameter(centres.ends + np.outer([-0.5, 0.5], step))
    pixel_mm = np.linalg.norm(centres.direction @ grid.affine[:3, :2])
    return centres.resized(centres.mm + pixel_mm)


def longest_axial(mask: Mask, grid: Grid) -> Diameter | None:
    """The longest distance between two voxel centres in one axial slice, plus one pixel."""
    if not mask.count:
        return None
    view = AxialView(grid.region(mask.box))
    planes = {level: plane for level, plane in enumerate(view.apply(mask.voxels)) if plane.any()}
    found = {level: _long_axis(plane, level, view.grid) for level, plane in planes.items()}
    middle = np.mean(list(planes))
    return found[max(found, key=lambda level: (round(found[level].mm, 3), planes[level].sum(), -abs(level - middle)))]


def longest_axial_diameter_mm(mask: Mask, grid: Grid) -> float:
    diameter = longest_axial(mask, grid)
    return diameter.mm if diameter else 0.0


def section(
    mask: Mask, grid: Grid, through: np.ndarray, along: np.ndarray, across: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fine rows of positions, running `along`, on a plane through the mask; and which of them are inside it."""
    corners = grid.region(mask.box).corners() - through
    offsets = []
    for direction, per_pixel in ((across, 1), (along, 6)):
        low = (corners @ direction).min()
        high = (corners @ direction).max()
        step = max(grid.spacing.min() / per_pixel, (high - low) / _MOST_STEPS)
        # Half a step aside along a row, so that no sample falls on the outline itself.
        counts = np.arange(np.floor(low / step) - 1, np.ceil(high / step) + 1) + 0.5 * (per_pixel > 1)
        offsets.append(np.outer(counts * step, direction))
    positions = through + offsets[0][:, None] + offsets[1]
    return positions, share_at(mask, grid, positions) >= 0.499


def longest_chord(
    mask: Mask, grid: Grid, through: np.ndarray, along: np.ndarray, across: np.ndarray
) -> Diameter | None:
    """The longest line from outline to outline that runs `along`, on one plane."""
    positions, inside = section(mask, grid, through, along, across)
    if not inside.any():
        return None
    first, last = np.split(row_ends(inside), 2)
    spans = last[:, 1] - first[:, 1]
    longest = np.flatnonzero(spans == spans.max())
    row = longest[len(longest) // 2]
    half_step = (positions[0, 1] - positions[0, 0]) / 2
    return Diameter(np.array([positions[tuple(first[row])] - half_step, positions[tuple(last[row])] + half_step]))


def short_axis(mask: Mask, grid: Grid, long_axis: Diameter) -> Diameter | None:
    """The longest chord at a right angle to the long axis, on its slice."""
    along = np.cross(axial_axes(grid)[2], long_axis.direction)
    chord = longest_chord(mask, grid, long_axis.middle, along, long_axis.direction)
    return chord.resized(min(chord.mm, long_axis.mm)) if chord else None


def longest_3d(mask: Mask, grid: Grid) -> Diameter:
    """The longest distance between any two voxel centres, plus the finest spacing. It needs two voxels."""
    view = AxialView(grid.region(mask.box))
    centres = Diameter(_farthest_pair(view.grid.positions(row_ends(view.apply(mask.voxels)))))
    return centres.resized(centres.mm + grid.spacing.min())
