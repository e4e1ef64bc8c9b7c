"""The network behind Spread and 3D clicks. It is told no organ, only a draft and what the user says of it."""

from dataclasses import replace
from pathlib import Path

from ....anatomy.targets import ANY_MODALITY, PROSTATE
from ....cohort.cases import read_cohort
from ....cohort.labelled import read_case
from ....cohort.organ import organ_for
from ....cohort.slices import is_slice_table
from ....models.card import ModelCard
from ....pipelines.spread.scaling import CHANNELS
from ...plan import Plan
from ...run_setup import About, Setup, people
from ...scans import Scan
from ...volumes.recipe import FREE_AXES
from ..pancreas.painting.maps import is_map_table
from ..pancreas.sources import CtDataset, listed_scans, read_dataset
from .sources import painted_structures, prostate_structures, real_structures, training_spec

CARD = ModelCard(
    name="",
    description="Spreads corrected slices, clicks, scribbles and lassos through any structure, on CT or MRI",
    task="correction",
    organ=ANY_MODALITY,
    pipeline="spread",
    inputs=list(CHANNELS),
    labels=["background", "structure"],
    preprocessing={},
    threshold=0.5,
)


def _is_of_prostates(source: Path) -> bool:
    if is_map_table(source) or is_slice_table(source):
        return False
    return organ_for(read_cohort(source), None, None) == PROSTATE.name


def _by_organ(setup: Setup) -> tuple[Setup | None, Setup | None]:
    """For the prostate's sources, and for the pancreas's."""
    sources = [str(setup.data), *setup.also]
    of_prostates = [source for source in sources if _is_of_prostates(Path(source))]

    def of(own: list[str]) -> Setup | None:
        cohort = setup.cohort if sources[0] in own else None
        return replace(setup, data=Path(own[0]), also=tuple(own[1:]), cohort=cohort) if own else None

    return of(of_prostates), of([source for source in sources if source not in of_prostates])


def _scans(setup: Setup, organ: str) -> list[Scan]:
    mri, ct = _by_organ(setup)
    return [*(mri.scans("prostate") if mri else ()), *(listed_scans(ct, "pancreas") if ct else ())]


ABOUT = About(
    data="{data}. Label maps without a scan were painted into simulated CT. All drafts and corrections were simulated.",
    scans=_scans,
    thresholds="",
    limits=(
        "It learned from abdominal organs on CT and from the prostate on T2, and has been measured on those alone.",
        "A structure that is thinner than a fiftieth of its width, such as a vessel tree, is beyond its resolution.",
    ),
)


def plan(setup: Setup) -> Plan:
    setup.allow(also=True)
    mri, ct = _by_organ(setup)
    taught, held_out = mri.training_and_validation() if mri else ([], [])
    prostates = [
        structure
        for member in taught
        for structure in prostate_structures(member.case.person, read_case(member.case, member.cohort, "prostate"))
    ]
    dataset = read_dataset(ct) if ct else CtDataset()
    own = dataset.without(dataset.named_validation)
    painted = painted_structures([tissue_map.tissues for tissue_map in own.maps], setup.seed)
    spec = training_spec([*real_structures(own, prostates), *painted])
    validation = [*people(held_out), *sorted(dataset.named_validation)]
    return Plan(spec, CARD, [*people(taught), *own.patients], FREE_AXES, validation)
