"""The 3D ViT segmenter, with its paper's loss, schedule and augmentation, on T2 alone or with ADC and high b."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from ..cohort.labelled import read_case
from ..core.errors import InputError
from ..imaging.reading import read_volume
from ..imaging.resample import resize
from ..models.card import ModelCard
from ..networks.vit_segmenter import PATCH, VitSegmenter
from ..pipelines.prostate_vit import Settings, network_input
from . import augment
from .loop import Batch, Lesson
from .plan import Plan
from .run_setup import About, Member, Setup, people
from .validation import LabelledExam, threshold_chooser, validator

CARD = ModelCard(
    name="",
    description="The whole prostate on axial T2 MRI, by a 3D ViT (less accurate)",
    task="segmentation",
    organ="prostate",
    pipeline="whole-volume",
    inputs=["t2"],
    labels=["background", "gland"],
    preprocessing={"grid": [96, 128, 128]},
    threshold=0.5,
    plausibility={"min_ml": 5, "max_ml": 600, "min_confidence": 0.6},
)
ABOUT = About(
    limits=(
        "The whole gland only, from one look at the scan on a coarse grid. The published grid is 96x128x128.",
        "Less accurate than prostate-zones, and expects a centred gland in a field of view like its training scans'.",
    ),
)
_BATCH, _ACCUMULATION, _EPOCHS = 2, 2, 100


def _read(member: Member, card: ModelCard) -> LabelledExam:
    case = member.case
    if missing := [name for name in card.inputs[1:] if name not in case.others]:
        raise InputError(f"Case {case.id} has no {missing[0]}, which the first case has.")
    others = [read_volume(case.others[name]) for name in card.inputs[1:]]
    return LabelledExam(read_case(case, member.cohort, "prostate"), others)


def _example(case: LabelledExam, card: ModelCard) -> Tensor:
    """The channels, and the gland as the last."""
    channels, box = network_input(case.request.scans, card.settings(Settings))
    return torch.from_numpy(np.concatenate([channels, resize(case.labelled.whole[box], channels.shape[1:])[None]]))


def _candidates(card: ModelCard) -> list[ModelCard]:
    return [replace(card, threshold=threshold) for threshold in (0.3, 0.4, 0.5, 0.6, 0.7)]


def _augmented(random: Generator, example: Tensor) -> Tensor:
    shape = tuple(example.shape[2:])
    offsets = augment.warp(random, (shape[0], shape[1]), 15, 2.0, mirror=True) * random.uniform(0.8, 1.1)
    offsets[0] += random.uniform(-0.08, 0.08) * offsets[1]
    positions = offsets + torch.tensor((np.array(shape) - 1) / 2 + random.normal(0, 0.03 * shape[0], 2)).view(2, 1, 1)
    depth = example.shape[1]
    slices = np.clip(np.arange(depth) + round(random.normal(0, 0.05 * depth)), 0, depth - 1)
    moved = augment.sample(example[:, slices].flatten(0, 1), positions).view(example.shape)
    image = moved[:-1]
    if random.random() < 0.2:
        image = image ** augment.log_uniform(random, 0.5, 2)
    if random.random() < 0.2:
        image = torch.sigmoid(random.uniform(5, 10) * (image - 0.4))
    return torch.cat([(image - image.mean()) * random.uniform(0.8, 1.2) + image.mean(), moved[-1:] > 0.5])


def bce_and_dice(logits: Tensor, gland: Tensor) -> Tensor:
    """The Dice term is dropped for an empty mask."""
    probability, size = logits.sigmoid(), gland.sum((1, 2, 3))
    overlap = 2 * (probability * gland).sum((1, 2, 3)) / (probability.sum((1, 2, 3)) + size + 1e-6)
    return functional.binary_cross_entropy_with_logits(logits, gland) + ((1 - overlap) * (size > 0)).mean()


def plan(setup: Setup) -> Plan:
    setup.allow(also=True, without=("augmentation",), grid=True)
    grid = list(setup.grid or CARD.preprocessing["grid"])
    if any(size < patch or size % patch for size, patch in zip(grid, PATCH, strict=True)):
        raise InputError(f"The grid must be a multiple of the patch, {'x'.join(map(str, PATCH))}.")
    members, held_out = setup.training_and_validation()
    card = replace(CARD, inputs=["t2", *members[0].case.others], preprocessing={"grid": grid})
    training = [_example(_read(one, card), card) for one in members]
    validation = [_read(one, card) for one in held_out]

    def batch(random: Generator) -> Batch:
        chosen = [training[at] for at in random.integers(len(training), size=_BATCH)]
        stacked = torch.stack(
            chosen if "augmentation" in setup.without else [_augmented(random, one) for one in chosen]
        )
        return stacked[:, :-1], stacked[:, -1]

    network = VitSegmenter(len(card.inputs), grid)
    lesson = Lesson(
        network,
        batch,
        bce_and_dice,
        3e-4,
        validator(card, validation),
        1e-4,
        warm_up=0.05,
        final_rate=1e-6,
        accumulation=_ACCUMULATION,
    )
    steps = _EPOCHS * math.ceil(len(training) / _BATCH / _ACCUMULATION)
    return Plan(
        lesson,
        card,
        people(members),
        {0: "volumes"},
        people(held_out),
        tune=threshold_chooser(validation, _candidates, "the threshold"),
        details={"grid": grid, "without": list(setup.without)},
        steps=steps,
    )
