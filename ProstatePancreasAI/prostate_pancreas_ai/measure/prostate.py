"""The prostate as PI-RADS v2.1 describes it: three diameters, and where a lesion lies."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..imaging.segments import Mask, Segmentation
from ..imaging.volume import AxialView
from .sizes import Diameter, axial_axes, longest_chord, section
from .zones import CENTRAL, CENTRAL_ZONE, PERIPHERAL, STROMA, ZONES, zone_map

LEVELS = ("apex", "middle", "base")
ELLIPSOID_FACTOR = 0.52
_BOTH_SIDES_SHARE = 0.2
_NOTABLE_SHARE = 0.1
# Of the slice's half width from the midline, and of its depth from the front.
_MEDIAL = 0.5
_STROMA_DEPTH = 0.15
_CENTRAL_ZONE_DEPTH = 0.7
# Outlines that were drawn apart seldom meet exactly.
_CONTACT_MM = 1.0
_GAP_STEP_MM = 0.05
_STAIR_POINTS = 9
_FLANK_PIXELS = np.linspace(0.5, 2, 8)
_MOST_WIDENING_MM = 160
"""How fast a stretch's square grows with its gap, beside a round lesion of half the gland's size."""


@dataclass(frozen=True)
class Place:
    side: str | None = None
    """left, right or both."""
    zone: str | None = None
    level: str | None = None
    sectors: dict[str, float] = field(default_factory=dict)
    """Such as "left middle PZpl", with the lesion's share in it, the largest first."""

    @property
    def sector(self) -> str | None:
        return next(iter(self.sectors), None)


