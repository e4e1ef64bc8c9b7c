"""Settling the cases on which readers differ. Their own masks are only read."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np

from ...anatomy.structures import title_of
from ...anatomy.targets import target_of
from ...cohort.case import Case
from ...cohort.case_rows import public_message
from ...cohort.cases import cohort_of_review
from ...core.errors import InputError
from ...core.files import PathLike, read_versioned, write_json
from ...core.progress import Progress
from ...core.task import task
from ...imaging.formats.segment_files import read_segmentation, write_segmentation
from ...imaging.reading import read_volume
from ...imaging.segments import Segmentation
from ...imaging.volume import Grid
from ...measure.meaning import named_if_clear
from ...measure.placement import check_on_scan
from ...measure.reader_lesions import LOWEST_SUSPICIOUS, highest_pirads, lesions_in
from ..stored.consensus import lowest_dice
from ..stored.references import ReadCase, Team
from ..stored.reviews import ADJUDICATORS
from ..stored.verdicts import CONSENSUS, FORMAT_VERSION, Verdict
from .options import AdjudicateOptions
from .store import Review


@dataclass(frozen=True)
class Difference:
    case: str
    dice: float | None
    """The lowest between two readers, on any structure. None where the masks cannot be compared."""
    about: str
    state: str = "open"
    is_split: bool = False
    """One reader calls the case PI-RADS 3 or more, and another does not."""


def _in_masks(read: ReadCase) -> dict[str, Any]:
    masks = read.masks()
    organ = read.decisions[0].by.organ
    name, dice = lowest_dice(list(masks.values()), organ)
    counts = {reader: len(lesions_in(mask)) for reader, mask in masks.items()}
    scores = {reader: score for reader, mask in masks.items() if (score := highest_pirads(mask))}
    about = [
        f"{title}: {', '.join(f'{reader} {value}' for reader, value in values.items())}"
        for title, values in (("PI-RADS", scores), ("Lesions", counts))
        if len(set(values.values())) > 1
    ]
    if dice < 1 and (name != "tumor" or len(set(counts.values())) == 1):
        about.append("Lesion outlines" if name == "tumor" and target_of(organ).has_zones else title_of(name))
    is_split = len({score >= LOWEST_SUSPICIOUS for score in scores.values()}) > 1
    return {"dice": dice, "about": "; ".join(about), "is_split": is_split}


def _difference(read: ReadCase) -> Difference:
    case = read.case
    state = "open"
    if read.ruling and not read.ruling.by.scan_was_replaced(case):
        state = read.ruling.verdict.status
    if rejecting := [by.reader for by, saved in read.decisions if saved.verdict.status == "rejected"]:
        return Difference(case.id, None, f"Rejected by {', '.join(rejecting)}", state)
    path = read.worked_out(".json")
    try:
        if not path.exists():
            write_json(path, {"format_version": FORMAT_VERSION, **_in_masks(read)})
    except InputError as error:
        return Difference(case.id, None, public_message(error, case), state)
    stored = read_versioned(path, FORMAT_VERSION, "about")
    return Difference(case.id, stored.get("dice"), stored["about"], state, stored.get("is_split", False))


def differences(team: Team, progress: Progress) -> list[Difference]:
    """Worst first, of the cases that two or more readers decided on and that at least one accepted."""
    twice_read = [read_case for read_case in team.cases() if read_case.accepted and read_case.decisions[1:]]
    if not twice_read:
        raise InputError(
            "No case has been accepted by one reader and decided by another, so there is nothing to settle."
        )
    found = []
    for index, read in enumerate(twice_read):
        progress(index / len(twice_read), f"Comparing the readers on {index} of {len(twice_read)} cases")
        found.append(_difference(read))
    return sorted(
        (difference for difference in found if difference.about),
        key=lambda difference: (difference.dice is not None, not difference.is_split, difference.dice or 0),
    )


class Adjudication(Review):
    role = ADJUDICATORS

    def __init__(self, folder: PathLike, adjudicator: str, cohort: PathLike | None = None) -> None:
        self.team = Team(folder, cohort_of_review(folder, cohort))
        super().__init__(folder, adjudicator, self.team.review.cohort)
        # The folder also records that this person has seen the readers' masks.
        self.own_folder.mkdir(parents=True, exist_ok=True)

    def starts_blind(self, case: Case, wished: bool = False) -> bool:
        return False

    def offered(self, case: Case, whose: str) -> tuple[str, Segmentation]:
        """A reader's mask or the consensus, with its name as the review spells it."""
        read = self.team.read(case)
        if whose.casefold() == CONSENSUS and read.accepted and whose not in read.mask_paths:
            return CONSENSUS, read_segmentation(read.consensus_path())
        for reader, mask in read.masks().items():
            if reader.casefold() == " ".join(whose.casefold().split()):
                return reader, mask
        choices = ", ".join([*read.mask_paths, CONSENSUS]) if read.accepted else "a mask of your own"
        raise InputError(f"Case {case.id} has no mask by {whose!r}, and there is no such file. Take one of: {choices}.")

    def keep_earlier(self, case: Case) -> None:
        """Before this adjudicator's mask is replaced by another, since it may hold their own edits."""
        if earlier := self.own_mask(case):
            write_segmentation(earlier, self.own_folder / "earlier" / f"{case.file_stem}-{time.time_ns()}.seg.nrrd")

    def settle(self, case: Case, mask: Segmentation, verdict: Verdict) -> None:
        self.keep_earlier(case)
        self.save(case, mask, verdict)


