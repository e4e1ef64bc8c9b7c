"""All the people of a review together, and the reference mask that their work gives each case."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ...cohort.case import Case, Cohort
from ...core.errors import InputError, private
from ...core.files import PathLike, check_folder_writable, content_hash, draft_folder, read_versioned, write_json
from ...imaging.formats.segment_files import read_segmentation, write_segmentation
from ...imaging.segments import Segmentation
from ...models.catalogue import user_folder
from .reviews import ADJUDICATORS, READERS, ReaderView, places_in, review_holding
from .verdicts import CONSENSUS, DECISIONS, DRAWN_COLUMN, FORMAT_VERSION, Saved, Verdict

ADJUDICATED = "adjudicated"
AIDED = ", with the AI's help"
MAYBE_AIDED = ", perhaps with the AI's mask"
# It goes into a stored consensus's name, so that one by another rule is never taken for this one.
_RULE = "majority"
_DROPPED = "-dropped.json"


def _can_write_into(folder: Path) -> bool:
    """Only trying tells, on a network share."""
    try:
        check_folder_writable(folder)
        with draft_folder(folder):
            return True
    except (InputError, OSError):
        return False


class Decision(NamedTuple):
    by: ReaderView
    saved: Saved

    @property
    def verdict(self) -> Verdict:
        return self.saved.verdict


def _decisions(people: list[ReaderView], case: Case) -> list[Decision]:
    every = (Decision(person, person.saved(case)) for person in people)
    return [decision for decision in every if decision.verdict.status in DECISIONS]


@dataclass(frozen=True)
class ReadCase:
    """A case with every reader's decision on it."""

    case: Case
    decisions: list[Decision]
    ruling: Decision | None
    """Of two adjudicators', the later."""

    @property
    def accepted(self) -> list[Decision]:
        return [decision for decision in self.decisions if decision.verdict.status == "accepted"]

    @property
    def mask_paths(self) -> dict[str, Path]:
        """By reader. Of a blind reader, the mask from before the AI's was shown."""
        references = {by.reader: by.as_reference(self.case, saved.verdict).mask for by, saved in self.accepted}
        return {reader: path for reader, path in references.items() if path}

    def masks(self) -> dict[str, Segmentation]:
        for by, _ in self.accepted:
            by.check_scan(self.case)
        return {reader: read_segmentation(path) for reader, path in self.mask_paths.items()}

    def worked_out(self, suffix: str) -> Path:
        """A place for what follows from the readers' masks. It is another once one of them changes."""
        contents = [f"{reader} {content_hash(path)}" for reader, path in self.mask_paths.items()]
        digest = hashlib.sha256(repr([_RULE, self.decisions[0].by.organ, contents]).encode()).hexdigest()[:16]
        name = f"{self.case.file_stem}-{digest}{suffix}"
        in_review = self.decisions[0].by.folder / CONSENSUS / name
        if in_review.exists() or _can_write_into(in_review.parent):
            return in_review
        return user_folder() / CONSENSUS / name

    def _work_out_consensus(self) -> None:
        from .consensus import Consensus, consensus_of

        masks = self.masks()
        drawn = list(masks.values())
        try:
            consensus = consensus_of(drawn, self.decisions[0].by.organ) if drawn[1:] else Consensus(drawn[0], [])
        except InputError as error:
            raise InputError(
                f"The readers' masks of case {self.case.id} give no consensus, so an adjudicator must take one. "
                f"{error.wording}"
            ) from error
        dropped = [piece.entry(list(masks)) for piece in consensus.dropped]
        write_json(self.worked_out(_DROPPED), {"format_version": FORMAT_VERSION, "dropped": dropped})
        write_segmentation(consensus.segmentation, self.worked_out(".seg.nrrd"))

    def _of_consensus(self, suffix: str) -> Path:
        if not (path := self.worked_out(suffix)).exists():
            self._work_out_consensus()
        return path

    def consensus_path(self) -> Path:
        return self._of_consensus(".seg.nrrd")

    def dropped_lesions(self) -> list[dict[str, Any]]:
        """Those that some readers drew, and that their consensus lacks."""
        stored = read_versioned(self._of_consensus(_DROPPED), FORMAT_VERSION)
        return [piece for piece in stored.get("dropped", ()) if piece["name"] == "tumor"]

    @property
    def standing(self) -> str:
        """adjudicated, consensus, "one reader"; or, for a case without a reference, rejected, disputed or unread."""
        if self.ruling:
            return ADJUDICATED if self.ruling.verdict.status == "accepted" else "rejected"
        if not self.accepted:
            return "rejected" if self.decisions else "unread"
        if len(self.accepted) < len(self.decisions):
            return "disputed"
        return CONSENSUS if self.accepted[1:] else "one reader"

    def reference(self) -> Case | None:
        standing = self.standing
        if standing in ("rejected", "disputed", "unread"):
            return None
        for by, _ in [self.ruling] if self.ruling else self.accepted:
            by.check_scan(self.case)
        by, saved = self.ruling or self.accepted[0]
        case = by.as_reference(self.case, saved.verdict)
        if standing == "one reader":
            return case
        drawn = standing + (AIDED if any(decision.verdict.is_aided for decision in self.accepted) else "")
        mask = case.mask if self.ruling else self.consensus_path()
        return replace(case, mask=mask, corrected=None, columns=case.columns | {DRAWN_COLUMN: drawn})


class Team:
    def __init__(self, source: PathLike, cohort: Cohort) -> None:
        """`source` is a review, or one reader's folder in it."""
        source = Path(source).absolute()
        self.review = review = ReaderView(review_holding(source) or source, "AI", cohort)
        self.readers, self.adjudicators = (
            [ReaderView(review.folder, name, review.cohort, role) for name in places_in(source, role)]
            for role in (READERS, ADJUDICATORS)
        )

    def read(self, case: Case) -> ReadCase:
        rulings = _decisions(self.adjudicators, case)
        ruling = max(rulings, key=lambda decision: decision.saved.saved_at, default=None)
        return ReadCase(case, _decisions(self.readers, case), ruling)

    def cases(self) -> list[ReadCase]:
        return [self.read(case) for case in self.review.cohort.cases]


def _dropped_notes(cases: list[ReadCase]) -> tuple[str, ...]:
    listed = [
        f"{read.case.id} ({lesion['volume_ml']:.2f} ml, by {', '.join(lesion['readers'])})"
        for read in cases
        if read.standing == CONSENSUS
        for lesion in read.dropped_lesions()
    ]
    return (f"Lesions left out of the consensus, for want of a majority: {'; '.join(listed)}.",) if listed else ()


def accepted_cohort(source: Path, cohort: Cohort) -> Cohort:
    """The cases of a review, or of one reader's folder in it, that have a reference."""
    team = Team(source, cohort)
    read = team.cases()
    counts = Counter(read_case.standing for read_case in read)
    notes = {
        CONSENSUS: "Cases with the readers' consensus as their reference, since nobody has adjudicated them: {}.",
        "disputed": "Cases left out until they are adjudicated, since one reader accepted and another rejected: {}.",
    }
    told = tuple(note.format(counts[standing]) for standing, note in notes.items() if counts[standing])
    cases = [case for read_case in read if (case := read_case.reference())]
    if not cases:
        raise InputError(
            f"{private(source)} has no accepted case yet. {' '.join(told) or 'Accept some in the Review tab.'}"
        )
    return Cohort(source, cases, organ=team.review.organ, notes=(*told, *_dropped_notes(read)))
