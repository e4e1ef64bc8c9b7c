"""The 3D ViT segmenter, on T2 alone or with ADC and high b. Without `crop` and `skips` it is the paper's."""

import math
from dataclasses import replace

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from ....cohort.labelled import read_case
from ....core.errors import InputError
from ....imaging.reading import read_volume
from ....models.card import ModelCard
from ....networks.vit_segmenter import PATCH, VitSegmenter
from ....pipelines.prostate_vit import Settings
from ...loop import Batch, TrainingSpec
from ...plan import Plan
from ...run_setup import About, Member, Setup, people
from ...validation import LabelledExam, threshold_chooser, validator
from .vit_views import WholeViews, WindowViews

CARD = ModelCard(
    name="",
    description="The whole prostate on axial T2 MRI, by a 3D ViT",
    task="segmentation",
    organ="prostate",
    pipeline="gland-window",
    inputs=["t2"],
    labels=["background", "gland"],
    preprocessing={"grid": [24, 64, 64]},
    threshold=0.5,
    plausibility={"min_ml": 5, "max_ml": 600, "min_confidence": 0.6},
)
ABOUT = About(
    limits=(
        "The whole gland only, with no zones.",
        "It expects the gland near the middle of the scan, and gives no confidence.",
    ),
)
_BATCH = 4
_PAPERS_EPOCHS = 100
_WINDOW_STEPS = 4000
_PAPERS_GRID = (96, 128, 128)


def _read(member: Member, card: ModelCard) -> LabelledExam:
    case = member.case
    if missing := [name for name in card.inputs[1:] if name not in case.others]:
        raise InputError(f"Case {case.id} has no {missing[0]}, which the first case has.")
    others = [read_volume(case.others[name]) for name in card.inputs[1:]]
    return LabelledExam(read_case(case, member.cohort, "prostate"), others)


def _candidates(card: ModelCard) -> list[ModelCard]:
    return [replace(card, threshold=threshold) for threshold in (0.3, 0.4, 0.5, 0.6, 0.7)]


def bce_and_dice(logits: Tensor, gland: Tensor) -> Tensor:
    """The Dice term is dropped for an empty mask."""
    probability = logits.sigmoid()
    size = gland.sum((1, 2, 3))
    overlap = 2 * (probability * gland).sum((1, 2, 3)) / (probability.sum((1, 2, 3)) + size + 1e-6)
    return functional.binary_cross_entropy_with_logits(logits, gland) + ((1 - overlap) * (size > 0)).mean()


def plan(setup: Setup) -> Plan:
    setup.allow(also=True, without=("augmentation", "crop", "skips"), grid=True)
    is_cropped = "crop" not in setup.without
    has_skips = "skips" not in setup.without
    grid = list(setup.grid or (CARD.preprocessing["grid"] if is_cropped else _PAPERS_GRID))
    if any(size < patch or size % patch for size, patch in zip(grid, PATCH, strict=True)):
        raise InputError(f"The grid must be a multiple of the patch, {'x'.join(map(str, PATCH))}.")
    members, held_out = setup.training_and_validation()
    card = replace(CARD, inputs=["t2", *members[0].case.others], preprocessing={"grid": grid})
    if not is_cropped:
        card = replace(card, pipeline="whole-volume")
    views = WindowViews if is_cropped else WholeViews
    exams = (_read(member, card) for member in members)
    training = [views(exam.request.scans, exam.labelled.whole, card.settings(Settings)) for exam in exams]
    validation = [_read(member, card) for member in held_out]
    accumulation = 1 if is_cropped else 2

    def batch(random: Generator) -> Batch:
        chosen = random.integers(len(training), size=_BATCH // accumulation)
        stacked = torch.stack([training[at](random, "augmentation" not in setup.without) for at in chosen])
        return stacked[:, :-1], stacked[:, -1]

    spec = TrainingSpec(
        VitSegmenter(len(card.inputs), grid, has_skips),
        batch,
        bce_and_dice,
        1.5e-3 if has_skips else 3e-4,
        validator(card, validation),
        1e-4,
        warm_up=0.05,
        final_rate=1e-6,
        accumulation=accumulation,
    )
    steps = _WINDOW_STEPS if is_cropped else _PAPERS_EPOCHS * math.ceil(len(training) / _BATCH)
    return Plan(
        spec,
        card,
        people(members),
        {0: "volumes"},
        people(held_out),
        tune=threshold_chooser(validation, _candidates, "the threshold"),
        details={"grid": grid, "without": list(setup.without)},
        steps=steps,
    )
