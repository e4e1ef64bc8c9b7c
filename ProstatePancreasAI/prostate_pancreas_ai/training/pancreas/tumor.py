"""The tumor inside a box around the pancreas, trained to cope with loose boxes and to say "none"."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from ...cohort.slices import CtSlice, by_patient, read_slices
from ...core.errors import private
from ...imaging.intensity import window
from ...imaging.resample import resize
from ...imaging.volume import bounding_box
from ...measure.overlap import dice
from ...models.card import ModelCard
from ...networks.slice_unet import SliceUNet
from ...pipelines.pancreas_tumor import Settings
from ...pipelines.registry import pipeline_on
from .. import augment
from ..loop import Batch, Lesson
from ..losses import UNKNOWN, parts_and_whole_loss
from ..plan import Plan, TorchModel
from ..run_setup import RESNET_START, About, NothingToLearn, Setup
from .tumor_figures import tumor_on_crop

CARD = ModelCard(
    name="",
    description="Tumor or cyst inside the pancreas's box on CT",
    task="refinement",
    organ="pancreas",
    pipeline="inside-box",
    inputs=["contrast-enhanced abdominal CT", "pancreas mask"],
    labels=["background", "pancreas", "tumor"],
    preprocessing={"hu_window": [-100, 240], "shape": [96, 96]},
    threshold=0.3,
    plausibility={"min_ml": 0.3, "min_peak": 0.75},
)
ABOUT = About(pretrained=RESNET_START, limits=("Cysts count as tumor, and only the most probable one is marked.",))
SETTINGS = CARD.settings(Settings)
_SHAPE = (SETTINGS.shape[0], SETTINGS.shape[1])
_WITH_TUMOR, _BESIDE_TUMOR, _NORMAL = 17, 3, 4


def _beside_tumor(crop: CtSlice) -> CtSlice | None:
    """The largest tumor-free side of a crop, so that "none" is not tied to the hospital of the normal crops."""
    tumor = bounding_box(crop.labels == 2, 3) if crop.labels is not None else None
    if tumor is None or crop.labels is None:
        return None
    rows, columns = tumor
    sides: list[Any] = [np.s_[: rows.start], np.s_[rows.stop :], np.s_[:, : columns.start], np.s_[:, columns.stop :]]
    side = sides[int(np.argmax([np.count_nonzero(crop.labels[side]) for side in sides]))]
    box = bounding_box(crop.labels[side])
    if box is None or min(part.stop - part.start for part in box) * crop.pixel_mm < 14:
        return None
    return CtSlice(crop.patient, crop.hu[side][box], crop.labels[side][box], crop.pixel_mm)


def _thickened(crops: list[CtSlice]) -> list[CtSlice]:
    """Normal crops are thin and noisy. Means of three neighbours look like the thick slices that hold the tumors."""
    runs = [crops[at : at + 3] for at in range(len(crops) - 2)]
    alike = [run for run in runs if np.ptp([one.hu.shape for one in run], axis=0).max() <= 5]
    return [replace(run[1], hu=np.mean([resize(one.hu, run[1].hu.shape) for one in run], 0)) for run in alike]


def _view(random: Generator, crop: CtSlice, surroundings: CtSlice) -> tuple[Tensor, Tensor]:
    size = np.array(crop.hu.shape)
    looseness = random.choice([0.04, 0.2], p=[0.65, 0.35])
    low, high = size * random.uniform(-0.6 * looseness, looseness, (2, 2))
    offsets = augment.warp(random, _SHAPE, 100 * looseness + 4, 5.0, mirror=False, stretch=1.0)
    steps, centre = (size + low + high) / _SHAPE, (size - 1 + high - low) / 2
    positions = offsets * torch.tensor(steps).view(2, 1, 1) + torch.tensor(centre).view(2, 1, 1)
    labels = np.zeros(crop.hu.shape, np.uint8) if crop.labels is None else crop.labels
    planes = torch.from_numpy(np.stack([crop.hu, labels > 0, labels == 2]))
    hu, organ, tumor = augment.sample(planes, positions, padding="border").split(1)
    # Nothing was kept of what lies around a crop, so a loose box is filled from a tumor-free one.
    inside = augment.blur(augment.sample(torch.ones_like(planes[:1]), positions), 1.0)
    filler = augment.sample(torch.from_numpy(surroundings.hu)[None], positions + 20, padding="reflection")
    hu = torch.lerp(filler - random.uniform(0, 60), hu, inside)
    if random.random() < 0.3:
        hu = hu + augment.blur(tumor * inside, 2.0) * random.uniform(-15, 12)
    hu = (hu + 100) * augment.log_uniform(random, 0.85, 1.18) - 100 + random.normal(0, 8)
    hu = hu + 6 * augment.smooth_noise(random, 1, 3, _SHAPE)
    # The normal crops are the noisier ones; noise must not give the answer away.
    if crop.labels is None and random.random() < 0.7:
        hu = augment.blur(hu, random.uniform(0.5, 1.3) / float(steps.mean()))
    hu = augment.add_noise(random, augment.change_sharpness(random, hu, 1.5), 22)
    wanted = ((organ > 0.5).long() + (tumor > 0.5)) * (inside > 0.5)
    pair = (
        torch.from_numpy(window(hu.numpy(), *SETTINGS.hu_window)),
        wanted.fill_(UNKNOWN) if crop.labels is None else wanted,
    )
    # With so few patients, turning crops every way gains more than their anatomical direction does.
    mirrored, turns = [2] if random.random() < 0.5 else [], int(random.integers(4))
    return pair[0].flip(mirrored).rot90(turns, (1, 2)), pair[1].flip(mirrored).rot90(turns, (1, 2))


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    """A normal crop has no mask, but none of it is tumor."""
    not_tumor = logits[:, :2].logsumexp(1) - logits.logsumexp(1)
    false_tumor = -(not_tumor * (labels[:, 0] == UNKNOWN)).mean()
    probability, tumor = logits.softmax(1)[:, 2], labels[:, 0] == 2
    # Dice for each crop, so that small tumors count as much as large ones.
    each = 1 - 2 * (probability * tumor).sum((1, 2)) / (probability.sum((1, 2)) + tumor.sum((1, 2)) + 1)
    return parts_and_whole_loss(logits, labels) + 3 * false_tumor + 0.6 * (each * tumor.any((1, 2))).mean()


def _mean_dice(network: nn.Module, crops: list[CtSlice]) -> float:
    pipeline, scores = pipeline_on(TorchModel(network, CARD)), []
    for group in by_patient(crops).values():
        predicted = np.concatenate([tumor_on_crop(one, pipeline) for one in group], None)
        scores.append(dice(predicted, np.concatenate([one.labels for one in group], None) == 2) or 0)
    return float(np.mean(scores))


def plan(setup: Setup) -> Plan:
    setup.allow()
    crops = read_slices(setup.cohort or setup.data, "train", crops=True)
    held_out = setup.validation_patients(one.patient for one in crops)
    training = [one for one in crops if one.patient not in held_out]
    validation = [one for one in crops if one.patient in held_out and one.labels is not None]
    masked = list(by_patient([one for one in training if one.labels is not None]).values())
    beside = list(by_patient(list(filter(None, map(_beside_tumor, training)))).values())
    normal = [
        [*crops, *_thickened(crops)] for crops in by_patient([one for one in training if one.labels is None]).values()
    ] or beside
    if not masked or not normal:
        raise NothingToLearn(
            f"{private(setup.data)} needs training crops with a tumor mask, and tumor-free pancreas too."
        )

    def pick(random: Generator, patients: list[list[CtSlice]]) -> CtSlice:
        group = patients[random.integers(len(patients))]
        return group[random.integers(len(group))]

    def batch(random: Generator) -> Batch:
        kinds = [masked] * _WITH_TUMOR + [beside or normal] * _BESIDE_TUMOR + [normal] * _NORMAL
        views = [_view(random, pick(random, kind), pick(random, beside or normal)) for kind in kinds]
        return tuple(torch.stack(part) for part in zip(*views, strict=True))

    network = SliceUNet(len(CARD.labels), across_slices=False)
    if setup.pretrained:
        network.encoder.load_pretrained()
    validate = (lambda trained: _mean_dice(trained, validation)) if validation else None
    patients = sorted({one.patient for one in training})
    return Plan(Lesson(network, batch, _loss, 1e-3, validate), CARD, patients, {0: "stacks", 1: "slices"}, held_out)
