"""A plain or residual nnU-Net, on ONNX Runtime. Its masks are the network's own, with nothing removed."""

from dataclasses import replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from ...core.progress import Progress
from ...imaging.resample import resample
from ...imaging.volume import AxialView, Box, Grid, Volume, turned_grid
from ...models.meanings import channel_groups
from ...models.unet.architectures import Groups
from ...models.unet.folds import Folds
from ...models.unet.plans import Plans, read_plans
from ..base import Request
from ..others import OthersPipeline, against_background, divided, load_once
from ..prediction import Prediction
from .inference import Logits, logits_of

STEP = 0.5
# Up to here all classes are blended, as nnU-Net does. More are cut down to those wanted in each window.
_FEW_LABELS = 8


def network_grid(request: Request, to_ras: bool) -> Grid:
    return turned_grid(request.scan.grid, "SAR") if to_ras else request.stored or request.scan.grid


def notes_on_axes(request: Request, to_ras: bool) -> list[str]:
    if to_ras or np.allclose(network_grid(request, to_ras).affine, request.scan.grid.affine):
        return []
    return ["This nnU-Net takes scans as their axes are stored. Check that its training scans were stored alike."]


def scans_on(grid: Grid, request: Request) -> list[Volume]:
    """`grid` is the first scan's, with its axes in any order."""
    first, *others = request.scans
    floats = (scan.with_array(scan.array.astype(np.float32, copy=False)) for scan in others)
    arrays = [first.array, *(resample(scan, first.grid) for scan in floats)]
    return [Volume(AxialView(grid).undo(array), grid.affine) for array in arrays]


def strongest(logits: np.ndarray, groups: Groups) -> np.ndarray:
    return np.stack([reduce(np.maximum, (logits[channel] for channel in group)) for group in groups])


def in_axial_order(planes: np.ndarray, grid: Grid, axial: Grid) -> tuple[list[np.ndarray], Box]:
    view = AxialView(grid)
    return [view.apply(plane) for plane in planes], axial.box_within(view.grid.corners())


def _of_labels(regions: np.ndarray, values: list[int], count: int) -> np.ndarray:
    """From regions that are painted over one another to logits of labels, of which only the painted one is above 0."""
    labels = np.full((count, *regions.shape[1:]), -1e3, np.float32)
    uncovered = np.full(regions.shape[1:], np.inf, np.float32)
    for region, value in zip(regions[::-1] / 2, values[::-1], strict=True):
        labels[value] = np.maximum(labels[value], np.minimum(region, uncovered))
        uncovered = np.minimum(uncovered, -region)
    labels[0] = uncovered
    return labels


class OwnNnunet(OthersPipeline):
    cost = 10.0

    def open_model(self, download: bool, progress: Progress) -> Any:
        paths = [Path(path) for path in self.card.preprocessing["checkpoints"]]
        read_plans(paths[0])
        return load_once(self.card, paths, lambda: Folds(self.card, paths))

    @cached_property
    def plans(self) -> Plans:
        return read_plans(self.model.paths[0])

    def _logits(self, scans: list[Volume], groups: Groups, progress: Progress) -> Logits:
        return logits_of(scans, self.model, self.plans, groups, STEP, progress)

    def _grouped(self, scans: list[Volume], groups: Groups, progress: Progress) -> tuple[np.ndarray, Grid] | None:
        """The highest logit of each group, on the part of the scans in which any but the first has a chance."""
        count, grid, regions = len(self.card.labels), scans[0].grid, self.plans.region_values
        if regions:
            logits = self._logits(scans, [[at] for at in range(len(regions))], progress)
            # A region's rival is zero.
            with_rival = replace(logits, values=np.concatenate([np.zeros_like(logits.values[:1]), logits.values]))
            near = with_rival.near_structures(grid, range(1, len(regions) + 1))
            return near and (strongest(_of_labels(near[0][1:], regions, count), groups), near[1])
        if count > _FEW_LABELS:
            return self._logits(scans, groups, progress).near_structures(grid, range(1, len(groups)))
        logits = self._logits(scans, [[at] for at in range(count)], progress)
        near = logits.near_structures(grid, [channel for group in groups[1:] for channel in group])
        return near and (strongest(near[0], groups), near[1])

    def _prediction(self, near: tuple[np.ndarray, Grid] | None, axial: Grid) -> Prediction:
        if near is None:
            return self.nothing_found(axial)
        planes, box = in_axial_order(softmax(near[0], 0)[1:], near[1], axial)
        return Prediction(axial, box, dict(zip(self.structures, planes, strict=True)), notes=tuple(self.notes))

    def predict(self, request: Request) -> Prediction:
        to_ras = self.card.preprocessing["to_ras"]
        scans = scans_on(network_grid(request, to_ras), request)
        near = self._grouped(scans, channel_groups(self.card.labels, self.target), request.progress)
        return self._prediction(near, request.scan.grid).noting(*notes_on_axes(request, to_ras))

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        mask = against_background(prediction) > self.threshold(request)
        if not mask.any():
            return self.nothing_found(prediction.grid)
        return replace(prediction, masks=divided(mask, prediction))
