"""How thick a mask's planes are. A SEG leaves its empty planes out and an RTSTRUCT states no thickness at all.

The first of these decides: the scan that the mask refers to, if it lies beside it; a SEG's SpacingBetweenSlices; the
slices of the given image or other mask; a SEG's SliceThickness, or the spacing at which the contours were drawn.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np

from ..segments import Mask, box_shape, enclosing_box
from ..volume import Grid, check_size

SAME_PLANE_MM = 0.05
_WIDEST_SLICE_MM = 10
_UNEVEN = (
    "The mask's planes are unevenly spaced, and its scan was not found beside it. A lone gap was left empty, and "
    "a steady one filled."
)


def is_close(first: np.ndarray | float, second: np.ndarray | float) -> np.ndarray:
    """For distances between slices, which are often rounded."""
    return np.isclose(first, second, rtol=0.1, atol=0)


def are_multiples(heights: np.ndarray, step: float) -> bool:
    steps = np.diff(np.sort(heights)) / step
    return bool(np.all(np.abs(steps - steps.round()) < 0.1))


def places_in(scan_heights: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The slice that each height lies on, or -1."""
    nearest = np.abs(heights[:, None] - scan_heights).argmin(1)
    return np.where(np.abs(scan_heights[nearest] - heights) < 0.1 * np.diff(scan_heights).min(), nearest, -1)


@dataclass(frozen=True, eq=False)
class Planes:
    """One structure, from its lowest plane up. Each mask is one slice thick."""

    heights: np.ndarray
    masks: list[Mask]
    stated_mm: np.ndarray | None = None
    """The thickness of each plane, where the file gives it."""

    @classmethod
    def of(cls, heights: list[float], masks: list[Mask], stated_mm: list[float] | None = None) -> "Planes":
        """Masks on the same plane are united."""
        order = np.argsort(heights)
        starts = np.flatnonzero(np.diff(np.array(heights)[order], prepend=-np.inf) > SAME_PLANE_MM)
        united = [Mask.union(masks[at] for at in group) for group in np.split(order, starts[1:]) if group.size]
        stated = np.array(stated_mm)[order[starts]] if stated_mm and all(stated_mm) else None
        return cls(np.array(heights)[order[starts]], united, stated)

    @property
    def gaps(self) -> np.ndarray:
        return np.diff(self.heights)

    @cached_property
    def may_join(self) -> np.ndarray:
        """For each gap, whether the planes on its two sides could be neighbouring slices of one body."""
        overlap = [(below.over(above.box) & above.voxels).any() for below, above in pairwise(self.masks)]
        return np.array(overlap, bool) & (self.gaps <= _WIDEST_SLICE_MM)

    @cached_property
    def steady(self) -> np.ndarray:
        """The gaps at which the structure was plainly drawn: three or more equal ones in a row, within one body."""
        gaps = self.gaps
        changes = ~is_close(gaps, np.roll(gaps, 1)) | ~self.may_join | ~np.roll(self.may_join, 1)
        sizes = [len(list(run)) for _, run in groupby(np.cumsum(changes))]
        return np.repeat(sizes, sizes) >= 3 if sizes else np.zeros(0, bool)

    def slabs(self, step: float, scan_heights: np.ndarray | None, is_certain: bool = False) -> np.ndarray:
        """The lower and upper face of each plane. `is_certain` says that the file states its slices' spacing."""
        heights = self.heights
        gaps = self.gaps
        reach = np.full((len(heights), 2), step / 2)
        if self.stated_mm is not None and np.ptp(self.stated_mm) > SAME_PLANE_MM:
            reach[:] = self.stated_mm[:, None] / 2
        if scan_heights is not None:
            halves = np.pad(np.diff(scan_heights) / 2, 1, "edge")
            places = places_in(scan_heights, heights)
            reach[places >= 0] = np.column_stack([halves[:-1], halves[1:]])[places[places >= 0]]
        touch = gaps <= 1.1 * (reach[:-1, 1] + reach[1:, 0])
        joined = touch.copy()
        if not is_certain:
            joined |= self.steady
        if not is_certain and scan_heights is None:
            # Two equal gaps that go on from a steady run are a scan whose spacing changes.
            twice = is_close(gaps[1:], gaps[:-1]) & self.may_join[1:] & self.may_join[:-1] & self.steady.any()
            joined[1:] |= twice
            joined[:-1] |= twice
        reach[:-1, 1][joined] = gaps[joined] / 2
        reach[1:, 0][joined] = gaps[joined] / 2
        # At the end of a body that was drawn on its own spacing, that spacing holds.
        own = joined & ~is_close(gaps, step) & (self.steady | ~touch if scan_heights is None else self.steady & ~touch)
        is_first = ~np.append(False, joined)
        is_last = ~np.append(joined, False)
        reach[:-1, 0][own & is_first[:-1]] = gaps[own & is_first[:-1]] / 2
        reach[1:, 1][own & is_last[1:]] = gaps[own & is_last[1:]] / 2
        return heights[:, None] + reach * [-1, 1]

    def filled(self, slabs: np.ndarray, origin: float, step: float) -> Mask:
        """On slices `step` apart from `origin`. Each slice takes the plane whose slab holds its middle."""
        spans = np.ceil((slabs - origin) / step - 0.02).astype(int)
        # No plane is lost between two slices.
        spans[:, 1] = np.maximum(spans[:, 1], spans[:, 0] + 1)
        placed = [
            Mask((slice(start, stop), *mask.box[1:]), mask.voxels)
            for (start, stop), mask in zip(spans.tolist(), self.masks, strict=True)
            if mask.voxels.size
        ]
        return Mask.union(Mask(mask.box, np.broadcast_to(mask.voxels, box_shape(mask.box))) for mask in placed)


