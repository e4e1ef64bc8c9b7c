"""Which patients are kept from a model to judge it, and how fair a judge their masks are."""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ..cohort.case import Case, Cohort
from ..core.errors import InputError, private
from ..migrations.training import run_without_fingerprints
from ..models.catalogue import Entry
from ..models.seen import SeenScans
from ..review.stored.verdicts import CONSENSUS, DRAWN_COLUMN, WITHOUT_AI
from .evaluation.selection import has_test_rows
from .scans import list_scans

FEWEST_TO_JUDGE = 2
FEWEST_TO_TUNE = 4
HELD_OUT_SHARE = 0.25


def is_independent(case: Case) -> bool:
    """A review says that its mask was drawn without a model's in view."""
    return case.columns.get(DRAWN_COLUMN) in (*WITHOUT_AI, CONSENSUS)


def may_be_led(case: Case) -> bool:
    return bool(case.prediction) and not case.corrected and not is_independent(case)


def independent_patients(cases: Collection[Case]) -> set[str]:
    return {case.person for case in cases} - {case.person for case in cases if not is_independent(case)}


def holding_out(cohort: Cohort, count: int, seen: Collection[str] = ()) -> Cohort:
    """So many train patients become test patients: first those not in `seen`, and of those the ones drawn blind."""
    cases = cohort.rows("train")
    patients = {case.person for case in cases}
    independent = independent_patients(cases)

    def rank(patient: str) -> tuple[bool, bool, str]:
        # By a hash, so that a growing cohort keeps most of its held-out patients.
        return patient in seen, patient not in independent, hashlib.sha256(patient.encode()).hexdigest()

    splits = dict.fromkeys(patients, "train") | dict.fromkeys(sorted(patients, key=rank)[:count], "test")
    return replace(cohort, cases=[replace(case, split=splits.get(case.person, case.split)) for case in cohort.cases])


def with_held_out(cohort: Cohort, seen: set[str]) -> Cohort:
    """A cohort's own splits, or else a quarter of its patients, and at least two."""
    if any(case.split == "test" for case in cohort.cases):
        return cohort
    patients = {case.person for case in cohort.rows("train")}
    if len(patients) < FEWEST_TO_TUNE:
        raise InputError(
            f"Fine-tuning needs masks of at least {FEWEST_TO_TUNE} patients, two of them to judge it on, and "
            f"{private(cohort.source)} has {len(patients)}. Annotate more cases."
        )
    return holding_out(cohort, max(FEWEST_TO_JUDGE, round(HELD_OUT_SHARE * len(patients))), seen)


def split_cohort(base: Entry, cohort: Cohort, folder: Path) -> Cohort:
    """To judge `base` against the model that is trained into `folder`."""
    seen = SeenScans.of(base)
    scans = list_scans(cohort, base.card.organ)
    if has_test_rows(scans):
        return cohort
    # A run that began without fingerprints must hold out the same patients when it resumes.
    by_id = bool(run_without_fingerprints(folder))
    known = {scan.patient for scan in scans if seen.include("" if by_id else scan.fingerprint, scan.patient)}
    return with_held_out(cohort, known)
