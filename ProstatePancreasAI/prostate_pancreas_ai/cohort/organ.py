"""Which organ a cohort is of."""

from collections import Counter
from contextlib import suppress

from ..core.errors import InputError
from ..core.files import PathLike
from ..imaging.checks.suitability import has_hounsfield_units
from ..imaging.reading import read_volume
from ..models.catalogue import find_model
from .cases import Case, Cohort

_SCANS_TRIED = 20


def _organ_of_scan(case: Case) -> str | None:
    for modality in ("MR", "CT") if case.image else ():
        with suppress(InputError):
            scan = read_volume(case.image or "", modality, case.series)
            return "pancreas" if has_hounsfield_units(scan.array) else "prostate"
    return None


def organ_for(cohort: Cohort, organ: str | None, model: PathLike | None) -> str:
    """The organ given, the model's, or the one that suits the first readable scans: MRI prostate, CT pancreas."""
    if organ or model or cohort.organ:
        return organ or (find_model(model).card.organ if model else cohort.organ)
    votes: Counter[str] = Counter()
    for vote in filter(None, map(_organ_of_scan, cohort.cases[:_SCANS_TRIED])):
        votes[vote] += 1
        if votes[vote] == 2:
            break
    return votes.most_common(1)[0][0] if votes else "prostate"
