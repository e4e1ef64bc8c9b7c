"""Patches of T2, ADC and high b: what every finding and gland classifier is given."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ...imaging.enhancement import apply_steps
from ...imaging.filters import equalise
from ...imaging.resample import resample
from ...imaging.volume import Grid, Volume, bounding_box
from .scales import CURVES, on_tissue_scale

FINDING_PATCHES = ((32, 0.5), (8, 2.0), (8, 2.0))
"""Pixels and millimetres per pixel, for each sequence."""
EQUALISED = "equalised"
BY_TISSUE = "tissue"
_GLAND_PIXELS = 64
_GLAND_SLICES = 3
_UNGUIDED_MM = 130
_SLICE_MM = 160
_SLICES_APART_MM = 3.0
_SLICE_PIXELS = (224, 112, 112)
_TELLING_SLICES = 3


@dataclass(frozen=True, eq=False)
class Patch:
    pictures: tuple[np.ndarray, ...]
    """One for each sequence, of the same place, with values from 0 to 1."""
    anterior: bool = False
    """The finding lies in the anterior stroma."""

    def changed(self, change: Callable[[np.ndarray], np.ndarray]) -> "Patch":
        return Patch(tuple(map(change, self.pictures)), self.anterior)


@dataclass(frozen=True)
class Settings:
    level: str
    """"finding"; or, for a model trained on patients' labels, "gland" or "slice"."""
    features: str
    enhance: list[str]
    calibration: list[float]
    """The slope and the offset that turn the model's score into log odds."""
    guided: bool = True
    scale: str = EQUALISED
    """How a study's intensities become ranks."""
    pixels: int = 224
    """This and the rest are for a backbone: the side of its input."""
    field: float = 1.0
    """The central share of a patch's side that it sees."""
    windowed: bool = False
    flipped: bool = False
    """Its features are the mean over a patch's four flips."""

    def pooled(self, scores: np.ndarray) -> float:
        """One score from those of a sample's patches. A cancer shows on only a few of a gland's slices."""
        return float(np.sort(scores)[-_TELLING_SLICES:].mean())


def _places(volume: Volume, row: float, column: float, pixels: int, pixel_mm: float) -> tuple[np.ndarray, ...]:
    steps = (pixel_mm / volume.grid.spacing[1:]).round(4)
    offsets = np.arange(pixels) - pixels // 2
    return tuple(np.meshgrid(row + (offsets + 1) * steps[0], column + offsets * steps[1], indexing="ij"))


