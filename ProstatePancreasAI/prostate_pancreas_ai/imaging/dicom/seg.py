"""Write a DICOM SEG that refers to the series it was drawn on."""

import io
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import highdicom
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code

from ... import __version__
from ...anatomy.structures import STRUCTURES
from ...core.errors import InputError, private
from ...core.files import whole_file
from ..authorship import Author, SegmentOrigin, of_unknown_origin, segment_origin
from ..formats.suffixes import NOT_DICOM, WAYS_MADE
from ..segments import Mask, Segment, Segmentation
from ..volume import Grid
from .pixels import check_bit_frames
from .series import Series, stack_of
from .source import DEFAULT_COLOR, SOFTWARE, long_string, on_series
from .stacks import normal_of

_TISSUE = Code("85756007", "SCT", "Tissue")
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")


def _check_origins(segmentation: Segmentation) -> None:
    if unknown := of_unknown_origin(segmentation):
        labels = private(", ".join(segment.label for segment in unknown), "some segments")
        raise InputError(
            f"A DICOM SEG states how each segment was made, and the mask has no record for {labels}. "
            f"Give --made, as one of {', '.join(WAYS_MADE)}."
        )


def _codes(segment: Segment) -> list[Code | None]:
    """The category, the type and its modifier."""
    tag = STRUCTURES[segment.key].terminology if segment.key else segment.terminology
    parts = [field.split("^") for field in [*tag.split("~"), "", "", ""][1:4]]
    return [Code(part[1], part[0], long_string(part[2])) if len(part) == 3 and all(part) else None for part in parts]


def _description(number: int, segment: Segment, origin: SegmentOrigin) -> Any:
    algorithm = None
    if origin.author is not Author.PERSON:
        algorithm = highdicom.AlgorithmIdentificationSequence(
            long_string(origin.makers[0].name), _ARTIFICIAL_INTELLIGENCE, long_string(origin.software or "Unknown")
        )
    category, kind, modifier = _codes(segment)
    red, green, blue = np.clip(segment.color or DEFAULT_COLOR, 0, 1) * 255
    description = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=long_string(segment.label),
        segmented_property_category=category or _TISSUE,
        segmented_property_type=kind or _TISSUE,
        algorithm_type=str(origin.way_made).replace("-", "").upper(),
        algorithm_identification=algorithm,
        display_color=highdicom.color.CIELabColor.from_rgb(red, green, blue),
    )
    if modifier:
        coded = highdicom.sr.CodedConcept.from_code(modifier)
        description.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [coded]
    return description


def _levels(mask: Mask) -> set[int]:
    return set((np.flatnonzero(mask.voxels.any((1, 2))) + mask.box[0].start).tolist())


