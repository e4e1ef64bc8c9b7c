"""Write a DICOM SEG that refers to the series it was drawn on."""

import json
import warnings
from pathlib import Path
from typing import Any

import highdicom
import numpy as np
import pydicom
from pydicom.sr.coding import Code

from .. import __version__
from ..core.errors import InputError
from ..core.files import whole_file
from ..core.structures import STRUCTURES, Color
from .alignment import on_lattice
from .dicom import Series, stack_of
from .segments import ASSISTED_TAG, FINGERPRINT_TAG, PROVENANCE_TAG, Segment, Segmentation
from .suffixes import NOT_DICOM
from .volume import check_size

if highdicom.__version__.startswith("0.22."):
    # The last highdicom for pydicom 2, which Slicer 5.10 bundles, uses a name that NumPy 2 dropped.
    vars(np).setdefault("float_", np.float64)

_SOFTWARE = "ProstatePancreasAI"
_TISSUE = Code("85756007", "SCT", "Tissue")
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
_LINKS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID", "FrameOfReferenceUID")
# The standard wants these present even when empty, and anonymisers often remove them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName", "PositionReferenceIndicator", "SliceThickness"),
)


def source_headers(series: Series) -> list[Any]:
    with warnings.catch_warnings(action="ignore"):
        headers = [pydicom.dcmread(image.path, stop_before_pixels=True) for image in stack_of(series)[0]]
        for header in headers:
            if lacking := [name for name in _LINKS if not header.get(name)]:
                raise InputError(
                    f"Series {series} has no {lacking[0]}, perhaps since it was anonymised, so a DICOM SEG cannot "
                    f"refer to it. {NOT_DICOM}"
                )
            header.decode()
            for name in _MAY_BE_EMPTY:
                header.setdefault(name, "")
            if header.PatientSex not in ("M", "F", "O"):
                header.PatientSex = ""
    return headers


def _how_made(segment: Segment, otherwise: str) -> str:
    if PROVENANCE_TAG not in segment.tags:
        return "semi-automatic" if ASSISTED_TAG in segment.tags else otherwise
    guided = ASSISTED_TAG in segment.tags or json.loads(segment.tags[PROVENANCE_TAG]).get("parameters", {}).get("roi")
    untouched = segment.tags.get(FINGERPRINT_TAG) == segment.mask.fingerprint
    return "automatic" if untouched and not guided else "semi-automatic"


def _short(text: str) -> str:
    """DICOM's long string: 64 bytes, and no backslash."""
    return " ".join(text.replace("\\", "/").split()).encode()[:64].decode(errors="ignore")


def _codes(segment: Segment) -> list[Code | None]:
    """The category, the type and its modifier."""
    tag = STRUCTURES[segment.key].terminology if segment.key else segment.terminology
    parts = [field.split("^") for field in [*tag.split("~"), "", "", ""][1:4]]
    return [Code(part[1], part[0], _short(part[2])) if len(part) == 3 and all(part) else None for part in parts]


def _cielab(color: Color) -> list[int]:
    rgb = np.array(color)
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    relative = np.array([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]]) @ linear
    x, y, z = np.where(relative > 0.008856, np.cbrt(relative), 7.787 * relative + 16 / 116)
    scaled = np.array([(116 * y - 16) / 100, (500 * (x - y) + 128) / 255, (200 * (y - z) + 128) / 255])
    return [round(65535 * value) for value in scaled.clip(0, 1)]


def _description(number: int, segment: Segment, made: str) -> Any:
    origin = json.loads(segment.tags.get(PROVENANCE_TAG) or segment.tags.get(ASSISTED_TAG) or "{}")
    name = " + ".join(model["name"] for model in origin.get("models", [])) or origin.get("software") or "Unknown"
    algorithm = highdicom.AlgorithmIdentificationSequence(
        _short(name), _ARTIFICIAL_INTELLIGENCE, _short(origin.get("software") or "Unknown")
    )
    category, kind, modifier = _codes(segment)
    description = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=_short(segment.label),
        segmented_property_category=category or _TISSUE,
        segmented_property_type=kind or _TISSUE,
        algorithm_type=made.replace("-", "").upper(),
        algorithm_identification=None if made == "manual" else algorithm,
    )
    if modifier:
        coded = highdicom.sr.CodedConcept.from_code(modifier)
        description.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [coded]
    description.RecommendedDisplayCIELabValue = _cielab(segment.color or (0.5, 0.68, 0.5))
    return description


def write_dicom_seg(
    segmentation: Segmentation, series: Series, headers: list[Any], path: Path, made: str = "manual"
) -> list[str]:
    """`made` is for segments that carry no record of their origin. Returns what the user should know."""
    grid = stack_of(series)[1]
    filled = [one for one in segmentation.segments if one.mask.count]
    if not filled:
        raise InputError(f"Every segment is empty, and a DICOM SEG needs at least one voxel. {NOT_DICOM}")
    check_size((*grid.shape, len(filled)), "The DICOM SEG")
    placed = on_lattice(Segmentation(segmentation.grid, tuple(filled)), grid).segments
    if outside := next((one for one in placed if one.mask.within(grid).count < 0.99 * one.mask.count), None):
        raise InputError(
            f"{outside.label} reaches outside series {series}. Give the series it was drawn on. {NOT_DICOM}"
        )
    gap = abs(float(grid.affine[:3, 2] @ series.normal))
    try:
        with warnings.catch_warnings(action="ignore"):
            dataset = highdicom.seg.Segmentation(
                source_images=headers,
                pixel_array=np.stack([one.mask.on(grid) for one in placed], -1),
                segmentation_type="BINARY",
                segment_descriptions=[_description(at, one, _how_made(one, made)) for at, one in enumerate(filled, 1)],
                series_instance_uid=highdicom.UID(),
                series_number=900,
                sop_instance_uid=highdicom.UID(),
                instance_number=1,
                manufacturer=_SOFTWARE,
                manufacturer_model_name=_SOFTWARE,
                software_versions=__version__,
                device_serial_number="0",
                pixel_measures=highdicom.PixelMeasuresSequence(headers[0].PixelSpacing, round(gap, 6), round(gap, 6)),
                content_creator_name=f"{_SOFTWARE}^",
                series_description="Segmentation, for research only",
            )
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        # The library's own message may quote a name or a date.
        raise InputError(
            f"Series {series} has headers that a DICOM SEG cannot be built on ({type(error).__name__}). {NOT_DICOM}"
        ) from error
    dataset.SpecificCharacterSet = "ISO_IR 192"
    with whole_file(path) as draft, warnings.catch_warnings(action="ignore"):
        dataset.save_as(draft)
    empty = [one.label for one in segmentation.segments if not one.mask.count]
    uncoded = [one.label for one in filled if not _codes(one)[1]]
    notes = {"Empty, and so left out of the DICOM SEG": empty, "Without a code, and so coded as tissue": uncoded}
    return [f"{text}: {', '.join(labels)}." for text, labels in notes.items() if labels]
