"""A new mask from boxes and clicks, by SAM or by the organ's own model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core.progress import Progress
from ...imaging.checks.suitability import has_hounsfield_units
from ...imaging.segments import Mask
from ...imaging.volume import Volume
from ...models.sam import Sam
from . import carry
from .prompts import Prompts
from .proposals import organ_in_box
from .slices import SliceSegmenter


@dataclass(frozen=True)
class Drawing:
    mask: Mask
    models: list[dict[str, str]]
    unused_slices: set[int]
    """The clicks on these are still to act."""


class Drawer:
    """Keeps one axial scan's embeddings, so that further clicks on a slice answer at once. SAM loads when needed."""

    def __init__(self, scan: Volume, load_sam: Callable[[], Sam], identity: dict[str, str]) -> None:
        self._scan = scan
        self._load_sam = load_sam
        self._identity = identity
        self._views: dict[int, SliceSegmenter] = {}
        self._organs: dict[Any, Any] = {}

    @cached_property
    def sam(self) -> Sam:
        return self._load_sam()

    @cached_property
    def _is_ct(self) -> bool:
        return has_hounsfield_units(self._scan.array)

    def _slices(self, axis: int) -> SliceSegmenter:
        if axis not in self._views:
            pixel_mm = np.delete(self._scan.grid.spacing, axis)
            self._views[axis] = SliceSegmenter(np.moveaxis(self._scan.array, axis, 0), pixel_mm, self._is_ct, self.sam)
        return self._views[axis]

    def _organ(self, box: np.ndarray, axis: int) -> Any:
        ends = [(int(np.ceil(low)), int(np.floor(high)) + 1) for low, high in box.T]
        ends.insert(axis, ends.pop(0))
        if (key := tuple(ends)) not in self._organs:
            self._organs[key] = organ_in_box(self._scan, tuple(slice(*pair) for pair in ends), self._is_ct)
        return self._organs[key]

    def draw(self, prompts: Prompts, refining: bool, use_organs: bool, progress: Progress) -> Drawing:
        """Clicks help a box on its own slices. Where there is a mask, the others are left to correct it in 3D."""
        slice_mm = self._scan.grid.spacing[prompts.axis]
        mask = np.zeros(self._scan.grid.shape, bool)
        planes = np.moveaxis(mask, prompts.axis, 0)
        clicks, models = dict(prompts.clicks), []

        def slices() -> SliceSegmenter:
            models.append(self._identity)
            return self._slices(prompts.axis)

        for box in prompts.deep_boxes:
            if use_organs and (organ := self._organ(box, prompts.axis)):
                mask[organ[0].box] |= organ[0].voxels
                models.append(organ[1])
                continue
            own = {at: clicks.pop(at) for at in list(clicks) if box[0, 0] <= at <= box[1, 0]}
            for index, plane in carry.through_box(slices(), box, own, slice_mm, progress).items():
                planes[index] |= plane
        for index, boxes in prompts.flat_boxes.items():
            here = clicks.pop(index, [])
            nearest = [
                min(range(len(boxes)), key=lambda at: np.abs(np.clip(spot, *boxes[at]) - spot).sum())
                for spot in ((c.row, c.column) for c in here)
            ]
            for at, box in enumerate(boxes):
                planes[index] |= slices().prompted(
                    index, box, [click for click, owner in zip(here, nearest, strict=True) if owner == at]
                )
        if refining or prompts.deep_boxes:
            return Drawing(Mask.of(mask), models, set(clicks))
        # Clicks wait until there is something on their slice to correct: those that only exclude, and those between
        # two boxed slices, which would otherwise become a start of their own and change their neighbours.
        boxed = range(min(prompts.flat_boxes, default=0), max(prompts.flat_boxes, default=0))
        later = {
            at: clicks.pop(at)
            for at in list(clicks)
            if not planes[at].any() and (at in boxed or not any(click.include for click in clicks[at]))
        }
        for index, here in clicks.items():
            planes[index] = carry.corrected(slices(), index, planes[index], here)
        prompted = {at: planes[at] for at in (*prompts.flat_boxes, *clicks)}
        for index, plane in carry.between(slices(), prompted, slice_mm, progress).items():
            planes[index] = plane
        for index, here in later.items():
            planes[index] = carry.corrected(slices(), index, planes[index], here)
        return Drawing(Mask.of(mask), models, set())
