"""The tumor inside the pancreas's outline, learned beside healthy glands so that it can say "none"."""

from functools import partial

from torch import Tensor
from torch.nn import functional

from ...core.errors import private
from ...models.card import ModelCard
from ...networks.slice_unet import SliceUNet
from ..loop import Lesson
from ..losses import parts_and_whole_loss
from ..plan import Plan
from ..run_setup import RESNET_START, About, NothingToLearn, Setup
from .degraded import thickened
from .folds import check_same_design, draw_folds, joined, own_draws
from .sources import Material, listed_scans, read_material
from .stacks import CtStack, by_patient
from .transplants import donors_of
from .tumor_batches import Gland, TumorBatches
from .tumor_threshold import fit_threshold

CARD = ModelCard(
    name="",
    description="Tumor or cyst inside the pancreas on CT",
    task="refinement",
    organ="pancreas",
    pipeline="gland-contrast",
    inputs=["contrast-enhanced abdominal CT", "pancreas mask"],
    labels=["background", "tumor"],
    preprocessing={"pixel_mm": 1.1, "core_ml": 0.3},
    threshold=0.3,
    plausibility={"min_score": 0.9},
)
ABOUT = About(
    data="{data}. Real tumors were also laid into the tumor-free glands.",
    pretrained=RESNET_START,
    scans=listed_scans,
    limits=(
        "A scan without a drawn tumor may still hold one, above all a small one or one as dense as the gland.",
        "It draws one tumor, only inside the organ's mask, and does not tell a cyst from a solid mass.",
    ),
)
_THICK_MM = 5


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    probability, tumor = logits.softmax(1)[:, 1], labels[:, 0]
    # Dice for each picture, so that small tumors count as much as large ones.
    each = 1 - 2 * (probability * tumor).sum((1, 2)) / (probability.sum((1, 2)) + tumor.sum((1, 2)) + 1)
    # One sure spot in a healthy gland is a false tumor, however few its pixels.
    surest = (logits[:, 1] - logits[:, 0]).flatten(1).topk(48).values.mean(1)
    false = functional.softplus(surest) * ~tumor.any((1, 2))
    return parts_and_whole_loss(logits, labels) + 0.6 * (each * tumor.any((1, 2))).mean() + 0.15 * false.mean()


def _glands(stacks: list[CtStack]) -> list[Gland]:
    return [Gland.of(own) for own in by_patient(stacks)]


def _member(name: str, own: Material, left_out: set[str], setup: Setup) -> Plan:
    ill, healthy = own.ill_and_healthy()
    with_tumor = ill.everything
    if not with_tumor:
        raise NothingToLearn(f"{private(setup.data)} needs training scans or crops with a tumor mask.")
    batches = TumorBatches(
        _glands(with_tumor),
        _glands([*healthy.scans, *(thickened(one, _THICK_MM) for one in healthy.scans), *healthy.crops]),
        _glands(healthy.slices),
        donors_of(with_tumor),
        CARD.preprocessing["pixel_mm"],
    )
    network = SliceUNet(len(CARD.labels), across_slices=False)
    if setup.pretrained:
        network.encoder.load_pretrained()
    lesson = Lesson(network, own_draws(batches, name), _loss, 1e-3)
    return Plan(lesson, CARD, own.patients, {0: "stacks", 1: "slices", 2: "height", 3: "width"}, left_out)


def plan(setup: Setup) -> Plan:
    setup.allow(also=True)
    check_same_design(setup, CARD)
    material = read_material(setup).telling_of_tumor()
    folds = draw_folds(material, setup, material.kinds)
    never_trained = set.intersection(*folds.values())
    return Plan(
        None,
        joined(CARD),
        material.without(never_trained).patients,
        validation=never_trained,
        parts={name: _member(name, material.without(own), own, setup) for name, own in folds.items()},
        tune=partial(fit_threshold, material, folds),
    )
