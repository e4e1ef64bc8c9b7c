"""One round of a review's loop: learn from the accepted cases, judge, draft the unread ones again, and rank them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

from ..batch.records import key_of
from ..batch.segment import deciding_cards
from ..batch.work import behaviour_of
from ..cohort.case import Cohort
from ..core.errors import InputError
from ..core.files import content_hash
from ..core.locks import locked
from ..core.ownership import BOOKKEEPING
from ..core.progress import Notice, Progress, part_of
from ..core.task import task
from ..core.wording import counted, listed
from ..models.card import CARD_NAME, ModelCard
from ..models.catalogue import Entry, find_model, remember_model
from ..models.seen import SeenScans, models_in
from ..pipelines.registry import open_segmenter
from ..review.stored.references import Team, accepted_cohort
from ..review.stored.rounds import LEARNING, Round, Rounds
from ..review.workflow.masks import review_masks
from ..review.workflow.outlook import (
    BLIND_CASES,
    Outlook,
    ProgressSummary,
    ask_for_blind,
    blind_note,
    check_may_learn,
    outlook_of,
)
from ..review.workflow.store import Review
from .evaluation.old_and_new import Judges, old_against_new
from .held_out import FEWEST_TO_TUNE, HELD_OUT_SHARE, split_cohort
from .options import LearnOptions, TrainOptions
from .recipes.registry import FINE_TUNING, STRUCTURES, recipe_name
from .scans import list_scans
from .train import train_on

_USEFUL_DICE = 0.2
"""A first model that scores less draws nothing worth correcting."""
_LISTED_NEXT = 5


class LearningSummary(TypedDict):
    model: str | None
    verdict: str | None
    is_used: bool
    drafted: int
    next_cases: list[str]
    progress: ProgressSummary
    verdict_notes: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Learned:
    model: Path | None
    """None where only blind cases were asked for."""
    verdict: str | None
    is_used: bool
    """Whether it drafts the unread cases from now on."""
    drafted: int
    next_cases: list[str]
    """The unread ones, most useful first."""
    outlook: Outlook
    notes: list[str]

    def summary(self) -> LearningSummary:
        upcoming = [f"Read next: {listed(self.next_cases, _LISTED_NEXT)}."] if self.next_cases else []
        return {
            "model": str(self.model) if self.model else None,
            "verdict": self.verdict,
            "is_used": self.is_used,
            "drafted": self.drafted,
            "next_cases": self.next_cases,
            "progress": self.outlook.summary(),
            "verdict_notes": self.notes,
            "notes": [*self.notes, self.outlook.headline, *upcoming],
        }


def _masks_key(cohort: Cohort) -> str:
    masks = (path for case in cohort.cases for path in (case.mask, case.corrected) if path)
    return key_of([case.id for case in cohort.cases], list(map(content_hash, masks)))[:16]


def _judged_against_other(old: Entry, new: Entry, cohort: Cohort, progress: Progress) -> tuple[str, str]:
    """For a model that cannot be fine-tuned, such as another project's."""
    from .evaluation.selection import Selection
    from .evaluation.structures import measure

    cases = cohort.rows("test")
    selection = Selection(cohort, frozenset(case.person for case in cases))
    before, after = (measure(model, selection, progress, cohort.organ) for model in (old, new))
    scans = list_scans(replace(cohort, cases=cases), cohort.organ)
    known = SeenScans.by(*(model.card for own in (old, new) for model in models_in(own)))
    seen = {scan.patient for scan in scans if known.include(scan.fingerprint, scan.patient)}
    after |= {"seen_ids": seen, "unseen_patients": len(selection.patients - seen)}
    added = after["dice"].keys() - before["dice"].keys()
    comparison = old_against_new(old.card.name, before, after, [], Judges.among(cases, seen), added)
    return comparison["verdict"], comparison["summary"]


def _verdict_on_first(card: ModelCard) -> tuple[str, str]:
    if not card.results:
        return "first", "The first model had too few cases to hold any out. Your corrections will show how good it is."
    is_useful = max(card.results["dice"].values(), default=0) >= _USEFUL_DICE
    return "first" if is_useful else "no better", f"The first model: {card.performance}"


