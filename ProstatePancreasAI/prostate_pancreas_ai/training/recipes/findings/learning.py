"""Fit, tune and calibrate a patch classifier inside whatever patients it is given, and cross-validate that."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from scipy import ndimage
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from ....core.progress import Progress
from ....pipelines.findings.patches import Patch, Settings
from ....pipelines.findings.scorers import feature_table
from .samples import Sample, outer_folds, split_off

INNER_FOLDS = 4


@dataclass(frozen=True)
class Fitted:
    score: Callable[[list[Sample]], np.ndarray]
    export: Callable[[Path], None]
    """Writes model.onnx, and anything else, into a folder."""
    calibration: list[float]
    threshold: float
    choices: dict[str, Any]
    settings: dict[str, Any] = field(default_factory=dict)
    """Those of the pipeline's settings that were chosen."""

    def calibrate(self, scores: np.ndarray) -> np.ndarray:
        return expit(self.calibration[0] * scores + self.calibration[1])

    def probabilities(self, samples: list[Sample]) -> np.ndarray:
        return self.calibrate(self.score(samples))


class Learner(Protocol):
    def fit(self, samples: list[Sample]) -> Fitted: ...


def calibrated(
    score: Any, export: Any, held_out_scores: np.ndarray, labels: np.ndarray, choices: dict[str, Any]
) -> Fitted:
    """Platt scaling and Youden's threshold, from scores of patients that the scoring model had not seen."""
    mean = held_out_scores.mean()
    deviation = held_out_scores.std() + 1e-9
    platt = LogisticRegression().fit(((held_out_scores - mean) / deviation)[:, None], labels)
    # Few patients can give a negative slope by chance, which would turn the model's ranking round.
    slope = max(platt.coef_.item(), 0.01) / deviation
    calibration = [float(slope), float(platt.intercept_.item() - slope * mean)]
    false, true, thresholds = roc_curve(labels, expit(calibration[0] * held_out_scores + calibration[1]))
    return Fitted(score, export, calibration, float(thresholds[1:][(true - false)[1:].argmax()]), choices)


def augmented(patch: Patch, seed: int, vertical_flips: bool = False) -> Patch:
    """Turned by up to 45 degrees, scaled, shifted, sheared, mirrored and brightened, all sequences alike."""
    random = np.random.default_rng(seed)
    angle = np.radians(random.triangular(-45, 0, 45))
    flip = random.choice([-1, 1])
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = turn @ np.array([[1, random.uniform(-0.1, 0.1)], [0, flip]]) * random.uniform(0.9, 1.1)
    shift = random.uniform(-0.05, 0.05, 2)
    power = np.exp(random.normal(0, 0.08))
    matrix = matrix * [random.choice([-1, 1]) if vertical_flips else 1, 1]

    def moved(picture: np.ndarray) -> np.ndarray:
        centre = (np.array(picture.shape) - 1) / 2
        offset = centre - matrix @ centre + shift * len(picture)
        return ndimage.affine_transform(picture, matrix, offset, order=1, mode="mirror").clip(0, 1) ** power

    return patch.changed(moved)


def augmentation_seeds(sample: Sample, copies: int) -> list[int]:
    """Twice as many for cancer, and three times for the rare grades 4 and 5."""
    random = np.random.default_rng([int(1e6 * picture.mean()) for picture in sample.patches[0].pictures])
    return random.integers(2**31, size=copies * (1 + sample.label + (sample.grade >= 4))).tolist()


def versions(sample: Sample, copies: int) -> list[Sample]:
    """The sample and its augmented copies."""
    seeds = augmentation_seeds(sample, copies)
    return [sample, *(replace(sample, patches=[augmented(patch, seed) for patch in sample.patches]) for seed in seeds)]


class FeatureStore:
    """Computes each sample's features once, however many folds ask for them."""

    def __init__(self, settings: Settings, copies: int) -> None:
        self._settings = settings
        self._copies = copies
        self._plain: dict[Sample, np.ndarray] = {}
        self._copied: dict[Sample, list[Sample]] = {}

    def of(self, samples: list[Sample]) -> np.ndarray:
        """(samples, patches, features)."""
        if new := [sample for sample in samples if sample not in self._plain]:
            values = feature_table([patch for sample in new for patch in sample.patches], self._settings)[0]
            self._plain.update(zip(new, values.reshape(len(new), -1, values.shape[1]), strict=True))
        return np.array([self._plain[sample] for sample in samples])

    def for_training(self, samples: list[Sample]) -> tuple[np.ndarray, np.ndarray]:
        """A row and a label for every patch of every version."""
        for sample in samples:
            if sample not in self._copied:
                self._copied[sample] = versions(sample, self._copies)
        every = [version for sample in samples for version in self._copied[sample]]
        values = self.of(every)
        return values.reshape(-1, values.shape[2]), np.repeat([sample.label for sample in every], values.shape[1])


def cross_validate(
    learner: Learner, samples: list[Sample], seed: int, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's probability and threshold, from a model that never saw its fold."""
    folds = outer_folds(samples, seed)
    probabilities = np.zeros(len(samples))
    thresholds = np.zeros(len(samples))
    for index, fold in enumerate(np.unique(folds)):
        progress(index / len(set(folds)), f"Fold {fold}")
        inside, apart = split_off(samples, folds == fold)
        fitted = learner.fit(inside)
        probabilities[folds == fold] = fitted.probabilities(apart)
        thresholds[folds == fold] = fitted.threshold
    return probabilities, thresholds
