"""Which target a cohort is of."""

from collections import Counter
from contextlib import suppress

from ..anatomy.targets import PANCREAS, PROSTATE, target_of
from ..core.errors import InputError
from ..core.files import PathLike
from ..imaging.checks.suitability import has_hounsfield_units
from ..imaging.reading import read_volume
from ..models.catalogue import find_model
from ..models.meanings import asked_target
from .cases import Case, Cohort

_SCANS_TRIED = 20


def _organ_of_scan(case: Case) -> str | None:
    for modality in ("MR", "CT") if case.image else ():
        with suppress(InputError):
            scan = read_volume(case.image or "", modality, case.series)
            return PANCREAS.name if has_hounsfield_units(scan.array) else PROSTATE.name
    return None


def organ_for(cohort: Cohort, organ: str | None, model: PathLike | None) -> str:
    """The target given, the model's, or the one that suits the first readable scans: MRI prostate, CT pancreas."""
    if model:
        card = find_model(model).card
        return asked_target(card, organ or card.organ).name
    if organ or cohort.organ:
        return target_of(organ or cohort.organ).name
    votes: Counter[str] = Counter()
    for vote in filter(None, map(_organ_of_scan, cohort.cases[:_SCANS_TRIED])):
        votes[vote] += 1
        if votes[vote] == 2:
            break
    return votes.most_common(1)[0][0] if votes else PROSTATE.name
