"""HBR-Net-18's first stage: a small Hadamard U-Net that learns on the tissue maps themselves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from ....imaging.resample import resize
from ....imaging.volume import Volume, bounding_box
from ....models.card import ModelCard
from ....networks.hadamard import FIELD_PIXELS, HadamardUNet
from ....pipelines.hadamard import hadamard_log_field, network_input, prominence, tissue_mask
from ....pipelines.n4 import N4Settings, n4_log_field
from ...loop import Batch, TrainingSpec
from ...plan import Plan, TorchModel
from ..bias import hadamard as hadamard_bias
from ..bias.losses import field_loss, published_loss
from ..bias.synthetic_fields import random_log_field
from .cohort import MappedGland

CARD = replace(
    hadamard_bias.CARD,
    description="A probabilistic Hadamard U-Net that estimates the bias field of a tissue map",
    inputs=["one tissue map"],
    preprocessing={"pixels": FIELD_PIXELS, "across_slices_mm": 10.0},
)
_STEPS = 1500
_MAPS_PER_STEP = 12
_SLICES_PER_MAP = 2
_WAVES = 6
_MOST_DEVIATION = 0.25
_SHARE_WITHOUT_FIELD = 0.25
_PROMINENCE_MARGIN = 1.1


def _small(volume: Volume) -> np.ndarray:
    """As the pipeline shows it to the network."""
    values = volume.array[bounding_box(volume.array > 0) or ()].clip(0)
    return resize(values, (len(values), FIELD_PIXELS, FIELD_PIXELS))


def _with_added_field(random: Generator, maps: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    values = maps[random.integers(len(maps))]
    deviation = 0.0 if random.random() < _SHARE_WITHOUT_FIELD else random.uniform(0, _MOST_DEVIATION)
    field = random_log_field(random, values.shape, deviation)
    return values * np.exp(field), field


def _with_n4_field(volume: Volume) -> tuple[np.ndarray, np.ndarray]:
    values = _small(volume)
    spacing = volume.grid.spacing * volume.grid.shape / values.shape
    return values, n4_log_field(values, tissue_mask(values), spacing, N4Settings())


def _slices(random: Generator, values: np.ndarray, field: np.ndarray, logarithmic: bool) -> list[Tensor]:
    """The input, the wanted field, where it counts, and the map."""
    tissue = tissue_mask(values)
    weights = tissue / max(tissue.sum(), 1)
    level = np.exp((np.log(np.where(tissue, values, 1)) * weights).sum())
    parts = network_input(values, logarithmic), field - (field * weights).sum(), tissue, values / level
    chosen = random.integers(len(values), size=_SLICES_PER_MAP)
    step = random.choice([1, -1])
    return [torch.from_numpy(part[chosen][..., ::step].astype(np.float32)) for part in parts]


def _sparing(glands: Sequence[MappedGland], network: nn.Module, card: ModelCard) -> ModelCard:
    """A field must stand out more than any that the network sees in maps known to have none."""
    seen = [0.0]
    model = TorchModel(network, card)
    for volume in (volume for mapped in glands for volume in mapped.without_fields):
        field = hadamard_log_field(volume.array, volume.grid.spacing[0], model)[0]
        seen.append(prominence(volume.array, field))
    return replace(card, preprocessing=card.preprocessing | {"least_prominence": _PROMINENCE_MARGIN * max(seen)})


def stage_one_plan(training: Sequence[MappedGland], validation: Sequence[MappedGland], as_published: bool) -> Plan:
    """It learns to find fields that are added to the maps. As published, it learns N4's field for them."""
    by_patient = {mapped.patient: mapped for mapped in training}
    if as_published:
        taught = [_with_n4_field(volume) for mapped in by_patient.values() for volume in mapped.volumes]
        network = HadamardUNet(FIELD_PIXELS, channels=1, pointwise=False)
    else:
        maps = [_small(volume) for mapped in training for volume in mapped.without_fields or mapped.volumes]
        network = HadamardUNet(FIELD_PIXELS, _WAVES)

    def draw(random: Generator) -> list[Tensor]:
        pair = taught[random.integers(len(taught))] if as_published else _with_added_field(random, maps)
        return _slices(random, *pair, logarithmic=not as_published)

    def batch(random: Generator) -> Batch:
        return tuple(map(torch.cat, zip(*(draw(random) for _ in range(_MAPS_PER_STEP)), strict=True)))

    return Plan(
        TrainingSpec(network, batch, partial(published_loss if as_published else field_loss, network), 5e-3, None, 0.0),
        replace(CARD, preprocessing=CARD.preprocessing | {"logarithmic": not as_published}),
        sorted(by_patient),
        {0: "slices"},
        {mapped.patient for mapped in validation},
        finish=None if as_published else partial(_sparing, [*training, *validation]),
        steps=_STEPS,
        quantise=False,
    )
