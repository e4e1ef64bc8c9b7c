"""Choose the features and the model on the training patients alone, so that outer folds measure the choice too."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from ....core.classification import auc
from ....pipelines.findings.features import lesion_features
from .classical import KINDS, export_classifier, scores_of
from .learning import INNER_FOLDS, FeatureStore, Fitted, calibrated
from .samples import Sample, split_by_patient

_MIDDLE = ("adc_middle_mean", "high_b_peak")
_SPOT = ("adc_spot", "restriction_spot", "high_b_contrast")
_SURROUNDINGS = ("adc_contrast", "t2_contrast", "t2_unevenness")
_FEATURE_SETS: tuple[tuple[str, ...], ...] = (_MIDDLE, _SPOT, (*_MIDDLE, *_SPOT), (*_MIDDLE, *_SPOT, *_SURROUNDINGS))
_MODELS = (("logistic", 0.03), ("logistic", 0.3), ("svm", 1.0))
_REPEATS = 2


@dataclass(frozen=True)
class _Choice:
    features: tuple[str, ...]
    kind: str
    parameter: float


class ChoosingLearner:
    def __init__(self, store: FeatureStore, seed: int) -> None:
        self._store = store
        self._seed = seed

    def _untrained(self, choice: _Choice) -> Pipeline:
        return make_pipeline(StandardScaler(), KINDS[choice.kind][0](choice.parameter, self._seed))

    def _held_out(self, choice: _Choice, values: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """`values` is (samples, patches, the choice's features)."""
        scores = np.zeros(len(labels))
        _, patches, count = values.shape
        for apart in (folds == fold for fold in range(INNER_FOLDS)):
            model = self._untrained(choice).fit(values[~apart].reshape(-1, count), labels[~apart].repeat(patches))
            scores[apart] = scores_of(model, values[apart].reshape(-1, count)).reshape(-1, patches).mean(1)
        return scores

    def fit(self, samples: list[Sample]) -> Fitted:
        values = self._store.of(samples)
        labels = np.array([sample.label for sample in samples])
        names = list(lesion_features(samples[0].patches[0]))
        columns = {features: [names.index(name) for name in features] for features in _FEATURE_SETS}
        splits = [split_by_patient(samples, INNER_FOLDS, self._seed + repeat) for repeat in range(_REPEATS)]
        held_out = {}
        for features, model in product(_FEATURE_SETS, _MODELS):
            choice = _Choice(features, *model)
            own = values[..., columns[features]]
            held_out[choice] = np.mean([self._held_out(choice, own, labels, folds) for folds in splits], 0)
        best = max(held_out, key=lambda choice: auc(labels == 1, held_out[choice]))

        scaler, final = (step for _, step in self._untrained(best).steps)
        rows, wanted = self._store.for_training(samples)
        fitted = make_pipeline(ColumnTransformer([("chosen", scaler, columns[best.features])]), final).fit(rows, wanted)

        def score(some: list[Sample]) -> np.ndarray:
            return scores_of(fitted, self._store.of(some).reshape(-1, len(names))).reshape(len(some), -1).mean(1)

        def export(folder: Path) -> None:
            export_classifier(fitted, rows, folder / "model.onnx")

        choices = {"features": list(best.features), "model": best.kind, "parameter": best.parameter}
        return calibrated(score, export, held_out[best], labels, choices)
