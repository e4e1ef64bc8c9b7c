"""A published lesion finder that sees T2, ADC and high b in one window, as PI-CAI's baseline U-Net does."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.special import expit

from ...core.progress import Progress, silent
from ...imaging.reading import read_volume
from ...imaging.segments import Mask
from ...imaging.splines import cubic, respaced
from ...imaging.volume import Box, Grid, Volume, bounding_box, to_axial
from ...measure.lesions import Lesion
from ...models.unet.architectures import MonaiLayout
from ..base import Request
from ..downloaded import Downloaded
from ..masks import as_candidates
from ..prediction import Prediction
from ..registry import open_pipeline
from .finder import MOST_LESIONS, LesionFinder, at_marks, check_places, with_chances
from .relative import candidates

_CLIPPED_PERCENT = 0.5
_LEAST = 1e-6


@dataclass(frozen=True)
class Settings:
    checkpoints: list[str]
    spacing_mm: list[float]
    window: list[int]
    smoothing_voxels: float
    compared_with: str
    """Our own finder."""


def _standardised(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float32)
    values = values.clip(*np.percentile(values, [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT]).astype(np.float32))
    return (values - values.mean()) / (values.std() or 1)


def _window_box(grid: Grid, window: list[int], gland: Grid | None) -> Box:
    """The middle of the grid, moved no more than it takes to hold the gland."""
    starts = np.trunc((np.array(grid.shape) - window) / 2)
    if gland is not None:
        box = grid.box_around(gland.corners())
        latest = np.array([part.start for part in box])
        earliest = np.array([part.stop for part in box]) - window
        starts = np.where(earliest > latest, (earliest + latest) / 2, starts.clip(earliest, latest))
    return tuple(slice(int(start), int(start) + size) for start, size in zip(starts, window, strict=True))


def _touches(lesion: Lesion, others: tuple[Lesion, ...]) -> bool:
    positions = lesion.grid.region(lesion.mask.box).positions(np.argwhere(lesion.mask.voxels))
    for other in others:
        indices = other.grid.region(other.mask.box).indices(positions).round().astype(int)
        if other.mask.voxels[*indices[((indices >= 0) & (indices < other.mask.voxels.shape)).all(1)].T].any():
            return True
    return False


class OneWindowFinder(Downloaded, LesionFinder):
    def _channels(self, request: Request) -> tuple[np.ndarray, Grid]:
        """Each scan is cut to a window on its own grid first, and then brought to the T2's."""
        settings = self.card.settings(Settings)
        gland = None if request.region is None else request.organ.grid.region(bounding_box(request.organ.array) or ())
        windows = []
        for scan in request.scans:
            grid = respaced(scan.grid, settings.spacing_mm)
            box = _window_box(grid, settings.window, gland)
            window = cubic(scan, grid.region(box))
            is_inside = Mask(grid.box, np.broadcast_to(True, grid.shape)).over(box)
            windows.append(window.with_array(window.array * is_inside))
        t2, *others = windows
        return np.stack([_standardised(one.array) for one in (t2, *(cubic(own, t2.grid) for own in others))]), t2.grid

    def predict(self, request: Request) -> Prediction:
        if request.marked:
            check_places(request)
        settings = self.card.settings(Settings)
        channels, grid = self._channels(request)
        total = np.zeros(settings.window, np.float32)
        count = len(self.model.paths)
        graphs = self.model.graphs(MonaiLayout(**self.card.network), len(channels), settings.window)
        for index, graph in enumerate(graphs):
            request.progress(index / count, f"Running {self.card.name}: network {index + 1} of {count}")
            total += expit(graph.run(channels[None])[0][0, 1])
            total += expit(graph.run(channels[None, ..., ::-1])[0][0, 1, ..., ::-1])
        smooth = ndimage.gaussian_filter(total / (2 * count), settings.smoothing_voxels)
        scan = request.scan.grid
        box = scan.box_within(grid.corners())
        probability = cubic(Volume(smooth, grid.affine), scan.region(box)).array
        return Prediction(scan, box, {"tumor": probability.clip(_LEAST, 1 - _LEAST)})

    def _with_candidates(self, prediction: Prediction) -> Prediction:
        found = as_candidates(candidates(prediction.foreground, prediction.region, MOST_LESIONS))
        return replace(prediction, lesions=found, score=found[0].score if found else 0.0)

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        if request.marked is not None:
            return with_chances(prediction, at_marks(prediction, request.marked))
        theirs = self._with_candidates(prediction)
        finder = open_pipeline(self.card.settings(Settings).compared_with)
        ours = finder.run(replace(request, whole_outlines=True, threshold=None, progress=silent))
        for one, other, pipeline in ((theirs, ours, self), (ours, theirs, finder)):
            if (one.score or 0) >= pipeline.card.threshold and not _touches(one.lesions[0], other.lesions):
                return replace(theirs, is_disputed=True).noting(
                    f"{self.card.name} and our own finder disagree widely: the first lesion of {pipeline.card.name} "
                    "is no candidate of the other."
                )
        return theirs

    def reference_figure(self, case: list[Path], progress: Progress) -> float:
        """The patient's score."""
        request = Request([to_axial(read_volume(path, "any")) for path in case], progress=progress)
        return self._with_candidates(self.predict(request)).score or 0.0
