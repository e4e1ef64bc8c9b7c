"""Fit the confidence to the Dice that each network really scores on the patients that it left out."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

from ....core.errors import NoConfidentResult
from ....core.progress import Progress
from ....core.wording import counted
from ....measure.overlap import dice
from ....models.card import ModelCard
from ....models.runner import load_model
from ....pipelines.base import Request
from ....pipelines.prostate_confidence import Doubts, fitted_dice
from ....pipelines.prostate_zones import LocateThenRefine
from ...validation import LabelledExam
from .degraded import DEGRADATIONS

_FEWEST_SCANS, _MOST_SCANS = 4, 30


@dataclass(frozen=True)
class Trial:
    is_simulated: bool
    doubts: Doubts
    dice: float


def trials_of(exam: LabelledExam, card: ModelCard, folder: Path, seed: int) -> Iterator[Trial]:
    """The scan itself and its worse copies, as far as they are outlined at all."""
    pipeline, random = LocateThenRefine(card), np.random.default_rng(seed)
    models = [load_model(folder / exam.network)]
    for one in (exam.labelled, *(degrade(exam.labelled, random) for degrade in DEGRADATIONS.values())):
        request = Request([one.scan])
        with suppress(NoConfidentResult):
            prediction, doubts = pipeline.outline(request, models)
            gland = pipeline.decide(prediction, request).mask().on(one.scan.grid)
            yield Trial(one is not exam.labelled, doubts, dice(one.whole, gland) or 0)


def fit_to(trials: Sequence[Trial]) -> list[float]:
    """No doubt may raise the confidence. The real scans count as much as all the simulated ones."""
    kinds = [one.is_simulated for one in trials]
    weights = np.array([kinds.count(kind) ** -0.5 for kind in kinds])
    doubts, lost = np.array([(1, *one.doubts) for one in trials]), np.array([1 - one.dice for one in trials])
    return nnls(doubts * weights[:, None], lost * weights)[0].round(3).tolist()


def with_fitted_confidence(
    card: ModelCard, exams: Sequence[LabelledExam], folder: Path, progress: Progress
) -> ModelCard:
    exams, trials = exams[:_MOST_SCANS], list[Trial]()
    for done, exam in enumerate(exams if len(exams) >= _FEWEST_SCANS else ()):
        progress(done / len(exams), "Fitting the confidence on the validation patients")
        trials += trials_of(exam, card, folder, done)
    real = [one for one in trials if not one.is_simulated]
    if len(real) < _FEWEST_SCANS:
        return card
    fit = fit_to(trials)
    miss = np.mean([abs(fitted_dice(one.doubts, fit) - one.dice) for one in real])
    in_turn = " Each was outlined by a single network, which had left it out." if card.ensemble else ""
    how = (
        f"The confidence is fitted to the gland's Dice on {counted(len(real), 'validation scan')}, where that is "
        f"{np.mean([one.dice for one in real]):.2f}, and on {len(trials) - len(real)} simulated worse copies. "
        f"It misses the Dice of those real scans by {miss:.2f} on average.{in_turn}"
    )
    return replace(
        card,
        plausibility=card.plausibility | {"dice_fit": fit},
        training=card.training | {"thresholds": f"{card.training['thresholds']} {how}"},
    )
