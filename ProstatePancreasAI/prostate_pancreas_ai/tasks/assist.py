"""Segment any structure from a box and clicks."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from .. import __version__
from ..core.errors import InputError, NoConfidentResult
from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..core.task import task
from ..imaging.checks.suitability import check_values, has_hounsfield_units
from ..imaging.formats.markups import Markups, read_markups
from ..imaging.formats.mask_output import MaskOutput
from ..imaging.reading import read_volume
from ..imaging.segments import ASSISTED_TAG, Mask, Segment, Segmentation
from ..imaging.volume import AxialView, Volume, to_axial
from ..models.device import wanted_device
from ..models.hub import SAM
from ..models.sam import Sam
from ..pipelines.prompted import carry
from ..pipelines.prompted.prompts import VIEWS, Prompts, slice_prompts
from ..pipelines.prompted.proposals import organ_in_box
from ..pipelines.prompted.slices import SliceSegmenter
from .given_mask import given_anything
from .options.assist import AssistOptions


class AssistProvenance(TypedDict):
    software: str
    ai_assisted: bool
    models: list[dict[str, str]]
    parameters: dict[str, str | int]
    device: str


@dataclass(frozen=True)
class AssistResult:
    segmentation: Segmentation
    provenance: AssistProvenance
    notes: tuple[str, ...] = ()

    def summary(self) -> dict[str, Any]:
        volume_ml = self.segmentation.mask().count * self.segmentation.grid.voxel_ml
        return {"volume_ml": volume_ml, "notes": list(self.notes), **self.provenance}


@lru_cache(maxsize=1)
def _load_sam(folder: Path, device: str) -> Sam:
    return Sam(folder)


class AssistSession:
    """Keeps one scan's embeddings, so that further clicks on a slice answer at once."""

    def __init__(
        self, volume: Volume, model: PathLike | None = None, download: bool = False, progress: Progress = silent
    ) -> None:
        check_values(volume)
        self._volume, self._scan, self._is_ct = volume, to_axial(volume), has_hounsfield_units(volume.array)
        folder = SAM.folder(model, download, progress)
        progress(0.0, "Loading the model")
        self._sam = _load_sam(folder, wanted_device())
        self._identity = {"name": folder.name} if model else {"name": SAM.name, "sha256": SAM.sha256}
        self._views: dict[int, SliceSegmenter] = {}
        self._organs: dict[Any, Any] = {}

    def _slices(self, axis: int) -> SliceSegmenter:
        if axis not in self._views:
            pixel_mm = np.delete(self._scan.grid.spacing, axis)
            self._views[axis] = SliceSegmenter(np.moveaxis(self._scan.array, axis, 0), pixel_mm, self._is_ct, self._sam)
        return self._views[axis]

    def _organ(self, box: np.ndarray, axis: int) -> Any:
        ends = [(int(np.ceil(low)), int(np.floor(high)) + 1) for low, high in box.T]
        ends.insert(axis, ends.pop(0))
        if (key := tuple(ends)) not in self._organs:
            self._organs[key] = organ_in_box(self._scan, tuple(slice(*pair) for pair in ends), self._is_ct)
        return self._organs[key]

    def _draw(self, prompts: Prompts, mask: np.ndarray, use_organs: bool, progress: Progress) -> list[dict[str, str]]:
        """Add to and correct `mask`, in place. Returns the organ models that took part."""
        slices, slice_mm = self._slices(prompts.axis), self._scan.grid.spacing[prompts.axis]
        planes, refining = np.moveaxis(mask, prompts.axis, 0), mask.any()
        clicks, models = dict(prompts.clicks), []
        for box in prompts.deep_boxes:
            if use_organs and (organ := self._organ(box, prompts.axis)):
                mask[organ[0].box] |= organ[0].voxels
                models.append(organ[1])
                continue
            own = {at: clicks.pop(at) for at in list(clicks) if box[0, 0] <= at <= box[1, 0]}
            for index, plane in carry.through_box(slices, box, own, slice_mm, progress).items():
                planes[index] |= plane
        for index, boxes in prompts.flat_boxes.items():
            here = clicks.pop(index, [])
            nearest = [
                min(range(len(boxes)), key=lambda at: np.abs(np.clip(spot, *boxes[at]) - spot).sum())
                for spot in ((c.row, c.column) for c in here)
            ]
            for at, box in enumerate(boxes):
                planes[index] |= slices.prompted(
                    index, box, [click for click, owner in zip(here, nearest, strict=True) if owner == at]
                )
        # Clicks wait until there is something on their slice to correct: those that only exclude, and those between
        # two boxed slices, which would otherwise become a start of their own and change their neighbours.
        boxed = range(min(prompts.flat_boxes, default=0), max(prompts.flat_boxes, default=0))
        later = {
            at: clicks.pop(at)
            for at in list(clicks)
            if not planes[at].any() and (at in boxed or not any(click.include for click in clicks[at]))
        }
        for index, here in clicks.items():
            planes[index] = carry.corrected(slices, index, planes[index], here)
        if not (refining or prompts.deep_boxes):
            for index, plane in carry.between(
                slices, {at: planes[at] for at in (*prompts.flat_boxes, *clicks)}, slice_mm, progress
            ).items():
                planes[index] = plane
        for index, here in later.items():
            planes[index] = carry.corrected(slices, index, planes[index], here)
        return models

    def segment(
        self,
        markups: Markups,
        *,
        start: PathLike | Segmentation | None = None,
        view: str | None = None,
        one_slice: bool = False,
        organ_models: bool = True,
        progress: Progress = silent,
    ) -> AssistResult:
        """With `start`, the prompts correct that mask instead of drawing a new one."""
        prompts = _usable_prompts(markups, self._scan, view, one_slice, refining=start is not None)
        grid = self._scan.grid
        mask = np.zeros(grid.shape, bool) if start is None else given_anything(start, grid)
        models = self._draw(prompts, mask, organ_models, progress)
        drawn = Mask.of(AxialView(self._volume.grid).undo(mask))
        if not drawn.count:
            raise NoConfidentResult("The model found nothing at these prompts. Add a point inside the structure.")
        provenance: AssistProvenance = {
            "software": f"ProstatePancreasAI {__version__}",
            "ai_assisted": True,
            "models": [self._identity, *models],
            "parameters": {
                "view": VIEWS[prompts.axis],
                "boxes": len(markups.boxes),
                "points": len(markups.points),
                "refined": start is not None,
            },
            "device": self._sam.placement.description,
        }
        segment = Segment("Assisted", drawn, 1, color=(1.0, 0.85, 0.2), tags={ASSISTED_TAG: json.dumps(provenance)})
        return AssistResult(Segmentation(self._volume.grid, (segment,)), provenance, self._volume.notes)


