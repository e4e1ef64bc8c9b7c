"""What a picture of a case shows: which slices, which outlines, and each scan's grey window."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..anatomy.structures import STRUCTURES, Color, structure_of, title_of
from ..anatomy.targets import target_of
from ..imaging.resample import resample
from ..imaging.segments import Mask, enclosing_box
from ..imaging.volume import AxialView, Grid, Volume
from ..measure.contents import Contents
from ..measure.sizes import Diameter, longest_axial, share_at

LESION_COLOR = STRUCTURES["tumor"].color
SLICES = 3
_SMALLEST_SIDE_MM = 60.0
_FIXED_WINDOWS = {"hu": (-150.0, 250.0), "adc": (0.0, 3000.0)}
_OTHER_COLORS: tuple[Color, ...] = (
    *((0.34, 0.71, 0.91), (0.9, 0.62, 0.0), (0.0, 0.62, 0.45), (0.94, 0.89, 0.26), (0.8, 0.47, 0.65)),
    (0.84, 0.37, 0.0),
)


@dataclass(frozen=True, eq=False)
class Outline:
    title: str
    mask: Mask
    color: Color


@dataclass(frozen=True, eq=False)
class ShownLesion:
    number: int
    name: str
    mask: Mask
    long_axis: Diameter


@dataclass(frozen=True, eq=False)
class CaseView:
    contents: Contents
    scans: Mapping[str, Volume]
    """By the names "image" or "hu", "adc" and "high_b". The ADC is in 1e-6 mm²/s."""

    @property
    def grid(self) -> Grid:
        return self.contents.segmentation.grid

    @cached_property
    def outlines(self) -> list[Outline]:
        regions = self.contents.structures
        filled = {region.name: region.mask for region in regions if region.mask.count and region.name != "tumor"}
        if not (self.contents.whole and self.contents.organ):
            largest = sorted(filled, key=lambda name: -filled[name].count)
            colored = zip(largest, _OTHER_COLORS, strict=False)
            return [Outline(title_of(name), filled[name], color) for name, color in colored]
        target = target_of(self.contents.organ)
        is_divided = bool(target.parts) and filled.keys() >= set(target.healthy_parts)
        names = dict.fromkeys([*([] if is_divided else [target.whole]), *target.structures, *target.shown])
        shown = [structure_of(name) for name in names if name in filled]
        return [Outline(structure.title, filled[structure.key], structure.color) for structure in shown]

    @cached_property
    def lesions(self) -> list[ShownLesion]:
        """Numbered as in the table of lesions."""
        shown = []
        for number, lesion in enumerate(self.contents.lesions, 1):
            if axis := longest_axial(lesion.mask, self.grid):
                shown.append(ShownLesion(number, lesion.name, lesion.mask, axis))
        return shown

    @cached_property
    def _subject(self) -> Mask:
        if self.contents.whole and self.contents.organ:
            anatomy = [self.contents.whole, *map(self.contents.drawn, target_of(self.contents.organ).others)]
        else:
            anatomy = [outline.mask for outline in self.outlines]
        return Mask.union([*anatomy, *(lesion.mask for lesion in self.lesions)])

    @cached_property
    def _around(self) -> Grid:
        return AxialView(self.grid.region(enclosing_box([self._subject.box]))).grid

    @property
    def is_empty(self) -> bool:
        return not self._subject.count

    def level_of(self, position: np.ndarray) -> int:
        return round(self._around.indices(position)[0])

    def levels(self, fill: bool = True) -> list[int]:
        """From the head down: each lesion's longest slice; and with `fill` or without lesions, the organ's thirds."""
        chosen = list(dict.fromkeys(self.level_of(lesion.long_axis.middle) for lesion in self.lesions))[:SLICES]
        if fill or not chosen:
            areas = AxialView(self.grid.region(self._subject.box)).apply(self._subject.voxels).sum((1, 2))
            thirds = np.searchsorted(areas.cumsum(), np.array([0.5, 0.88, 0.12]) * areas.sum()).tolist()
            # Those furthest from the lesions' slices show the most besides.
            thirds.sort(key=lambda level: -min((abs(level - other) for other in chosen), default=0))
            chosen = list(dict.fromkeys(chosen + thirds))[:SLICES]
        return sorted(chosen, reverse=True)

    def plane(self, level: int, pixels: int) -> Grid:
        """A square on one of the mask's own axial slices, which may be oblique."""
        around = self._around
        middle = np.array([level, *(np.array(around.shape[1:]) - 1) / 2])
        longest_mm = (around.spacing * around.shape)[1:].max()
        side_mm = max(_SMALLEST_SIDE_MM, longest_mm + 30)
        affine = around.affine.copy()
        affine[:3, :2] *= side_mm / pixels / around.spacing[:0:-1]
        affine[:3, 3] = around.positions(middle) - affine[:3, :2].sum(1) * (pixels - 1) / 2
        return Grid((1, pixels, pixels), affine)

    def shares(self, mask: Mask, plane: Grid) -> np.ndarray:
        """The outline is where this is one half."""
        shares = np.zeros(plane.shape, np.float32)
        box = plane.box_within(self.grid.region(mask.box).corners(), margin_mm=1)
        region = plane.region(box)
        if all(region.shape):
            shares[box] = share_at(mask, self.grid, region.positions(np.moveaxis(np.indices(region.shape), 0, -1)))
        return shares[0]

    def contours(self, mask: Mask, plane: Grid) -> list[np.ndarray]:
        """The mask's outlines on the plane, as rows of (column, row) in its pixels."""
        from skimage.measure import find_contours

        shares = self.shares(mask, plane)
        return [line[:, ::-1] for line in find_contours(shares, 0.5)] if shares.max() > 0.5 else []

    def pictures(self, name: str | None, planes: list[Grid]) -> list[np.ndarray]:
        """From 0 to 1, in one window for all the planes. Black without a scan."""
        values = np.full((len(planes), *planes[0].shape[1:]), np.nan, np.float32)
        for index, plane in enumerate(planes if name else ()):
            scan = self.scans[name or ""]
            near = scan.cropped(scan.grid.box_within(plane.corners(), 2 * scan.grid.spacing.max()))
            if near.array.size:
                values[index] = resample(near.with_array(near.array.astype(np.float32)), plane, fill=np.nan)[0]
        seen = values[np.isfinite(values)]
        brightest = float(np.percentile(seen, 99.7)) if seen.size else 0
        low, high = _FIXED_WINDOWS.get(name or "", (0, max(brightest, 1e-12)))
        return list(np.nan_to_num((values - low) / (high - low)).clip(0, 1))