class DifferenceRow(TypedDict):
    case: str
    dice: float | None
    about: str
    state: str
    is_split: bool


class AdjudicationSummary(TypedDict):
    cases: list[DifferenceRow]
    open: int


@dataclass(frozen=True)
class Adjudicated:
    differences: list[Difference]

    def summary(self) -> AdjudicationSummary:
        cases = [cast(DifferenceRow, asdict(difference)) for difference in self.differences]
        return {"cases": cases, "open": sum(difference.state == "open" for difference in self.differences)}


def _own_mask(adjudication: Adjudication, case: Case, path: Path) -> Segmentation:
    scan = read_volume(case.image or "", adjudication.target.modality, case.series)
    mask = read_segmentation(path, scan.grid)
    check_on_scan(mask, scan.grid)
    return named_if_clear(mask, adjudication.organ)


def _ruling(options: AdjudicateOptions, adjudication: Adjudication, case: Case) -> tuple[Segmentation, Verdict]:
    whose = str(options.take)
    if options.reject:
        return Segmentation(Grid((1, 1, 1), np.eye(4)), ()), Verdict("rejected")
    if Path(whose).is_file():
        return _own_mask(adjudication, case, Path(whose)), Verdict("accepted")
    taken_from, mask = adjudication.offered(case, whose)
    return mask, Verdict("accepted", taken_from=taken_from)


def _settle(options: AdjudicateOptions, still_open: list[str]) -> None:
    if options.reject and options.take:
        raise InputError("Either take a mask or reject the case, not both.")
    if not options.by.strip():
        raise InputError("Give the adjudicator's name. Use --by for it.")
    if options.reject and not options.only:
        raise InputError("Name the cases to reject. Use --only for each.")
    if Path(options.take or "").is_file() and len(options.only) != 1:
        raise InputError("Name the one case that this mask is for. Use --only for it.")
    adjudication = Adjudication(options.review, options.by, options.cohort)
    names = options.only or still_open
    # All are read first, so that a reader whom one case lacks stops the run before any case is settled.
    rulings = [(case, *_ruling(options, adjudication, case)) for case in adjudication.cohort.named(names) if names]
    for case, mask, verdict in rulings:
        adjudication.settle(case, mask, verdict)


@task(AdjudicateOptions)
def adjudicate(options: AdjudicateOptions, progress: Progress) -> Adjudicated:
    """What is settled becomes the case's reference wherever the review is given as a cohort."""
    found = differences(Team(options.review, cohort_of_review(options.review, options.cohort)), progress)
    if options.take or options.reject:
        _settle(
            options,
            [difference.case for difference in found if difference.state == "open" and difference.dice is not None],
        )
        found = differences(Team(options.review, cohort_of_review(options.review, options.cohort)), progress)
    return Adjudicated(found)
