"""A DICOM file's header as slices: one for a classic image, and one for each frame of an enhanced one."""

import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydicom.multival import MultiValue
from pydicom.sequence import Sequence
from pydicom.tag import Tag

from ...core.errors import InputError
from ..acquisition import Acquisition, Origin
from ..sequences import Protocol, b_value_named, sequence_of
from .files import StudyFile, file_at
from .scale import Scale, mr_scale

_NOT_SCANS = ("SEG", "RTSTRUCT", "RTDOSE", "RTPLAN", "SR", "PR", "KO", "REG")
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_CT_AND_MR_IMAGES = ("1.2.840.10008.5.1.4.1.1.2", "1.2.840.10008.5.1.4.1.1.4")
_KEYWORDS = """
    SOPClassUID Modality Manufacturer PatientID StudyInstanceUID FrameOfReferenceUID SeriesInstanceUID SeriesNumber
    SeriesDescription ProtocolName ImageType FrameType ComplexImageComponent AcquisitionContrast ScanningSequence
    EchoPlanarPulseSequence SequenceName PulseSequenceName ScanOptions SpectrallySelectedSuppression MRAcquisitionType
    RepetitionTime EchoTime EffectiveEchoTime DiffusionBValue AcquisitionNumber FrameAcquisitionNumber
    TemporalPositionIdentifier TemporalPositionIndex AcquisitionTime FrameAcquisitionDateTime InstanceNumber
    ImagePositionPatient ImageOrientationPatient PixelSpacing SliceThickness SpacingBetweenSlices Rows Columns
    SamplesPerPixel NumberOfFrames RescaleSlope RescaleIntercept RescaleType SharedFunctionalGroupsSequence
    PerFrameFunctionalGroupsSequence ReferencedSegmentNumber RealWorldValueMappingSequence RealWorldValueSlope
    RealWorldValueIntercept MeasurementUnitsCodeSequence
"""
_TAGS = {keyword: Tag(keyword) for keyword in _KEYWORDS.split()}


@dataclass(frozen=True)
class _VendorTag:
    makers: tuple[str, ...]
    creator: str
    group: int
    element: int
    packing: str = ""
    """For struct, where the value is binary."""

    def places(self) -> Iterator[tuple[Any, Any]]:
        """The creator's tag and the value's, in each block that a PACS may have moved them to."""
        for block in range(0x10, 0x14):
            yield Tag(self.group, block), Tag(self.group, block << 8 | self.element)


_SIEMENS = _VendorTag(("SIEMENS",), "SIEMENS MR HEADER", 0x0019, 0x0C)
_GE = _VendorTag(("GE",), "GEMS_PARM_01", 0x0043, 0x39)
_PHILIPS = _VendorTag(("PHILIPS",), "PHILIPS IMAGING DD 001", 0x2001, 0x03, "<f")
_UNITED_IMAGING = _VendorTag(("UIH", "UNITED IMAGING"), "IMAGE PRIVATE HEADER", 0x0065, 0x09, "<d")
_B_VALUES = (_SIEMENS, _GE, _PHILIPS, _UNITED_IMAGING)
_PHILIPS_SCALE_SLOPE = _VendorTag(("PHILIPS",), "PHILIPS MR IMAGING DD 001", 0x2005, 0x0E, "<f")
_PLACES = {vendor: list(vendor.places()) for vendor in (*_B_VALUES, _PHILIPS_SCALE_SLOPE)}
_WANTED = [*_TAGS.values(), *(tag for places in _PLACES.values() for place in places for tag in place)]
Converted = dict[tuple[int, bytes], tuple[Any, ...]]


