"""The tumor inside the pancreas's outline, in 3D, with or without a point that marks it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from torch import nn

from ....core.errors import private
from ....measure.overlap import dice
from ....models.card import ModelCard
from ....pipelines.registry import pipeline_on
from ...plan import Plan, TorchModel
from ...run_setup import About, NothingToLearn, Setup
from ...volumes.patches import Deformation, PatchGrid
from ...volumes.recipe import FREE_AXES, Batches, training_spec
from ...volumes.samples import Scans, Source, target_voxels
from .painting.painter import Anatomy, PaintedCt
from .painting.tissues import Tissue
from .sources import CtDataset, check_same_design, listed_scans, read_dataset
from .sparse_slices import sparse_scans
from .transplants import donors_of
from .tumor_metrics import tumor_inside
from .tumor_samples import CLASSES, AsNetworkInput, LaidTumors, PaintedTumors, gland_volume

CARD = ModelCard(
    name="",
    description="The likeliest tumor or cyst inside the pancreas on CT, or the one at a point",
    task="refinement",
    organ="pancreas",
    pipeline="likeliest-tumor",
    inputs=["contrast-enhanced abdominal CT", "pancreas mask"],
    labels=CLASSES,
    preprocessing={"spacing_mm": [2.0, 1.2, 1.2]},
    threshold=0.4,
)
ABOUT = About(
    data="{data}. Real tumors were also laid into tumor-free glands, and label maps were painted into simulated CT.",
    thresholds="Its threshold is the recipe's own, and was not tuned.",
    scans=listed_scans,
    limits=(
        "It always draws a tumor, also in a healthy gland, so it cannot say whether there is one.",
        "It draws one tumor, inside the organ's mask, and does not tell a cyst from a solid mass.",
    ),
)
WIDTHS = (32, 48, 64)
CHANNELS = 3
_PATCH, _BATCH = (24, 48, 48), 6
_REAL_SHARE, _LAID_SHARE, _PAINTED_SHARE = 0.5, 0.35, 0.15
_DEFORMATION = Deformation(turn_degrees=(50, 3, 3), zoom=0.14, bend_mm=1.2)


def _around_tumor(tissues: np.ndarray) -> Anatomy:
    padded = np.pad(tissues, 8)
    return replace(Anatomy.of(padded), targets=target_voxels(padded == Tissue.TUMOR))


def _sources(dataset: CtDataset) -> Iterator[tuple[Source, float]]:
    ill, healthy = dataset.ill_and_healthy()
    yield Scans(list(map(gland_volume, ill.everything)), _DEFORMATION), _REAL_SHARE
    if hosts := [*healthy.scans, *healthy.crops, *sparse_scans(healthy.slices)]:
        glands = Scans(list(map(gland_volume, hosts)), _DEFORMATION)
        yield LaidTumors(glands, donors_of(ill.everything)), _LAID_SHARE
    if bodies := [_around_tumor(own.tissues) for own in dataset.maps if (own.tissues == Tissue.TUMOR).any()]:
        yield PaintedTumors(PaintedCt(bodies, [*CLASSES, "pancreas"], tumor_chance=1)), _PAINTED_SHARE


def plan(setup: Setup) -> Plan:
    setup.allow(also=True)
    check_same_design(setup, CARD)
    dataset = read_dataset(setup).telling_of_tumor()
    with_tumor = dataset.ill_and_healthy()[0]
    held_out = with_tumor.validation_patients(setup)
    own, validation = dataset.without(held_out), with_tumor.of(held_out).everything
    if not with_tumor.without(held_out).everything:
        raise NothingToLearn(f"{private(setup.data)} needs training scans or crops with a tumor mask.")

    def validate(network: nn.Module) -> float:
        pipeline = pipeline_on(TorchModel(network, CARD))
        scores = [dice(stack.labels == 2, tumor_inside(pipeline, stack)) or 0.0 for stack in validation]
        return float(np.mean(scores))

    sources = [(AsNetworkInput(source), share) for source, share in _sources(own)]
    batches = Batches(sources, [(PatchGrid(_PATCH, tuple(CARD.preprocessing["spacing_mm"])), 1)], np.asarray, _BATCH)
    spec = replace(training_spec(batches, CHANNELS, len(CLASSES), WIDTHS), validate=validate if validation else None)
    return Plan(spec, CARD, own.patients, FREE_AXES, held_out)
