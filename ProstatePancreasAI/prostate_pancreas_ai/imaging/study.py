"""A prostate study's T2, ADC and high-b volumes: chosen, checked against each other, and kept on their own grids."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..anatomy.structures import plain_name
from ..core.columns import CHANNEL
from ..core.errors import InputError, private
from ..core.files import PathLike
from .checks.suitability import SEQUENCE_NAMES, check_scan, check_values, has_hounsfield_units
from .diffusion import read_adc, read_high_b
from .formats.data_sets import channel_names
from .formats.suffixes import is_study
from .reading import read_volume
from .resample import resample
from .segments import box_shape
from .volume import Volume, bounding_box, to_axial

SEQUENCES = {"t2": "T2", "adc": "ADC", "high_b": "high-b"}
_STATED_AS = {"adc": "ADC", "high_b": "diffusion"}
Source = PathLike | Volume | None


@dataclass(frozen=True, eq=False)
class Study:
    t2: Volume
    """In axial order, as are the others."""
    adc: Volume
    high_b: Volume
    t2_as_given: Volume

    @property
    def volumes(self) -> list[Volume]:
        return [self.t2, self.adc, self.high_b]

    def __iter__(self) -> Iterator[Volume]:
        return iter(self.volumes)


def _looks_like_adc(adc: Volume, high_b: Volume) -> bool:
    """An ADC ends at that of free water, while a high-b image has a long tail of bright voxels."""
    pair = [adc.array, resample(high_b, adc.grid)]
    tails = [np.divide(*np.percentile(values[values > 0], [99.9, 85])) if (values > 0).any() else 0 for values in pair]
    return bool(tails[0] <= tails[1])


def _is_noise(array: np.ndarray) -> bool:
    """In any picture of a body, a voxel resembles its neighbour."""
    inner = array[bounding_box(array != 0) or ()].astype(np.float32)
    inner = np.minimum(inner, np.percentile(inner, 99))
    return bool(np.square(np.diff(inner)).mean() > 1.6 * inner.var())


def blanked(diffusion: Volume) -> Volume:
    """Where there is no signal, a scanner writes 0, and a user's own fit NaN or negative noise."""
    return diffusion.with_array(np.nan_to_num(diffusion.array, nan=0, posinf=0, neginf=0).clip(0))


def _read_channel(name: str, source: PathLike | Volume, first: Volume) -> Volume:
    """A Decathlon scan holds all its channels in one file."""
    stated = [] if isinstance(source, Volume) else channel_names(Path(source))
    volume = read_volume(source, "any", next((own for own in stated if plain_name(own) == name), None))
    check_values(volume)
    if not all(box_shape(first.grid.box_within(volume.grid.corners()))):
        raise InputError(f"The channel {name} does not overlap the scan. Give volumes of one exam.")
    return volume


def read_further(name: str, source: PathLike | Volume, t2: Volume) -> Volume:
    """The "adc" or the "high_b" that goes with a T2, or a channel of any kind that goes with any scan."""
    if name.startswith(CHANNEL):
        return _read_channel(name.removeprefix(CHANNEL), source, t2)
    read = read_adc if name == "adc" else read_high_b
    volume = read(source, like=t2)
    title = SEQUENCES[name]
    if name == "adc":
        volume = volume.with_array(np.nan_to_num(volume.array, nan=0, posinf=0, neginf=0))
    check_values(volume)
    if volume.modality == "CT" or has_hounsfield_units(volume.array):
        raise InputError(f"The {title} volume is a CT. Give a prostate MRI.")
    if (stated := volume.acquisition.sequence) not in (None, "other", _STATED_AS[name]):
        raise InputError(
            f"By its header, the {title} volume is {SEQUENCE_NAMES[stated]}. Check that no two scans were swapped."
        )
    if (difference := volume.acquisition.differs_from(t2.acquisition)) in ("patient", "exam"):
        raise InputError(f"The {title} volume is from another {difference} than the T2. Give volumes of one exam.")
    return blanked(volume)


def _missing(title: str) -> InputError:
    return InputError(
        f"The {title} volume is missing. Give a study folder, or all three volumes. "
        "Use --t2, --adc and --high-b for those."
    )


def read_study(
    folder: PathLike | None,
    t2: Source = None,
    adc: Source = None,
    high_b: Source = None,
    series: str | int | None = None,
) -> Study:
    """Each volume that is not given comes from the DICOM study `folder`, or an ADC from `high_b`'s b-values."""
    if folder is not None and not is_study(Path(folder)):
        raise InputError(
            f"{private(folder, 'The study')} is not a DICOM study folder. "
            "For single volumes, use --t2, --adc and --high-b."
        )
    t2_source = t2 or folder
    high_b_source = high_b or folder
    if t2_source is None or high_b_source is None:
        raise _missing("T2" if t2_source is None else "high-b")
    scan = read_volume(t2_source, "MR", series)
    check_scan(scan, "prostate")
    high_b = read_further("high_b", high_b_source, scan)
    if adc is None and folder is None:
        adc = read_adc(high_b_source, like=scan)
        if adc.acquisition.sequence != "ADC":
            raise _missing("ADC")
    adc = read_further("adc", adc or folder or "", scan)
    study = Study(to_axial(scan), to_axial(adc), to_axial(high_b), scan)
    _check_not_swapped(study)
    return study


def _check_not_swapped(study: Study) -> None:
    names = list(SEQUENCES.values())
    volumes = study.volumes
    for first, second in ((0, 1), (0, 2), (1, 2)):
        if np.array_equal(volumes[first].array, volumes[second].array):
            raise InputError(
                f"The {names[first]} and {names[second]} volumes are the same image. Give each its own sequence."
            )
    for name, volume in zip(names[1:], volumes[1:], strict=True):
        if not resample(study.t2.with_array(np.ones(study.t2.array.shape, bool)), volume.grid).any():
            raise InputError(f"The {name} volume does not overlap the T2. Give volumes of one exam.")
        if volume.grid.spacing[1:].max() < 0.7 * study.t2.grid.spacing[1:].max():
            raise InputError(
                f"The {name} volume is sharper than the T2, so the two look swapped. Check which is which."
            )
        if _is_noise(volume.array):
            raise InputError(f"The {name} volume is noise, and shows no anatomy. Export it again.")
    stated = study.adc.acquisition.sequence == "ADC" and study.high_b.acquisition.sequence == "diffusion"
    if not stated and not _looks_like_adc(study.adc, study.high_b):
        raise InputError("The ADC and high-b volumes look swapped. Check which is which.")
