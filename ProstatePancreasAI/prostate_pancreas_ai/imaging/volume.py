"""An image that carries its geometry. Arrays are (k, j, i); positions are LPS millimetres."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations, product

import numpy as np

from ..core.errors import InputError
from .acquisition import Acquisition, header_fields

MAX_VOXELS = 1_000_000_000
Box = tuple[slice, ...]


def swap_lps_ras(affine: np.ndarray) -> np.ndarray:
    """Turn a matrix into LPS from RAS, or back."""
    return np.diag([-1.0, -1.0, 1.0, 1.0]) @ affine


def check_size(size: tuple[int, ...], name: str) -> None:
    if np.prod(size, dtype=float) > MAX_VOXELS:
        shape = "x".join(map(str, size))
        raise InputError(f"{name} claims {shape} voxels; the limit is {MAX_VOXELS:,}. Crop or resample it.")


def bounding_box(mask: np.ndarray, margin: int = 0) -> Box | None:
    box: list[slice] = []
    for axis in range(mask.ndim):
        others = tuple(other for other in range(mask.ndim) if other != axis)
        filled = np.flatnonzero(mask[tuple(box)].any(axis=others))
        if not filled.size:
            return None
        box.append(slice(max(int(filled[0]) - margin, 0), min(int(filled[-1]) + 1 + margin, mask.shape[axis])))
    return tuple(box)


def whole_box(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, size) for size in shape)


def voxel_distances_mm(shape: tuple[int, ...], index: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """From every voxel to a place that is given as a fractional index."""
    axes = zip(np.ogrid[whole_box(shape)], index, spacing_mm, strict=True)
    return np.sqrt(sum(((along - at) * step).astype(np.float32) ** 2 for along, at, step in axes))


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, ...]
    affine: np.ndarray
    """Maps (i, j, k, 1) to LPS. It may be oblique or sheared."""

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres per step, in array order."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)[::-1]

    @property
    def voxel_ml(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3]))) / 1000

    def positions(self, indices: np.ndarray) -> np.ndarray:
        """LPS positions of rows of (k, j, i)."""
        return np.asarray(indices)[..., ::-1] @ self.affine[:3, :3].T + self.affine[:3, 3]

    def indices(self, positions: np.ndarray) -> np.ndarray:
        """Fractional (k, j, i) of rows of LPS positions."""
        return ((np.asarray(positions) - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T)[..., ::-1]

    def corners(self) -> np.ndarray:
        """LPS positions of the outer corners of the corner voxels."""
        return self.positions(np.array(list(product(*[(-0.5, size - 0.5) for size in self.shape]))))

    def region(self, box: Box) -> "Grid":
        """The same lattice over `box`, which may reach outside this grid."""
        affine = self.affine.copy()
        affine[:3, 3] = self.positions(np.array([part.start for part in box]))
        return Grid(tuple(int(part.stop - part.start) for part in box), affine)

    def with_pixels(self, pixel_mm: float) -> "Grid":
        """The same slices and field of view, with another pixel size."""
        steps = np.array([1, *(pixel_mm / self.spacing[1:])])
        affine = self.affine @ np.diag([*steps[::-1], 1])
        affine[:3, 3] = self.positions((steps - 1) / 2)
        return Grid(tuple(max(round(size), 1) for size in self.shape / steps), affine)

    def box_around(self, positions: np.ndarray) -> Box:
        """The voxels that cover `positions`, not limited to this grid."""
        indices = self.indices(positions)
        low = np.floor(indices.min(0) + 0.501)
        high = np.ceil(indices.max(0) + 0.499)
        return tuple(slice(int(start), int(max(stop, start + 1))) for start, stop in zip(low, high, strict=True))

    @property
    def box(self) -> Box:
        return whole_box(self.shape)

    def box_within(self, positions: np.ndarray, margin_mm: float = 0) -> Box:
        """The voxels of this grid that cover `positions`, and a margin around them."""
        margins = np.ceil(margin_mm / self.spacing).astype(int)
        return tuple(
            slice(int(np.clip(part.start - margin, 0, size)), int(np.clip(part.stop + margin, 0, size)))
            for part, margin, size in zip(self.box_around(positions), margins, self.shape, strict=True)
        )

    def matches(self, other: "Grid") -> bool:
        tolerance_mm = 0.01 * self.spacing.min()
        return self.shape == other.shape and np.allclose(self.corners(), other.corners(), rtol=0, atol=tolerance_mm)


@dataclass(frozen=True, eq=False)
class Volume:
    array: np.ndarray
    affine: np.ndarray
    modality: str | None = None
    """The DICOM modality, where the source states one."""
    acquisition: Acquisition = field(default_factory=Acquisition)
    notes: tuple[str, ...] = ()
    """What the reader chose or changed, for the user."""

    @property
    def grid(self) -> Grid:
        return Grid(self.array.shape, self.affine)

    def with_array(self, array: np.ndarray) -> "Volume":
        return replace(self, array=array)

    def noting(self, *notes: str) -> "Volume":
        return replace(self, notes=(*self.notes, *notes))

    def header_fields(self) -> dict[str, str]:
        """For a NRRD file that hands this volume to another process."""
        return header_fields(self.modality, self.acquisition)

    def cropped(self, box: Box) -> "Volume":
        return replace(self, array=self.array[box], affine=self.grid.region(box).affine)


class AxialView:
    """Swaps and flips axes, without resampling, so that arrays run (superior, posterior, left)."""

    def __init__(self, grid: Grid) -> None:
        steps = grid.affine[:3, :3][::-1, ::-1]
        cosines = np.abs(steps / np.linalg.norm(steps, axis=0))
        self.order = max(permutations(range(3)), key=lambda order: cosines[range(3), order].sum())
        backwards = steps[range(3), self.order] < 0
        self._flipped = tuple(int(axis) for axis in np.flatnonzero(backwards))
        first_voxel = np.zeros(3)
        for axis in self._flipped:
            first_voxel[self.order[axis]] = grid.shape[self.order[axis]] - 1
        affine = np.eye(4)
        affine[:3, :3] = (steps[:, self.order] * np.where(backwards, -1, 1))[::-1, ::-1]
        affine[:3, 3] = grid.positions(first_voxel)
        self.grid = Grid(tuple(grid.shape[axis] for axis in self.order), affine)

    def apply(self, array: np.ndarray) -> np.ndarray:
        return np.flip(array.transpose(self.order), self._flipped)

    def undo(self, array: np.ndarray) -> np.ndarray:
        return np.flip(array, self._flipped).transpose(np.argsort(self.order))


def turned_grid(axial: Grid, axes: str, spacing_mm: Sequence[float | None] = (None,) * 3) -> Grid:
    """The same field of view, with array axes that run towards these sides, such as "RAS", in these steps."""
    affine = np.eye(4)
    first = np.zeros(3)
    shape = []
    for axis, (letter, millimetres) in enumerate(zip(axes.upper(), spacing_mm, strict=True)):
        source, backwards = divmod("SIPALR".index(letter), 2)
        step = (millimetres or axial.spacing[source]) / axial.spacing[source]
        affine[:3, 2 - axis] = axial.affine[:3, 2 - source] * (-step if backwards else step)
        first[source] = (axial.shape[source] - 1) * backwards
        shape.append(round((axial.shape[source] - 1) / step) + 1)
    affine[:3, 3] = axial.positions(first)
    return Grid(tuple(shape), affine)


def to_axial(volume: Volume) -> Volume:
    view = AxialView(volume.grid)
    return replace(volume, array=view.apply(volume.array), affine=view.grid.affine)
