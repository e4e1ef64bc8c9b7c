"""Logistic regression, SVM, naive Bayes, a decision tree and RUSBoost, stored as ONNX rather than pickles."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from ....core.classification import auc
from ....core.errors import PpaiError, needs_extra
from ....core.files import whole_file
from .learning import INNER_FOLDS, FeatureStore, Fitted, calibrated
from .samples import Sample, split_by_patient, split_off


def _rusboost(depth: int, seed: int) -> Any:
    with needs_extra("torch", "RUSBoost"):
        from imblearn.ensemble import RUSBoostClassifier
    return RUSBoostClassifier(
        DecisionTreeClassifier(max_depth=depth), n_estimators=60, learning_rate=0.2, random_state=seed
    )


# Each kind's constructor, and the values of its one tuned parameter.
KINDS: dict[str, tuple[Any, tuple[float, ...]]] = {
    "logistic": (lambda strength, seed: LogisticRegression(C=strength, max_iter=1000), (0.03, 0.3, 3.0)),
    "svm": (lambda strength, seed: SVC(C=strength, gamma=0.01, class_weight="balanced"), (0.1, 1.0, 10.0)),
    "bayes": (lambda smoothing, seed: GaussianNB(var_smoothing=smoothing), (0.01, 1.0, 10.0)),
    "tree": (
        lambda leaf, seed: DecisionTreeClassifier(max_depth=4, min_weight_fraction_leaf=leaf, random_state=seed),
        (0.05, 0.1, 0.2),
    ),
    "rusboost": (_rusboost, (1, 2)),
}


def scores_of(model: Pipeline, values: np.ndarray) -> np.ndarray:
    """Whichever score the exported file gives too."""
    return (
        model.decision_function(values)
        if isinstance(model[-1], SVC | LogisticRegression)
        else model.predict_proba(values)[:, 1]
    )


def export_classifier(model: Pipeline, example: np.ndarray, path: Path) -> None:
    with needs_extra("torch", "Saving a classifier"):
        import onnxruntime
        from skl2onnx import to_onnx
    final = model[-1]
    if isinstance(final, AdaBoostClassifier):
        # Once fitted, RUSBoost is an ordinary boosted vote.
        final = AdaBoostClassifier()
        vars(final).update({name: value for name, value in vars(model[-1]).items() if name.endswith("_")})
        final.estimator_weights_ = final.estimator_weights_[: len(final.estimators_)]
    options = {"zipmap": False} | ({"raw_scores": True} if isinstance(final, SVC | LogisticRegression) else {})
    with warnings.catch_warnings(action="ignore"):
        content = to_onnx(
            make_pipeline(model[0], final),
            example[:1],
            target_opset={"": 17, "ai.onnx.ml": 3},
            options={id(final): options},
        ).SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    exported = session.run(None, {session.get_inputs()[0].name: example})[-1][:, -1]
    # Rounding can send the odd sample down another branch of a tree.
    if np.mean(np.abs(exported - scores_of(model, example)) > 1e-3) > 0.01:
        raise PpaiError("The exported classifier differs from the trained one; nothing was written.")
    with whole_file(path) as draft:
        draft.write_bytes(content)


class ClassicalLearner:
    def __init__(self, kind: str, store: FeatureStore, seed: int) -> None:
        self._kind = kind
        self._store = store
        self._seed = seed

    def _train(self, parameter: float, samples: list[Sample]) -> Pipeline:
        return make_pipeline(StandardScaler(), KINDS[self._kind][0](parameter, self._seed)).fit(
            *self._store.for_training(samples)
        )

    def _score(self, model: Pipeline, samples: list[Sample]) -> np.ndarray:
        values = self._store.of(samples)
        return scores_of(model, values.reshape(-1, values.shape[2])).reshape(len(samples), -1).mean(1)

    def fit(self, samples: list[Sample]) -> Fitted:
        folds = split_by_patient(samples, INNER_FOLDS, self._seed)
        labels = np.array([sample.label for sample in samples])
        held_out = {parameter: np.zeros(len(samples)) for parameter in KINDS[self._kind][1]}
        for fold in range(INNER_FOLDS):
            inside, apart = split_off(samples, folds == fold)
            for parameter, scores in held_out.items():
                scores[folds == fold] = self._score(self._train(parameter, inside), apart)
        best = max(held_out, key=lambda parameter: auc(labels == 1, held_out[parameter]))
        model = self._train(best, samples)

        def export(folder: Path) -> None:
            export_classifier(model, self._store.for_training(samples)[0], folder / "model.onnx")

        return calibrated(lambda some: self._score(model, some), export, held_out[best], labels, {"parameter": best})
