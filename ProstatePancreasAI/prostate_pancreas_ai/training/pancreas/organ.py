"""The pancreas on whole scans: two networks, each with its own patients left out to fit the confidence on."""

from dataclasses import replace
from functools import partial

from ...core.errors import InputError, private
from ...models.card import ITSELF, ModelCard
from ...networks.linked_unet import LinkedUNet
from ..loop import Lesson
from ..losses import parts_and_whole_loss
from ..plan import Plan
from ..run_setup import RESNET_START, About, Setup
from .folds import check_same_design, draw_folds, joined, own_draws
from .organ_batches import OrganBatches
from .organ_confidence import fit_confidence
from .sources import Material, listed_scans, read_material
from .stacks import by_patient
from .transplants import Grafts, donors_of

CARD = ModelCard(
    name="",
    description="The pancreas on CT",
    task="segmentation",
    organ="pancreas",
    pipeline="find-then-outline",
    inputs=["abdominal CT"],
    labels=["background", "pancreas"],
    preprocessing={"hu_window": [-140, 240], "pixel_mm": 1.3, "link_mm": 5.0, "locate_scale": 2.0},
    threshold=0.4,
    plausibility={
        "min_ml": 12,
        "max_ml": 400,
        "max_height_mm": 150,
        "min_confidence": 0.5,
        "min_trunk_mm": 200,
        "confidence_line": [1, 0],
    },
)
ABOUT = About(
    data="{data}. Tumors were laid into them, and fatty and unenhanced glands were simulated.",
    pretrained=RESNET_START,
    scans=listed_scans,
    limits=(
        "It can take in the duodenum where that touches the head, and the veins on a scan without venous contrast.",
        "It has not been tried after pancreatic surgery, in acute pancreatitis, or on children.",
    ),
)


def _member(name: str, own: Material, left_out: set[str], setup: Setup) -> Plan:
    if not any(one.labels.any() for one in (*own.scans, *own.slices)):
        raise InputError(
            f"{private(setup.data)} holds no whole scan or whole slice with a pancreas mask to learn from."
        )
    batches = OrganBatches(
        by_patient(own.scans),
        by_patient(own.slices),
        Grafts(own.crops),
        donors_of([*own.crops, *own.scans]),
        **CARD.preprocessing,
    )
    network = LinkedUNet()
    if setup.pretrained:
        network.encoder.load_pretrained()
    lesson = Lesson(network, own_draws(batches, name), parts_and_whole_loss, 1.5e-3)
    return Plan(lesson, CARD, own.patients, {0: "slices", 2: "height", 3: "width"}, left_out)


def plan(setup: Setup) -> Plan:
    setup.allow(also=True)
    check_same_design(setup, CARD)
    material = read_material(setup)
    folds = draw_folds(material, setup, [material.scans])
    never_trained = set.intersection(*folds.values())
    return Plan(
        None,
        replace(joined(CARD), cascade=[ITSELF, "pancreas-tumor"]),
        material.without(never_trained).patients,
        validation=never_trained,
        parts={name: _member(name, material.without(own), own, setup) for name, own in folds.items()},
        tune=partial(fit_confidence, material, folds),
    )
