"""A prostate study's T2, ADC and high-b volumes: chosen, checked against each other, and kept on their own grids."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.files import PathLike
from ..tasks.organ_mask import organ_mask
from .reading import read_volume
from .resample import resample
from .segments import Segmentation
from .suitability import check_scan, check_values, has_hounsfield_units
from .volume import Volume, to_axial

SEQUENCES = {"t2": "T2", "adc": "ADC", "high_b": "high-b"}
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

    def check_covers(self, gland: Volume) -> None:
        for name, volume in zip(SEQUENCES.values(), self.volumes, strict=True):
            covered = resample(volume.with_array(np.ones(volume.array.shape, bool)), gland.grid)[gland.array].mean()
            if covered < 0.7:
                raise InputError(
                    f"The {name} volume does not overlap the gland (it covers {covered:.0%}). Give volumes of one exam."
                )


def _from_folder(folder: Path, name: str) -> Volume:
    from .dicom import Series, find_series, read_series

    def suits(series: Series) -> bool:
        words = " ".join((series.description, *series.image_type)).lower()
        return bool(re.search(r"(?<!e)adc|apparent", words)) == (name == "adc") and not re.search(
            "eadc|exp|(?<![a-z])fa(?![a-z])", words
        )

    found = [
        one for one in find_series(folder) if one.is_axial and one.is_diffusion and not one.has_repeats and suits(one)
    ]
    if len(found) != 1:
        listed = f": {'; '.join(map(str, found))}" if found else ""
        raise InputError(
            f"{folder} holds {len(found) or 'no'} {SEQUENCES[name]} series{listed}. Give one with "
            f"--{name.replace('_', '-')}."
        )
    return read_series(found[0])


def _looks_like_adc(adc: Volume, high_b: Volume) -> bool:
    """An ADC ends at that of free water, while a high-b image has a long tail of bright voxels."""
    pair = [adc.array, resample(high_b, adc.grid)]
    tails = [np.divide(*np.percentile(values[values > 0], [99.9, 85])) if (values > 0).any() else 0 for values in pair]
    return bool(tails[0] <= tails[1])


def read_study(
    folder: PathLike | None,
    t2: Source = None,
    adc: Source = None,
    high_b: Source = None,
    series: str | int | None = None,
) -> Study:
    """Each volume that is not given comes from the DICOM study `folder`."""
    given = {"t2": t2, "adc": adc, "high_b": high_b}
    if folder is not None and not Path(folder).is_dir():
        raise InputError(f"{folder} is not a DICOM study folder. For single volumes, use --t2, --adc and --high-b.")
    if folder is None and (missing := [SEQUENCES[name] for name, source in given.items() if source is None]):
        raise InputError(
            f"The {' and '.join(missing)} volume is missing. Give a study folder, or --t2, --adc and --high-b."
        )
    volumes = {}
    for name, source in given.items():
        if name == "t2":
            volume = read_volume(source or folder or "", "MR", series)
        else:
            volume = read_volume(source) if source else _from_folder(Path(folder or ""), name)
        if name == "adc":
            # An ADC is undefined where there is no signal.
            volume = volume.with_array(np.nan_to_num(volume.array, nan=0, posinf=0, neginf=0))
        check_values(volume)
        if volume.modality == "CT" or has_hounsfield_units(volume.array):
            raise InputError(f"The {SEQUENCES[name]} volume is a CT. Give a prostate MRI.")
        volumes[name] = volume
    study = Study(*map(to_axial, volumes.values()), volumes["t2"])  # type: ignore[call-arg]
    _check_not_swapped(study)
    check_scan(study.t2, "prostate")
    return study


def _check_not_swapped(study: Study) -> None:
    names, volumes = list(SEQUENCES.values()), study.volumes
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
    if not _looks_like_adc(study.adc, study.high_b):
        raise InputError("The ADC and high-b volumes look swapped. Check which is which.")


def gland_of(scan: Volume, mask: PathLike | Segmentation | None, t2: Source) -> Volume:
    """The gland on the scan's grid: from the user's mask, or else from our model on the T2."""
    if mask is None and t2 is None:
        raise InputError("Tissue maps do not show the gland well enough. Give its mask with --mask, or a T2 with --t2.")
    source = scan if t2 is None or mask is not None else read_volume(t2, "MR")
    found = organ_mask("prostate", source, mask)[0]
    gland = resample(Volume(found.voxels, source.grid.region(found.box).affine), scan.grid)
    if not 3 <= gland.sum() * scan.grid.voxel_ml <= 800:
        raise InputError(
            f"The gland mask covers {gland.sum() * scan.grid.voxel_ml:.1f} ml of the scan. Check that it is "
            "this prostate's."
        )
    return scan.with_array(gland)