class PatchCutter:
    """Equalises each whole volume, as the public patches were made. The field of view then bears on every value."""

    def __init__(self, scans: Iterable[Volume]) -> None:
        self._volumes = [scan.with_array(equalise(_as_stored(scan.array)).astype(np.float32)) for scan in scans]

    def at(self, position: np.ndarray, anterior: bool = False) -> Patch:
        """Around each sequence's own nearest voxel, on its own slice."""
        pictures = []
        for volume, size in zip(self._volumes, FINDING_PATCHES, strict=True):
            k, j, i = np.clip(volume.grid.indices(position).round(), 0, np.array(volume.array.shape) - 1)
            places = _places(volume, j, i, *size)
            pictures.append(ndimage.map_coordinates(volume.array[int(k)], places, order=1, mode="nearest"))
        return Patch(tuple(pictures), anterior)

    def gland(self, mask: Volume, guided: bool) -> list[Patch]:
        """Three slices through the gland's middle half. Guided ones are cut to the gland and show nothing else."""
        box = bounding_box(mask.array) or ()
        side_mm = (
            max((part.stop - part.start) * mm for part, mm in zip(box[1:], mask.grid.spacing[1:], strict=True))
            if guided
            else _UNGUIDED_MM
        )
        centre = (
            np.array([(part.start + part.stop - 1) / 2 for part in box])
            if guided
            else (np.array(mask.array.shape) - 1) / 2
        )
        depth = (box[0].stop - box[0].start) if guided else len(mask.array)
        fine = mask.grid.with_pixels(side_mm / _GLAND_PIXELS)
        patches = []
        for share in np.linspace(-0.2, 0.2, _GLAND_SLICES):
            k, j, i = fine.indices(mask.grid.positions(centre + np.array([share * depth, 0, 0]))).round().astype(int)
            half = _GLAND_PIXELS // 2
            plane = fine.region((slice(k, k + 1), slice(j - half, j + half), slice(i - half, i + half)))
            shown = resample(mask, plane)[0] if guided else 1
            patches.append(Patch(tuple(resample(volume, plane)[0] * shown for volume in self._volumes)))
        return patches

    def slices(self, mask: Volume) -> list[Patch]:
        """Every slice through the gland, about 3 mm apart, with its surroundings and in one field of view."""
        box = bounding_box(mask.array) or ()
        patches = []
        centre = [(part.start + part.stop - 1) / 2 for part in box[1:]]
        for k in range(box[0].start, box[0].stop, max(round(_SLICES_APART_MM / mask.grid.spacing[0]), 1)):
            pictures = []
            for volume, pixels in zip(self._volumes, _SLICE_PIXELS, strict=True):
                steps = _SLICE_MM / pixels / mask.grid.spacing[1:]
                affine = mask.affine @ np.diag([steps[1], steps[0], 1, 1])
                affine[:3, 3] = mask.grid.positions(np.array([k, *(centre - steps * (pixels - 1) / 2)]))
                pictures.append(resample(volume, Grid((1, pixels, pixels), affine))[0])
            patches.append(Patch(tuple(pictures)))
        return patches

    def whole(self, mask: Volume, level: str, guided: bool) -> list[Patch]:
        """What a model of patients is shown."""
        return self.slices(mask) if level == "slice" else self.gland(mask, guided)


class TissueCutter(PatchCutter):
    """Reaches the same ranks through fixed curves, which only the gland's own tissue scales."""

    def __init__(self, scans: Sequence[Volume], gland: Volume) -> None:
        self._scaled = on_tissue_scale(scans, gland)

    @cached_property
    def _volumes(self) -> list[Volume]:  # type: ignore[override]
        return [
            scan.with_array(curve.rank(scan.array)) for scan, curve in zip(self._scaled, CURVES.values(), strict=True)
        ]

    def at(self, position: np.ndarray, anterior: bool = False) -> Patch:
        """Around the very position, so that a score changes smoothly with it, and with the registration."""
        pictures = []
        for volume, curve, size in zip(self._scaled, CURVES.values(), FINDING_PATCHES, strict=True):
            k, j, i = np.clip(volume.grid.indices(position), 0, np.array(volume.array.shape) - 1)
            # Cubic, since linear interpolation would flatten a lesion of two pixels.
            values = ndimage.map_coordinates(volume.array[round(k)], _places(volume, j, i, *size), mode="nearest")
            pictures.append(curve.rank(values))
        return Patch(tuple(pictures), anterior)


def is_anterior(position: np.ndarray, gland: Volume) -> bool:
    """Stands in for a radiologist's "anterior stroma": the front 30% of the gland on that slice, near the midline."""
    index = gland.grid.indices(position)
    filled = np.flatnonzero(gland.array.any((1, 2)))
    rows, columns = bounding_box(gland.array[filled[np.abs(filled - index[0]).argmin()]]) or ()
    depth, across = (
        (at - part.start) / (part.stop - part.start) for at, part in zip(index[1:], (rows, columns), strict=True)
    )
    return bool(depth < 0.3 and 0.15 < across < 0.85)


def _as_stored(array: np.ndarray) -> np.ndarray:
    """Equalising gives whole numbers a bin each and others only 256, so whole numbers must be seen as such."""
    return array.astype(np.int32) if np.ptp(array) < 1e6 and np.array_equal(array, array.round()) else array


def enhanced(patch: Patch, steps: list[str]) -> Patch:
    return patch.changed(lambda picture: apply_steps(picture, steps))
