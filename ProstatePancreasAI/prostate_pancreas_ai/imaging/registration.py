"""How far a study's diffusion has moved against its T2, found from the small spots that both show in the gland."""

from dataclasses import dataclass, replace

import numpy as np

from .checks.appearance import blurred
from .resample import resample
from .volume import Grid, Volume, bounding_box

REACH_MM = 20.0
_COARSE_MM = 2.0
_FINE_MM = 1.0
# Where two slices fit about equally, the one that the search starts from stays.
_OTHER_SLICE_WEIGHT = 0.9


@dataclass(frozen=True, eq=False)
class Registration:
    shift: np.ndarray
    """From a place on the T2 to where the diffusion shows it, in LPS millimetres."""
    correlation: float
    """Of the nodules and ducts inside the gland, which are bright on T2 and on ADC alike."""
    voxels: int

    @property
    def shift_mm(self) -> float:
        return float(np.linalg.norm(self.shift))

    @property
    def strength(self) -> float:
        """The correlation in units of what chance gives for a gland of this size."""
        return self.correlation * self.voxels**0.5

    def moved(self, diffusion: Volume) -> Volume:
        """The same voxels, placed on the T2's anatomy."""
        return translated(diffusion, -self.shift)


def translated(volume: Volume, offset: np.ndarray) -> Volume:
    affine = volume.affine.copy()
    affine[:3, 3] += offset
    return replace(volume, affine=affine)


def grid_around(gland: Volume, pixel_mm: float, margin_mm: float, multiple: int = 1) -> Grid:
    """The gland's slices, centred on it in plane, so that it is the same however the scan was cropped or padded."""
    box = bounding_box(gland.array) or ()
    inside = np.argwhere(gland.array[box]) + np.array([part.start for part in box])
    centre = inside.mean(0)[1:]
    steps = pixel_mm / gland.grid.spacing[1:]
    half = np.abs(inside[:, 1:] - centre).max(0) / steps + margin_mm / pixel_mm
    sizes = 2 * multiple * np.ceil(half / multiple).astype(int)
    extra = int(np.ceil(margin_mm / gland.grid.spacing[0] - 0.01))
    affine = gland.affine @ np.diag([steps[1], steps[0], 1, 1])
    affine[:3, 3] = gland.grid.positions(np.array([box[0].start - extra, *(centre - steps * (sizes - 1) / 2)]))
    return Grid((box[0].stop - box[0].start + 2 * extra, *sizes.tolist()), affine)


def _pattern(values: np.ndarray, where: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """The small bright and dark spots within `where`, with no single one outweighing the rest."""
    if not where.any():
        return np.zeros_like(values)
    weight = where.astype(np.float32)
    values = np.minimum(values, np.percentile(values[where], 99.9))
    local_mean = blurred(values * weight, 3, pixel_mm) / np.maximum(blurred(weight, 3, pixel_mm), 1e-6)
    spots = (values - local_mean) * weight
    return np.tanh(spots / max(2 * np.median(np.abs(spots[where])), 1e-20))


def _correlations(wanted: np.ndarray, core: np.ndarray, offered: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """For every shift up to `reach` voxels either way. The grid's margin keeps the core from wrapping round."""
    from scipy import fft

    def summed(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
        every = fft.irfftn(fft.rfftn(fixed).conj() * fft.rfftn(moving), fixed.shape)
        return every[np.ix_(*(np.arange(-steps, steps + 1) for steps in reach))]

    # Where the ADC is blank, rounding errors must not be divided by nothing.
    energy = np.maximum(summed(core.astype(np.float32), offered**2), 1)
    return summed(wanted, offered) / np.sqrt(energy) / max(float(np.linalg.norm(wanted)), 1e-20)


def _between_voxels(profile: np.ndarray, best: int) -> float:
    """The top of a parabola through the best value and its neighbours."""
    if not 0 < best < len(profile) - 1:
        return best
    before, top, after = profile[best - 1 : best + 2]
    return best + float((after - before) / max(2 * (2 * top - before - after), 1e-9))


def _search(fixed: Volume, moving: Volume, gland: Volume, pixel_mm: float, reach_mm: np.ndarray) -> Registration:
    grid = grid_around(gland, pixel_mm, reach_mm.max() + 2)
    reach = np.ceil(reach_mm / grid.spacing - 0.01).astype(int)
    pixels = grid.spacing[1:]
    inside = resample(gland, grid)
    core = inside & (blurred(inside.astype(np.float32), _COARSE_MM, pixels) > 0.85)
    diffusion = resample(moving.with_array(moving.array.astype(np.float32)), grid)
    # Interpolating would let a rounding error decide whether a blank voxel has signal.
    has_signal = resample(moving, grid, nearest=True) > 0
    wanted = _pattern(resample(fixed, grid), core, pixels)
    offered = _pattern(diffusion, has_signal, pixels)
    scores = _correlations(wanted, core, offered, reach)
    handicap = np.where(np.arange(len(scores)) == reach[0], 1, _OTHER_SLICE_WEIGHT)[:, None, None]
    k, j, i = np.unravel_index((scores * handicap).argmax(), scores.shape)
    best = np.array([k, _between_voxels(scores[k, :, i], int(j)), _between_voxels(scores[k, j], int(i))])
    return Registration(grid.positions(best) - grid.positions(reach), float(scores[k, j, i]), int(core.sum()))


def _slice_on_slice(adc: Volume, gland: Volume) -> np.ndarray:
    """The shift to start from, where both have slices of one thickness.

    Stacks of one length were planned together, slice for slice. Otherwise it is the nearest slice.
    """
    if not np.isclose(adc.grid.spacing[0], gland.grid.spacing[0], rtol=0.05):
        return np.zeros(3)
    centre = np.array([(part.start + part.stop) // 2 for part in bounding_box(gland.array) or ()])
    slice_index = adc.grid.indices(gland.grid.positions(centre))[0]
    is_near = abs(centre[0] - slice_index) * adc.grid.spacing[0] <= REACH_MM / 2
    wanted = centre[0] if is_near and len(adc.array) == len(gland.array) else round(slice_index)
    return (wanted - slice_index) * adc.affine[:3, 2]


def register(t2: Volume, adc: Volume, gland: Volume) -> Registration:
    """A translation, by whole slices and by any distance in plane. All are axial."""
    near = t2.cropped(t2.grid.box_within(gland.grid.region(bounding_box(gland.array) or ()).corners(), 6))
    softened = near.with_array(blurred(near.array.astype(np.float32), 1, near.grid.spacing[1:]))
    shift = _slice_on_slice(adc, gland)
    coarse = _search(softened, translated(adc, -shift), gland, _COARSE_MM, np.full(3, REACH_MM))
    shift = shift + coarse.shift
    fine = _search(softened, translated(adc, -shift), gland, _FINE_MM, np.array([0, _COARSE_MM, _COARSE_MM]))
    return replace(coarse, shift=shift + fine.shift)