class Tags:
    """Looks a value up in a frame's functional groups, then in the shared ones, then in the data set."""

    def __init__(self, dataset: Any, frame: Any = None, converted: Converted | None = None) -> None:
        groups = [*(dataset.get("SharedFunctionalGroupsSequence") or ()), frame] if frame is not None else []
        items = [item for group in groups for tag in group.keys() for item in self._items(group, tag)]  # noqa: SIM118
        mappings = (dataset.get("RealWorldValueMappingSequence") or ())[:1]
        self._homes = {int(tag): home for home in (dataset, *mappings, *items) for tag in home.keys()}  # noqa: SIM118
        self._frame = frame
        # Most values repeat from file to file, and converting them is most of the time that a study takes.
        self._converted = {} if converted is None else converted

    @staticmethod
    def _items(group: Any, tag: Any) -> Any:
        return group[tag].value[:1] if not tag.is_private and group[tag].VR == "SQ" else ()

    def private_groups(self) -> list["Tags"]:
        """Philips keeps a frame's private tags in a functional group of its own."""
        tags = self._frame.keys() if self._frame is not None else ()
        groups = (self._frame[tag].value for tag in tags if tag.group == _PHILIPS_SCALE_SLOPE.group)
        return [Tags(group[0], converted=self._converted) for group in groups if isinstance(group, Sequence) and group]

    def values(self, name: Any) -> tuple[Any, ...]:
        tag = _TAGS[name] if isinstance(name, str) else name
        if (home := self._homes.get(int(tag))) is None:
            return ()
        stored = home.get_item(tag).value
        key = (int(tag), stored if isinstance(stored, bytes) else b"")
        if not key[1] or key not in self._converted:
            value = home[tag].value
            values = value if isinstance(value, MultiValue | Sequence | list) else [value]
            self._converted[key] = tuple(entry for entry in values if entry is not None and entry != "")
        return self._converted[key]

    def text(self, *names: Any) -> str:
        """Of the first that is stated."""
        return " ".join(map(str, next(filter(None, map(self.values, names)), ())))

    def numbers(self, name: str) -> tuple[float, ...]:
        return tuple(map(float, self.values(name)))

    def number(self, *names: str, default: float = 0) -> float:
        """Of the first that is stated. Anonymisers leave words where a number should be."""
        for name in names:
            with suppress(ValueError):
                if found := self.values(name):
                    return float(found[0])
        return default


def _vendor_number(tags: Tags, vendor: _VendorTag) -> float | None:
    for creator_tag, value_tag in _PLACES[vendor]:
        if not (values := tags.values(value_tag)):
            continue
        creator = tags.text(creator_tag).upper()
        maker = tags.text("Manufacturer").upper()
        is_theirs = vendor.creator in creator if creator else maker.startswith(vendor.makers) or not maker
        if not is_theirs:
            continue
        value = values[0]
        with suppress(ValueError, struct.error):
            # A private tag that has passed through a PACS has often lost its type.
            if isinstance(value, bytes) and vendor.packing:
                return float(struct.unpack(vendor.packing, value)[0])
            return float(value.split(b"\\")[0].strip(b"\0") if isinstance(value, bytes) else value)
    return None


def _scale(tags: Tags) -> Scale:
    rescale = Scale(tags.number("RescaleSlope"), tags.number("RescaleIntercept"), tags.text("RescaleType"))
    if tags.text("Modality") != "MR":
        return Scale(rescale.slope or 1, rescale.intercept)
    units = tags.values("MeasurementUnitsCodeSequence")
    unit = str(units[0].get("CodeValue") or "") if units else ""
    real_world = Scale(tags.number("RealWorldValueSlope"), tags.number("RealWorldValueIntercept"), unit)
    slopes = (_vendor_number(place, _PHILIPS_SCALE_SLOPE) for place in (*tags.private_groups(), tags))
    return mr_scale(rescale, real_world, next(filter(None, slopes), 0))


def _b_value(tags: Tags, protocol: Protocol) -> float | None:
    if protocol.modality != "MR":
        return None
    if (standard := tags.number("DiffusionBValue", default=-1)) > 0:
        return standard
    for vendor in _B_VALUES:
        # GE's other sequences keep other numbers in the same place.
        if vendor is _GE and not protocol.may_be_diffusion:
            continue
        if (b_value := _vendor_number(tags, vendor)) is not None:
            # Some GE releases add a thousand million.
            return b_value % 100_000
    # Siemens also writes it in the sequence's name, which outlives the private tags: *ep_b800t.
    if named := re.fullmatch(r"\*?(?:ep|re|ez)_b(\d+)(t|#\d+|[a-z]*)", protocol.sequence_name):
        return float(named[1])
    return 0 if standard == 0 else None


@dataclass(frozen=True)
class Plane:
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    shape: tuple[int, int]
    channels: int


@dataclass(frozen=True, eq=False)
class Slice:
    file: StudyFile
    frame: int
    protocol: Protocol
    plane: Plane
    position: tuple[float, ...]
    thickness_mm: float
    echo_ms: float
    b_value: float | None
    run: tuple[float, float]
    """Its time point and acquisition."""
    order: tuple[str, float]
    """Its time and number."""
    scale: Scale

    @property
    def path(self) -> Path:
        return self.file.path


