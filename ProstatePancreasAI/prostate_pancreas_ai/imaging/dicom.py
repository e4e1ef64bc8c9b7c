"""DICOM folders: find the series, choose one, and stack its slices by position."""

import re
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.errors import InvalidDicomError

from ..core.errors import InputError
from .itk import quiet_itk
from .volume import Grid, Volume, check_size

MAX_FILES = 50_000
_SAME_POSITION_MM = 0.01
_NOT_SCANS = ("SEG", "RTSTRUCT", "RTDOSE", "RTPLAN", "SR", "PR")


@dataclass(frozen=True, eq=False)
class Slice:
    path: Path
    position: np.ndarray
    orientation: np.ndarray
    pixel_mm: tuple[float, ...]
    shape: tuple[int, int]
    multi_frame: bool
    channels: int
    encoding: str


@dataclass(frozen=True, eq=False)
class Series:
    uid: str
    number: str
    description: str
    modality: str
    image_type: tuple[str, ...]
    sequence: str
    echo_ms: float
    repetition_ms: float
    slices: list[Slice]
    title: str = ""
    """The description without any name or date, for messages."""

    @property
    def normal(self) -> np.ndarray:
        return np.cross(*self.slices[0].orientation)

    @property
    def is_axial(self) -> bool:
        return bool(np.abs(self.normal).argmax() == 2)

    @property
    def has_repeats(self) -> bool:
        return len({tuple(image.position.round(1)) for image in self.slices}) < len(self.slices)

    @property
    def is_diffusion(self) -> bool:
        words = " ".join((self.description, *self.image_type)).lower()
        return self.modality == "MR" and bool(re.search("adc|diff|dwi|trace|bval", words))

    @property
    def is_axial_t2(self) -> bool:
        words = " ".join((self.description, *self.image_type)).lower()
        if self.modality != "MR" or not self.is_axial or self.is_diffusion or "EP" in self.sequence:
            return False
        if re.search("localizer|scout|survey|(?<![a-z])(loc|map)(?![a-z])", words):
            return False
        return "t2" in words or (self.echo_ms >= 60 and self.repetition_ms >= 1000)

    @property
    def is_axial_ct(self) -> bool:
        return self.modality == "CT" and self.is_axial and "LOCALIZER" not in self.image_type

    def __str__(self) -> str:
        return f'{self.number} "{self.title}" ({self.modality}, {len(self.slices)} images)'


def _without_identity(description: str, patient_name: str) -> str:
    names = map(re.escape, re.findall(r"[^\W\d_]{2,}", patient_name))
    patterns = [r"\d{6,}", r"\d{1,4}([-./])\d{1,2}\1\d{2,4}", *(rf"(?<![^\W\d_]){name}(?![^\W\d_])" for name in names)]
    return re.sub("|".join(patterns), "...", description, flags=re.IGNORECASE)


def _read_header(path: Path) -> tuple[Series, Slice] | None:
    """None for anything that is not a DICOM image placed in the patient."""
    try:
        header = pydicom.dcmread(path, stop_before_pixels=True)
        if header.get("Modality") in _NOT_SCANS:
            return None
        frames = int(header.get("NumberOfFrames") or 1)
        enhanced = frames > 1 or "PerFrameFunctionalGroupsSequence" in header
        if not enhanced and not header.get("ImagePositionPatient"):
            # An image whose header stops before its size was cut short; skipping it would shorten the stack.
            if "Image Storage" in header.file_meta.MediaStorageSOPClassUID.name and "Rows" not in header:
                raise EOFError
            return None
        image = Slice(
            path,
            np.array(header.get("ImagePositionPatient", (0, 0, 0)), float).reshape(3),
            np.array(header.get("ImageOrientationPatient", (1, 0, 0, 0, 1, 0)), float).reshape(2, 3),
            tuple(map(float, header.PixelSpacing)) if not enhanced else (1, 1),
            (int(header.Rows), int(header.Columns)),
            enhanced,
            int(header.get("SamplesPerPixel") or 1),
            header.file_meta.TransferSyntaxUID.name,
        )
        series = Series(
            str(header.get("SeriesInstanceUID")),
            str(header.get("SeriesNumber") or "?"),
            str(header.get("SeriesDescription") or ""),
            str(header.get("Modality") or ""),
            tuple(np.atleast_1d(header.get("ImageType") or ())),
            str(header.get("ScanningSequence") or ""),
            float(header.get("EchoTime") or 0),
            float(header.get("RepetitionTime") or 0),
            [],
            _without_identity(str(header.get("SeriesDescription") or ""), str(header.get("PatientName") or "")),
        )
    except InvalidDicomError:
        if path.suffix.lower() in (".dcm", ".ima"):
            raise InputError(f"{path} is empty or is not a DICOM file. Copy it again, or remove it.") from None
        return None
    except Exception as error:  # pydicom raises many kinds on a damaged header
        raise InputError(f"{path} is a damaged DICOM file ({type(error).__name__}). Copy it again.") from error
    return series, image


def files_in(folder: Path) -> list[Path]:
    paths = []
    for path in folder.rglob("*"):
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(folder).parts):
            paths.append(path)
        if len(paths) > MAX_FILES:
            raise InputError(f"{folder} holds more than {MAX_FILES:,} files. Give one study's folder.")
    return sorted(paths)


def find_series(folder: Path) -> list[Series]:
    paths = files_in(folder)
    return _series_in(folder, tuple((path, path.stat().st_mtime_ns, path.stat().st_size) for path in paths))


