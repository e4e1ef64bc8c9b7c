"""A published nnU-Net, on the part of the scan in which our own model finds the organ."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...anatomy.targets import structure_key
from ...core.errors import NoConfidentResult
from ...core.progress import Progress, part_of
from ...imaging.reading import read_volume
from ...imaging.segments import Mask, enclosing_box
from ...imaging.splines import cubic, respaced
from ...imaging.volume import Box, Grid, Volume, bounding_box, to_axial, turned_grid
from ...models.meanings import channel_groups, declared_target
from ...models.unet.architectures import Groups
from ...models.unet.folds import Folds
from ...models.unet.plans import read_plans
from ..base import Pipeline, Request
from ..downloaded import Downloaded
from ..others import against_background
from ..prediction import Prediction
from ..registry import open_pipeline
from .inference import Logits, logits_of, zoomed_logits_of
from .own import STEP, OwnNnunet, in_axial_order, scans_on

LEAST_AGREEMENT = 0.6
"""In Dice. Two readers reach 0.87 on the pancreas, and our model declines a scan where it expects under 0.5."""


@dataclass(frozen=True)
class Settings:
    checkpoints: list[str]
    axes: str
    locator: str
    """The model of ours that supplies the crop."""
    margin_mm: list[float]
    """Around the organ: upwards, backwards and sideways."""
    step: float = STEP
    zoom_mm: float | None = None
    mirror: bool = True
    finder: dict[str, Any] = field(default_factory=dict)
    """The publisher's own coarse network: its checkpoints and spacing_mm. Without one, the whole scan is searched."""
    beside: list[str] = field(default_factory=list)
    """Labels around the organ that it draws unasked."""


def _dice(first: Mask, second: Mask) -> float:
    return 2 * int((first.voxels & second.over(first.box)).sum()) / max(first.count + second.count, 1)


def _reaches_inner_edge(mask: Mask, crop: Box, shape: tuple[int, ...]) -> bool:
    sides = zip(mask.box, crop, shape, strict=True)
    return any(own.start == part.start != 0 or own.stop == part.stop != size for own, part, size in sides)


class PublishedNnunet(Downloaded, OwnNnunet):
    @property
    def settings(self) -> Settings:
        return self.card.settings(Settings)

    @property
    def notes(self) -> list[str]:
        return []

    @cached_property
    def locator(self) -> Pipeline:
        return open_pipeline(self.settings.locator).main

    def _logits(self, scans: list[Volume], groups: Groups, progress: Progress) -> Logits:
        settings = self.settings
        plans = self.plans if settings.mirror else replace(self.plans, mirrored_axes=())
        if settings.zoom_mm:
            return zoomed_logits_of(scans[0], settings.zoom_mm, self.model, plans, groups, settings.step, progress)
        return logits_of(scans, self.model, plans, groups, settings.step, progress)

    def _cropped(self, request: Request, box: Box) -> list[Volume]:
        part = request.scan.cropped(box)
        return scans_on(turned_grid(part.grid, self.settings.axes), Request([part]))

    def _with_margin(self, box: Box, grid: Grid) -> Box:
        margins = (np.array(self.settings.margin_mm) / grid.spacing.astype(np.float32)).astype(int)
        sides = zip(box, margins, grid.shape, strict=True)
        return tuple(slice(max(part.start - margin, 0), min(part.stop + margin, size)) for part, margin, size in sides)

    def _their_crop(self, request: Request) -> Box:
        finder, grid = self.settings.finder, request.scan.grid
        if not finder:
            return grid.box
        folds = Folds(self.card, [self.weights_folder / name for name in finder["checkpoints"]])
        scan = request.scan.with_array(request.scan.array.astype(np.float32))
        coarse = cubic(scan, respaced(grid, finder["spacing_mm"]))
        logits = logits_of([coarse], folds, read_plans(folds.paths[0]), [[0], [1]], STEP, request.progress)
        near = logits.near_structures(coarse.grid, [1])
        if near is None or (found := bounding_box(near[0][1] > near[0][0])) is None:
            raise NoConfidentResult(f"{self.card.name} found no {self.target.title} in this scan.")
        ends = near[1].positions(np.array([[part.start, part.stop - 1] for part in found]).T)
        return self._with_margin(tuple(map(slice, *grid.indices(ends).round().astype(int))), grid)

    def _within(self, request: Request, box: Box) -> Prediction:
        groups = channel_groups(self.card.labels, self.target)
        return self._prediction(self._grouped(self._cropped(request, box), groups, request.progress), request.scan.grid)

    def _located(self, request: Request) -> Mask | None:
        try:
            return self.locator.run(Request([request.scan], progress=request.progress)).mask()
        except NoConfidentResult:
            return None

    def predict(self, request: Request) -> Prediction:
        grid, name = request.scan.grid, self.card.name
        if request.region is not None:
            return self._within(request, self._with_margin(grid.box_within(request.region.grid.corners()), grid))
        if self.target != declared_target(self.card):
            return self._within(request, self._their_crop(request))
        ours = self._located(replace(request, progress=part_of(request.progress, 0, 0.1)))
        request = replace(request, progress=part_of(request.progress, 0.1, 1))
        if ours is None:
            found = self._within(request, self._their_crop(request))
            note = f"Our own model found no {self.target.title} here, so {name} searched the whole scan. Check it."
            return replace(found, is_disputed=True).noting(note)
        crop = self._with_margin(ours.box, grid)
        found = self._within(request, crop)
        theirs = Mask.of(against_background(found) > 0.5, found.box)
        if (dice := _dice(theirs, ours)) < LEAST_AGREEMENT:
            note = f"{name} and our own model disagree widely (Dice {dice:.2f}). Check every slice."
            return replace(found, is_disputed=True).noting(note)
        if _reaches_inner_edge(theirs, crop, grid.shape):
            # Ours has missed an end of the organ.
            return self._within(request, self._with_margin(enclosing_box([ours.box, theirs.box]), grid))
        return found

    def _masks_of(self, keys: list[str], request: Request, box: Box) -> dict[str, Mask]:
        labels = [structure_key(label) for label in self.card.labels]
        groups = [[at for at, label in enumerate(labels) if label not in keys], *([labels.index(key)] for key in keys)]
        near = self._grouped(self._cropped(request, box), groups, request.progress)
        if near is None:
            return {key: Mask.union([]) for key in keys}
        (likeliest,), place = in_axial_order(near[0].argmax(0)[None], near[1], request.scan.grid)
        return {key: Mask.of(likeliest == at, place) for at, key in enumerate(keys, 1)}

    def outline_again(self, request: Request, neighbours: Mapping[str, Mask]) -> dict[str, Mask]:
        keys = [key for key in map(structure_key, self.card.labels) if key in neighbours]
        if not keys:
            return {}
        box = self._with_margin(enclosing_box(neighbours[key].box for key in keys), request.scan.grid)
        return self._masks_of(keys, request, box)

    def reference_figure(self, case: list[Path], progress: Progress) -> float:
        """The lowest Dice of the card's listed organs against the publisher's label map, on the whole scan."""
        scan, expected = (to_axial(read_volume(path, "any")) for path in case)
        keys = self.card.source["reference"]["structures"]
        masks = self._masks_of(keys, Request([scan], progress=progress), scan.grid.box)
        return min(_dice(masks[key], Mask.of(expected.array == self.card.labels.index(key))) for key in keys)