def _train_round(review: Review, cohort: Cohort, options: LearnOptions, progress: Progress) -> Round:
    key = _masks_key(cohort)
    # An unfinished run on other masks lies in another folder, and cannot stand in the way.
    folder = review.folder / LEARNING / f"{review.target.organ}-{len(review.rounds.done) + 1}-{key[:4]}"
    old = find_model(review.ai_model) if review.ai_model else None
    is_tunable = old is not None and recipe_name(old.card) in FINE_TUNING
    patients = len({case.person for case in cohort.cases})
    if old and patients < FEWEST_TO_TUNE and not any(case.split == "test" for case in cohort.cases):
        raise InputError(
            f"Only {counted(patients, 'patient')} accepted so far. To learn, and to judge the new model against "
            f"{old.card.name}, accept at least {FEWEST_TO_TUNE}."
        )
    if old and not is_tunable:
        cohort = split_cohort(old, cohort, folder)
    wishes = TrainOptions(
        None if is_tunable else STRUCTURES,
        review.folder,
        folder,
        from_model=old.key if old and is_tunable else None,
        organ=None if old and is_tunable and recipe_name(old.card) != STRUCTURES else review.organ,
        steps=options.steps,
        validation_fraction=None if old else HELD_OUT_SHARE,
    )
    card = ModelCard.read(folder) if (folder / CARD_NAME).exists() else train_on(wishes, progress, cohort)
    if comparison := card.results.get("comparison"):
        verdict, summary = comparison["verdict"], comparison["summary"]
    elif old:
        verdict, summary = _judged_against_other(old, Entry(folder, card), cohort, part_of(progress, 1, 1))
    else:
        verdict, summary = _verdict_on_first(card)
    behaviour = behaviour_of(deciding_cards(open_segmenter(review.organ, folder)))
    is_used = verdict in ("first", "better", "not clearly better")
    return Round(folder.name, key, len(cohort.cases), verdict, summary, behaviour, is_used)


def _record(review: Review, latest: Round) -> None:
    with locked(review.folder / LEARNING / BOOKKEEPING / "rounds.lock", 10):
        rounds = Rounds.read(review.folder)
        earlier = [entry for entry in rounds.done if entry.model != latest.model]
        replace(rounds, done=[*earlier, latest]).write(review.folder)


def _consequence(latest: Round, drafted: int) -> str:
    if not latest.is_used:
        return "The drafts stay as they are. To draft with the new model all the same, pass --anyway."
    doubt = ", since its mean Dice is the higher" if latest.verdict == "not clearly better" else ""
    return f"{latest.model} drafts from now on{doubt}. It drafted {counted(drafted, 'unread case')}."


@task(LearnOptions)
def learn_from_review(options: LearnOptions, progress: Progress) -> Learned:
    """A case that anyone has opened keeps its draft. With no newly accepted mask, nothing is trained again."""
    review = Review(options.review, "AI", options.cohort)
    check_may_learn(review)

    def training(fraction: float, message: str) -> None:
        progress(0.85 * fraction, Notice(options.fit_advice(message)) if isinstance(message, Notice) else message)

    def result(latest: Round | None, drafted: int, notes: list[str]) -> Learned:
        outlook = outlook_of(review, Team(review.folder, review.cohort).readers)
        unread = [case.id for case in review.most_useful_first() if review.is_untouched(case)]
        if latest is None:
            return Learned(None, None, False, 0, unread, outlook, notes)
        folder = review.folder / LEARNING / latest.model
        return Learned(folder, latest.verdict, latest.is_used, drafted, unread, outlook, notes)

    if options.blind is not None:
        if options.blind < 1:
            raise InputError("Give at least 1 case to draw blind.")
        return result(None, 0, [blind_note(ask_for_blind(review, options.blind))])

    with locked(review.folder / LEARNING / BOOKKEEPING / "learning.lock"):
        cohort = accepted_cohort(review.folder, review.cohort)
        latest = next(reversed(review.rounds.done), None)
        notes = []
        if latest and latest.masks == _masks_key(cohort):
            notes.append("No mask has been accepted or changed since the last round, so nothing was trained.")
        else:
            if warning := result(None, 0, []).outlook.warning:
                progress(0.0, Notice(f"{warning} To have some drawn, stop and pass --blind {BLIND_CASES}."))
            latest = _train_round(review, cohort, options, training)
        latest = replace(latest, is_used=latest.is_used or options.anyway)
        _record(review, latest)
        unread = [case.id for case in review.cohort.cases if review.is_untouched(case) and review.needs_ai(case)]
        drafted = 0
        if unread:
            drafts = review_masks(
                review.folder, cohort=options.cohort, only=unread, progress=part_of(progress, 0.85, 1)
            )
            drafted = sum(record.status == "ok" for record in drafts.outcomes)
            notes += [f"Case {row['case']} has no draft. {row['message']}" for row in drafts.failures]
    if latest.is_used:
        with suppress(InputError):
            remember_model(review.folder / LEARNING / latest.model)
    return result(latest, drafted, [latest.summary, _consequence(latest, drafted), *notes])
