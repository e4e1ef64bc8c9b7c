"""DICOM studies: find the series, choose one, and read it."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from ...core.errors import InputError, private
from ..acquisition import Acquisition
from ..formats.suffixes import is_zip_name
from ..sequences import Protocol
from ..volume import Volume, check_size
from .files import StudyFile, files_in
from .stacks import Stack, grouped, heights_of, normal_of, stacked, values_of, volumes_in
from .tags import Converted, Plane, Slice, acquisition_of, read_slices

_FEWEST_SLICES = 4
# A description may hold a name or a record number, so a message repeats only these words of it.
_PHASE_WORDS = re.compile("arterial|pancreatic|portal|venous|delayed|native|unenhanced|non.?contrast")


@dataclass(frozen=True, eq=False)
class Series:
    """The images of a DICOM series that have one size, orientation and kind of content."""

    slices: list[Slice]
    notes: tuple[str, ...] = ()
    wanted_volume: int | None = None
    """From 1, where the user has chosen among several."""

    @property
    def protocol(self) -> Protocol:
        return self.slices[0].protocol

    @property
    def plane(self) -> Plane:
        return self.slices[0].plane

    @property
    def uid(self) -> str:
        return self.protocol.series_uid

    @cached_property
    def acquisition(self) -> Acquisition:
        return acquisition_of(self.slices)

    @property
    def has_geometry(self) -> bool:
        orientation = self.plane.orientation
        pixel_mm = self.plane.pixel_mm
        if (len(orientation), len(pixel_mm)) != (6, 2) or not all(0 < size < np.inf for size in pixel_mm):
            return False
        return bool(np.isfinite(heights_of(self.slices)).all() and np.linalg.norm(normal_of(self.slices[0])) > 0.5)

    @property
    def is_scan(self) -> bool:
        is_picture = self.plane.channels > 1 or self.protocol.is_localizer
        return len(self.slices) >= _FEWEST_SLICES and not is_picture and self.has_geometry

    @property
    def is_axial(self) -> bool:
        return self.is_scan and bool(np.abs(normal_of(self.slices[0])).argmax() == 2)

    def suits(self, modality: str | None) -> bool:
        is_t2 = self.acquisition.sequence == "T2"
        is_ct = self.protocol.modality == "CT"
        if modality is None:
            return self.is_scan
        return self.is_axial and {"MR": is_t2, "CT": is_ct, "any": is_t2 or is_ct}[modality]

    @property
    def time_order(self) -> tuple[str, int]:
        return self.slices[0].order[0], int(self.protocol.number)

    @cached_property
    def volumes(self) -> list[list[Slice]]:
        name = f"Series {self}"
        if "MOSAIC" in self.protocol.image_type:
            raise InputError(
                f"{name} is a Siemens mosaic, with its slices tiled in one image. Convert it with dcm2niix."
            )
        if self.plane.channels > 1:
            raise InputError(f"{name} holds RGB images. Choose a grey series.")
        if not self.has_geometry:
            raise InputError(f"{name} has no valid pixel spacing or orientation. Export it again.")
        check_size((*self.plane.shape, len(self.slices)), name)
        return volumes_in(self.slices)

    def __str__(self) -> str:
        sequence = self.acquisition.sequence if self.acquisition.sequence != "other" else None
        words = ["axial" * self.is_axial, *_PHASE_WORDS.findall(self.protocol.name), sequence, self.protocol.modality]
        thickness = f" of {self.slices[0].thickness_mm:g} mm" if self.slices[0].thickness_mm else ""
        return f"{self.protocol.number} ({' '.join(filter(None, words))}, {len(self.slices)} images{thickness})"


def _is_same_plane(first: Plane, second: Plane) -> bool:
    ours = first.orientation + first.pixel_mm
    theirs = second.orientation + second.pixel_mm
    is_same_size = (first.shape, first.channels, len(ours)) == (second.shape, second.channels, len(theirs))
    return is_same_size and np.allclose(ours, theirs, atol=2e-3)


def _parts(slices: list[Slice]) -> list[Series]:
    """A series split by what cannot be one stack. Stray images, such as a localizer, are left out."""
    parts: list[list[Slice]] = []
    for kind in grouped(
        slices, lambda image: (image.protocol.content, image.protocol.is_localizer, image.protocol.is_capture)
    ):
        planes: list[list[Slice]] = []
        for group in grouped(kind, lambda image: image.plane):
            same = next((known for known in planes if _is_same_plane(known[0].plane, group[0].plane)), None)
            if same:
                same.extend(group)
            else:
                planes.append(group)
        parts += planes
    parts.sort(key=len, reverse=True)
    kept = [part for part in parts if Series(part).is_scan] or parts[:1]
    strays = len(slices) - sum(map(len, kept))
    note = f"Left out of series {slices[0].protocol.number}: {strays} of its images, not being part of the stack."
    return [Series(part, (note,) if strays else ()) for part in kept]


def _why_no_images(source: Path, files: tuple[StudyFile, ...], has_dicom: bool) -> str:
    if has_dicom:
        return (
            "holds DICOM, but no image with a position in the patient: only the likes of screen saves, reports and "
            "masks. Give the scan itself."
        )
    if source.is_file() and not is_zip_name(source):
        return "is not a DICOM, NIfTI, NRRD or MetaImage file. Give a scan in one of these."
    if any(is_zip_name(Path(file.name)) for file in files):
        return "holds a zip, and no DICOM images outside it. Give the zip itself."
    return "holds no DICOM images. Give a DICOM folder, or a NIfTI, NRRD or MetaImage file."


@lru_cache(maxsize=2)
def _series_in(source: Path, files: tuple[StudyFile, ...]) -> list[Series]:
    """A study is asked for several of its series in a row, and its headers are slow to read."""
    converted: Converted = {}
    with warnings.catch_warnings(action="ignore"):
        found = [read_slices(file, converted) for file in files]
    slices = [image for in_file in found for image in in_file or ()]
    if not slices:
        has_dicom = any(in_file is not None for in_file in found)
        raise InputError(f"{private(source, 'the scan')} {_why_no_images(source, files, has_dicom)}")
    by_series = grouped(slices, lambda image: (image.protocol.series_uid, image.protocol.number))
    return sorted((part for group in by_series for part in _parts(group)), key=lambda part: int(part.protocol.number))


def find_series(source: Path, limit: int | None = None) -> list[Series]:
    return _series_in(source, files_in(source, limit))


def are_of_one_exam(found: list[Series]) -> bool:
    return all(found[0].acquisition.differs_from(other.acquisition) in (None, "frame") for other in found)


def _t2_merit(series: Series) -> dict[str, object]:
    """What PI-RADS asks of the T2, most telling first. A sequence is repeated because the first was blurred."""
    protocol = series.protocol
    pixel_mm = max(series.plane.pixel_mm)
    return {
        "covers a whole gland": np.ptp(heights_of(series.slices)) >= 40,
        "has no fat suppression": not protocol.is_fat_suppressed,
        "is not a fast single shot": not protocol.is_single_shot,
        "has the small field of view": pixel_mm * max(series.plane.shape) <= 270,
        "is not a reformat": not protocol.is_derived,
        "is a 2D sequence": not protocol.is_3d,
        "has the finest pixels": -round(pixel_mm, 1),
        "was acquired last": series.time_order,
    }


def _best_t2(found: list[Series]) -> Series:
    *_, second, best = sorted(found, key=lambda series: tuple(_t2_merit(series).values()))
    reason = next(
        (name for name, value in _t2_merit(best).items() if value != _t2_merit(second)[name]), "is listed last"
    )
    numbers = ", ".join(series.protocol.number for series in found)
    note = f"Of the axial T2 series {numbers}, series {best.protocol.number} was taken: it {reason}."
    return replace(best, notes=(*best.notes, note))


def _named(everything: list[Series], wanted: str, modality: str | None) -> list[Series]:
    numbered = re.fullmatch(r"0*(\d+)(?:\.0+)?(?::(\d+))?", wanted.strip())
    found = [series for series in everything if wanted.casefold() in (series.uid, series.protocol.name)]
    if numbered and not found:
        volume = int(numbered[2]) if numbered[2] else None
        with_number = [series for series in everything if series.protocol.number == numbered[1]]
        found = [replace(series, wanted_volume=volume) for series in with_number]
    if len({series.uid for series in found}) == 1:
        # The parts of one series share its number.
        return [max(found, key=lambda series: (series.suits(modality), series.protocol.content is None))]
    return found


def choose_series(source: Path, modality: str | None, wanted: str | int | None) -> Series:
    """The series the user named, the only one, or the one that suits `modality`: "MR", "CT" or "any"."""
    everything = find_series(source)
    scans = [series for series in everything if series.is_scan] or everything
    if wanted is not None:
        kind = f"numbered or named {private(wanted, 'so')}"
        suited = _named(everything, str(wanted), modality)
    elif len(scans) == 1:
        return scans[0]
    else:
        kind = {"MR": "of axial T2", "CT": "of axial CT", "any": "of axial T2 or CT"}.get(modality or "", "of images")
        suited = [series for series in scans if series.suits(modality)]
        suited = [series for series in suited if not series.protocol.is_capture] or suited
        if len(suited) > 1 and are_of_one_exam(suited) and modality and all(series.suits("MR") for series in suited):
            return _best_t2(suited)
    if len(suited) == 1:
        return suited[0]
    exams = "" if are_of_one_exam(suited) else ", from different exams"
    listed = "; ".join(map(str, (suited or everything)[:20]))
    raise InputError(
        f"{private(source, 'the study')} holds {len(suited) or 'no'} series {kind}{exams}: {listed}. "
        "Give one series' own folder. Or choose with --series NUMBER."
    )


def _most_enhanced(phases: list[list[Slice]]) -> int:
    """Over the heights that all phases cover, the portal venous one has the most soft tissue that took up contrast."""
    heights = [heights_of(phase) for phase in phases]
    levels = np.linspace(max(levels[0] for levels in heights), min(levels[-1] for levels in heights), 9)

    def enhancement(index: int) -> float:
        hu = values_of([phases[index][np.abs(heights[index] - level).argmin()] for level in levels])
        # Means of 4 by 4 pixels, so that noise does not count as contrast.
        rows, columns = (size // 4 * 4 for size in hu.shape[1:])
        means = hu[:, :rows, :columns].reshape(len(hu), rows // 4, 4, columns // 4, 4).mean((2, 4))
        return float(np.sum(means[(means > 0) & (means < 400)].clip(max=150)))

    return max(range(len(phases)), key=enhancement)


def _chosen_volume(series: Series) -> tuple[list[Slice], str]:
    """The slices of the one volume to use, and what to tell the user of the choice."""
    volumes = series.volumes
    number = series.protocol.number
    if series.wanted_volume is not None:
        if not 1 <= series.wanted_volume <= len(volumes):
            raise InputError(f"Series {series} has no volume {series.wanted_volume}; it holds {len(volumes)}.")
        return volumes[series.wanted_volume - 1], ""
    if len(volumes) == 1:
        return volumes[0], ""
    if series.protocol.modality == "CT":
        index = _most_enhanced(volumes)
        return volumes[index], (
            f"Series {number} holds {len(volumes)} contrast phases. The most enhanced was taken: series "
            f"{number}:{index + 1}."
        )
    echoes = [volume[0].echo_ms for volume in volumes]
    if series.acquisition.sequence == "T2" and len(set(echoes)) == len(volumes):
        index = int(np.abs(np.array(echoes) - 110).argmin())
        return volumes[
            index
        ], f"Of the {len(volumes)} echoes of series {number}, that at {echoes[index]:g} ms was taken."
    b_values = sorted({volume[0].b_value or 0 for volume in volumes})
    what = f"at b = {', '.join(f'{b:g}' for b in b_values)}" if len(b_values) > 1 else "such as time points or echoes"
    raise InputError(
        f"Series {series} holds {len(volumes)} volumes at the same position, {what}. "
        f"Choose one with --series {number}:1 to {number}:{len(volumes)}."
    )


def stack_of(series: Series) -> Stack:
    return stacked(_chosen_volume(series)[0], f"Series {series}")


def read_stack(series: Series, slices: list[Slice]) -> Volume:
    """One of the series' volumes."""
    stack = stacked(slices, f"Series {series}")
    acquisition = series.acquisition
    if acquisition.sequence == "diffusion" and any(image.b_value is not None for image in series.slices):
        acquisition = replace(acquisition, b_value=slices[0].b_value or 0)
    elif len(series.volumes) > 1:
        acquisition = acquisition_of(slices)
    volume = Volume(stack.values(), stack.grid.affine, series.protocol.modality or None, acquisition, series.notes)
    if stack.is_even:
        return volume
    gaps = np.diff(heights_of(slices))
    return volume.noting(
        f"Series {series.protocol.number} has uneven slices, {gaps.min():.1f} to {gaps.max():.1f} mm apart. "
        f"It was resampled to {stack.grid.spacing[0]:.1f} mm."
    )


def missing_factor(path: Path, loaded: np.ndarray) -> float:
    """What another program's copy of this file's series lacks, where it heeded only the rescale slope."""
    with suppress(InputError):
        for series in find_series(path.parent):
            if series.acquisition.sequence == "ADC" and any(image.path == path for image in series.slices):
                # Sorted, since the other program may order the axes in its own way.
                ours = np.sort(read_series(series).array, axis=None)
                theirs = np.sort(loaded, axis=None)
                factor = float(ours[-1] / theirs[-1]) if theirs[-1] > 0 else 1.0
                if ours.shape == theirs.shape and np.allclose(ours, theirs * factor, rtol=1e-3, atol=0):
                    return factor
    return 1.0


def read_series(series: Series) -> Volume:
    slices, note = _chosen_volume(series)
    return read_stack(series, slices).noting(*filter(None, [note]))
