"""The series that a DICOM SEG or an RTSTRUCT refers to."""

import warnings
from typing import Any

from pydicom.uid import ImplicitVRLittleEndian

from ...core.errors import InputError, private
from ..alignment import on_lattice
from ..formats.suffixes import NOT_DICOM
from ..segments import Segment, Segmentation
from .series import Series, stack_of

SOFTWARE = "ProstatePancreasAI"
DEFAULT_COLOR = (0.5, 0.68, 0.5)
_LINKS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID", "FrameOfReferenceUID")
# The standard wants these present even when empty, and anonymisers often remove them.
OF_THE_EXAM = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName", "PositionReferenceIndicator"),
)


def source_headers(series: Series, kind: str) -> list[Any]:
    """`kind` is "a DICOM SEG" or "an RTSTRUCT", for messages."""
    stack = stack_of(series)
    if not stack.is_even:
        raise InputError(f"Series {series} has uneven slices, so its mask is not on the DICOM images. {NOT_DICOM}")
    with warnings.catch_warnings(action="ignore"):
        headers = [file.read(stop_before_pixels=True) for file in dict.fromkeys(image.file for image in stack.slices)]
        if len(headers) > 1 and "PerFrameFunctionalGroupsSequence" in headers[0]:
            raise InputError(f"Series {series} is one stack in several enhanced multi-frame files. {NOT_DICOM}")
        for header in headers:
            if lacking := [name for name in _LINKS if not header.get(name)]:
                raise InputError(
                    f"Series {series} has no {lacking[0]}, perhaps since it was anonymised, so {kind} cannot "
                    f"refer to it. {NOT_DICOM}"
                )
            header.decode()
            header.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
            for name in (*OF_THE_EXAM, "SliceThickness"):
                header.setdefault(name, "")
            if header.PatientSex not in ("M", "F", "O"):
                header.PatientSex = ""
    return headers


def on_series(segmentation: Segmentation, series: Series, kind: str) -> tuple[Segment, ...]:
    """The segments that are not empty, on the series' grid."""
    grid = stack_of(series).grid
    if not segmentation.filled:
        raise InputError(f"Every segment is empty, and {kind} needs at least one voxel. {NOT_DICOM}")
    placed = on_lattice(Segmentation(segmentation.grid, segmentation.filled), grid).segments
    for segment in placed:
        if segment.mask.within(grid).count < 0.99 * segment.mask.count:
            raise InputError(
                f"{private(segment.label, 'a segment')} reaches outside series {series}. "
                f"Give the series it was drawn on. {NOT_DICOM}"
            )
    return placed


def long_string(text: str) -> str:
    """DICOM's: 64 bytes, and no backslash."""
    return " ".join(text.replace("\\", "/").split()).encode()[:64].decode(errors="ignore")
