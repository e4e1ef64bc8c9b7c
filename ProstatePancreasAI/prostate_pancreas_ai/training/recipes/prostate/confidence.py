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

_FEWEST_SCANS = 4
_MOST_SCANS = 30


@dataclass(frozen=True)
class Trial:
    is_simulated: bool
    doubts: Doubts
    dice: float


def trials_of(exam: LabelledExam, card: ModelCard, folder: Path, seed: int) -> Iterator[Trial]:
    """The scan itself and its worse copies, as far as they are outlined at all."""
    pipeline = LocateThenRefine(card)
    random = np.random.default_rng(seed)
    models = [load_model(folder / exam.network)]
    for version in (exam.labelled, *(degrade(exam.labelled, random) for degrade in DEGRADATIONS.values())):
        request = Request([version.scan])
        with suppress(NoConfidentResult):
            prediction, doubts = pipeline.outline(request, models)
            gland = pipeline.decide(prediction, request).mask().on(version.scan.grid)
            yield Trial(version is not exam.labelled, doubts, dice(version.whole, gland) or 0)


def fit_to(trials: Sequence[Trial]) -> list[float]:
    """No doubt may raise the confidence. The real scans count as much as all the simulated ones."""
    kinds = [trial.is_simulated for trial in trials]
    weights = np.array([kinds.count(kind) ** -0.5 for kind in kinds])
    doubts = np.array([(1, *trial.doubts) for trial in trials])
    lost = np.array([1 - trial.dice for trial in trials])
    return nnls(doubts * weights[:, None], lost * weights)[0].round(3).tolist()


def with_fitted_confidence(
    card: ModelCard, exams: Sequence[LabelledExam], folder: Path, progress: Progress
) -> ModelCard:
    exams = exams[:_MOST_SCANS]
    trials = list[Trial]()
    for done, exam in enumerate(exams if len(exams) >= _FEWEST_SCANS else ()):
        progress(done / len(exams), "Fitting the confidence on the validation patients")
        trials += trials_of(exam, card, folder, done)
    real = [trial for trial in trials if not trial.is_simulated]
    if len(real) < _FEWEST_SCANS:
        return card
    fit = fit_to(trials)
    miss = np.mean([abs(fitted_dice(trial.doubts, fit) - trial.dice) for trial in real])
    in_turn = " Each was outlined by a single network, which had left it out." if card.ensemble else ""
    how = (
        f"The confidence is fitted to the gland's Dice on {counted(len(real), 'validation scan')}, where that is "
        f"{np.mean([trial.dice for trial in real]):.2f}, and on {len(trials) - len(real)} simulated worse copies. "
        f"It misses the Dice of those real scans by {miss:.2f} on average.{in_turn}"
    )
    return replace(
        card,
        plausibility=card.plausibility | {"dice_fit": fit},
        training=card.training | {"thresholds": f"{card.training['thresholds']} {how}"},
    )
