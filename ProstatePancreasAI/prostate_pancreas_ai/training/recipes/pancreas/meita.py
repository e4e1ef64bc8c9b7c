"""MEITA on windows labelled from tumor masks."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional

from ....core.errors import InputError
from ....models.card import ModelCard
from ....networks.meita import Meita
from ....pipelines.meita import Settings, score_windows
from ... import augment
from ...loop import Batch, TrainingSpec
from ...plan import Plan, TorchModel
from ...run_setup import RESNET_START, About, Setup
from .degraded import loosely_outlined
from .labelled_windows import MarkedCrop, hard_windows, mark_by_patient
from .meita_head import fit_head
from .meita_scans import calibrate_scans
from .sources import CtDataset, listed_scans, read_dataset
from .stacks import CtStack
from .transplants import Donor, donors_of, with_tumor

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
        "channels": ["scaled", "enhanced"],
        "within_region": ["enhanced", "gradient"],
    },
    threshold=0.5,
)
ABOUT = About(
    data="Windows labelled from the masks of {data}. Real tumors were also laid into the tumor-free glands.",
    pretrained=RESNET_START,
    thresholds="Its feature selection and the calibration of its windows were chosen on the validation patients.",
    scans=listed_scans,
    limits=("Its scores are calibrated for equally many patients with a tumor and without.",),
)
Spots = list[list[tuple[MarkedCrop, np.ndarray]]]
"""For each patient, crops with the places where a window may be centred."""
_BATCH, _TUMORS_PER_SCAN = 48, 6
_FORMS = {
    "surroundings": {"channels": [], "within_region": ["scaled", "enhanced", "gradient"]},
    "region": {"channels": ["scaled", "enhanced", "closed", "gradient"], "within_region": []},
    "morphology": {"channels": ["scaled"], "within_region": []},
}
"""What the network sees without each of these. Without the region's surroundings, it has the paper's form."""


def _window(random: Generator, crop: MarkedCrop, spots: np.ndarray, settings: Settings) -> Tensor:
    size = settings.window_pixels
    offsets = augment.warp(random, (size, size), 90, 0.0, mirror=True) * augment.log_uniform(random, 0.85, 1.18)
    positions = offsets + torch.from_numpy(spots[random.integers(len(spots))]).view(2, 1, 1) - 0.5
    pixels = augment.sample(torch.from_numpy(crop.channels), positions)
    shift, gain = random.normal(0, 0.025), augment.log_uniform(random, 0.88, 1.14)
    for name, channel in zip((*settings.channels, *settings.within_region), pixels, strict=True):
        if name in ("scaled", "enhanced"):
            channel += (channel > 0) * shift
            channel *= gain
    return pixels


def _spots(patients: list[list[MarkedCrop]], kind: str) -> Spots:
    found = [
        [(crop, np.argwhere(getattr(crop, kind))) for crop in crops if getattr(crop, kind).any()] for crops in patients
    ]
    return list(filter(None, found))


def _with_laid_tumors(healthy: list[CtStack], donors: list[Donor], seed: int) -> list[CtStack]:
    """Only the slices that got tumor, so that the hospital of the healthy glands gives positives too."""
    random, laid = np.random.default_rng(seed), []
    for stack in healthy:
        for _ in range(1 if len(stack.hu) == 1 else _TUMORS_PER_SCAN):
            ill = with_tumor(random, stack, donors[random.integers(len(donors))])
            holds = (ill.labels == 2).any((1, 2))
            laid.append(replace(ill, hu=ill.hu[holds], labels=ill.labels[holds]))
    return laid


def _validation_patients(dataset: CtDataset, setup: Setup) -> set[str]:
    held_out = dataset.validation_patients(setup)
    if not held_out:
        raise InputError("MEITA chooses its thresholds on validation patients. Give a validation fraction above 0.")
    return held_out


def plan(setup: Setup) -> Plan:
    setup.allow(also=True, without=(*_FORMS, "transformer", "selection", "dense-layer"))
    card = CARD
    for part, form in _FORMS.items():
        if part in setup.without:
            card = replace(CARD, preprocessing=CARD.preprocessing | form)
    settings, dataset = card.settings(Settings), read_dataset(setup).telling_of_tumor()
    held_out = _validation_patients(dataset, setup)
    own, left_out = dataset.without(held_out), dataset.of(held_out)
    ill, healthy = own.ill_and_healthy()
    patients = mark_by_patient(ill.everything, settings)
    random = np.random.default_rng(setup.seed)
    loose = [loosely_outlined(random, stack) for stack in healthy.scans]
    free_scans, free_slices = (mark_by_patient(kind, settings) for kind in ([*healthy.scans, *loose], healthy.slices))
    training = hard_windows(patients, free_scans + free_slices, settings)
    other_ill, other_healthy = (mark_by_patient(kind.everything, settings) for kind in left_out.ill_and_healthy())
    validation = hard_windows(other_ill, other_healthy, settings)

    # Healthy tissue beside a tumor is a negative too, or every window of a pancreatic head would be a positive.
    tumor, free = _spots(patients, "tumor"), _spots(patients, "tumor_free")
    laid = _with_laid_tumors(healthy.everything, donors_of(ill.everything), setup.seed)
    positives = [tumor, tumor, tumor, tumor, _spots(mark_by_patient(laid, settings), "tumor") or tumor]
    from_scans, from_slices = _spots(free_scans, "tumor_free") or free, _spots(free_slices, "tumor_free") or free
    negatives = [
        free,
        _spots(patients, "near_tumor") or free,
        from_scans,
        from_scans,
        from_scans,
        from_slices,
        from_slices,
    ]
    kinds = [*((kind, 1) for kind in positives), *((kind, 0) for kind in negatives)]
    kinds *= _BATCH // len(kinds)

    def batch(random: Generator) -> Batch:
        groups = [kind[random.integers(len(kind))] for kind, _ in kinds]
        windows = [_window(random, *group[random.integers(len(group))], settings) for group in groups]
        return torch.stack(windows), torch.tensor([label for _, label in kinds])

    def validate(trained: nn.Module) -> float:
        return float(roc_auc_score(validation.labels, score_windows(validation.pixels, TorchModel(trained, card))[0]))

    def finish(trained: nn.Module, planned: ModelCard) -> ModelCard:
        assert isinstance(trained, Meita)
        return fit_head(trained, planned, training, validation, setup.without)

    pixels = torch.from_numpy(training.pixels)
    layers = 0 if "transformer" in setup.without else 2
    network = Meita(pixels.mean((0, 2, 3)), pixels.std((0, 2, 3)), settings.window_pixels, layers, setup.pretrained)
    spec = TrainingSpec(
        network,
        batch,
        lambda answer, labels: functional.cross_entropy(answer[0], labels, label_smoothing=0.05),
        6e-4,
        validate,
        0.05,
    )
    return Plan(
        spec,
        card,
        own.patients,
        {0: "windows"},
        held_out,
        finish=finish,
        tune=partial(calibrate_scans, left_out),
        details={"without": list(setup.without)},
    )
