"""Fit the organ's confidence to the Dice that it really scores on the patients who were left out."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ....core.errors import NoConfidentResult
from ....core.progress import Progress
from ....core.wording import counted
from ....measure.overlap import dice
from ....models.card import ModelCard
from ....pipelines.base import Pipeline, Request
from ....pipelines.registry import pipeline_class
from .degraded import worse_scans
from .sources import CtDataset
from .stacks import CtStack

_FEWEST_TRIALS = 8
_LEAST_SLOPE = 1.0
"""A few patients cannot show how far Dice falls where the network is lost, so it falls at least as its certainty."""


def _certainty_and_dice(pipeline: Pipeline, stack: CtStack) -> tuple[float, float]:
    scan = stack.as_scan()
    try:
        found = pipeline.run(Request([scan], anyway=True))
    except NoConfidentResult:
        return 0.0, 0.0
    return found.confidence or 0.0, dice(stack.labels > 0, found.mask().on(scan.grid)) or 0.0


def fit_confidence(validation: CtDataset, folder: Path, progress: Progress) -> ModelCard:
    card, random = ModelCard.read(folder), np.random.default_rng(0)
    unfitted = replace(card, plausibility=card.plausibility | {"confidence_line": [1, 0]})
    pipeline = pipeline_class(card)(unfitted, folder)
    real, simulated = [], []
    for done, stack in enumerate(validation.scans):
        progress(done / len(validation.scans), "Fitting the confidence on the patients who were left out")
        real.append(_certainty_and_dice(pipeline, stack))
        simulated += [_certainty_and_dice(pipeline, worse) for worse in worse_scans(random, stack)]
    if len({certainty for certainty, _ in real + simulated}) < _FEWEST_TRIALS:
        return card
    certainties, scores = np.transpose(real + simulated)
    slope = max(np.polyfit(certainties, scores, 1)[0], _LEAST_SLOPE)
    line = [round(float(slope), 3), round(float(scores.mean() - slope * certainties.mean()), 3)]
    of_real = scores[: len(real)]
    patients = counted(len({stack.patient for stack in validation.scans}), "validation patient")
    how = (
        f"On {counted(len(real), 'whole scan')} of {patients}, its mean Dice is {of_real.mean():.2f} "
        f"({of_real.min():.2f} to {of_real.max():.2f}). The confidence is a line fitted to Dice on those scans and on "
        f"{len(simulated)} simulated worse ones, which it misses by "
        f"{np.abs(np.polyval(line, certainties) - scores).mean():.2f} on average."
    )
    plausibility = card.plausibility | {"confidence_line": line}
    return replace(card, plausibility=plausibility, training=card.training | {"thresholds": how})
