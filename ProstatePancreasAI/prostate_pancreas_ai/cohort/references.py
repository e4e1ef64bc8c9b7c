"""All the people of a review together, and the reference mask that their work gives each case."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError, private
from ..core.files import PathLike, content_hash
from ..imaging.segment_files import read_segmentation, write_segmentation
from ..imaging.segments import Segmentation
from .cases import Case, Cohort
from .reviews import ADJUDICATORS, READERS, ReaderView, places_in, review_holding
from .verdicts import CONSENSUS, DECISIONS, DRAWN_COLUMN, Saved, Verdict

ADJUDICATED, AIDED = "adjudicated", ", with the AI's help"


class Decision(NamedTuple):
    by: ReaderView
    saved: Saved

    @property
    def verdict(self) -> Verdict:
        return self.saved.verdict


def _decisions(people: list[ReaderView], case: Case) -> list[Decision]:
    every = (Decision(one, one.saved(case)) for one in people)
    return [one for one in every if one.verdict.status in DECISIONS]


@dataclass(frozen=True)
class ReadCase:
    """A case with every reader's decision on it."""

    case: Case
    decisions: list[Decision]
    ruling: Decision | None
    """Of two adjudicators', the later."""

    @property
    def accepted(self) -> list[Decision]:
        return [one for one in self.decisions if one.verdict.status == "accepted"]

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
        digest = hashlib.sha256("".join(map(content_hash, self.mask_paths.values())).encode()).hexdigest()[:12]
        return self.decisions[0].by.folder / CONSENSUS / f"{self.case.file_stem}-{digest}{suffix}"

    def consensus_path(self) -> Path:
        from ..measure.consensus import consensus_of

        if not (path := self.worked_out(".seg.nrrd")).exists():
            masks = list(self.masks().values())
            try:
                consensus = consensus_of(masks, self.decisions[0].by.organ) if masks[1:] else masks[0]
            except InputError as error:
                raise InputError(
                    f"The readers' masks of case {self.case.id} give no consensus, so an adjudicator must take one. "
                    f"{error.wording}"
                ) from error
            write_segmentation(consensus, path)
        return path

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
        drawn = standing + (AIDED if any(one.verdict.is_aided for one in self.accepted) else "")
        mask = case.mask if self.ruling else self.consensus_path()
        return replace(case, mask=mask, corrected=None, columns=case.columns | {DRAWN_COLUMN: drawn})


class Team:
    def __init__(self, source: PathLike, cohort: PathLike | Cohort | None = None) -> None:
        """`source` is a review, or one reader's folder in it."""
        source = Path(source).absolute()
        self.review = review = ReaderView(review_holding(source) or source, "AI", cohort)
        self.readers, self.adjudicators = (
            [ReaderView(review.folder, name, review.cohort, role) for name in places_in(source, role)]
            for role in (READERS, ADJUDICATORS)
        )

    def read(self, case: Case) -> ReadCase:
        rulings = _decisions(self.adjudicators, case)
        ruling = max(rulings, key=lambda one: one.saved.saved_at, default=None)
        return ReadCase(case, _decisions(self.readers, case), ruling)

    def cases(self) -> list[ReadCase]:
        return [self.read(case) for case in self.review.cohort.cases]


def accepted_cohort(source: Path) -> Cohort:
    """The cases of a review, or of one reader's folder in it, that have a reference."""
    team = Team(source)
    read = team.cases()
    counts = Counter(one.standing for one in read)
    notes = {
        CONSENSUS: "Cases with the readers' consensus as their reference, since nobody has adjudicated them: {}.",
        "disputed": "Cases left out until they are adjudicated, since one reader accepted and another rejected: {}.",
    }
    told = tuple(note.format(counts[standing]) for standing, note in notes.items() if counts[standing])
    cases = [case for one in read if (case := one.reference())]
    if not cases:
        raise InputError(
            f"{private(source)} has no accepted case yet. {' '.join(told) or 'Accept some in the Review tab.'}"
        )
    return Cohort(source, cases, organ=team.review.organ, notes=told)
