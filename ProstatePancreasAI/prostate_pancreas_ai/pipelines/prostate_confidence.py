"""The signs that a prostate's outline is off, and the Dice that they lead one to expect."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..measure.overlap import dice
from ..models.runner import Model, class_probabilities
from .masks import expected_dice, strongest_component

USUAL_FIT = (0.05, 1.0, 1.0, 1.0)
"""The shipped model's, for a card that has none of its own."""
_TURNED_SLICES = 6


class Doubts(NamedTuple):
    vague: float
    """One minus the Dice that the network's own probabilities promise."""
    mirrored: float
    """One minus the Dice between its outlines of the scan and of the scan's mirror image."""
    turned: float
    """How much surer it is of the scan turned back to front."""


def _vagueness(background: np.ndarray) -> float:
    return 1 - expected_dice(1 - background, strongest_component(1 - background, 0.5))


def doubt_if_turned(model: Model, stack: np.ndarray, direct: np.ndarray) -> float:
    """A scan whose header has front and back the wrong way round still gives a smooth, sure and wrong outline."""
    areas = (direct[0] < 0.5).sum((1, 2))
    first = max(round(np.average(range(len(areas)), weights=areas)) - _TURNED_SLICES // 2, 0)
    middle = slice(first, first + _TURNED_SLICES)
    turned = class_probabilities(model, stack[middle, ::-1])
    return max(_vagueness(direct[0, middle]) - _vagueness(turned[0]), 0)


def doubts_of(direct: np.ndarray, mirrored: np.ndarray, turned: float) -> Doubts:
    agreement = dice(direct[0] < 0.5, mirrored[0] < 0.5) or 0
    return Doubts(_vagueness((direct[0] + mirrored[0]) / 2), 1 - agreement, turned)


def fitted_dice(doubts: Doubts, fit: Sequence[float]) -> float:
    """`fit` holds the Dice that is lost with no doubt at all, and then what each doubt costs."""
    return float(np.clip(1 - np.dot(fit, (1, *doubts)), 0, 1))