@lru_cache(maxsize=1)
def _series_in(folder: Path, files: tuple[tuple[Path, int, int], ...]) -> list[Series]:
    """A study is asked for several of its series in a row, and its headers are slow to read."""
    found: dict[str, Series] = {}
    with warnings.catch_warnings(action="ignore"):
        for series, image in filter(None, (_read_header(path) for path, *_ in files)):
            found.setdefault(series.uid, series).slices.append(image)
    if not found:
        raise InputError(f"{folder} holds no DICOM images. Give a DICOM folder, or a NIfTI, NRRD or MetaImage file.")
    return sorted(found.values(), key=lambda series: series.number.zfill(12))


def choose_series(folder: Path, modality: str | None, wanted: str | int | None) -> Series:
    """The series the user named, the only one, or the only one that suits `modality`: "MR", "CT" or "any"."""
    everything = find_series(folder)
    if wanted is not None:
        kind = f"numbered or named {wanted}"
        name = str(wanted).casefold()
        suited = [
            one for one in everything if name.lstrip("0") == one.number or name in (one.uid, one.description.casefold())
        ]
    elif len(everything) == 1:
        return everything[0]
    elif modality == "MR":
        kind, suited = "of axial T2", [one for one in everything if one.is_axial_t2]
    elif modality == "CT":
        kind, suited = "of axial CT", [one for one in everything if one.is_axial_ct]
    elif modality == "any":
        kind, suited = "of axial T2 or CT", [one for one in everything if one.is_axial_t2 or one.is_axial_ct]
    else:
        kind, suited = "of images", everything
    if len(suited) == 1:
        return suited[0]
    listed = "; ".join(map(str, (suited or everything)[:20]))
    raise InputError(
        f"{folder} holds {len(suited) or 'no'} series {kind}. "
        f"Choose with --series NUMBER, or give that series' own folder: {listed}."
    )


def _ordered_slices(series: Series) -> list[Slice]:
    first = series.slices[0]
    if first.multi_frame:
        raise InputError(f"Series {series} is enhanced multi-frame DICOM. Load it in Slicer or convert it to NIfTI.")
    if first.channels > 1:
        raise InputError(f"Series {series} holds RGB images. Choose a grey series.")
    for other in series.slices:
        same_plane = np.allclose(
            [*other.orientation.flat, *other.pixel_mm], [*first.orientation.flat, *first.pixel_mm], atol=2e-3
        )
        if other.shape != first.shape or not same_plane:
            raise InputError(f"Series {series} mixes image sizes or orientations. Give a folder with one stack.")
    check_size((*first.shape, len(series.slices)), f"Series {series}")
    at_height = defaultdict(list)
    for image in series.slices:
        at_height[round(float(image.position @ series.normal) / _SAME_POSITION_MM)].append(image)
    if (repeats := max(map(len, at_height.values()))) > 1:
        raise InputError(
            f"Series {series} has {repeats} images at the same position (several b-values, echoes or time points, "
            "or duplicate files). Give a folder with one 3D stack."
        )
    return [at_height[height][0] for height in sorted(at_height)]


def _slice_step(series: Series, slices: list[Slice]) -> np.ndarray:
    """The step from slice to slice, which a tilted gantry turns away from the normal."""
    if len(slices) == 1:
        return series.normal
    positions = np.array([image.position for image in slices])
    gaps = np.diff(positions @ series.normal)
    usual = np.percentile(gaps, 25)
    worst = int(np.abs(gaps - usual).argmax())
    if abs(gaps[worst] - usual) > 0.1 * usual:
        raise InputError(
            f"Series {series} has a gap of {gaps[worst]:.1f} mm between {slices[worst].path.name} and "
            f"{slices[worst + 1].path.name}, where the other slices are {usual:.1f} mm apart. "
            "A slice is missing or the spacing is uneven: export the whole series again."
        )
    step = (positions[-1] - positions[0]) / (len(slices) - 1)
    along = series.normal * (step @ series.normal)
    # Rounded positions are not a tilt.
    return along if np.linalg.norm(step - along) < 0.002 * usual else step


def stack_of(series: Series) -> tuple[list[Slice], Grid]:
    slices = _ordered_slices(series)
    first = slices[0]
    affine = np.eye(4)
    affine[:3, 0] = first.orientation[0] * first.pixel_mm[1]
    affine[:3, 1] = first.orientation[1] * first.pixel_mm[0]
    affine[:3, 2] = _slice_step(series, slices)
    affine[:3, 3] = first.position
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine)) < 1e-12:
        raise InputError(f"Series {series} has no valid spacing or orientation. Export it again.")
    return slices, Grid((len(slices), *first.shape), affine)


def is_cut_short(dataset: pydicom.Dataset) -> bool:
    """pydicom, and ITK before SimpleITK 2.6, take whatever is there of the last element without complaint."""
    last = dataset.get_item(max(dataset.keys()))
    return isinstance(last.value, bytes) and len(last.value) < getattr(last, "length", 0) < 0xFFFFFFFF


def _pixels(image: Slice) -> np.ndarray:
    try:
        with quiet_itk(), warnings.catch_warnings(action="ignore"):
            dataset = pydicom.dcmread(image.path)
            if "PixelData" not in dataset or is_cut_short(dataset):
                raise EOFError
            return sitk.GetArrayFromImage(sitk.ReadImage(str(image.path), imageIO="GDCMImageIO")).reshape(image.shape)
    except MemoryError:
        raise
    except Exception as error:  # pydicom raises many kinds on a damaged file
        raise InputError(
            f"Cannot decode {image.path}, stored as {image.encoding}. Copy it again, or export it uncompressed."
        ) from error


def read_series(series: Series) -> Volume:
    slices, grid = stack_of(series)
    array = np.empty(grid.shape, np.float32)
    for index, image in enumerate(slices):
        array[index] = _pixels(image)
    return Volume(array, grid.affine, "MR diffusion" if series.is_diffusion else series.modality or None)