class Gland:
    """Works on the gland's own box, in axial order. `whole` lies on the segmentation's lattice, and is not empty."""

    def __init__(self, whole: Mask, segmentation: Segmentation) -> None:
        self.whole = whole
        self.segmentation = segmentation
        self.grid = segmentation.grid
        self._view = AxialView(self.grid.region(whole.box))
        self._axes = axial_axes(self.grid)
        self._inside = self._axial(whole)
        self._lesions = self._axial(segmentation.mask("tumor"))
        urethra = self._axial(segmentation.mask("urethra")) & self._inside
        drawn = {name: self._axial(segmentation.mask(name)) for name in ZONES}
        self._zones = zone_map(self._inside, drawn, self._lesions | urethra, self._view.grid.spacing)
        self._midline_mm = self._placed(np.argwhere(urethra if urethra.any() else self._inside))[:, 0].mean()

    def _axial(self, mask: Mask) -> np.ndarray:
        return self._view.apply(mask.over(self.whole.box))

    def _placed(self, indices: np.ndarray) -> np.ndarray:
        """Millimetres towards the left, the back and the head."""
        return self._view.grid.positions(indices) @ self._axes.T

    @property
    def has_zones(self) -> bool:
        return bool(self._zones.any())

    @property
    def transition_zone_index(self) -> float | None:
        return np.count_nonzero(self._zones == CENTRAL) / self.whole.count if self.has_zones else None

    @cached_property
    def _bounds(self) -> np.ndarray:
        """For each slice: its right and front edge, then its left and back edge."""
        bounds = np.zeros((len(self._inside), 4))
        indices = np.argwhere(self._inside)
        placed = self._placed(indices)[:, :2]
        for level in np.unique(indices[:, 0]):
            own = placed[indices[:, 0] == level]
            bounds[level] = *own.min(0), *own.max(0)
        return bounds

    def diameters(self) -> dict[str, Diameter | None]:
        """The width on the axial slices. The other two on the mid-sagittal plane, along the gland's own axes there."""
        left, back, up = self._axes
        widest = np.argsort((self._bounds[:, 0] - self._bounds[:, 2]).round(3), kind="stable")[:3]
        slices = self._view.grid.positions(np.array([[level, 0, 0] for level in widest]))
        widths = [chord for level in slices if (chord := longest_chord(self.whole, self.grid, level, left, back))]
        through = slices[0] + left * (self._midline_mm - slices[0] @ left)
        positions, inside = section(self.whole, self.grid, through, up, back)
        if np.count_nonzero(inside) > 2:
            spread = np.cov(positions[inside] @ np.array([back, up]).T, rowvar=False)
            # Of the two principal axes, that within 45 degrees of upright. A round section has none, and stays upright.
            unequal = spread[1, 1] - spread[0, 0]
            skew = 2 * spread[0, 1]
            is_round = np.hypot(unequal, skew) < 0.05 * spread.trace()
            tilt = 0 if is_round else np.arctan2(skew * np.sign(unequal or 1), abs(unequal)) / 2
            back, up = np.cos(tilt) * back - np.sin(tilt) * up, np.cos(tilt) * up + np.sin(tilt) * back
        return {
            "transverse": max(widths, key=lambda width: round(width.mm, 3), default=None),
            "anteroposterior": longest_chord(self.whole, self.grid, through, back, up),
            "longitudinal": longest_chord(self.whole, self.grid, through, up, back),
        }

    def _sector_codes(self, indices: np.ndarray, is_base: np.ndarray) -> np.ndarray:
        placed = self._placed(indices)
        zones = self._zones[tuple(indices.T)]
        right, front, left, rear = self._bounds[indices[:, 0]].T
        aside = placed[:, 0] - self._midline_mm
        is_medial = np.abs(aside) <= _MEDIAL * np.abs(np.where(aside > 0, left, right) - self._midline_mm)
        depth = (placed[:, 1] - front) / np.maximum(rear - front, 1e-6)
        is_stroma = zones == STROMA
        is_central_zone = zones == CENTRAL_ZONE
        if not (self._zones == STROMA).any():
            is_stroma = (zones == CENTRAL) & is_medial & (depth < _STROMA_DEPTH)
        if not (self._zones == CENTRAL_ZONE).any():
            is_central_zone = (zones == CENTRAL) & is_medial & is_base & (depth > _CENTRAL_ZONE_DEPTH)
        is_peripheral = zones == PERIPHERAL
        is_front = depth < 0.5
        rules = {
            "AS": is_stroma,
            "CZ": is_central_zone,
            "PZa": is_peripheral & is_front,
            "PZpm": is_peripheral & is_medial,
            "PZpl": is_peripheral,
            "TZa": is_front,
        }
        return np.select(list(rules.values()), list(rules), "TZp")

    def place(self, lesion: Mask) -> Place:
        """Each answer goes by the majority of the lesion's voxels within the gland."""
        indices = np.argwhere(self._axial(lesion) & self._inside)
        if not len(indices):
            return Place()
        aside = (self._placed(indices)[:, 0] - self._midline_mm).round(3)
        left_share = (np.sign(aside).mean() + 1) / 2
        main_side = "left" if left_share >= 0.5 else "right"
        side = "both" if min(left_share, 1 - left_share) >= _BOTH_SIDES_SHARE else main_side
        thirds = (3 * (indices[:, 0] + 0.5) / len(self._inside)).astype(int)
        level = LEVELS[np.bincount(thirds).argmax()]
        if not self.has_zones:
            return Place(side, None, level)
        zone_numbers = self._zones[tuple(indices.T)]
        zone = np.bincount(zone_numbers).argmax()
        sides = np.where(aside == 0, main_side, np.where(aside > 0, "left", "right"))
        # The map has a central zone only at the base.
        codes = self._sector_codes(indices, thirds == 2)
        names = np.column_stack([sides, np.array(LEVELS)[np.where(codes == "CZ", 2, thirds)], codes])
        counts = Counter(map(tuple, names.tolist()))
        # The first sector agrees with the side, zone and level, though a lesser one elsewhere may hold as much.
        agreeing = names[(sides == main_side) & (zone_numbers == zone) & (np.array(LEVELS)[thirds] == level)]
        first = Counter(map(tuple, agreeing.tolist())).most_common(1) or counts.most_common(1)
        notable = [name for name, count in counts.most_common() if count >= _NOTABLE_SHARE * len(indices)]
        sectors = {" ".join(name): counts[name] / len(indices) for name in (first[0][0], *notable)}
        return Place(side, ZONES[zone - 1], level, sectors)

    def opposite(self, lesion: Mask, zone: str) -> Mask:
        """The same zone on the other side, free of lesions: on the lesion's slices, if it has any there."""
        indices = np.argwhere((self._zones == ZONES.index(zone) + 1) & ~self._lesions)
        own = np.argwhere(self._axial(lesion) & self._inside)
        towards = 1 if self._placed(own)[:, 0].mean() >= self._midline_mm else -1
        indices = indices[towards * (self._placed(indices)[:, 0] - self._midline_mm).round(3) < 0]
        beside = indices[np.isin(indices[:, 0], own[:, 0])]
        voxels = np.zeros_like(self._inside)
        voxels[tuple((beside if len(beside) else indices).T)] = True
        return Mask.of(self._view.undo(voxels), self.whole.box)

    def capsule_contact_mm(self, lesion: Mask) -> float:
        """The longest unbroken stretch of the gland's outline, on one axial slice, with the lesion just beneath it."""
        from scipy import ndimage
        from skimage.measure import find_contours

        longest = 0.0
        pixel_mm = self._view.grid.spacing[1:]
        within = self._axial(lesion)
        for level in np.flatnonzero(within.any((1, 2))):
            filled = np.pad(ndimage.binary_fill_holes(self._inside[level]), 1)
            touched = np.pad(within[level], 1)
            for outline in find_contours(filled, 0.5, positive_orientation="high"):
                longest = max(longest, _longest_contact_mm(outline[:-1], touched, pixel_mm))
        return longest