def _usable_prompts(markups: Markups, scan: Volume, view: str | None, one_slice: bool, refining: bool) -> Prompts:
    prompts = slice_prompts(markups, scan.grid, view, one_slice)
    if not markups.boxes and not any(
        click.include or refining for clicks in prompts.clicks.values() for click in clicks
    ):
        raise InputError("The prompts hold no box and no point that includes. Place one on the structure.")
    return prompts


@task(AssistOptions)
def assist(options: AssistOptions, progress: Progress) -> AssistResult:
    """A point excludes if it is unselected, or if its label says exclude, negative or background."""
    target = None
    if options.output is not None:
        target = MaskOutput(Path(options.output), options.overwrite, options.image, None, options.series)
    prompts = options.prompts
    markups = read_markups(*prompts) if isinstance(prompts, list | tuple) else read_markups(prompts)
    volume = read_volume(options.image, series=options.series)
    # Bad prompts are refused before the model takes its seconds to load.
    _usable_prompts(markups, to_axial(volume), options.view, options.one_slice, options.start is not None)
    result = AssistSession(volume, options.model, options.download, progress).segment(
        markups,
        start=options.start,
        view=options.view,
        one_slice=options.one_slice,
        organ_models=options.organ_models,
        progress=progress,
    )
    if target:
        target.write(result.segmentation)
    return result
