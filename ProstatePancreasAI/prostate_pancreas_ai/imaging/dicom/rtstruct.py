"""Write an RTSTRUCT on the slices of the series that a mask was drawn on."""

import datetime
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage, generate_uid
from scipy import ndimage
from skimage.measure import find_contours

from ... import __version__
from ...core.files import whole_file
from ..authorship import segment_origin
from ..segments import Mask, Segment, Segmentation
from ..volume import Grid
from .series import Series, stack_of
from .source import DEFAULT_COLOR, OF_THE_EXAM, SOFTWARE, long_string, on_series

# A hair inside the voxel's edge, so that a program which rounds the points to pixels also gets the mask back.
_LEVEL = 0.51
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"


def _item(**elements: Any) -> Dataset:
    item = Dataset()
    for keyword, value in elements.items():
        setattr(item, keyword, value)
    return item


def _keyhole_outline(piece: np.ndarray) -> np.ndarray:
    """One polygon. Each hole hangs from the edge above it by a channel of no width, as the standard describes."""
    rings = [ring[:-1] - 1 for ring in find_contours(np.pad(piece, 1), _LEVEL)]
    outline, *holes = sorted((np.roll(ring, -ring[:, 0].argmin(), 0) for ring in rings), key=lambda ring: ring[0, 0])
    for hole in holes:
        above = np.flatnonzero((outline[:, 1] == hole[0, 1]) & (outline[:, 0] < hole[0, 0]))
        joint = above[outline[above, 0].argmax()]
        outline = np.concatenate([outline[: joint + 1], hole, hole[:1], outline[joint:]])
    steps = np.roll(outline, -1, 0) - outline
    return outline[~np.isclose(steps, np.roll(steps, 1, 0)).all(1)]


def _outlines(mask: Mask, grid: Grid) -> Iterator[tuple[int, np.ndarray]]:
    """The slice's index, and the LPS corners of each polygon."""
    region = grid.region(mask.box)
    for level, plane in enumerate(mask.voxels):
        pieces, _ = ndimage.label(plane)
        for number, box in enumerate(ndimage.find_objects(pieces), 1):
            corners = _keyhole_outline(pieces[box] == number) + np.array([part.start for part in box])
            yield mask.box[0].start + level, region.positions(np.column_stack([np.full(len(corners), level), corners]))


def _references(series: Series, headers: list[Any]) -> list[Dataset]:
    """To each slice's image."""
    slices = stack_of(series).slices
    is_multi_frame = len(headers) < len(slices)
    references = []
    for at, image in enumerate(slices):
        header = headers[0 if is_multi_frame else at]
        frame = {"ReferencedFrameNumber": (image.frame or 0) + 1} if is_multi_frame else {}
        references.append(
            _item(ReferencedSOPClassUID=header.SOPClassUID, ReferencedSOPInstanceUID=header.SOPInstanceUID, **frame)
        )
    return references


def _empty_set(source: Any, references: list[Dataset]) -> Dataset:
    series = _item(SeriesInstanceUID=source.SeriesInstanceUID, ContourImageSequence=references)
    study = _item(ReferencedSOPClassUID=_STUDY_CLASS, ReferencedSOPInstanceUID=source.StudyInstanceUID)
    study.RTReferencedSeriesSequence = [series]
    now = datetime.datetime.now()
    dataset = _item(
        **{name: source.get(name) for name in (*OF_THE_EXAM, "StudyInstanceUID", "FrameOfReferenceUID")},
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=generate_uid(None),
        SeriesInstanceUID=generate_uid(None),
        Modality="RTSTRUCT",
        SeriesNumber=901,
        InstanceNumber=1,
        SeriesDescription="Contours, for research only",
        OperatorsName="",
        Manufacturer=SOFTWARE,
        ManufacturerModelName=SOFTWARE,
        SoftwareVersions=__version__,
        StructureSetLabel="Research only",
        StructureSetDate=f"{now:%Y%m%d}",
        StructureSetTime=f"{now:%H%M%S}",
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[
            _item(FrameOfReferenceUID=source.FrameOfReferenceUID, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[],
        ROIContourSequence=[],
        RTROIObservationsSequence=[],
    )
    dataset.file_meta = FileMetaDataset()
    # With explicit value representations, a contour could not exceed 64 kB.
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return dataset


def _add_structure(dataset: Dataset, segment: Segment, grid: Grid, references: list[Dataset]) -> None:
    number = len(dataset.StructureSetROISequence) + 1
    origin = segment_origin(segment, grid)
    described = _item(
        ROINumber=number,
        ReferencedFrameOfReferenceUID=dataset.FrameOfReferenceUID,
        ROIName=long_string(segment.label),
        ROIGenerationAlgorithm=(origin.way_made or "").replace("-", "").upper(),
    )
    if origin.makers:
        described.ROIGenerationDescription = long_string(origin.makers[0].name)
    contours = [
        _item(
            ContourImageSequence=[references[level]],
            ContourGeometricType="CLOSED_PLANAR",
            NumberOfContourPoints=len(corners),
            ContourData=corners.round(4).ravel().tolist(),
        )
        for level, corners in _outlines(segment.mask.within(grid), grid)
    ]
    color = (np.clip(segment.color or DEFAULT_COLOR, 0, 1) * 255).round().astype(int).tolist()
    # Whether a lesion is a target is the planner's decision.
    kind = "ORGAN" if segment.key not in (None, "tumor") else ""
    dataset.StructureSetROISequence.append(described)
    dataset.ROIContourSequence.append(
        _item(ReferencedROINumber=number, ROIDisplayColor=color, ContourSequence=contours)
    )
    dataset.RTROIObservationsSequence.append(
        _item(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType=kind, ROIInterpreter="")
    )


def write_rtstruct(segmentation: Segmentation, series: Series, headers: list[Any], path: Path) -> list[str]:
    """Returns what the user should know."""
    placed = on_series(segmentation, series, "an RTSTRUCT")
    references = _references(series, headers)
    # pydicom warns of a scanner's odd values, which are copied as they are.
    with warnings.catch_warnings(action="ignore"):
        dataset = _empty_set(headers[0], references)
        for segment in placed:
            _add_structure(dataset, segment, stack_of(series).grid, references)
        with whole_file(path) as draft:
            dataset.save_as(draft, enforce_file_format=True)
    empty = [segment.label for segment in segmentation.segments if not segment.mask.count]
    return [f"Empty, and so left out of the RTSTRUCT: {', '.join(empty)}."] if empty else []
