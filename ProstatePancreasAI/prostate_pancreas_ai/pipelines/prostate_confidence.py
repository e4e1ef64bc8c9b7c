"""The signs that a prostate's outline is off, and the Dice that they lead one to expect."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..measure.overlap import dice
from .masks import expected_dice, strongest_component

USUAL_FIT = (0.0, 2.0, 1.0)
"""The shipped model's, for a card that has none of its own."""


class Doubts(NamedTuple):
    vague: float
    """One minus the Dice that the network's own probabilities promise."""
    mirrored: float
    """One minus the Dice between its outlines of the scan and of the scan's mirror image."""


def doubts_of(direct: np.ndarray, mirrored: np.ndarray) -> Doubts:
    """From one network's two answers, with the background first."""
    gland = 1 - (direct[0] + mirrored[0]) / 2
    agreement = dice(direct[0] < 0.5, mirrored[0] < 0.5) or 0
    return Doubts(1 - expected_dice(gland, strongest_component(gland, 0.5)), 1 - agreement)


def fitted_dice(doubts: Doubts, fit: Sequence[float]) -> float:
    """`fit` holds the Dice that is lost with no doubt at all, and then what each doubt costs."""
    return float(np.clip(1 - np.dot(fit, (1, *doubts)), 0, 1))
