"""The scans and the mask of a case to measure, read and checked against each other."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..anatomy.legend import Legend
from ..anatomy.structures import STRUCTURES
from ..anatomy.targets import preset_for, target_of
from ..core.errors import InputError
from ..imaging.adc_units import in_micro_units
from ..imaging.alignment import on_lattice
from ..imaging.checks.suitability import NO_INTERCEPT, SEQUENCE_NAMES, has_hounsfield_units, lacks_ct_intercept
from ..imaging.diffusion import read_adc, read_high_b
from ..imaging.formats.segment_files import read_segmentation
from ..imaging.formats.suffixes import is_study
from ..imaging.reading import read_volume
from ..imaging.segments import Segment, Segmentation
from ..imaging.volume import Volume
from ..measure.contents import Contents
from ..measure.intensities import IMAGE_TITLES, sample
from ..measure.placement import Misplaced, check_on_scan
from .options.common import MaskSource
from .options.measure import MeasureOptions

Scans = dict[str, Volume]
_DIFFUSION = {"adc": (read_adc, "ADC"), "high_b": (read_high_b, "diffusion")}
_BRIGHTEST_PANCREAS_HU = 200


def is_ct(scan: Volume) -> bool:
    if scan.modality is not None:
        return scan.modality == "CT"
    return has_hounsfield_units(scan.array) or lacks_ct_intercept(scan.array)


def _check_diffusion(name: str, scans: Scans) -> None:
    volume = scans[name]
    title = IMAGE_TITLES[name]
    stated = volume.acquisition.sequence
    if volume.modality == "CT" or stated not in (None, "other", _DIFFUSION[name][1]):
        kind = "a CT" if volume.modality == "CT" else SEQUENCE_NAMES[stated]
        raise InputError(f"By its header, the {title} is {kind}. Check that no two scans were swapped.")
    for other in (scan for key, scan in scans.items() if key != name):
        if (difference := volume.acquisition.differs_from(other.acquisition)) in ("patient", "exam"):
            raise InputError(f"The {title} is from another {difference} than the other scans. Give those of one exam.")


def read_scans(options: MeasureOptions) -> Scans:
    """By the names "image", "adc" and "high_b"."""
    scans: Scans = {}
    if options.image is not None:
        modality = target_of(options.organ).modality if options.organ else "any"
        scans["image"] = read_volume(options.image, modality, options.series)
    image = scans.get("image")
    study = None if isinstance(options.image, Volume | None) or not is_study(Path(options.image)) else options.image
    for name, (read, sequence) in _DIFFUSION.items():
        if (source := getattr(options, name)) is not None:
            scans[name] = read(source, image)
            _check_diffusion(name, scans)
        elif image and image.acquisition.sequence == sequence:
            # A low b-value is no high-b image, and is measured as a plain one.
            with suppress(InputError):
                scans[name] = read(image, None)
                del scans["image"]
        elif study and image and not is_ct(image):
            # A study need not have diffusion.
            with suppress(InputError):
                found = read(study, image)
                scans |= {name: found} if found.acquisition.sequence == sequence else {}
    for name, scan in scans.items():
        if scan.array.ndim != 3 or scan.array.dtype.kind not in "iuf":
            raise InputError(f"The {IMAGE_TITLES[name]} is not one grey 3D volume. Give one.")
    return scans


def suggested_organ(scans: Scans) -> str | None:
    modality = "CT" if "image" in scans and is_ct(scans["image"]) else "MR"
    return preset_for(modality).name if scans else None


def read_mask(source: MaskSource, scans: Scans, legend: Legend | None = None) -> Segmentation:
    """Refuses a mask that is not where its scans are."""
    first = next(iter(scans.values()), None)
    drawn = read_segmentation(source, first.grid if first else None, legend).without_background()
    mask = drawn.mask()
    for name, scan in scans.items():
        title = IMAGE_TITLES[name]
        if scan is first:
            try:
                check_on_scan(drawn, scan.grid)
            except Misplaced as error:
                raise Misplaced(f"The {title} does not cover the mask. {error.wording}") from None
        elif mask.count and not scan.array[scan.grid.box_within(drawn.grid.region(mask.box).corners())].size:
            raise Misplaced(f"The {title} does not cover the mask. Check that they belong together.")
    return drawn


def with_lesions(contents: Contents, lesions: Segmentation) -> Segmentation:
    """All that the second mask holds is a lesion, unless its name says otherwise. They replace the first's own."""
    anatomy = contents.segmentation
    kept = [segment for segment in anatomy.segments if segment.key != "tumor"]
    if contents.organ and contents.whole and contents.lesions:
        # What they were painted over still belongs to the organ.
        kept.append(Segment.known(target_of(contents.organ).whole, contents.whole))
    added = [
        replace(segment, name=segment.name or f"Lesion {segment.value}", terminology=STRUCTURES["tumor"].terminology)
        for segment in on_lattice(lesions, anatomy.grid).segments
        if segment.key in (None, "tumor")
    ]
    return replace(anatomy, segments=(*kept, *added))


def in_units(scans: Scans, contents: Contents) -> Scans:
    """The ADC in 1e-6 mm²/s, and a CT under the name "hu"."""
    grid = contents.segmentation.grid
    named = dict(scans)
    tissue = contents.whole or contents.segmentation.mask()
    if adc := scans.get("adc"):
        named["adc"] = in_micro_units(adc, sample(adc, tissue, grid).values)
    image = scans.get("image")
    is_organ_of_ct = contents.organ and target_of(contents.organ).modality == "CT"
    if image and not is_ct(image) and image.modality is None and is_organ_of_ct:
        # A tight crop holds too little air and fat to be known as a CT.
        values = sample(image, tissue, grid).values
        if len(values) and np.median(values) <= _BRIGHTEST_PANCREAS_HU:
            image = replace(image, modality="CT").noting("The image shows no air or fat. Its values were taken as HU.")
    if image and is_ct(image) and not has_hounsfield_units(image.array) and lacks_ct_intercept(image.array):
        return named | {"image": image.noting(NO_INTERCEPT)}
    if image and is_ct(image):
        return {"hu": image} | {name: scan for name, scan in named.items() if name != "image"}
    return named
