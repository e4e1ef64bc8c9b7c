"""Fit the organ's confidence to the Dice that each member really scores on the patients that it left out."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...core.errors import NoConfidentResult
from ...core.progress import Progress
from ...core.wording import counted
from ...measure.overlap import dice
from ...models.card import ModelCard
from ...pipelines.base import Request
from ...pipelines.registry import pipeline_class
from .degraded import worse_scans
from .folds import Folds
from .sources import Material
from .stacks import CtStack

_FEWEST_TRIALS = 8


@dataclass(frozen=True)
class Trial:
    patient: str
    is_simulated: bool
    dice: float
    certainty: float | None
    """None where the scan was declined."""


def _trial(member: Path, stack: CtStack, is_simulated: bool) -> Trial:
    card, scan = ModelCard.read(member), stack.as_scan()
    card = replace(card, plausibility=card.plausibility | {"confidence_line": [1, 0]})
    try:
        found = pipeline_class(card)(card, member).run(Request([scan], vouched=True))
    except NoConfidentResult:
        return Trial(stack.patient, is_simulated, 0.0, None)
    return Trial(stack.patient, is_simulated, dice(stack.labels > 0, found.mask().on(scan.grid)) or 0, found.confidence)


def fit_confidence(material: Material, folds: Folds, folder: Path, progress: Progress) -> ModelCard:
    card, random = ModelCard.read(folder), np.random.default_rng(0)
    left_out = [(name, one) for name, patients in folds.items() for one in material.of(patients).scans]
    trials = []
    for done, (name, stack) in enumerate(left_out):
        progress(done / len(left_out), "Fitting the confidence on the patients who were left out")
        trials.append(_trial(folder / name, stack, is_simulated=False))
        trials += [_trial(folder / name, worse, is_simulated=True) for worse in worse_scans(random, stack)]
    answered = np.array([(one.certainty, one.dice) for one in trials if one.certainty is not None])
    if len(answered) < _FEWEST_TRIALS:
        return card
    certainty, scores = answered.T
    slope = max(np.polyfit(certainty, scores, 1)[0], 0.5)
    line = [round(float(slope), 3), round(float(scores.mean() - slope * certainty.mean()), 3)]
    real = [one.dice for one in trials if not one.is_simulated]
    patients = counted(len({one.patient for one in trials}), "patient")
    how = (
        f"Each of its two networks left out patients of its own. On {counted(len(real), 'whole scan')} of those "
        f"{patients}, that network alone had a mean Dice of {np.mean(real):.2f} ({min(real):.2f} to {max(real):.2f}). "
        f"The confidence is a line fitted to Dice on those scans and on {len(trials) - len(real)} simulated worse "
        f"ones, which it misses by {np.abs(np.polyval(line, certainty) - scores).mean():.2f} on average."
    )
    plausibility = card.plausibility | {"confidence_line": line}
    return replace(card, plausibility=plausibility, training=card.training | {"thresholds": how})
