"""HBR-Net-18's patch classifier, on six tissue maps or on T2, ADC and high b."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from ....core.classification import auc
from ....core.errors import InputError, private
from ....core.progress import Progress, part_of
from ....imaging.study import SEQUENCES
from ....models.card import ModelCard
from ....models.catalogue import Entry
from ....networks.hbr import PUBLISHED_WIDTH, HbrNet, focal_loss
from ....pipelines.hybrid.patches import Settings, cut_patches, patch_probabilities, stage_one_of
from ....pipelines.hybrid.signal import MAPS
from ....tasks.correct_bias import DEFAULT_MODEL as BIAS_MODEL
from ...evaluation.hybrid import glands_report, scored, with_threshold
from ...loop import Batch, TrainingSpec, fit
from ...plan import Plan, TorchModel
from ...run_setup import About, Setup
from .cohort import LabelledGland, MappedGland, lesion_rows, real_glands
from .stage_one import stage_one_plan

ABOUT = About(
    thresholds=(
        "Its threshold is the one that best parts the validation patients with and without cancer (Youden's index), "
        "or 0.5 where they are not of both kinds."
    ),
)
_BATCH = 48
_FOLDS = 5
_WIDTH = 16
_STAGE_ONE = "stage-one"
AnyGland = TypeVar("AnyGland", MappedGland, LabelledGland)


def hbr_card(setup: Setup, routine: bool) -> ModelCard:
    setup.allow(without=("stage-one", "added-fields", "neighbours", "narrowing", "folds"))
    return ModelCard(
        name="",
        description=f"HBR-Net-18: cancer probability from {'T2, ADC and high b' if routine else 'six tissue maps'}",
        task="classification",
        organ="prostate",
        pipeline="hbr-patches",
        inputs=list(SEQUENCES if routine else MAPS),
        labels=["cancer"],
        preprocessing={
            "pixel_mm": 1.5,
            "patch_pixels": 11,
            "stride": 2,
            "slices": 1 if "neighbours" in setup.without else 3,
            "stage_one": "" if "stage-one" in setup.without else BIAS_MODEL if routine else _STAGE_ONE,
            "relative": routine,
        },
        threshold=0.5,
        plausibility={"min_ml": 0.5},
    )


def patch_training_spec(draw: Any, example: np.ndarray, width: int, validate: Any = None) -> TrainingSpec:
    """`draw` gives patches and labels for a generator; `example` sets the scale of each channel."""

    def batch(random: Generator) -> Batch:
        patches, labels = draw(random)
        turned = np.rot90(np.flip(patches, 4) if random.random() < 0.5 else patches, int(random.integers(4)), (3, 4))
        gain = np.exp(random.normal(0, 0.03, (len(patches), 1, patches.shape[2], 1, 1)))
        return torch.from_numpy((turned * gain).astype(np.float32)), torch.tensor(labels, dtype=torch.float32)

    pixels = torch.from_numpy(example)
    network = HbrNet(pixels.mean((0, 1, 3, 4)), pixels.std((0, 1, 3, 4)) + 1e-6, example.shape[1], width)
    return TrainingSpec(network, batch, focal_loss, 5e-4, validate)


def _training_spec(
    training: list[LabelledGland], validation: list[LabelledGland], card: ModelCard, width: int
) -> TrainingSpec:
    settings = card.settings(Settings)

    def spots(glands: list[LabelledGland], cancer: bool) -> list[tuple[LabelledGland, np.ndarray]]:
        found = [(labelled, np.argwhere(labelled.gland.mask & (labelled.lesions == cancer))) for labelled in glands]
        return [pair for pair in found if len(pair[1])]

    def sampler(glands: list[LabelledGland], count: int) -> Any:
        kinds = [spots(glands, False), spots(glands, True)]
        # A third are cancer: enough to learn from, without calling every doubtful patch positive.
        labels = [int(at % 3 == 0) for at in range(count)]

        def draw(random: Generator) -> tuple[np.ndarray, list[int]]:
            chosen = [kinds[label][random.integers(len(kinds[label]))] for label in labels]
            return np.concatenate(
                [cut_patches(labelled.gland.channels, random.choice(where, 1), settings) for labelled, where in chosen]
            ), labels

        return draw if all(kinds) else None

    if (draw := sampler(training, _BATCH)) is None:
        raise InputError(
            "The training patients, and those of every fold, need lesions inside the gland. Give more patients."
        )
    held_out = sampler(validation, 600)

    def validate(network: nn.Module) -> float:
        patches, labels = held_out(np.random.default_rng(0))
        return auc(np.array(labels, bool), patch_probabilities(patches, TorchModel(network, card)))

    example = sampler(training, 600)(np.random.default_rng(0))[0]
    return patch_training_spec(draw, example, width, validate if held_out else None)


def _with_stage_two(outline: Plan, mapped: list[MappedGland], order: list[str], setup: Setup, staged: Path) -> Plan:
    card = outline.card
    width = PUBLISHED_WIDTH if "narrowing" in setup.without else _WIDTH
    stage_one = stage_one_of(Entry(staged, card))
    glands = [maps.prepared(card.settings(Settings), stage_one) for maps in mapped]

    def cross_validate(steps: int, folder: Path, run: str, progress: Progress) -> dict[str, Any]:
        results = []
        for fold in range(_FOLDS):
            torch.manual_seed(setup.seed)
            apart = set(order[fold::_FOLDS])
            inner = setup.validation_patients(set(order) - apart)
            training = [labelled for labelled in glands if labelled.patient not in apart | inner]
            tuning = [labelled for labelled in glands if labelled.patient in inner]
            testing = [labelled for labelled in glands if labelled.patient in apart]
            spec = _training_spec(training, [], card, width)
            share = part_of(progress, fold / _FOLDS, (fold + 1) / _FOLDS)
            network = fit(spec, steps, setup.seed, folder / f"fold-{fold}.pt", run, share)[0]
            tuned = with_threshold(TorchModel(network, card), tuning)
            results += [scored(labelled, TorchModel(network, tuned)) for labelled in testing]
        return glands_report(results, card, f"{len(order)} patients in five-fold cross-validation")

    training, validation = _sides(glands, outline.validation)
    return replace(
        outline,
        spec=_training_spec(training, validation, card, width),
        finish=lambda network, planned: with_threshold(TorchModel(network, planned), validation),
        cross_validate=None if "folds" in setup.without else cross_validate,
    )


def _sides(glands: list[AnyGland], held_out: Collection[str]) -> list[list[AnyGland]]:
    return [[labelled for labelled in glands if (labelled.patient in held_out) == side] for side in (False, True)]


def hbr_plan(mapped: list[MappedGland], card: ModelCard, setup: Setup, named_validation: set[str]) -> Plan:
    ill = {maps.patient for maps in mapped if maps.lesions.array.any()}
    shuffled = np.random.default_rng(setup.seed).permutation(sorted({maps.patient for maps in mapped}))
    order = sorted(shuffled.tolist(), key=ill.__contains__)
    if len(order) < _FOLDS and "folds" not in setup.without:
        raise InputError(
            f"Five folds need at least five patients, not {len(order)}. Give more, or pass --without folds."
        )
    held_out = named_validation or setup.validation_patients(order)
    parts = {}
    if card.settings(Settings).stage_one == _STAGE_ONE:
        training, validation = _sides(mapped, held_out)
        parts[_STAGE_ONE] = stage_one_plan(training, validation, as_published="added-fields" in setup.without)
    details = {"without": list(setup.without)}
    outline = Plan(None, card, sorted(set(order) - held_out), {0: "patches"}, held_out, parts, details=details)
    return replace(outline, after_parts=partial(_with_stage_two, outline, mapped, order, setup))


def plan(setup: Setup) -> Plan:
    rows = [row for row in lesion_rows(setup.data) if row.split in ("train", "val", "")]
    if not rows:
        raise InputError(f"{private(setup.data)} has no rows with split train.")
    card = hbr_card(setup, routine="maps" not in rows[0].cells)
    glands = list(real_glands(rows, card.settings(Settings)))
    return hbr_plan(glands, card, setup, {row.person for row in rows if row.split == "val"})
