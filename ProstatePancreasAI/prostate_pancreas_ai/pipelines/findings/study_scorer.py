"""Score a study's marked findings, the lesions that the finder outlines, or the gland as a whole."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from ...core.errors import InputError
from ...core.hybrid_names import DEFAULT_LESION_MODEL
from ...imaging.resample import resize
from ...imaging.volume import Volume
from ...measure.lesions import Lesion
from ..base import Pipeline, Request
from ..masks import as_candidates
from ..prediction import Prediction
from ..registry import open_pipeline
from .patches import BY_TISSUE, EQUALISED, FINDING_PATCHES, Patch, PatchCutter, TissueCutter, is_anterior
from .scorers import PatchScorer


@lru_cache(maxsize=2)
def _cutter(scale: str, gland: Volume, *scans: Volume) -> PatchCutter:
    """Models that are shown side by side share one prepared study."""
    if scale not in (EQUALISED, BY_TISSUE):
        raise InputError(f"This release has no intensity scale named {scale!r}. Update ProstatePancreasAI.")
    return PatchCutter(scans) if scale == EQUALISED else TissueCutter(scans, gland)


class StudyScorer(PatchScorer):
    """The scans are T2, ADC and high b, the region is the gland on the T2's grid, and `earlier` holds its zones."""

    @property
    def scores_findings(self) -> bool:
        """Otherwise it was trained on patients' labels, and scores only the gland as a whole."""
        return self.settings.level == "finding"

    @cached_property
    def finder(self) -> Pipeline:
        return open_pipeline(DEFAULT_LESION_MODEL)

    def patches(self, request: Request, lesions: Sequence[Lesion]) -> list[Patch]:
        """What the model is shown of these lesions, or of the whole gland."""
        gland = request.organ
        cutter = _cutter(self.settings.scale, gland, *request.scans)
        if not self.scores_findings:
            return cutter.whole(gland, self.settings.level, self.settings.guided)
        # Normal anterior stroma is dark too, so only a marked finding is credited for lying there.
        is_marked = request.marked is not None
        return [cutter.at(lesion.position, is_marked and is_anterior(lesion.position, gland)) for lesion in lesions]

    def scored(self, request: Request, lesions: Sequence[Lesion]) -> list[float]:
        """The model knows only findings, so an unmarked lesion's score is weighed by the chance that it is one."""
        if not lesions:
            return []
        scores = self.probabilities(self.patches(request, lesions))
        return (scores if request.marked is not None else scores * [lesion.presence for lesion in lesions]).tolist()

    def predict(self, request: Request) -> Prediction:
        if not self.scores_findings:
            return Prediction(request.scan.grid, score=self.pooled_probability(self.patches(request, ())))
        found = self.finder.run(request)
        scores = self.scored(request, found.lesions)
        lesions = tuple(replace(lesion, score=score) for lesion, score in zip(found.lesions, scores, strict=True))
        if request.marked is None:
            lesions = as_candidates(sorted(lesions, key=lambda lesion: -(lesion.score or 0)))
            maps = {}
        else:
            maps = {"occlusion": self._occlusion_map(self.patches(request, lesions), lesions, request.scan)}
        return replace(found, lesions=lesions, score=max(scores, default=0.0), maps=maps)

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        return prediction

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