def _packed(planes: Iterable[np.ndarray]) -> io.BytesIO:
    """Frames follow each other bit by bit, and the whole has an even number of bytes."""
    packed = io.BytesIO()
    waiting = np.zeros(0, bool)
    for plane in planes:
        bits = np.concatenate([waiting, plane.ravel()])
        whole, waiting = np.split(bits, [len(bits) // 8 * 8])
        packed.write(np.packbits(whole, bitorder="little").tobytes())
    packed.write(np.packbits(waiting, bitorder="little").tobytes())
    packed.write(bytes(packed.tell() % 2))
    packed.seek(0)
    return packed


def _frame_of_segment(frame: Dataset, number: int) -> Dataset:
    content = Dataset()
    content.update(frame.FrameContentSequence[0])
    del content.DimensionIndexValues
    content.DimensionIndexValues = [number, *frame.FrameContentSequence[0].DimensionIndexValues[1:]]
    identification = Dataset()
    identification.ReferencedSegmentNumber = number
    own = Dataset()
    own.FrameContentSequence = [content]
    own.SegmentIdentificationSequence = [identification]
    return Dataset({**frame, **own})


def _divide_frames(dataset: Dataset, masks: Sequence[Mask], grid: Grid) -> None:
    """Turn the frames of the masks' union into each mask's own. highdicom would need the whole scan for each mask."""
    by_level = {
        round(grid.indices(np.array(frame.PlanePositionSequence[0].ImagePositionPatient, float))[0]): frame
        for frame in dataset.PerFrameFunctionalGroupsSequence
    }
    frames = []
    planes = []
    for number, mask in enumerate(masks, 1):
        for level in filter(_levels(mask).__contains__, by_level):
            frames.append(_frame_of_segment(by_level[level], number))
            planes.append((mask, (slice(level, level + 1), *grid.box[1:])))
    dataset.PerFrameFunctionalGroupsSequence = frames
    dataset.SharedFunctionalGroupsSequence[0].pop("SegmentIdentificationSequence", None)
    dataset.NumberOfFrames = len(frames)
    if len(masks) > 1:
        # It would say that the frames differ only in place.
        dataset.pop("DimensionOrganizationType", None)
    dataset.PixelData = _packed(mask.over(box) for mask, box in planes)


def write_dicom_seg(segmentation: Segmentation, series: Series, headers: list[Any], path: Path) -> list[str]:
    """Returns what the user should know."""
    _check_origins(segmentation)
    slices, grid, _ = stack_of(series)
    filled = segmentation.filled
    masks = [segment.mask.within(grid) for segment in on_series(segmentation, series, "a DICOM SEG")]
    check_bit_frames((sum(len(_levels(mask)) for mask in masks), *grid.shape[1:]), "The DICOM SEG")
    gap = round(abs(float(grid.affine[:3, 2] @ normal_of(slices[0]))), 6)
    voxels = Mask.union(masks).on(grid)
    if "PerFrameFunctionalGroupsSequence" in headers[0]:
        # One plane for each frame of the source, in the order in which it stores them.
        frames = np.zeros((headers[0].NumberOfFrames, *voxels.shape[1:]), bool)
        frames[[image.frame for image in slices]] = voxels
        voxels = frames
    try:
        with warnings.catch_warnings(action="ignore"):
            descriptions = [
                _description(number, segment, segment_origin(segment, segmentation.grid))
                for number, segment in enumerate(filled, 1)
            ]
            dataset = highdicom.seg.Segmentation(
                source_images=headers,
                pixel_array=voxels,
                segmentation_type="BINARY",
                segment_descriptions=descriptions[:1],
                series_instance_uid=highdicom.UID(),
                series_number=900,
                sop_instance_uid=highdicom.UID(),
                instance_number=1,
                manufacturer=SOFTWARE,
                manufacturer_model_name=SOFTWARE,
                software_versions=__version__,
                device_serial_number="0",
                pixel_measures=highdicom.PixelMeasuresSequence(series.plane.pixel_mm, gap, gap),
                content_creator_name=f"{SOFTWARE}^",
                series_description="Segmentation, for research only",
            )
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        # The library's own message may quote a name or a date.
        raise InputError(
            f"Series {series} has headers that a DICOM SEG cannot be built on ({type(error).__name__}). {NOT_DICOM}"
        ) from error
    dataset.SegmentSequence = descriptions
    dataset.SegmentsOverlap = "YES" if sum(mask.count for mask in masks) > np.count_nonzero(voxels) else "NO"
    _divide_frames(dataset, masks, grid)
    dataset.SpecificCharacterSet = "ISO_IR 192"
    with whole_file(path) as draft, warnings.catch_warnings(action="ignore"):
        dataset.save_as(draft)
    empty = [segment.label for segment in segmentation.segments if not segment.mask.count]
    uncoded = [segment.label for segment in filled if not _codes(segment)[1]]
    notes = {"Empty, and so left out of the DICOM SEG": empty, "Without a code, and so coded as tissue": uncoded}
    return [f"{text}: {', '.join(labels)}." for text, labels in notes.items() if labels]
