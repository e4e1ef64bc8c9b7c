"""Which of a cohort's cases are learned from, and which judge the model. This file needs no torch."""

from dataclasses import replace

from ....core.errors import InputError, private
from ....core.progress import Notice, Progress
from ....core.wording import counted, listed
from ...held_out import FEWEST_TO_JUDGE, holding_out
from ...run_setup import Member, Setup


def with_cases_chosen(setup: Setup, progress: Progress) -> Setup:
    """Those with masks. No threshold is tuned, so the val rows judge the model where there are no test rows."""
    cohort = setup.cohorts()[0]
    cases = [case for case in cohort.cases if case.mask]
    if not cases:
        raise InputError(f"{private(cohort.source)} has no case with a mask. Outline some, as in a review.")
    if lacking := [case.id for case in cohort.cases if not case.mask and case.split != "check"]:
        progress(0.0, Notice(f"Left out, for want of a mask: {listed(lacking)}."))
    if not any(case.split == "test" for case in cases):
        cases = [replace(case, split="test") if case.split == "val" else case for case in cases]
    cohort = replace(cohort, cases=cases)
    if setup.base or any(case.split == "test" for case in cases):
        return replace(setup, cohort=cohort)
    patients = {case.person for case in cohort.rows("train")}
    count = int(setup.validation_fraction * len(patients))
    if count >= FEWEST_TO_JUDGE:
        return replace(setup, cohort=holding_out(cohort, count))
    note = (
        f"No patient is held out of the {counted(len(patients), 'patient')}, so the model's accuracy will be unknown. "
        "Measure it on further cases with: ppai evaluate"
    )
    progress(0.0, Notice(note))
    return replace(setup, cohort=cohort)


def members_of(setup: Setup) -> tuple[list[Member], list[Member]]:
    """The cases to learn from, and those to judge on."""
    cohorts = [replace(own, cases=[case for case in own.cases if case.mask]) for own in setup.cohorts()]
    training = [Member(case, cohort) for cohort in cohorts for case in cohort.rows("train")]
    held_out = {case.person for cohort in cohorts for case in cohort.cases if case.split in ("val", "test")}
    if twice := held_out & {member.case.person for member in training}:
        raise InputError(f"Patient {min(twice)} is trained on in one cohort and held out in another. Choose one.")
    return training, [Member(case, cohorts[0]) for case in cohorts[0].cases if case.split == "test"]
