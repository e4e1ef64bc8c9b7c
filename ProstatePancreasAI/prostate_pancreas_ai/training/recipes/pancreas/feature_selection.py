"""MEITA's feature dependency check, ascendancy linking and stability selection."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.stats import entropy

BINS = 16


@dataclass(frozen=True)
class Thresholds:
    dependency: float
    ascendancy: float
    final: float
    beta: float = 0.5
    gamma: float = 0.7


def _binned(features: np.ndarray) -> np.ndarray:
    """(samples, features, BINS), one-hot."""
    scaled = (features - features.min(0)) / np.maximum(np.ptp(features, axis=0), 1e-12)
    return np.eye(BINS, dtype=np.float32)[np.minimum((scaled * BINS).astype(int), BINS - 1)]


def mutual_information(features: np.ndarray) -> np.ndarray:
    """Between every two columns, from BINS equal bins."""
    count, width = features.shape
    flat = _binned(features).reshape(count, -1)
    joint = entropy((flat.T @ flat).reshape(width, BINS, width, BINS).swapaxes(1, 2).reshape(width, width, -1), axis=2)
    return np.diag(joint)[:, None] + np.diag(joint) - joint


@dataclass(frozen=True, eq=False)
class FeatureStatistics:
    """Fisher score and relevance are scaled to a maximum of 1, so that gamma and the thresholds have a meaning."""

    correlation: np.ndarray
    information: np.ndarray
    fisher: np.ndarray
    relevance: np.ndarray
    stability: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, maps: np.ndarray, labels: np.ndarray) -> "FeatureStatistics":
        """`features` is (samples, features) and `maps` is (samples, height, width, features)."""
        information = mutual_information(features)
        np.fill_diagonal(information, 0)
        positive, negative = features[labels == 1], features[labels == 0]
        fisher = (positive.mean(0) - negative.mean(0)) ** 2 / (positive.var(0) + negative.var(0) + 1e-12)
        gradient = np.hypot(*np.gradient(maps, axis=(1, 2)))
        smoothness = 1 / (1 + maps.var((1, 2)))
        relevance = (gradient.mean((1, 2)) / (1 + smoothness)).mean(0)
        stability = 1 - entropy(_binned(features).sum(0), axis=1) / np.log(BINS)
        with np.errstate(invalid="ignore", divide="ignore"):
            correlation = np.nan_to_num(np.abs(np.corrcoef(features.T)))
        scaled = (values / max(values.max(), 1e-12) for values in (information, fisher, relevance))
        return cls(correlation, next(scaled), next(scaled), next(scaled), stability)

    def select(self, thresholds: Thresholds) -> np.ndarray:
        """The indices of the features kept. Of a dependent pair, the one that separates the classes less goes."""
        dependency = thresholds.beta * self.correlation + (1 - thresholds.beta) * self.information
        independent: list[int] = []
        for index in np.argsort(-self.fisher):
            if not (dependency[index, independent] >= thresholds.dependency).any():
                independent.append(int(index))
        ascendancy = self._ascendancy(thresholds)
        passed = (ascendancy >= thresholds.ascendancy) & (ascendancy * self.stability >= thresholds.final)
        return np.array(sorted(index for index in independent if passed[index]), int)

    def _ascendancy(self, thresholds: Thresholds) -> np.ndarray:
        return thresholds.gamma * self.fisher + (1 - thresholds.gamma) * self.relevance

    def candidates(self) -> Iterator[Thresholds]:
        """The last threshold is taken from the features that reach it, so that every candidate's drops some."""
        for dependency, ascendancy in product((0.7, 0.85, 0.95), (0.2, 0.5)):
            lenient = Thresholds(dependency, ascendancy, 0.0)
            merits = (self._ascendancy(lenient) * self.stability)[self.select(lenient)]
            if len(merits) > 1:
                yield from (replace(lenient, final=float(final)) for final in np.quantile(merits, (0.1, 0.4, 0.7)))