def _protocol(tags: Tags) -> Protocol:
    image_type = (*(tags.values("FrameType") or tags.values("ImageType")), *tags.values("ComplexImageComponent"))
    return Protocol(
        series_uid=tags.text("SeriesInstanceUID"),
        number=str(round(tags.number("SeriesNumber"))),
        description=tags.text("SeriesDescription", "ProtocolName"),
        modality=tags.text("Modality"),
        image_type=tuple(str(word).upper() for word in image_type),
        contrast=tags.text("AcquisitionContrast"),
        scanning="EP" if tags.text("EchoPlanarPulseSequence") == "YES" else tags.text("ScanningSequence"),
        sequence_name=tags.text("SequenceName", "PulseSequenceName"),
        options=tags.text("ScanOptions", "SpectrallySelectedSuppression"),
        is_3d=tags.text("MRAcquisitionType") == "3D",
        is_capture=tags.text("SOPClassUID").startswith(_SECONDARY_CAPTURE),
        repetition_ms=tags.number("RepetitionTime"),
        identifiers=(tags.text("PatientID"), tags.text("StudyInstanceUID"), tags.text("FrameOfReferenceUID")),
    )


def _slice(file: StudyFile, frame: int, tags: Tags) -> Slice:
    protocol = _protocol(tags)
    plane = Plane(
        orientation=tags.numbers("ImageOrientationPatient"),
        pixel_mm=tags.numbers("PixelSpacing"),
        shape=(int(tags.values("Rows")[0]), int(tags.values("Columns")[0])),
        channels=int(tags.number("SamplesPerPixel", default=1)),
    )
    x, y, z = tags.numbers("ImagePositionPatient")
    return Slice(
        file=file,
        frame=frame,
        protocol=protocol,
        plane=plane,
        position=(x, y, z),
        thickness_mm=tags.number("SliceThickness"),
        echo_ms=tags.number("EffectiveEchoTime", "EchoTime"),
        b_value=_b_value(tags, protocol),
        run=(
            tags.number("TemporalPositionIndex", "TemporalPositionIdentifier"),
            tags.number("FrameAcquisitionNumber", "AcquisitionNumber"),
        ),
        order=(tags.text("FrameAcquisitionDateTime", "AcquisitionTime"), tags.number("InstanceNumber")),
        scale=_scale(tags),
    )


def _slices(file: StudyFile, dataset: Any, converted: Converted) -> list[Slice]:
    tags = Tags(dataset, converted=converted)
    if tags.text("Modality") in _NOT_SCANS:
        return []
    if not tags.values("Rows"):
        # An image whose header stops before its size was cut short; skipping it would shorten the stack.
        kind = dataset.file_meta.get("MediaStorageSOPClassUID") or tags.text("SOPClassUID")
        if not kind or kind in _CT_AND_MR_IMAGES or "Image Storage" in getattr(kind, "name", ""):
            raise EOFError
        return []
    frames = [Tags(dataset, frame, converted) for frame in dataset.get("PerFrameFunctionalGroupsSequence") or ()]
    if not frames and tags.number("NumberOfFrames") > 1:
        return []
    return [
        _slice(file, at, frame) for at, frame in enumerate(frames or [tags]) if frame.values("ImagePositionPatient")
    ]


def read_slices(file: StudyFile, converted: Converted) -> list[Slice] | None:
    """None for what is not DICOM, and no slices for what is not an image placed in the patient."""
    try:
        dataset = file.read(stop_before_pixels=True, specific_tags=_WANTED)
        if dataset is not None:
            return _slices(file, dataset, converted)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror or 'it is cut short'}. Copy it again.") from error
    except Exception as error:  # pydicom raises many kinds on a broken header
        raise InputError(f"{file} has a DICOM header that is cut short or broken. Copy it again.") from error
    if file.name.lower().endswith((".dcm", ".ima")):
        raise InputError(f"{file} is empty or is not a DICOM file. Copy it again, or remove it.")
    return None


def acquisition_of(slices: list[Slice]) -> Acquisition:
    protocol = slices[0].protocol
    stated = {image.b_value for image in slices if image.b_value is not None}
    sequence = sequence_of(protocol, max(image.echo_ms for image in slices), stated)
    b_value = None
    if sequence == "diffusion" and len(stated) < 2:
        b_value = stated.pop() if stated else b_value_named(protocol.description)
    return Acquisition(sequence, b_value, f"series {protocol.number}", Origin.of(*protocol.identifiers))


def acquisition_of_file(path: Path) -> tuple[str | None, Acquisition]:
    """The modality and the acquisition of the series that this file is from, as far as the file can tell."""
    with warnings.catch_warnings(action="ignore"), suppress(InputError):
        if slices := read_slices(file_at(path), {}):
            return slices[0].protocol.modality or None, acquisition_of(slices)
    return None, Acquisition()
