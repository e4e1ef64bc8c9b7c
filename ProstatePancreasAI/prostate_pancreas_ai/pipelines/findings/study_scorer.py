"""Score a study's marked findings, scan its gland, or score the gland as a whole."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy import ndimage

from ...core.errors import InputError, private
from ...imaging.resample import resample, resize
from ...imaging.segments import Mask
from ...imaging.volume import Grid, Volume, bounding_box
from ...measure.lesions import Lesion
from ..base import Request
from ..hybrid.patches import spread
from ..masks import as_candidates
from ..prediction import Prediction
from .patches import FINDING_PATCHES, Patch, PatchCutter, is_anterior
from .scorers import PatchScorer

_FARTHEST_FROM_GLAND_MM = 15
_SCAN_MM, _MOST_CANDIDATES, _CANDIDATE_RADIUS_MM = 2.0, 5, 10
_PATCHES_PER_RUN = 64
_EXPLORATORY = "Exploratory: the model was trained on suspicious findings only, and has never seen normal tissue."


@lru_cache(maxsize=1)
def _cutter(*scans: Volume) -> PatchCutter:
    """Models that are shown side by side share one equalised study."""
    return PatchCutter(scans)


def _check_places(marked: Sequence[Lesion], gland: Volume, cutter: PatchCutter) -> None:
    tissue = gland.grid.positions(np.argwhere(gland.array))
    for finding in marked:
        name, position = private(finding.name, "that was marked"), finding.position
        away_mm = np.linalg.norm(tissue - position, axis=1).min()
        if away_mm > _FARTHEST_FROM_GLAND_MM:
            raise InputError(f"The finding {name} lies {away_mm:.0f} mm outside the gland. Check its position.")
        if not cutter.covers(position):
            raise InputError(f"The finding {name} lies outside one of the three scans. Check its position.")


def _peaks(probability: np.ndarray, grid: Grid, threshold: float) -> list[Lesion]:
    """The highest places, each with what is nearly as probable around it."""
    free = np.ones(grid.shape, bool)
    lesions: list[Lesion] = []
    places = np.moveaxis(np.indices(grid.shape), 0, -1) * grid.spacing
    is_peak = (probability == ndimage.maximum_filter(probability, 3)) & (probability > threshold)
    for peak in map(tuple, np.argwhere(is_peak)[np.argsort(-probability[is_peak], kind="stable")]):
        if free[peak] and len(lesions) < _MOST_CANDIDATES:
            is_near = np.linalg.norm(places - places[peak], axis=-1) < _CANDIDATE_RADIUS_MM
            is_alike = (probability >= 0.75 * probability[peak]) & (probability <= probability[peak])
            pieces = ndimage.label(free & is_near & is_alike)[0]
            lesions.append(Lesion.scored(Mask.of(pieces == pieces[peak]), grid, probability))
            free &= ~is_near
    return lesions


class StudyScorer(PatchScorer):
    """The scans are T2, ADC and high b, and the region is the gland on the T2's grid."""

    @property
    def scores_findings(self) -> bool:
        """Otherwise it was trained on patients' labels, and scores only the gland as a whole."""
        return self.settings.level != "gland"

    def patches(self, request: Request, lesions: Sequence[Lesion]) -> list[Patch]:
        """What the model is shown of these lesions, or of the whole gland."""
        cutter, gland = _cutter(*request.scans), request.organ
        if not self.scores_findings:
            return cutter.gland(gland, self.settings.guided)
        # Normal anterior stroma is dark too, so only a marked finding is credited for lying there.
        is_marked = request.marked is not None
        return [cutter.at(one.position, is_marked and is_anterior(one.position, gland)) for one in lesions]

    def predict(self, request: Request) -> Prediction:
        if not self.scores_findings:
            return Prediction(request.scan.grid, score=self.pooled_probability(self.patches(request, ())))
        return self._scan(request) if request.marked is None else self._at_findings(request, request.marked)

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        if not prediction.probabilities:
            return prediction
        peaks = _peaks(prediction.foreground, prediction.region, self.threshold(request))
        return replace(prediction, lesions=as_candidates(peaks, "exploratory"))

    def _at_findings(self, request: Request, marked: Sequence[Lesion]) -> Prediction:
        _check_places(marked, request.organ, _cutter(*request.scans))
        patches = self.patches(request, marked)
        scores = self.probabilities(patches).tolist()
        return Prediction(
            request.scan.grid,
            score=max(scores),
            lesions=tuple(replace(finding, score=score) for finding, score in zip(marked, scores, strict=True)),
            maps={"occlusion": self._occlusion_map(patches, marked, request.scan)},
        )

    def _occlusion_map(self, patches: list[Patch], marked: Sequence[Lesion], t2: Volume) -> Volume:
        array = np.zeros(t2.array.shape, np.float32)
        half = np.round(np.prod(FINDING_PATCHES[0]) / 2 / t2.grid.spacing[1:]).astype(int)
        for patch, finding in zip(patches, marked, strict=True):
            k, j, i = t2.grid.indices(finding.position).round().astype(int)
            padded = np.pad(array[k], half[:, None].repeat(2, 1))
            region = padded[j : j + 2 * half[0], i : i + 2 * half[1]]
            np.maximum(region, resize(self.occlusion(patch), region.shape), out=region)
            array[k] = padded[half[0] : -half[0], half[1] : -half[1]]
        return Volume(array, t2.affine)

    def _scan(self, request: Request) -> Prediction:
        cutter, gland = _cutter(*request.scans), request.organ
        coarse = gland.grid.with_pixels(_SCAN_MM)
        box = bounding_box(resample(gland, coarse), 1) or ()
        grid = coarse.region(box)
        inside = resample(gland, grid)
        centres = np.argwhere(inside)
        if self.extra:
            # A pretrained backbone is a hundred times slower, so it looks at every other place.
            centres = centres[(centres[:, 1:] % 2 == 0).all(1)]
        scores = []
        for start in range(0, len(centres), _PATCHES_PER_RUN):
            request.progress(start / len(centres), "Scanning the gland")
            positions = grid.positions(centres[start : start + _PATCHES_PER_RUN])
            scores.append(self.probabilities([cutter.at(position) for position in positions]))
        probability = spread(centres, np.concatenate(scores), inside, grid)
        return Prediction(coarse, box, {"tumor": probability}, score=float(probability.max()), notes=(_EXPLORATORY,))
