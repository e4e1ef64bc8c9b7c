"""The pancreas on whole slices, helped by crops from other patients and by slices that hold none."""

import io
import re
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor, nn

from ...cohort.slices import CtSlice, by_patient, read_slices
from ...core.errors import InputError
from ...imaging.fingerprint import fingerprint
from ...imaging.intensity import window
from ...imaging.reading import read_volume
from ...imaging.resample import resize
from ...imaging.volume import Box, bounding_box, to_axial
from ...measure.overlap import dice
from ...models.card import ITSELF, ModelCard
from ...networks.slice_unet import SliceUNet
from ...pipelines.pancreas_organ import Settings, slice_probability
from .. import augment
from ..loop import Batch, Lesson
from ..losses import parts_and_whole_loss
from ..plan import Plan, TorchModel
from ..run_setup import RESNET_START, About, Setup
from ..scans import Scan, list_scans

CARD = ModelCard(
    name="",
    description="The pancreas on contrast-enhanced CT",
    task="segmentation",
    organ="pancreas",
    pipeline="slice-search",
    inputs=["contrast-enhanced abdominal CT"],
    labels=["background", "pancreas"],
    preprocessing={"hu_window": [0, 255], "pixel_mm": 1.2, "slice_mm": 2.5},
    threshold=0.4,
    plausibility={
        "min_ml": 25,
        "max_ml": 400,
        "max_height_mm": 150,
        "min_confidence": 0.7,
        "min_mean_hu": 25,
        "min_trunk_mm": 200,
    },
    cascade=[ITSELF, "pancreas-tumor"],
)
SETTINGS = CARD.settings(Settings)
_SHAPE, _BATCH = (128, 144), 14
_FAT_HU = -90


def _free_slices(description: str) -> list[CtSlice]:
    """`SCAN@0-4,34-78` names slices, counted from the feet, that hold no pancreas."""
    source, _, ranges = description.rpartition("@")
    if not re.fullmatch(r"\d+-\d+(,\d+-\d+)*", ranges):
        raise InputError(
            f"{description} is neither a table of crops nor a scan with slice ranges, as in SCAN@0-4,34-78."
        )
    scan = to_axial(read_volume(source, "CT"))
    bounds = [tuple(map(int, part.split("-"))) for part in ranges.split(",")]
    slices = []
    for hu in np.concatenate([scan.array[first : last + 1] for first, last in bounds]):
        # The slices with a pancreas are JPEG pictures; the lack of its artefacts must not mean "no pancreas".
        packed = io.BytesIO()
        Image.fromarray(hu.clip(0, 255).astype(np.uint8)).save(packed, "JPEG")
        pixels = np.asarray(Image.open(packed), np.float32)
        slices.append(CtSlice(Path(source).name, pixels, np.zeros(hu.shape, np.uint8), scan.grid.spacing[2]))
    return slices


def _scans(setup: Setup, organ: str) -> list[Scan]:
    scans = list_scans(setup.cohort or setup.data, organ)
    for extra in setup.also:
        if Path(extra).is_file():
            scans += list_scans(Path(extra), organ)
        else:
            path = Path(extra.rpartition("@")[0])
            scans.append(Scan(path.name, "train", path, partial(_fingerprint_of, path)))
    return scans


def _fingerprint_of(path: Path) -> str:
    return fingerprint(read_volume(path, "CT"))


ABOUT = About(
    pretrained=RESNET_START,
    limits=(
        "For contrast-enhanced CT. It sees nothing below 0 HU, so it declines a fatty pancreas.",
        "It can run into the duodenum and other bowel that touches the gland.",
    ),
    scans=_scans,
)


