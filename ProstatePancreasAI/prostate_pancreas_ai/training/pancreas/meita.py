"""MEITA on windows labelled from tumor masks, then its feature selection and head."""

from dataclasses import asdict, replace
from itertools import product

import numpy as np
import torch
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional

from ...cohort.slices import read_slices
from ...core.errors import InputError
from ...models.card import ModelCard
from ...networks.meita import Meita
from ...pipelines.meita import Settings, score_windows
from .. import augment
from ..loop import Batch, Lesson
from ..plan import Plan, TorchModel
from ..run_setup import RESNET_START, About, Setup
from .feature_selection import FeatureStatistics, Thresholds
from .labelled_windows import MarkedCrop, Windows, mark_by_patient, paired_windows

CARD = ModelCard(
    name="",
    description="MEITA: tumor probability for windows inside the pancreas on CT",
    task="classification",
    organ="pancreas",
    pipeline="meita-windows",
    inputs=["contrast-enhanced abdominal CT", "pancreas mask"],
    labels=["pancreas", "tumor"],
    preprocessing={
        "hu_window": [-100, 240],
        "pixel_mm": 0.7,
        "window_pixels": 48,
        "stride_pixels": 6,
        "smoothing_pixels": 0.6,
        "eta": 0.15,
        "channels": ["scaled", "enhanced", "closed", "gradient"],
    },
    threshold=0.5,
)
ABOUT = About(
    data="Windows labelled from the masks of {data}.",
    pretrained=RESNET_START,
    thresholds="Its feature selection and calibration were chosen on the validation patients.",
    limits=(
        "Probabilities are calibrated for equally many tumor and tumor-free windows.",
        "The scores of a slice and of a scan are not probabilities, and have not been validated on whole scans.",
    ),
)
_BATCH = 48
_THRESHOLD_GRID = [Thresholds(*values) for values in product((0.7, 0.85, 0.95), (0.2, 0.5), (0.0, 0.01, 0.03))]


def _window(random: Generator, crop: MarkedCrop, spots: np.ndarray, size: int) -> Tensor:
    offsets = augment.warp(random, (size, size), 90, 0.0, mirror=True) * augment.log_uniform(random, 0.85, 1.18)
    positions = offsets + torch.from_numpy(spots[random.integers(len(spots))]).view(2, 1, 1) - 0.5
    pixels = augment.sample(torch.from_numpy(crop.channels), positions)
    density = pixels[:2]
    density += (density > 0) * random.normal(0, 0.025)
    density *= augment.log_uniform(random, 0.88, 1.14)
    return pixels


def _pooled(network: Meita, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    with torch.no_grad():
        parts = [network.tokens(chunk) for chunk in torch.from_numpy(windows.pixels).split(256)]
    tokens, weights = (torch.cat(part) for part in zip(*parts, strict=True))
    return (tokens * weights).sum(1).numpy(), tokens.unflatten(1, (network.side, network.side)).numpy()


def _fit_head(network: Meita, card: ModelCard, training: Windows, validation: Windows, select: bool) -> ModelCard:
    """The selection is fitted on training patients; its thresholds and the calibration on validation patients."""
    features, maps = _pooled(network, training)
    held_out = _pooled(network, validation)[0]
    statistics = FeatureStatistics.of(features, maps, training.labels)
    choices = [(asdict(one), statistics.select(one)) for one in _THRESHOLD_GRID if select]
    trials = []
    for thresholds, kept in [choice for choice in choices if choice[1].size] or [({}, np.arange(features.shape[1]))]:
        head = LogisticRegression(C=0.01, max_iter=500).fit(features[:, kept], training.labels)
        margins = head.decision_function(held_out[:, kept])
        trials.append((roc_auc_score(validation.labels, margins), thresholds, kept, head, margins))
    _, thresholds, kept, head, margins = max(trials, key=lambda trial: trial[0])
    calibration = LogisticRegression().fit(margins[:, None], validation.labels)
    slope = calibration.coef_.item()
    with torch.no_grad():
        network.head.weight.zero_()[1, kept] = torch.tensor(slope * head.coef_[0], dtype=torch.float32)
        network.head.bias.zero_()[1] = slope * head.intercept_.item() + calibration.intercept_.item()
    return replace(card, training=card.training | {"selection": thresholds, "features_kept": len(kept)})


def plan(setup: Setup) -> Plan:
    setup.allow(without=("morphology", "transformer", "selection"))
    card = CARD
    if "morphology" in setup.without:
        card = replace(CARD, preprocessing=CARD.preprocessing | {"channels": ["scaled"]})
    settings = card.settings(Settings)
    everyone = mark_by_patient(read_slices(setup.data, "train", crops=True), settings)
    held_out = setup.validation_patients(crops[0].patient for crops in everyone)
    if not held_out:
        raise InputError("MEITA chooses its thresholds on validation patients. Give a validation fraction above 0.")
    patients = [crops for crops in everyone if crops[0].patient not in held_out]
    training = paired_windows(patients, settings)
    validation = paired_windows([crops for crops in everyone if crops[0].patient in held_out], settings)

    def spots(kind: str) -> list[list[tuple[MarkedCrop, np.ndarray]]]:
        found = [
            [(crop, np.argwhere(getattr(crop, kind))) for crop in crops if getattr(crop, kind).any()]
            for crops in patients
        ]
        return list(filter(None, found))

    # Healthy tissue beside a tumor is a negative too, or every window of a pancreatic head would be a positive.
    tumor, free = spots("tumor"), spots("tumor_free")
    kinds = [(tumor, 1), (free, 0), (tumor, 1), (spots("near_tumor") or free, 0)] * (_BATCH // 4)

    def batch(random: Generator) -> Batch:
        groups = [kind[random.integers(len(kind))] for kind, _ in kinds]
        windows = [_window(random, *group[random.integers(len(group))], settings.window_pixels) for group in groups]
        return torch.stack(windows), torch.tensor([label for _, label in kinds])

    def validate(trained: nn.Module) -> float:
        return float(roc_auc_score(validation.labels, score_windows(validation.pixels, TorchModel(trained, card))[0]))

    def finish(trained: nn.Module, planned: ModelCard) -> ModelCard:
        assert isinstance(trained, Meita)
        return _fit_head(trained, planned, training, validation, "selection" not in setup.without)

    pixels = torch.from_numpy(training.pixels)
    layers = 0 if "transformer" in setup.without else 2
    network = Meita(pixels.mean((0, 2, 3)), pixels.std((0, 2, 3)), settings.window_pixels, layers, setup.pretrained)
    lesson = Lesson(
        network,
        batch,
        lambda answer, labels: functional.cross_entropy(answer[0], labels, label_smoothing=0.05),
        6e-4,
        validate,
        0.05,
    )
    return Plan(
        lesson,
        card,
        sorted(crops[0].patient for crops in patients),
        {0: "windows"},
        held_out,
        finish=finish,
        details={"without": list(setup.without)},
    )
