"""Which target a cohort is of."""

from collections import Counter
from contextlib import suppress

from ..anatomy.targets import PRESETS, PROSTATE, preset_for, structure_key, target_of, target_with
from ..core.errors import InputError
from ..core.files import PathLike
from ..imaging.checks.suitability import has_hounsfield_units
from ..imaging.formats.segment_files import read_segmentation
from ..imaging.reading import read_volume
from ..models.catalogue import find_model
from ..models.meanings import asked_target
from .case import Case, Cohort

_SCANS_TRIED = 20
_MASKS_TRIED = 3


def _organ_of_scan(case: Case) -> str | None:
    for modality in ("MR", "CT") if case.image else ():
        with suppress(InputError):
            scan = read_volume(case.image or "", modality, case.series)
            return preset_for("CT" if has_hounsfield_units(scan.array) else "MR").name
    return None


def organ_of_masks(cohort: Cohort) -> str | None:
    """The target that a cohort's legend or its first masks name, where that is no preset and no review states one."""
    if cohort.organ:
        return None
    keys = [structure_key(name) for name in cohort.label_names.values()]
    for mask in [case.mask for case in cohort.cases if case.mask][: 0 if keys else _MASKS_TRIED]:
        with suppress(InputError):
            keys += [segment.structure for segment in read_segmentation(mask).filled if not segment.is_unnamed]
    organs = [key for key in keys if key != "tumor"]
    if not keys or any(preset.covers(key) for preset in PRESETS.values() for key in organs):
        return None
    return target_with([*organs, *keys]).name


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
