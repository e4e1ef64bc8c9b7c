"""Networks that each locate the gland in a wide view and outline its zones in a close one."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from ....anatomy.targets import PROSTATE
from ....cohort.labelled import Labelled, read_case
from ....core.errors import InputError, NoConfidentResult
from ....core.progress import Progress, part_of
from ....models.card import ITSELF, ModelCard
from ....networks.slice_unet import SliceUNet
from ....pipelines.base import Pipeline, Request
from ....pipelines.registry import open_pipeline
from ...loop import Batch, TrainingSpec
from ...losses import parts_and_whole_loss
from ...plan import Plan
from ...run_setup import RESNET_START, About, Member, Setup, column_of, people
from ...validation import LabelledExam, threshold_chooser, validator
from .confidence import with_fitted_confidence
from .stacks import SETTINGS, Example, draw_stack, example_of

_CHECKS = ("min_ml", "max_ml", "min_confidence", "min_agreement", "dice_fit")
CARD = ModelCard(
    name="",
    description="Peripheral zone and central gland on axial T2 MRI",
    task="segmentation",
    organ="prostate",
    pipeline="locate-then-refine",
    inputs=["axial T2 MRI"],
    labels=["background", "peripheral_zone", "central_gland"],
    preprocessing={name: value for name, value in asdict(SETTINGS).items() if name not in _CHECKS},
    threshold=0.5,
    plausibility={name: getattr(SETTINGS, name) for name in _CHECKS},
)
GLAND_CARD = replace(CARD, description="The whole prostate on axial T2 MRI", labels=["background", "gland"])
ABOUT = About(
    pretrained=RESNET_START,
    limits=(
        "Axial T2 only. Never measured after treatment.",
        "The apex, the base and a thin peripheral zone are the least reliable.",
    ),
)
_STACKS = 3
_FREE_AXES = {0: "stacks", 1: "slices", 2: "height", 3: "width"}
_SURE_OF_ZONE = 0.8


def _zones(labelled: Labelled, earlier: Pipeline | None) -> list[np.ndarray]:
    """A whole-gland mask says nothing of the zones, and hundreds of steps without a word on them would wear them away.

    So inside such a mask, the model that is being fine-tuned keeps the zone wherever it was sure of it.
    """
    if labelled.parts:
        return list(labelled.parts.values())
    zones = [np.zeros_like(labelled.whole) for _ in PROSTATE.parts]
    if earlier:
        with suppress(NoConfidentResult):
            answer = earlier.predict(Request([labelled.scan]))
            for zone, name in zip(zones, PROSTATE.parts, strict=True):
                zone[answer.box] = labelled.whole[answer.box] & (answer.probabilities[name] > _SURE_OF_ZONE)
    return [*zones, labelled.whole & ~zones[0] & ~zones[1]]


def _candidates(card: ModelCard, with_zones: bool) -> list[ModelCard]:
    weights = (1.0, 1.6, 2.5, 4.0) if with_zones else (card.preprocessing["peripheral_weight"],)
    return [
        replace(card, threshold=threshold, preprocessing=card.preprocessing | {"peripheral_weight": weight})
        for threshold, weight in product((0.3, 0.4, 0.5, 0.6, 0.7), weights)
    ]


def _training_spec(card: ModelCard, setup: Setup, taught: list[tuple[Member, Example]], number: int) -> TrainingSpec:
    examples = [example for _, example in taught]
    sites = [column_of(member, "site") for member, _ in taught]
    # A hospital is drawn by the root of its size, so that one with few scans is heard and not learned by heart.
    chances = np.array([sites.count(site) ** -0.5 for site in sites])

    def batch(seeded: Generator) -> Batch:
        random = seeded.spawn(number)[-1]
        chosen = random.choice(len(examples), _STACKS, replace=len(examples) < _STACKS, p=chances / chances.sum())
        stacks = [
            draw_stack(random, examples[at], order == 0 and random.random() < 0.6) for order, at in enumerate(chosen)
        ]
        pixels, labels = (torch.stack(part) for part in zip(*stacks, strict=True))
        return pixels, labels if card.labels == CARD.labels else labels.clamp_max(1)

    network = SliceUNet(len(card.labels))
    if setup.pretrained:
        network.encoder.load_pretrained()
    if setup.base:
        # Edge filters have little more to learn, and their gradients are the dearest.
        network.encoder.conv1.requires_grad_(False)
        network.encoder.bn1.requires_grad_(False)
    return TrainingSpec(network, batch, parts_and_whole_loss, 1.5e-3)


def _exams(members: list[Member], network: str) -> list[LabelledExam]:
    return [LabelledExam(read_case(member.case, member.cohort, "prostate"), network=network) for member in members]


def _tuner(card: ModelCard, exams: list[LabelledExam]) -> Callable[[Path, Progress], ModelCard] | None:
    with_zones = card.labels == CARD.labels and any(exam.labelled.parts for exam in exams)
    what = "the threshold and the balance between the zones" if with_zones else "the threshold"
    choose = threshold_chooser(exams, partial(_candidates, with_zones=with_zones), what)

    def tune(folder: Path, progress: Progress) -> ModelCard:
        assert choose
        chosen = choose(folder, part_of(progress, 0, 0.2))
        return with_fitted_confidence(chosen, exams, folder, part_of(progress, 0.2, 1))

    return tune if choose else None


def plan(setup: Setup) -> Plan:
    """Each of several networks also leaves out the patients whose column `fold` holds its number."""
    setup.allow(also=True)
    training, held_out = setup.training_and_validation()
    knew_zones = setup.base is not None and setup.base.card.labels == CARD.labels
    earlier = open_pipeline(setup.base) if setup.base and knew_zones else None
    examples = []
    for member in training:
        labelled = read_case(member.case, member.cohort, "prostate")
        examples.append(example_of(labelled.scan, _zones(labelled, earlier)))
    without_zones = sum(len(example.zones) > 2 for example in examples)
    # A network that is never shown a zone must not claim to draw one.
    card = setup.base.card if setup.base else GLAND_CARD if without_zones == len(examples) else CARD
    card = replace(card, ensemble=[])
    shared_exams = _exams(held_out, "")
    details = {"whole_gland_masks": without_zones} if without_zones else {}

    plans = {}
    exams = list(shared_exams)
    for number in range(1, setup.networks + 1):
        name = f"network-{number}" if number > 1 else ITSELF
        fold = people(member for member in training if setup.networks > 1 and column_of(member, "fold") == str(number))
        taught = [pair for pair in zip(training, examples, strict=True) if pair[0].case.person not in fold]
        if not taught:
            raise InputError(f"Every patient is in fold {number}, so network {number} has none to learn from.")
        own_exams = _exams([member for member in training if member.case.person in fold], name)
        exams += own_exams
        spec = replace(_training_spec(card, setup, taught, number), validate=validator(card, shared_exams + own_exams))
        patients = people(member for member, _ in taught)
        plans[name] = Plan(spec, card, patients, _FREE_AXES, [*people(held_out), *fold], details=details)

    first = replace(plans.pop(ITSELF), tune=_tuner(card, exams))
    if not plans:
        return first
    return replace(
        first,
        card=replace(card, ensemble=[ITSELF, *plans]),
        patients=people(training),
        validation=people(held_out),
        parts=plans,
        details=details | {"networks": setup.networks},
    )
