"""The recipe that learns to find lesions from a cohort's or a review's own outlines."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from torch import nn

from ....core.errors import InputError, private
from ....imaging.volume import Volume
from ....measure.lesions import average_precision
from ....models.card import ModelCard
from ....pipelines.lesions.finder import Settings
from ....pipelines.lesions.tissue import Tissue, averaged_onto, tissue_of, working_grid
from ....pipelines.registry import pipeline_on
from ...evaluation.lesions import Outcome
from ...plan import Plan, TorchModel
from ...run_setup import About, Member, Setup, people
from .finder import FREE_AXES, Example, lesion_card, lesion_training_spec, searched_in
from .studies import read_labelled_study

ABOUT = About(
    limits=(
        "It looks only in the gland and up to 4 mm around it.",
        "Its scores rank lesions, and are not calibrated probabilities.",
    ),
    data="The lesions outlined on T2, ADC and high b of {data}.",
    thresholds="Its threshold of 0.5 is the recipe's own, and was not fitted.",
)
_SETTINGS = Settings(1.0, margin_mm=4.0)
_WIDTHS = (16, 32, 48, 64)
_MOST_VALIDATED = 40
_WITH_LESIONS = 0.7
"""The share of the draws. Most cases of a screening cohort have none."""


def _prepared(member: Member) -> np.ndarray:
    """The arrays of an Example, in half precision. Empty for a case that cannot be learned from."""
    study = read_labelled_study(member.case, member.cohort)
    if study and study.points:
        raise InputError(f"Case {member.case.id}: its lesions are points, and training needs outlines. Give a mask.")
    if study is None or study.request is None:
        return np.zeros(0, np.float16)
    grid = working_grid(study.request.organ, _SETTINGS.pixel_mm)
    tissue = tissue_of(study.request, grid)
    lesions = averaged_onto(Volume(study.outlines.on(study.grid), study.grid.affine), grid)
    return np.array([*tissue, lesions, searched_in(tissue, grid, _SETTINGS.margin_mm)], np.float16)


def _validator(card: ModelCard, members: list[Member]) -> Callable[[nn.Module], float] | None:
    studies = [
        study for member in members[:_MOST_VALIDATED] if (study := read_labelled_study(member.case, member.cohort))
    ]

    def validate(network: nn.Module) -> float:
        pipeline = pipeline_on(TorchModel(network, card))
        return average_precision([Outcome.of(pipeline, study).match for study in studies]) or 0.0

    return validate if any(study.outlines.count or study.points for study in studies) else None


def plan(setup: Setup) -> Plan:
    setup.allow(also=True)
    training, validation = setup.training_and_validation(masks=False)

    def load(member: Member) -> np.ndarray:
        """From the disk each time, since a large cohort does not fit in memory."""
        return setup.remembered(member.case, partial(_prepared, member))

    has_lesions = [(member, bool(arrays[-2].any())) for member in training if (arrays := load(member)).size]
    usable = [member for member, _ in has_lesions]
    ill = [member for member, has in has_lesions if has]
    if not ill:
        raise InputError(
            f"No training case of {private(setup.data)} has an outlined lesion. Give masks in a column named lesions, "
            "or segments named Lesion in the gland's mask."
        )

    def draw(random: Generator) -> Example:
        pool = ill if random.random() < _WITH_LESIONS else usable
        *tissue, lesions, counted = load(pool[random.integers(len(pool))]).astype(np.float32)
        return Example(Tissue(*tissue), lesions, counted)

    card = lesion_card("Finds and outlines prostate lesions on T2, ADC and high b", _SETTINGS)
    return Plan(
        lesion_training_spec(draw, _SETTINGS, _WIDTHS, _validator(card, validation)),
        card,
        people(usable),
        FREE_AXES,
        people(validation),
        details={"cases_left_out": len(training) - len(usable)},
    )
