"""One network that both locates the gland in a wide view and outlines its zones in a close one."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from ..cohort.labelled import read_labelled
from ..core.errors import NoConfidentResult
from ..imaging.intensity import standardise
from ..imaging.resample import Lattice
from ..imaging.volume import Volume, bounding_box
from ..models.card import ModelCard
from ..networks.slice_unet import SliceUNet
from ..pipelines.masks import dice
from ..pipelines.prostate_zones import Settings, segment_prostate
from . import augment
from .loop import Batch, Lesson
from .losses import parts_and_whole_loss
from .recipe import Options, Plan, TorchModel, validation_patients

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
SETTINGS = CARD.settings(Settings)
_STACKS, _SLICES, _PIXEL_MM = 3, 8, 0.6
_SHAPE = (SETTINGS.refine_pixels, SETTINGS.refine_pixels)


@dataclass(frozen=True)
class Example:
    image: Tensor
    """Pixels of _PIXEL_MM, scaled so that bright fat is about 1."""
    soft: Tensor
    """The same, smoothed for sampling at the locating scale."""
    zones: Tensor
    centre: np.ndarray
    size: np.ndarray


def _example(scan: Volume, labels: np.ndarray) -> Example:
    spacing, shape = scan.grid.spacing, np.array(labels.shape)
    slice_mm = spacing[0] if spacing[0] >= 0.7 * SETTINGS.slice_mm else SETTINGS.slice_mm
    step = np.array([slice_mm, _PIXEL_MM, _PIXEL_MM]) / spacing
    lattice = Lattice.around((shape - 1) / 2, step, tuple(int(size) for size in np.maximum(shape / step, 1).round()))
    image = lattice.sample(scan.array - min(np.percentile(scan.array, 5), 0)).clip(0)
    pixels = torch.from_numpy(image / np.percentile(image[image > 0], 98)).float().contiguous()
    zones = np.stack([lattice.sample(labels == value) for value in (1, 2)])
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
    zones = augment.sample(_slices_at(example.zones, slices).flatten(0, 1), positions).view(2, _SLICES, *_SHAPE)
    scanned = image > 0
    if locating and _shows_mirrored_gland(positions, example):
        scanned &= augment.sample(torch.ones_like(source[:1]), positions) > 0.5
    if random.random() < (0.45 if locating else 0.2):
        for axis in (0, 1):
            low, high = example.size[1 + axis] * _PIXEL_MM / 2 + random.uniform(2, 50 if locating else 25, 2)
            scanned &= (from_gland_mm[axis] > -low) & (from_gland_mm[axis] < high)
    image = _other_scanner(random, image, zones, from_gland_mm, example.size[1] * _PIXEL_MM) * scanned
    pixels = torch.from_numpy(standardise(image.numpy())) * random.uniform(0.85, 1.15) + random.normal(0, 0.1)
    return pixels, (zones.sum(0) > 0.5) * (1 + (zones[1] > zones[0]))


def _shows_mirrored_gland(positions: Tensor, example: Example) -> bool:
    low, high = example.centre[1:] - example.size[1:] / 2, example.centre[1:] + example.size[1:] / 2
    reached = positions.flatten(1).numpy()
    return bool((reached.min(1) < -low).any() or (reached.max(1) > 2 * np.array(example.image.shape[1:]) - high).any())


def _mean_dice(network: nn.Module, cases: list[tuple[Volume, np.ndarray]]) -> float:
    scores = []
    model = TorchModel(
        network, replace(CARD, plausibility=CARD.plausibility | {"min_confidence": 0, "min_agreement": 0})
    )
    for scan, labels in cases:
        predicted = np.zeros_like(labels)
        try:
            found = segment_prostate(scan, model, CARD.threshold)
            predicted[found.box] = found.labels
        except NoConfidentResult:
            pass
        scores.append(dice(predicted > 0, labels > 0))
    return float(np.mean(scores))


def plan(options: Options) -> Plan:
    options.allow()
    cohort = options.cases()
    cases = cohort.rows("train")
    held_out = validation_patients((case.person for case in cases), options)
    training = [case for case in cases if case.person not in held_out]
    examples = [_example(*read_labelled(case, cohort, "prostate")) for case in training]
    validation = [read_labelled(case, cohort, "prostate") for case in cases if case.person in held_out]

    def batch(random: Generator) -> Batch:
        chosen = random.choice(len(examples), _STACKS, replace=len(examples) < _STACKS)
        stacks = [_stack(random, examples[at], order == 0 and random.random() < 0.8) for order, at in enumerate(chosen)]
        return tuple(torch.stack(part) for part in zip(*stacks, strict=True))

    network = SliceUNet(len(CARD.labels), across_slices=True)
    if options.pretrained:
        network.encoder.load_pretrained()
    validate = (lambda trained: _mean_dice(trained, validation)) if validation else None
    lesson = Lesson(network, batch, parts_and_whole_loss, 1.5e-3, validate)
    return Plan(
        lesson, CARD, sorted({case.person for case in training}), {0: "stacks", 1: "slices", 2: "height", 3: "width"}
    )
