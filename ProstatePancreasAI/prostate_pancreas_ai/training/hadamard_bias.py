"""The Hadamard U-Net learns N4's field for a clean scan plus whatever field is added, which N4 itself only
partly finds.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from ..cohort.cases import Case
from ..imaging.resample import resize
from ..imaging.volume import to_axial
from ..models.card import ModelCard
from ..networks.hadamard import HadamardUNet
from ..pipelines.hadamard import Settings, network_input, tissue_mask
from ..tasks.correct_bias import correct_bias
from . import augment
from .loop import Batch, Lesson
from .plan import Plan, TorchModel
from .run_setup import About, Setup, people
from .synthetic_bias import random_log_field

CARD = ModelCard(
    name="",
    description="Probabilistic Hadamard U-Net: the bias field of an axial prostate MRI",
    task="bias",
    organ="prostate",
    pipeline="hadamard-field",
    inputs=["axial T2 MRI"],
    labels=["log_field", "log_field_deviation"],
    preprocessing={"pixels": 256, "across_slices_mm": 6.0},
    threshold=0.0,
)
ABOUT = About(
    data="{data}, with N4's field as teacher and simulated fields added.",
    limits=(
        "For axial prostate MRI; measured on T2 alone.",
        "Like N4, it also flattens large bright or dark anatomy, such as a full bladder.",
        "The uncertainty is the spread of the latent, not a calibrated error.",
    ),
    thresholds="It has no threshold.",
)
_SIZE, _COARSE = CARD.settings(Settings).pixels, 64
_SCANS, _DRAWN = 4, 3


def _teacher(case: Case, setup: Setup) -> np.ndarray:
    """The scan and N4's log field for it. N4 is slow, so a resumed run finds its answers on disk."""

    def compute() -> np.ndarray:
        assert case.image
        result = correct_bias(case.image, series=case.series)
        corrected, field = (to_axial(one).array for one in (result.corrected, result.field))
        return np.stack([resize(one, (len(one), _SIZE, _SIZE)) for one in ((corrected * field).clip(0), np.log(field))])

    return setup.remembered(case, compute)


def _views(random: Generator, example: np.ndarray) -> tuple[Tensor, ...]:
    count = example.shape[1]
    # The intensity level comes from the whole scan, so several slices are drawn, and one is trained on.
    chosen = random.permutation((np.arange(_DRAWN) + random.random()) * count / _DRAWN).astype(int)
    zoom = random.uniform(0.75, 1.0) if random.random() < 0.4 else 1.0
    offsets = augment.warp(random, (_SIZE, _SIZE), 8, 3.0, mirror=True, stretch=1.05) * zoom
    positions = (
        offsets + (_SIZE - 1) / 2 + torch.tensor(random.uniform(-1, 1, (2, 1, 1)) * (3 + (1 - zoom) * _SIZE / 2))
    )
    image, field = augment.sample(
        torch.from_numpy(example[:, chosen]).flatten(0, 1), positions, padding="border"
    ).split(len(chosen))
    added = random_log_field(random, (count, _COARSE, _COARSE), random.uniform(0, 0.45))[chosen]
    added_fine = functional.interpolate(torch.from_numpy(added)[None], _SIZE, mode="bilinear")[0]
    inputs = torch.from_numpy(network_input((image * added_fine.exp()).numpy()))
    wanted = field + added_fine
    wanted -= wanted[inputs[:, 1] > 0].mean()
    coarse = functional.avg_pool2d(torch.stack([wanted, inputs[:, 1], inputs[:, 0].exp()], 1), _SIZE // _COARSE)
    return inputs[:1], *coarse[:1].unbind(1)


def _loss(network: HadamardUNet, answer: tuple[Tensor, ...], wanted: Tensor, tissue: Tensor, image: Tensor) -> Tensor:
    fields, prior, sparsity = answer
    plain = network.field_at(fields, prior[:, 0])
    posterior = network.posterior(((wanted - plain.detach()) * tissue)[:, None] * 4).reshape(prior.shape) + prior
    sampled = network.field_at(fields, posterior[:, 0] + torch.randn_like(prior[:, 0]) * (posterior[:, 1] / 2).exp())
    normals = [torch.distributions.Normal(one[:, 0], (one[:, 1] / 2).exp()) for one in (posterior, prior)]
    field_error = sum(((field - wanted).square() * (tissue + 0.02)).mean() for field in (plain, sampled))
    image_error = (tissue * (image * ((-sampled).exp() - (-wanted).exp())).square().clamp_max(1)).mean()
    variation = sampled.diff(dim=1).abs().mean() + sampled.diff(dim=2).abs().mean()
    divergence = torch.distributions.kl_divergence(*normals).sum(1).mean()
    return 10 * (field_error + 0.2 * image_error + 0.002 * divergence + 0.02 * variation + 0.001 * sparsity)


def _correlation(network: nn.Module, examples: list[np.ndarray]) -> float:
    scores = []
    for image, field in examples:
        predicted = resize(TorchModel(network, CARD).run(network_input(image))[0], image.shape)
        scores.append(np.corrcoef(predicted[tissue_mask(image)], field[tissue_mask(image)])[0, 1])
    return float(np.mean(scores))


def plan(setup: Setup) -> Plan:
    setup.allow(also=True)
    training, held_out = setup.training_and_validation(masks=False)
    examples = [_teacher(one.case, setup) for one in training]
    validation = [_teacher(one.case, setup) for one in held_out]
    network = HadamardUNet(_SIZE)

    def batch(random: Generator) -> Batch:
        views = [_views(random, examples[at]) for at in random.integers(len(examples), size=_SCANS)]
        return tuple(torch.cat(part) for part in zip(*views, strict=True))

    validate = (lambda trained: _correlation(trained, validation)) if validation else None
    lesson = Lesson(network, batch, lambda *parts: _loss(network, *parts), 5e-3, validate, weight_decay=0.0)
    return Plan(lesson, CARD, people(training), {0: "slices"}, people(held_out), quantise=False)
