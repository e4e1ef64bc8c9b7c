"""Segmentations to and from DICOM."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.core.files import safe_name
from prostate_pancreas_ai.imaging.dicom.series import Series, choose_series, find_series, stack_of
from prostate_pancreas_ai.imaging.formats.segment_files import read_segmentation, write_segmentation
from prostate_pancreas_ai.imaging.formats.suffixes import NOT_DICOM
from prostate_pancreas_ai.imaging.volume import AxialView, Grid
from prostate_pancreas_ai.tasks.options.exchange import ConvertOptions

from ..scene.frames import WORLD, Frame
from ..scene.headers import loadedVolume, sourceFile, studyOf
from ..scene.lesions import withListedLesions
from ..scene.segmentations import addSegmentationNode, keptFromNode, referenceVolume
from ..scene.volumes import volumeFromNode
from .job import Job
from .runtime import Runtime

_OTHERWISE = "or use Slicer's own Save, which writes .seg.nrrd."


def _liesOn(series: Series, grid: Grid) -> bool:
    with suppress(InputError):
        first, second = (AxialView(stored).grid for stored in (stack_of(series)[1], grid))
        return first.shape == second.shape and np.allclose(first.corners(), second.corners(), 0, grid.spacing.min() / 2)
    return False


def _sourceSeries(volume: Any, folder: str) -> tuple[Path, Series]:
    """Only a series on the volume's own grid will do, so that a mask never goes to another patient's study."""
    file, grid = sourceFile(loadedVolume(volume)), volumeFromNode(volume, WORLD).grid
    study = None if folder else studyOf(loadedVolume(volume))
    if study and _liesOn(series := choose_series(*study), grid):
        return study[0], series
    if not folder and file is None:
        raise InputError(f"{volume.GetName()} was not loaded from DICOM. Choose its series' folder, {_OTHERWISE}")
    place = Path(folder) if folder or file is None else file.parent
    suited = [series for series in find_series(place) if _liesOn(series, grid)]
    suited = [series for series in suited if any(image.path == file for image in series.slices)] or suited
    if len(suited) != 1:
        raise InputError(
            f"That folder holds {len(suited) or 'no'} series with the size and position of {volume.GetName()}. "
            f"Choose its series' own folder, {_OTHERWISE}"
        )
    return place, suited[0]


class DicomLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()
        self.notes: list[str] = []
        """What the last `load` had to choose or leave out."""

    def startExport(
        self,
        segmentation: Any,
        folder: str,
        volume: Any = None,
        seriesFolder: str = "",
        made: str | None = None,
        lesions: Any = None,
        suffix: str = ".dcm",
    ) -> Job:
        """Write a DICOM SEG, or a .rtstruct.dcm or a .stl, into `folder`, under a name that is still free.

        `made` is "manual", "semi-automatic" or "automatic", for the segments that have no record of their own.
        `lesions` is a node whose kept lesions go into the same file.
        """
        volume = referenceVolume(segmentation) or volume
        frame = Frame.of(volume)
        if frame.warped:
            raise InputError(f"{volume.GetName()} is warped, so it no longer lies on its DICOM series. {NOT_DICOM}")
        place, series = (None, None) if suffix == ".stl" else _sourceSeries(volume, seriesFolder)
        drawn = withListedLesions(keptFromNode(segmentation, frame), lesions, frame)
        # A SEG cannot say that lesions were looked for and none found.
        drawn = replace(drawn, segments=tuple(one for one in drawn.segments if one.mask.count or one.key != "tumor"))
        # The series knows nothing of a transform that was put on the volume in Slicer.
        grid = Grid(drawn.grid.shape, frame.withoutTransform(drawn.grid.affine))
        segments = (
            segment.marked_as_made(grid) if segment.is_as_made(drawn.grid) else segment for segment in drawn.segments
        )
        drawn = replace(drawn, grid=grid, segments=tuple(segments))
        stem = safe_name("_".join(re.findall(r"[^\W_]+", segmentation.GetName()))[:60] or "segmentation")
        names = (Path(folder, f"{stem}{f'-{at}' if at > 1 else ''}{suffix}") for at in count(1))
        path = next(name for name in names if not name.exists())

        def options(scratch: Path) -> ConvertOptions:
            write_segmentation(drawn, scratch / "mask.seg.nrrd")
            return ConvertOptions(
                scratch / "mask.seg.nrrd", path, image=place, made=made, series=series.uid if series else None
            )

        return self.runtime.start(options)

    def load(self, path: str, volume: Any = None) -> Any:
        """A DICOM SEG or RTSTRUCT as a new segmentation node. Contours are filled on the voxels of `volume`."""
        mask = read_segmentation(path, volumeFromNode(volume, WORLD).grid if volume else None).coded()
        self.notes = list(mask.notes)
        frame = Frame(volume.GetParentTransformNode()) if volume else WORLD
        return addSegmentationNode(mask, Path(path).stem, volume, frame, surface=False)
