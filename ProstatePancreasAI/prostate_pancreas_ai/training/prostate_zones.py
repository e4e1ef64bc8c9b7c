"""One network that both locates the gland in a wide view and outlines its zones in a close one."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..cohort.labelled import Labelled, read_case
from ..core.errors import NoConfidentResult
from ..core.structures import ORGANS
from ..imaging.intensity import standardise
from ..imaging.resample import Lattice
from ..imaging.volume import Volume, bounding_box
from ..models.card import ModelCard
from ..networks.slice_unet import SliceUNet
from ..pipelines.base import Pipeline, Request
from ..pipelines.prostate_zones import Settings
from ..pipelines.registry import open_pipeline
from . import augment
from .loop import Batch, Lesson
from .losses import ANY_PART, parts_and_whole_loss
from .plan import Plan
from .run_setup import RESNET_START, About, Setup, people
from .validation import LabelledExam, threshold_chooser, validator

CARD = ModelCard(
    name="",
    description="Peripheral zone and central gland on axial T2 MRI",
    task="segmentation",
    organ="prostate",
    pipeline="locate-then-refine",
    inputs=["axial T2 MRI"],
    labels=["background", "peripheral_zone", "central_gland"],
    preprocessing={
        "slice_mm": 3.3,
        "locate_mm": 1.5,
        "refine_pixels": 128,
        "refine_margin": 1.7,
        "peripheral_weight": 2.5,
    },
    threshold=0.5,
    plausibility={"min_ml": 5, "max_ml": 600, "min_confidence": 0.8, "min_agreement": 0.65},
)
GLAND_CARD = replace(CARD, description="The whole prostate on axial T2 MRI", labels=["background", "gland"])
ABOUT = About(
    pretrained=RESNET_START,
    limits=(
        "Axial T2 only. Never measured after treatment.",
        "The apex, the base and a thin peripheral zone are the least reliable.",
    ),
)
SETTINGS = CARD.settings(Settings)
_STACKS, _SLICES, _PIXEL_MM = 3, 8, 0.6
_SURE_OF_ZONE = 0.8
_SHAPE = (SETTINGS.refine_pixels, SETTINGS.refine_pixels)


@dataclass(frozen=True)
class Example:
    image: Tensor
    """Pixels of _PIXEL_MM, scaled so that bright fat is about 1."""
    soft: Tensor
    """The same, smoothed for sampling at the locating scale."""
    zones: Tensor
    """The peripheral zone, the central gland and, if there is any, gland of unknown zone."""
    centre: np.ndarray
    size: np.ndarray


def _zones(labelled: Labelled, earlier: Pipeline | None) -> list[np.ndarray]:
    """A whole-gland mask says nothing of the zones, and hundreds of steps without a word on them would wear them away.

    So inside such a mask, the model that is being fine-tuned keeps the zone wherever it was sure of it.
    """
    if labelled.parts:
        return list(labelled.parts.values())
    zones = [np.zeros_like(labelled.whole) for _ in ORGANS["prostate"].parts]
    if earlier:
        with suppress(NoConfidentResult):
            answer = earlier.predict(Request([labelled.scan]))
            for zone, name in zip(zones, ORGANS["prostate"].parts, strict=True):
                zone[answer.box] = labelled.whole[answer.box] & (answer.probabilities[name] > _SURE_OF_ZONE)
    return [*zones, labelled.whole & ~zones[0] & ~zones[1]]


def _example(scan: Volume, masks: list[np.ndarray]) -> Example:
    spacing, shape = scan.grid.spacing, np.array(scan.array.shape)
    slice_mm = spacing[0] if spacing[0] >= 0.7 * SETTINGS.slice_mm else SETTINGS.slice_mm
    step = np.array([slice_mm, _PIXEL_MM, _PIXEL_MM]) / spacing
    lattice = Lattice.around((shape - 1) / 2, step, tuple(int(size) for size in np.maximum(shape / step, 1).round()))
    image = lattice.sample(scan.array - min(np.percentile(scan.array, 5), 0)).clip(0)
    pixels = torch.from_numpy(image / np.percentile(image[image > 0], 98)).float().contiguous()
    zones = np.stack([lattice.sample(mask) for mask in masks])
    box = bounding_box(zones.sum(0) > 0.5) or tuple(slice(0, size) for size in image.shape)
    centre, size = Lattice(np.zeros(3), np.ones(3), image.shape).extent(box)
    return Example(
        pixels.half(), augment.blur(pixels, 0.9).half(), torch.from_numpy(zones).half().contiguous(), centre, size
    )


def _choose_slices(random: Generator, example: Example) -> np.ndarray:
    count = len(example.image)
    stride = random.choice([1.0, random.uniform(0.75, 1.5)], p=[0.7, 0.3])
    middle = example.centre[0] + random.uniform(-1, 1) * (example.size[0] / 2 + 2)
    first = np.clip(middle - stride * (_SLICES - 1) / 2, 0, max(count - 1 - stride * (_SLICES - 1), 0))
    positions = np.minimum(first + stride * np.arange(_SLICES), count - 1)
    # Positions between slices show the apex and base as another scan of the same man would.
    return positions if random.random() < 0.4 else positions.round()


def _slices_at(volume: Tensor, positions: np.ndarray) -> Tensor:
    below = positions.astype(int)
    if (below == positions).all():
        return volume[..., below, :, :]
    share = torch.tensor(positions - below, dtype=torch.float32).view(-1, 1, 1)
    return torch.lerp(
        volume[..., below, :, :].float(), volume[..., np.ceil(positions).astype(int), :, :].float(), share
    )


def _other_scanner(random: Generator, image: Tensor, zones: Tensor, from_gland_mm: Tensor, depth_mm: float) -> Tensor:
    """Other tissue contrast, coils and sharpness."""
    if random.random() < 0.5:
        # The peripheral zone is dark in many older men and in cancer.
        patchy = 0.2 * augment.smooth_noise(random, 1, 8, _SHAPE) + random.uniform(-0.45, 0.25)
        image = image * torch.exp(augment.blur(zones[0] * patchy + zones[1] * random.uniform(-0.2, 0.25), 1.0))
    if random.random() < 0.25:
        # Fat is darker against the gland at other field strengths and echo times.
        outside = 1 - augment.blur(zones.sum(0), 1.0)
        image = image - outside * random.uniform(0.2, 0.9) * (image - random.uniform(0.3, 0.6)).clamp_min(0)
    if random.random() < 0.7:
        image = augment.bend_contrast(random, image, 0.35) ** augment.log_uniform(random, 0.7, 1.45)
    field = random.uniform(0, 0.3) * augment.smooth_noise(random, 1, 3, _SHAPE)
    image = image * torch.exp(field + torch.from_numpy(random.normal(0, 0.04, (_SLICES, 1, 1))).float())
    if random.random() < 0.2:
        # An endorectal coil: a dark balloon behind the gland, and signal that falls steeply away from it.
        radius = random.uniform(12, 22)
        distance = torch.hypot(from_gland_mm[0] - depth_mm / 2 - radius - 2, from_gland_mm[1])
        if random.random() < 0.6:
            image = image * (1 - 0.95 * torch.sigmoid(2 * (radius - distance)) * (1 - zones.sum(0)))
        image = image * (
            1 + random.uniform(1, 5) * torch.exp(-(distance - radius).clamp_min(0) / random.uniform(10, 30))
        )
    return augment.add_noise(random, augment.change_sharpness(random, image, 1.3), 0.08).abs()


def _stack(random: Generator, example: Example, locating: bool) -> tuple[Tensor, Tensor]:
    gland_mm = example.size[1:].max() * _PIXEL_MM
    if locating:
        pixel_mm, shift = SETTINGS.locate_mm * augment.log_uniform(random, 0.75, 1.3), random.normal(0, 22, 2)
    else:
        pixel_mm = SETTINGS.window_mm(gland_mm) / _SHAPE[0] * augment.log_uniform(random, 0.8, 1.3)
        # Some close views miss the gland, as they do when locating goes wrong.
        shift = random.normal(0, 6 if random.random() < 0.92 else 70, 2)
    offsets = augment.warp(random, _SHAPE, 30, 2.0 if locating else 4.0, mirror=True, stretch=1.3)
    from_gland_mm = (offsets + torch.tensor(shift, dtype=torch.float32).view(2, 1, 1)) * pixel_mm
    positions = from_gland_mm / _PIXEL_MM + torch.tensor(example.centre[1:]).view(2, 1, 1)
    slices = _choose_slices(random, example)
    source = _slices_at(example.soft if pixel_mm > 1.1 else example.image, slices)
    # Mirrored surroundings stand in for the hips and belly of a wide field of view.
    image = augment.sample(source, positions, padding="reflection" if locating and random.random() < 0.4 else "zeros")
    zones = augment.sample(_slices_at(example.zones, slices).flatten(0, 1), positions).view(-1, _SLICES, *_SHAPE)
    scanned = image > 0
    if locating and _shows_mirrored_gland(positions, example):
        scanned &= augment.sample(torch.ones_like(source[:1]), positions) > 0.5
    if random.random() < (0.45 if locating else 0.2):
        for axis in (0, 1):
            low, high = example.size[1 + axis] * _PIXEL_MM / 2 + random.uniform(2, 50 if locating else 25, 2)
            scanned &= (from_gland_mm[axis] > -low) & (from_gland_mm[axis] < high)
    image = _other_scanner(random, image, zones, from_gland_mm, example.size[1] * _PIXEL_MM) * scanned
    pixels = torch.from_numpy(standardise(image.numpy())) * random.uniform(0.85, 1.15) + random.normal(0, 0.1)
    labels = torch.where(zones[2:].sum(0) > zones[:2].sum(0), ANY_PART, 1 + (zones[1] > zones[0]))
    return pixels, (zones.sum(0) > 0.5) * labels


def _shows_mirrored_gland(positions: Tensor, example: Example) -> bool:
    low, high = example.centre[1:] - example.size[1:] / 2, example.centre[1:] + example.size[1:] / 2
    reached = positions.flatten(1).numpy()
    return bool((reached.min(1) < -low).any() or (reached.max(1) > 2 * np.array(example.image.shape[1:]) - high).any())


def _candidates(card: ModelCard) -> list[ModelCard]:
    weights = (1.0, 1.6, 2.5, 4.0) if card.labels == CARD.labels else (SETTINGS.peripheral_weight,)
    return [
        replace(card, threshold=threshold, preprocessing=card.preprocessing | {"peripheral_weight": weight})
        for threshold, weight in product((0.3, 0.4, 0.5, 0.6, 0.7), weights)
    ]


def plan(setup: Setup) -> Plan:
    setup.allow(also=True)
    training, held_out = setup.training_and_validation()
    knew_zones = setup.base is not None and setup.base.card.labels == CARD.labels
    earlier = open_pipeline(setup.base) if setup.base and knew_zones else None
    examples = []
    for one in training:
        labelled = read_case(one.case, one.cohort, "prostate")
        examples.append(_example(labelled.scan, _zones(labelled, earlier)))
    validation = [LabelledExam(read_case(one.case, one.cohort, "prostate")) for one in held_out]
    without_zones = sum(len(example.zones) > 2 for example in examples)
    # A network that is never shown a zone must not claim to draw one.
    card = setup.base.card if setup.base else GLAND_CARD if without_zones == len(examples) else CARD

    def batch(random: Generator) -> Batch:
        chosen = random.choice(len(examples), _STACKS, replace=len(examples) < _STACKS)
        stacks = [_stack(random, examples[at], order == 0 and random.random() < 0.8) for order, at in enumerate(chosen)]
        pixels, labels = (torch.stack(part) for part in zip(*stacks, strict=True))
        return pixels, labels if card.labels == CARD.labels else labels.clamp_max(1)

    network = SliceUNet(len(card.labels), across_slices=True)
    if setup.pretrained:
        network.encoder.load_pretrained()
    return Plan(
        Lesson(network, batch, parts_and_whole_loss, 1.5e-3, validator(card, validation)),
        card,
        people(training),
        {0: "stacks", 1: "slices", 2: "height", 3: "width"},
        people(held_out),
        tune=threshold_chooser(validation, _candidates, "the threshold and the balance between the zones"),
        details={"whole_gland_masks": without_zones} if without_zones else {},
    )