def _outline(mask: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Shape and size as a vector, in which near means alike."""
    return np.concatenate([resize(mask, (8, 8)).ravel(), 6 * np.log(np.array(mask.shape) * pixel_mm)])


class Grafts:
    """Lays another patient's pancreas, often with a tumor, where a slice's own had much the same outline."""

    def __init__(self, crops: list[CtSlice]) -> None:
        self._crops = [(crop, crop.labels > 0) for crop in crops if crop.labels is not None]
        self._outlines = np.array([_outline(mask, crop.pixel_mm) for crop, mask in self._crops])

    def __bool__(self) -> bool:
        return bool(self._crops)

    def lay(self, random: Generator, hu: np.ndarray, mask: np.ndarray, box: Box, pixel_mm: float) -> None:
        distances = np.square(self._outlines - _outline(mask[box], pixel_mm)).sum(1)
        crop, crop_mask = self._crops[random.choice(np.argsort(distances)[:40])]
        shape = mask[box].shape
        ramps = [np.minimum(np.minimum(np.arange(size), np.arange(size)[::-1]) / 4 + 0.25, 1) for size in shape]
        donor, healthy = resize(crop.hu, shape).clip(0), crop.hu[crop.labels == 1]
        if healthy.size > 20:
            donor *= np.clip(hu[mask > 0].mean() / max(healthy.mean(), 20), 0.6, 1.6) ** random.random()
        hu[box] += np.outer(*ramps) * (donor - hu[box])
        mask[box] = resize(crop_mask, shape)


def _other_protocol(random: Generator, hu: Tensor, mask: Tensor) -> Tensor:
    """Other contrast phases, fatty glands, and other resolutions."""
    if random.random() < 0.3:
        lobules = augment.smooth_noise(random, 1, int(random.integers(40, 80)), _SHAPE) * random.uniform(0, 22)
        hu = hu + augment.blur(mask, 0.8) * (lobules + random.uniform(-40, 25))
    if random.random() < 0.5:
        # Muscle, at about 50 HU, hardly enhances; what is brighter holds contrast agent.
        knee, uptake = random.uniform(35, 60), augment.log_uniform(random, 0.25, 1.8)
        hu = torch.where((hu > knee) & (hu < 245), knee + (hu - knee) * uptake, hu)
    if random.random() < 0.4:
        hu = 200 * augment.bend_contrast(random, hu.clamp_min(0) / 200, 0.25)
    hu = hu * augment.log_uniform(random, 0.8, 1.3) * torch.exp(0.1 * augment.smooth_noise(random, 1, 4, _SHAPE))
    # A scanner blurs before the window clips, so fat eats into the edges.
    hu = torch.where(hu < 4, _FAT_HU * random.random(), hu + random.normal(0, 7))
    return augment.add_noise(random, augment.change_sharpness(random, hu, 1.3), 16)


def _patch(random: Generator, source: CtSlice, grafts: Grafts) -> tuple[Tensor, Tensor]:
    assert source.labels is not None
    hu, mask = source.hu.astype(np.float32), (source.labels > 0).astype(np.float32)
    box = bounding_box(mask)
    if box and grafts and random.random() < 0.35:
        grafts.lay(random, hu, mask, box, source.pixel_mm)
    if box and random.random() < 0.85:
        centre = np.array([(part.start + part.stop) / 2 for part in box]) + random.normal(0, 24 / source.pixel_mm, 2)
    else:
        centre = 4.0 * random.choice(np.argwhere(hu[::4, ::4] >= min(30, hu[::4, ::4].max())))
    zoom = SETTINGS.pixel_mm / source.pixel_mm * augment.log_uniform(random, 0.75, 1.35)
    offsets = augment.warp(random, _SHAPE, 25, 6.0, mirror=False, stretch=1.3)
    positions = offsets * zoom + torch.tensor(centre).view(2, 1, 1)
    pixels, wanted = augment.sample(torch.from_numpy(np.stack([hu, mask])), positions).split(1)
    return torch.from_numpy(window(_other_protocol(random, pixels, wanted).numpy(), *SETTINGS.hu_window)), wanted > 0.5


def _mean_dice(network: nn.Module, slices: list[CtSlice]) -> float:
    model, scores = TorchModel(network, CARD), []
    for group in by_patient(slices).values():
        some = group[:: max(1, len(group) // 3)]
        predicted = [slice_probability(one.hu, one.pixel_mm, model) > CARD.threshold for one in some]
        scores.append(
            dice(np.concatenate(predicted, None), np.concatenate([one.labels for one in some], None) > 0) or 0
        )
    return float(np.mean(scores))


def plan(setup: Setup) -> Plan:
    setup.allow(also=True)
    slices = read_slices(setup.cohort or setup.data, "train", crops=False)
    held_out = setup.validation_patients(one.patient for one in slices)
    training = [one for one in slices if one.patient not in held_out]
    validation = [one for one in slices if one.patient in held_out]
    tables = [Path(extra) for extra in setup.also if Path(extra).is_file()]
    free = [one for extra in setup.also if not Path(extra).is_file() for one in _free_slices(extra)]
    crops = [one for table in tables for one in read_slices(table, "train", crops=True) if one.labels is not None]
    crops = [one for one in crops if one.patient not in held_out]
    grafts, patients = Grafts(crops), list(by_patient(training).values())

    def batch(random: Generator) -> Batch:
        groups = [patients[index] for index in random.integers(len(patients), size=_BATCH - bool(free))]
        sources = [group[random.integers(len(group))] for group in (*groups, free) if group]
        return tuple(torch.stack(part) for part in zip(*(_patch(random, one, grafts) for one in sources), strict=True))

    network = SliceUNet(len(CARD.labels), across_slices=False)
    if setup.pretrained:
        network.encoder.load_pretrained()
    validate = (lambda trained: _mean_dice(trained, validation)) if validation else None
    return Plan(
        Lesson(network, batch, parts_and_whole_loss, 1.5e-3, validate),
        CARD,
        sorted({one.patient for one in (*training, *crops, *free)}),
        {0: "stacks", 1: "slices", 2: "height", 3: "width"},
        held_out,
        details={"slices": len(training), "crops": len(crops), "pancreas_free_slices": len(free)},
    )