def drawn_step(structures: list[Planes]) -> float | None:
    """The spacing of the structure that was drawn steadily over the greatest length."""
    steady = max((planes.gaps[planes.steady] for planes in structures), key=np.sum, default=np.zeros(0))
    return float(steady.min()) if steady.size else None


def _finest_step(structures: list[Planes], slabs: list[np.ndarray], step: float) -> float:
    """A spacing that holds every plane, and as exact as the planes allow: stated spacings are often rounded."""
    thinnest = min([step, *(np.diff(slab).min() for slab in slabs if slab.size)])
    thinnest = step if is_close(thinnest, step) else max(thinnest, step / 8)
    heights = np.sort(np.concatenate([planes.heights for planes in structures]))
    count = np.round(np.diff(heights) / thinnest).sum()
    return float(np.ptp(heights) / count) if count and are_multiples(heights, thinnest) else float(thinnest)


def stacked_masks(
    structures: list[Planes], lattice: Grid, step: float, scan_heights: np.ndarray | None, is_certain: bool = False
) -> tuple[Grid, list[Mask], tuple[str, ...]]:
    """The structures on one grid, and notes. The third axis of `lattice` rises 1 mm, from a height of 0."""
    slabs = [planes.slabs(step, scan_heights, is_certain) for planes in structures]
    spacing = _finest_step(structures, slabs, step)
    origin = max(structures, key=lambda planes: len(planes.heights)).heights[0]
    faces = np.concatenate(slabs)
    if np.abs((faces - origin) / spacing % 1 - 0.5).max() > 0.2:
        # Planes of several thicknesses end halfway through a slice.
        spacing /= 2
        origin += spacing / 2
    affine = lattice.affine @ np.diag([1, 1, spacing, 1])
    affine[:3, 3] += lattice.affine[:3, 2] * origin
    check_size((*lattice.shape[:0:-1], int(np.ptp(faces) / spacing)), "it")
    masks = [planes.filled(own, origin, spacing) for planes, own in zip(structures, slabs, strict=True)]
    along = enclosing_box(mask.box for mask in masks)[0]
    box = (slice(along.start, max(along.stop, along.start + 1)), *lattice.box[1:])
    gaps = [planes.gaps[planes.may_join] for planes in structures if planes.may_join.any()]
    is_guess = not is_certain and scan_heights is None and not all(is_close(own, own[0]).all() for own in gaps)
    notes = (_UNEVEN,) if is_guess else ()
    return Grid(lattice.shape, affine).region(box), [mask.relative_to(box) for mask in masks], notes


def slice_step(grid: Grid | None, normal: np.ndarray, heights: np.ndarray) -> float | None:
    """The spacing of a grid's slices, if these planes lie on them."""
    if grid is None:
        return None
    rises = np.abs(normal @ grid.affine[:3, :3])
    is_parallel = np.sort(rises / grid.spacing[::-1])[1] < 2e-3
    offsets = (heights - grid.affine[:3, 3] @ normal) / rises.max()
    return float(rises.max()) if is_parallel and np.abs(offsets - offsets.round()).max() < 0.1 else None
