"""IBSI features, computed by Z-Rad on cubes that we interpolate."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from types import ModuleType
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..imaging.resample import resample
from ..imaging.segments import Mask
from ..imaging.volume import AxialView, Grid, Volume, bounding_box
from .intensities import IMAGE_TITLES, has_value, sample
from .measured import Measurements, Metrics
from .sizes import share_at

RADIOMICS_LIBRARY = "z-rad>=26.9,<27"
"""It is installed without its dependencies, which are for its own window and hold PyQt5, under the GPL."""
# The intensity peaks average a sphere of 1 ml.
_MARGIN_MM = 8
_PEAK_RADIUS_MM = 6.2
_LARGEST_ML = 500
# All of Z-Rad's but the intensity peaks, on which it would spend half of its time.
_FAMILIES = (
    *("morphology", "intensity_statistics", "intensity_histogram"),
    *("glcm", "glrlm", "glszm", "gldzm", "ngtdm", "ngldm"),
)


@dataclass(frozen=True)
class Settings:
    """Calibrated images get bins of one width, from the low end of their range; others a number of bins."""

    voxel_mm: float = 1.0
    bin_count: int | None = None
    bin_width: float | None = None
    value_range: tuple[float, float] | None = None
    rounded: bool = False


SETTINGS = {
    "image": Settings(bin_count=32),
    "high_b": Settings(bin_count=32),
    "adc": Settings(bin_width=50, value_range=(0, 4000)),
    "hu": Settings(bin_width=10, value_range=(-200, 400), rounded=True),
}


@dataclass(frozen=True)
class Radiomics:
    rows: list[Metrics]
    settings: dict[str, Any]
    notes: list[str]


def load_library() -> ModuleType:
    try:
        import zrad.preprocessing
        import zrad.radiomics
    except ModuleNotFoundError as error:
        raise InputError(f'Radiomics needs {error.name}. Run: pip install --no-deps "{RADIOMICS_LIBRARY}"') from error
    return zrad


def _cubes(mask: Mask, grid: Grid, voxel_mm: float) -> Grid:
    """Along the mask's own axial axes, and centred on its box, as IBSI advises."""
    own = AxialView(grid.region(mask.box)).grid
    shape = np.ceil((own.spacing * own.shape / voxel_mm).round(3)).astype(int) + 2 * round(_MARGIN_MM / voxel_mm)
    left, back, _ = own.affine[:3, :3].T / own.spacing[::-1, None]
    up = np.cross(left, back) / np.linalg.norm(np.cross(left, back))
    affine = np.eye(4)
    affine[:3, :3] = voxel_mm * np.column_stack([left, np.cross(up, left), up])
    affine[:3, 3] = own.positions((np.array(own.shape) - 1) / 2) - affine[:3, :3] @ (shape[::-1] - 1) / 2
    return Grid(tuple(shape.tolist()), affine)


def _interpolated(image: Volume, mask: Mask, grid: Grid, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    cubes = _cubes(mask, grid, settings.voxel_mm)
    box = image.grid.box_within(cubes.corners(), image.grid.spacing.max())
    near = image.cropped(box)
    values = resample(
        near.with_array(np.where(has_value(image, box), near.array.astype(float), np.nan)), cubes, fill=np.nan
    )
    known = np.isfinite(values)
    inside = known & (share_at(mask, grid, cubes.positions(np.moveaxis(np.indices(cubes.shape), 0, -1))) >= 0.5)
    scanned = bounding_box(known) or cubes.box
    values = np.where(known, values, values[known].mean() if known.any() else 0)
    return (values.round() if settings.rounded else values)[scanned], inside[scanned]


def _intensity_peaks(values: np.ndarray, inside: np.ndarray, voxel_mm: float) -> dict[str, float]:
    """IBSI's two: the highest mean of a sphere around the region's brightest voxels, and around any of them."""
    from scipy.signal import fftconvolve

    reach = int(_PEAK_RADIUS_MM / voxel_mm)
    sphere = np.linalg.norm(np.indices((2 * reach + 1,) * 3) - reach, axis=0) * voxel_mm <= _PEAK_RADIUS_MM
    sums = fftconvolve(values, sphere.astype(float), "same")[inside]
    counts = fftconvolve(np.ones_like(values), sphere.astype(float), "same")[inside]
    means = sums / counts
    is_brightest = values[inside] == values[inside].max()
    return {"loc_peak_loc": means[is_brightest].max(), "loc_peak_glob": means.max()}


def features(image: Volume, mask: Mask, grid: Grid, settings: Settings) -> dict[str, float | None]:
    """By IBSI's tags. Empty for a region that is too small: under 27 cubes, or under 3 across."""
    zrad = load_library()
    steps = zrad.preprocessing
    values, inside = _interpolated(image, mask, grid, settings)
    place = {"origin": (0, 0, 0), "spacing": np.full(3, settings.voxel_mm), "direction": tuple(np.eye(3).ravel())}
    scan = zrad.image.Image(values.astype(float), shape=values.shape[::-1], **place)
    region = zrad.image.Image(inside.astype(float), shape=inside.shape[::-1], **place)
    if min(values.shape) < 3:
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):
            data = steps.IntensityMaskBuilder().apply(steps.RoiData(scan, morphological_mask=region))
            if settings.value_range:
                data = steps.Resegmenter(intensity_range=settings.value_range).apply(data)
            data = steps.TextureDiscretizer(settings.bin_count, settings.bin_width).apply(data)
            found = zrad.radiomics.Radiomics("3D", "AVER").extract_features(data, families=_FAMILIES)
    except (zrad.exceptions.DataStructureError, ValueError):
        return {}
    found |= _intensity_peaks(values.astype(float), np.isfinite(data.intensity_mask.array), settings.voxel_mm)
    return {name: float(value) if np.isfinite(value) else None for name, value in found.items()}


def radiomics_of(found: Measurements, images: Mapping[str, Volume]) -> Radiomics:
    """A row for each region on each image."""
    regions = [("lesion", lesion) for lesion in found.lesions]
    regions += [("structure", structure) for structure in found.structures if structure.name != "tumor"]
    rows: list[Metrics] = []
    notes = []
    # Without a tumor, the whole pancreas and the pancreas are the same voxels.
    done: dict[tuple[str, str, str], dict[str, float | None]] = {}
    for kind, entry in (pair for pair in regions if pair[1].region.mask.count):
        mask = entry.region.mask
        if mask.count * found.grid.voxel_ml > _LARGEST_ML:
            notes.append(f"{entry.name} is over {_LARGEST_ML} ml, the limit for radiomics.")
            continue
        for name, image in images.items():
            key = (name, mask.fingerprint, str(mask.box))
            if key not in done and sample(image, mask, found.grid).is_usable:
                done[key] = features(image, mask, found.grid, SETTINGS[name])
            own = done.get(key, {})
            rows.append({"name": entry.name, "kind": kind, "image": name, **own})
            if not own:
                notes.append(f"{entry.name} has too few voxels with a value on the {IMAGE_TITLES[name]} for radiomics.")
    settings = {
        "library": f"Z-Rad {load_library().__version__}",
        "interpolation": "trilinear, for the image and the mask; the mask is thresholded at 0.5",
        "texture": "3D, averaged over 13 directions, at a distance of 1",
        "filters": "none",
        "normalisation": "none",
        "images": {name: asdict(SETTINGS[name]) for name in images},
    }
    return Radiomics(rows, settings, notes)