def _longest_contact_mm(outline: np.ndarray, lesion: np.ndarray, pixel_mm: np.ndarray) -> float:
    from scipy import ndimage

    # A staircase of pixels is longer than the curve that it stands for.
    points = ndimage.gaussian_filter1d(outline * pixel_mm, 2, axis=0, mode="wrap")
    steps = (np.roll(points, -1, 0) - np.roll(points, 1, 0)) / 2
    lengths = np.linalg.norm(steps, axis=1)
    inwards = steps[:, ::-1] * [-1, 1] / np.maximum(lengths, 1e-9)[:, None]
    pixel = pixel_mm.min()
    depths = np.arange(0, _CONTACT_MM + (0.5 + _FLANK_PIXELS[-1]) * pixel, _GAP_STEP_MM)
    beneath = (points + depths[:, None, None] * inwards) / pixel_mm
    within = ndimage.map_coordinates(lesion.view(np.uint8), np.moveaxis(beneath, -1, 0), np.float32, order=1) >= 0.5
    gaps_mm = np.where(within.any(0), depths[within.argmax(0)], np.inf)
    # Between two staircases the gap opens here and there, which must not break the stretch.
    gaps_mm = ndimage.grey_opening(gaps_mm, _STAIR_POINTS, mode="wrap")
    near = gaps_mm[gaps_mm <= _CONTACT_MM + pixel / 2]
    if not len(near):
        return 0.0
    # A round lesion lies near the outline for much longer than it meets it. The square of that stretch grows in step
    # with the gap, so it can be followed back to where there is none.
    flank_mm = _FLANK_PIXELS * pixel
    least_mm = np.quantile(near, 0.25)
    squares = np.square([_longest_run_mm(gaps_mm <= least_mm + more, lengths) for more in flank_mm])
    widening = np.clip(np.polyfit(flank_mm, squares, 1)[0], 0, _MOST_WIDENING_MM)
    return float(np.sqrt(max(np.min(squares - widening * flank_mm), 0)))


def _longest_run_mm(is_near: np.ndarray, lengths: np.ndarray) -> float:
    """Around a closed outline."""
    from scipy import ndimage

    start = int(is_near.argmin())
    runs, _ = ndimage.label(np.roll(is_near, -start))
    return float(np.bincount(runs, np.roll(lengths, -start))[1:].max())
