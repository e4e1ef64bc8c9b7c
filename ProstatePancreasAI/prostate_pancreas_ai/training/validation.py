"""Validation and the choice of thresholds for segmenters, through the pipeline that users get."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from torch import nn

from ..cohort.labelled import Labelled
from ..core.errors import NoConfidentResult
from ..core.progress import Progress
from ..imaging.volume import Volume
from ..measure.overlap import Overlap
from ..models.card import ModelCard
from ..pipelines.base import Pipeline, Request
from ..pipelines.prediction import Prediction
from ..pipelines.registry import pipeline_class, pipeline_on
from .evaluation.scores import pairs_of
from .plan import TorchModel

_LEAST_GAIN = 0.005
"""Less than this, on a handful of patients, is no reason to leave the recipe's own values."""


@dataclass(frozen=True, eq=False)
class LabelledExam:
    labelled: Labelled
    others: Sequence[Volume] = ()
    network: str = ""
    """The subfolder of the network that has not learned from it, where that is not the model's own."""

    @property
    def request(self) -> Request:
        return Request([self.labelled.scan, *self.others])


def _unless_declined(step: Callable[..., Prediction], *arguments: Prediction | Request) -> Prediction | None:
    try:
        return step(*arguments)
    except NoConfidentResult:
        return None


def _dice(case: LabelledExam, prediction: Prediction | None, pipeline: Pipeline) -> float:
    """The mean over the structures that the mask knows. A declined scan scores 0."""
    pairs = pairs_of(case.labelled, prediction, pipeline.structures)
    scores = [Overlap.of_masks(pair.manual, pair.predicted).dice for pair in pairs]
    return float(np.mean([score for score in scores if score is not None] or [1.0]))


def mean_dice(pipeline: Pipeline, cases: Sequence[LabelledExam]) -> float:
    return float(np.mean([_dice(case, _unless_declined(pipeline.run, case.request), pipeline) for case in cases]))


def validator(card: ModelCard, cases: Sequence[LabelledExam]) -> Callable[[nn.Module], float] | None:
    """For a TrainingSpec."""
    return (lambda network: mean_dice(pipeline_on(TorchModel(network, card)), cases)) if cases else None


def threshold_chooser(
    cases: Sequence[LabelledExam], candidates: Callable[[ModelCard], list[ModelCard]], what: str
) -> Callable[[Path, Progress], ModelCard] | None:
    """For a Plan's `tune`. The candidates may differ from the card only in what the pipeline's `decide` reads."""

    def tune(folder: Path, progress: Progress) -> ModelCard:
        planned = ModelCard.read(folder)
        pipelines = [pipeline_class(card)(card, folder) for card in (planned, *candidates(planned))]
        scores = np.zeros(len(pipelines))
        for done, case in enumerate(cases):
            progress(done / len(cases), "Choosing thresholds on the validation patients")
            unbiased = pipeline_class(planned)(planned, folder / case.network)
            if probabilities := _unless_declined(unbiased.predict, case.request):
                for index, pipeline in enumerate(pipelines):
                    decided = _unless_declined(pipeline.decide, probabilities, case.request)
                    scores[index] += _dice(case, decided, pipeline) / len(cases)
        best = int(scores.argmax()) if scores.max() - scores[0] >= _LEAST_GAIN else 0
        how = (
            f"Of {len(pipelines) - 1} settings of {what}, it has the one with the best mean Dice on the validation "
            f"patients: {scores[best]:.3f}, against {scores[0]:.3f} for the starting values."
            if best
            else f"No other setting of {what} gained {_LEAST_GAIN} in mean Dice on the validation patients."
        )
        return replace(pipelines[best].card, training=planned.training | {"thresholds": how})

    return tune if cases else None
