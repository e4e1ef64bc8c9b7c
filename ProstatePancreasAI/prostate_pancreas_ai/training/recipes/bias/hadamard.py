"""The Hadamard U-Net for T2 scans. It learns N4's field plus an added one, and the slope across the gland."""

from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from ....models.card import ModelCard
from ....networks.hadamard import HadamardUNet
from ....pipelines.hadamard import Settings
from ...loop import Batch, TrainingSpec
from ...plan import Plan
from ...run_setup import About, Setup, people
from .examples import SLICES_PER_VIEW, Example, read_example, view
from .losses import Answer, field_loss, gland_loss, published_loss

CARD = ModelCard(
    name="",
    description="Probabilistic Hadamard U-Net: the bias field of an axial prostate MRI",
    task="bias",
    organ="prostate",
    pipeline="hadamard-field",
    inputs=["axial T2 MRI"],
    labels=["log_field", "log_field_deviation"],
    preprocessing={"pixels": 128, "across_slices_mm": 6.0, "logarithmic": True, "trend_degree": 4},
    threshold=0.0,
)
ABOUT = About(
    data="{data}, with N4's field and the slope across the gland as teachers, and simulated fields added.",
    limits=(
        "For axial prostate MRI; measured on T2 alone.",
        "Like N4, it also flattens large bright or dark anatomy, such as a full bladder.",
        "It may take a dark part of the gland for a field, and so lowers the zones' contrast a little.",
        "The uncertainty is the spread of the latent, not a calibrated error.",
    ),
    thresholds="It has no threshold.",
)
_PUBLISHED = {"pixels": 256, "across_slices_mm": 6.0, "logarithmic": False}
_SCANS = 4
_WIDTH = 8
_CONTEXT = (16, 32, 48, 64)
_ROOM_TO_ZOOM = 1.25
_GLAND_WEIGHT = 0.7
_VALIDATION_VIEWS = 24


def _share_found(network: nn.Module, batch: Batch) -> float:
    inputs, wanted, tissue, *_ = batch
    with torch.no_grad():
        found = network(inputs.to(next(network.parameters()).device))[0].cpu()
    left = ((wanted - found).square() * tissue).sum() + 1e-6
    whole = (wanted.square() * tissue).sum() + 1e-6
    return 1 - float((left / whole).sqrt())


def plan(setup: Setup) -> Plan:
    setup.allow(also=True, without=("our-changes",))
    as_published = "our-changes" in setup.without
    training, held_out = setup.training_and_validation(masks=False)
    card = replace(CARD, preprocessing=_PUBLISHED) if as_published else CARD
    settings = card.settings(Settings)
    stored_pixels = round(_ROOM_TO_ZOOM * settings.pixels)
    examples = [read_example(member, setup, stored_pixels) for member in training]
    validation = [read_example(member, setup, stored_pixels) for member in held_out]
    if as_published:
        network = HadamardUNet(settings.pixels, channels=1, pointwise=False)
    else:
        network = HadamardUNet(settings.pixels, width=_WIDTH, context=_CONTEXT)

    def batch(random: Generator, source: list[Example], count: int) -> Batch:
        views = [view(random, source[at], settings, as_published) for at in random.integers(len(source), size=count)]
        return tuple(torch.cat(part) for part in zip(*views, strict=True))

    def loss(answer: Answer, wanted: Tensor, tissue: Tensor, image: Tensor, slope: Tensor, gland: Tensor) -> Tensor:
        if as_published:
            return published_loss(network, answer, wanted, tissue, image)
        in_gland = gland_loss(network, answer, slope, gland, SLICES_PER_VIEW)
        return field_loss(network, answer, wanted, tissue, image) + _GLAND_WEIGHT * in_gland

    def validate(trained: nn.Module) -> float:
        return _share_found(trained, batch(np.random.default_rng(0), validation, _VALIDATION_VIEWS))

    spec = TrainingSpec(
        network,
        lambda random: batch(random, examples, _SCANS),
        loss,
        5e-3,
        validate if validation else None,
        weight_decay=0.0,
    )
    details = {"without": list(setup.without)}
    return Plan(spec, card, people(training), {0: "slices"}, people(held_out), details=details, quantise=False)
