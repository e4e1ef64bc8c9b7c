"""How far a review has come, how long the rest will take, and what learning from it can show."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean, median
from typing import TypedDict

from ...cohort.case import Case
from ...cohort.cases import cohort_of_review
from ...core.errors import InputError
from ...core.files import check_output
from ...core.locks import locked
from ...core.ownership import BOOKKEEPING
from ...core.progress import Progress
from ...core.task import task
from ...core.wording import counted, in_minutes, listed
from ...figures.charts import COLORS, Chart, write_charts
from ..stored.references import Team
from ..stored.reviews import ReaderView
from ..stored.rounds import LEARNING, LIGHTLY_CORRECTED, Rounds
from ..stored.verdicts import DECISIONS, WITHOUT_AI, Verdict
from .options import ReviewProgressOptions
from .store import Review

BLIND_CASES = 3
_RECENT_CASES = 5


class ReadingRow(TypedDict):
    number: int
    """In the order of the decisions."""
    case: str
    reader: str
    minutes: float | None
    dice: float | None
    """Of the draft with the accepted mask. Of a blind case, with what was drawn blind."""
    blind: bool


class ProgressSummary(TypedDict):
    cases: int
    accepted: int
    unread: int
    minutes_left: float | None
    model: str
    readings: list[ReadingRow]
    notes: list[str]


@dataclass(frozen=True)
class Outlook:
    cases: int
    accepted: int
    unread: int
    readings: list[ReadingRow]
    model: str
    """The name of the one that drafts now, if any."""
    warning: str
    """Empty unless the accepted masks are too close to that model's drafts to judge a new one."""

    @property
    def minutes_left(self) -> float | None:
        """At the pace of the last few cases."""
        timed = [row["minutes"] for row in self.readings if row["minutes"]]
        return median(timed[-_RECENT_CASES:]) * self.unread if timed else None

    @property
    def headline(self) -> str:
        left = f", about {in_minutes(self.minutes_left)} at the recent pace" if self.minutes_left else ""
        return f"{self.accepted} of {counted(self.cases, 'case')} accepted. {self.unread} unread{left}."

    def charts(self) -> list[Chart]:
        along = "Case, in the order read"
        minutes = Chart("Reading time", along, "Minutes", (0, None), counts=True)
        minutes.line([(row["number"], row["minutes"]) for row in self.readings if row["minutes"]], dots=True)
        scored = [row for row in self.readings if row["dice"] is not None]
        blind = [(row["number"], row["dice"]) for row in scored if row["blind"]]
        title = "The draft against the accepted mask" + (". Drawn blind: crosses" if blind else "")
        dice = Chart(title, along, "Dice", (0, 1), counts=True)
        dice.line([(row["number"], row["dice"]) for row in scored if not row["blind"]], dots=True)
        dice.add("crosses", blind, COLORS[4])
        return [minutes, dice]

    def summary(self) -> ProgressSummary:
        return {
            "cases": self.cases,
            "accepted": self.accepted,
            "unread": self.unread,
            "minutes_left": self.minutes_left,
            "model": self.model,
            "readings": self.readings,
            "notes": [self.headline, *filter(None, [self.warning])],
        }


def _own_drafts_warning(review: Review, verdicts: Sequence[Verdict]) -> str:
    accepted = [verdict for verdict in verdicts if verdict.status == "accepted"]
    dice = [verdict.dice_with_ai for verdict in accepted if verdict.dice_with_ai is not None and not verdict.blind]
    drafting = review.rounds.drafting
    # What was drawn before a model learned from it cannot judge that model.
    unaided = sum(verdict.blind if drafting else verdict.drawn in WITHOUT_AI for verdict in accepted)
    if review.protocol.keeps_model or unaided >= 2 or not dice or mean(dice) < LIGHTLY_CORRECTED:
        return ""
    return (
        f"The accepted masks have a Dice of {mean(dice):.2f} with the drafts that they began as. They have little to "
        "teach, and only cases that are drawn blind can show whether a new model is better."
    )


def outlook_of(review: Review, readers: Sequence[ReaderView], among: Sequence[Case] | None = None) -> Outlook:
    """`among` saves reading the verdicts of cases that are known to be undecided."""
    cases = review.cohort.cases if among is None else among
    saved = [(reader.saved(case), case, reader) for reader in readers for case in cases]
    decided = [entry for entry in saved if entry[0].verdict.status in DECISIONS]
    decided.sort(key=lambda entry: entry[0].saved_at)
    rows: list[ReadingRow] = []
    for number, (entry, case, reader) in enumerate(decided, 1):
        verdict = entry.verdict
        dice = verdict.blind_dice_with_ai if verdict.blind else verdict.dice_with_ai
        rows.append(
            {
                "number": number,
                "case": case.id,
                "reader": reader.reader,
                "minutes": verdict.reading_seconds / 60 if verdict.reading_seconds else None,
                "dice": dice if verdict.status == "accepted" else None,
                "blind": verdict.blind,
            }
        )
    count = len(review.cohort.cases)
    accepted = len({case.id for entry, case, _ in decided if entry.verdict.status == "accepted"})
    unread = count - len({row["case"] for row in rows})
    warning = _own_drafts_warning(review, [entry.verdict for entry, _, _ in decided])
    return Outlook(count, accepted, unread, rows, Path(review.ai_model).name, warning)


def check_may_learn(review: Review) -> None:
    if review.protocol.keeps_model:
        raise InputError(
            "This review is a reader study with a fixed protocol, so its model never changes. "
            "To make a model for other work from its cases, use: ppai train"
        )


def ask_for_blind(review: Review, count: int) -> list[str]:
    """So many cases that nobody has opened will start without a draft, and come first. They are drawn by lot."""
    check_may_learn(review)
    with locked(review.folder / LEARNING / BOOKKEEPING / "rounds.lock", 10):
        rounds = Rounds.read(review.folder)
        # A patient's other scan may have been learned from.
        opened = {case.person for case in review.cohort.cases if not review.is_untouched(case)}
        by_lot = sorted(review.cohort.cases, key=lambda case: hashlib.sha256(case.person.encode()).hexdigest())
        chosen = list({case.person: case.id for case in by_lot if case.person not in opened}.values())[:count]
        if not chosen:
            raise InputError("Every patient's case has been opened, so none can be drawn blind. Add new cases.")
        replace(rounds, blind=list(dict.fromkeys([*rounds.blind, *chosen]))).write(review.folder)
    return chosen


def blind_note(chosen: Sequence[str]) -> str:
    return f"These cases now start without a draft, and come first: {listed(chosen)}. Learn once they are accepted."


@task(ReviewProgressOptions)
def review_progress(options: ReviewProgressOptions, progress: Progress) -> Outlook:
    if options.figure:
        check_output(Path(options.figure), options.overwrite)
    team = Team(options.review, cohort_of_review(options.review, options.cohort))
    outlook = outlook_of(Review(team.review.folder, "AI", team.review.cohort), team.readers)
    if options.figure:
        write_charts(outlook.charts(), Path(options.figure))
    return outlook
