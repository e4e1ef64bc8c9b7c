"""The pancreas and its neighbours in 3D, from painted CT, whole scans and sparsely labelled ones."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ....core.errors import InputError, private
from ....imaging.intensity import window
from ....models.card import ITSELF, ModelCard
from ...losses import UNKNOWN
from ...plan import Plan
from ...run_setup import About, Setup
from ...volumes.patches import Deformation, PatchGrid
from ...volumes.recipe import FREE_AXES, Batches, training_spec
from ...volumes.samples import LabelledVolume, Scans, Source
from .ct_augmentation import FOR_PAINTED, FOR_REAL, Augmented
from .organ_confidence import fit_confidence
from .painting.painter import PaintedCt, anatomies
from .sources import SURROUNDINGS, CtDataset, check_same_design, listed_scans, read_dataset
from .sparse_slices import sparse_scans
from .stacks import CtStack

CARD = ModelCard(
    name="",
    description="The pancreas on CT, and the vessels and gut around it",
    task="segmentation",
    organ="pancreas",
    pipeline="coarse-to-fine",
    inputs=["abdominal CT"],
    labels=["background", "pancreas", *SURROUNDINGS],
    preprocessing={"hu_window": [-125, 275], "spacing_mm": [2.5, 1.5, 1.5], "locate_scale": 2.0},
    threshold=0.5,
    plausibility={
        "min_ml": 12,
        "max_ml": 400,
        "max_height_mm": 150,
        "min_confidence": 0.5,
        "min_trunk_mm": 200,
        "confidence_line": [1, 0],
    },
    cascade=[ITSELF, "pancreas-tumor"],
)
ABOUT = About(
    data="{data}. Label maps without a scan were painted into simulated CT.",
    scans=listed_scans,
    limits=(
        "It can take in the duodenum where that touches the head, and the veins on a scan without venous contrast.",
        "It has not been tried after pancreatic surgery, in acute pancreatitis, or on children.",
    ),
)
_PATCH = (32, 64, 96)
_COARSE_SHARE = 0.18
_PAINTED_SHARE, _WHOLE_SHARE, _SPARSE_SHARE = 0.58, 0.27, 0.15


def _labelled(stack: CtStack) -> LabelledVolume:
    labels = np.zeros(stack.labels.shape, np.uint8)
    for name, mask in stack.neighbours.items():
        labels[mask.box][mask.voxels] = CARD.labels.index(name)
    labels[stack.labels > 0] = CARD.labels.index("pancreas")
    labels[list(stack.unlabelled_slices)] = UNKNOWN
    outlined = np.isin(CARD.labels, ["pancreas", *stack.neighbours])
    return LabelledVolume(stack.patient, stack.hu[None], labels, stack.spacing_mm, outlined)


def _sources(dataset: CtDataset, seed: int) -> Iterator[tuple[Source, float]]:
    if dataset.maps:
        bodies = anatomies(np.random.default_rng(seed), [tissue_map.tissues for tissue_map in dataset.maps])
        yield Augmented(PaintedCt(bodies, CARD.labels), FOR_PAINTED), _PAINTED_SHARE
    if dataset.scans:
        scans = Scans(list(map(_labelled, dataset.scans)), Deformation(bend_mm=4))
        yield Augmented(scans, FOR_REAL), _WHOLE_SHARE
    if dataset.slices:
        # Tilting would show the steps between the slices.
        sparse = Scans(list(map(_labelled, sparse_scans(dataset.slices))), Deformation(turn_degrees=(9, 2, 2)))
        yield Augmented(sparse, FOR_REAL), _SPARSE_SHARE


def plan(setup: Setup) -> Plan:
    setup.allow(also=True)
    check_same_design(setup, CARD)
    dataset = read_dataset(setup)
    held_out = dataset.named_validation or setup.validation_patients(scan.patient for scan in dataset.scans)
    own = dataset.without(held_out)
    if not any(stack.labels.any() for stack in (*own.scans, *own.slices)):
        raise InputError(
            f"{private(setup.data)} holds no whole scan or whole slice with a pancreas mask to learn from."
        )
    settings = CARD.preprocessing
    fine = PatchGrid(_PATCH, tuple(settings["spacing_mm"]))
    batches = Batches(
        list(_sources(own, setup.seed)),
        [(fine, 1 - _COARSE_SHARE), (fine.coarser(settings["locate_scale"]), _COARSE_SHARE)],
        lambda hu: window(hu, *settings["hu_window"]),
    )
    spec = training_spec(batches, 1, len(CARD.labels))
    return Plan(spec, CARD, own.patients, FREE_AXES, held_out, tune=partial(fit_confidence, dataset.of(held_out)))
