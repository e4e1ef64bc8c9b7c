"""Stepping through a cohort, as a reader or as the adjudicator, with the next AI mask computed ahead."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import slicer

from prostate_pancreas_ai.batch.options import BatchAgreeOptions, BatchCompareOptions
from prostate_pancreas_ai.cohort.case import Case
from prostate_pancreas_ai.core.errors import InputError, describe
from prostate_pancreas_ai.review.stored.verdicts import DECISIONS
from prostate_pancreas_ai.review.workflow.adjudication import Adjudication, Difference
from prostate_pancreas_ai.review.workflow.options import AdjudicateOptions, ReviewMasksOptions
from prostate_pancreas_ai.review.workflow.outlook import Outlook, outlook_of
from prostate_pancreas_ai.review.workflow.overview import CaseRow, case_row
from prostate_pancreas_ai.review.workflow.store import Review

from .job import Job
from .readers import lendReaders, returnReaders
from .review_case import AdjudicatedCase, OpenCase
from .review_scans import ScansAhead
from .runtime import Runtime, runtimeFor

AUTOSAVE_SECONDS = 10


class ReviewLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()
        self._review: Review | None = None
        self.cases: list[Case] = []
        self.index = 0
        self.current: OpenCase | None = None
        self.job: Job | None = None
        self._following: int | None = None
        self.ahead = ScansAhead()
        self.waiting = False
        """The case at `index` is wanted, but its AI mask is not ready."""
        self.problem = ""
        self._blind = self._toSort = False
        self._attempted: set[str] = set()
        self._ready: set[str] = set()
        """Looking at a scan's files takes too long for each poll, so it is done once for each move."""
        self._aiProblems: dict[str, str] = {}
        self._computing: list[Case] = []
        self._rows: dict[str, CaseRow] = {}
        self.differences: dict[str, Difference] = {}
        """By case, for an adjudicator."""

    @property
    def review(self) -> Review:
        if self._review is None:
            raise InputError("Open a review first.")
        return self._review

    def open(
        self,
        folder: str,
        reader: str,
        cohort: str = "",
        organ: str | None = None,
        blind: bool = False,
        leastConfidentFirst: bool = False,
        model: str = "",
    ) -> None:
        """Start or resume, at the first case without a decision. Then call `poll` regularly, or `wait`."""
        self.close()
        lendReaders(self.runtime)
        self._review = Review(folder, reader, cohort, organ, model)
        hasLearned = self.review.rounds.done or self.review.rounds.blind
        self.cases = self.review.most_useful_first() if hasLearned else list(self.review.cohort.cases)
        self._blind = blind
        self._toSort = leastConfidentFirst
        self._attempted = set()
        self._aiProblems = {}
        self._rows = {}
        self.goTo(self._nextUndecided(0) or 0)

    def putUsefulFirst(self) -> None:
        """After the review has learned. The case at hand keeps its place before the unread ones."""
        atHand = self.cases[self.index]
        self.cases = self.review.most_useful_first(atHand)
        self.index = self.cases.index(atHand)
        self._following = None
        self._attempted, self._ready, self._aiProblems, self._rows = set(), set(), {}, {}

    def outlook(self) -> Outlook:
        """Of this reader's own work."""
        decided = [case for case in self.cases if self.rowOf(case).status in DECISIONS]
        return outlook_of(self.review, [self.review], decided)

    def startRanking(self, folder: str, cohort: str = "") -> Job:
        """The summary's `cases` are those on which the readers differ, worst first."""
        return self.runtime.start(lambda _: AdjudicateOptions(Path(folder).absolute(), cohort=cohort or None))

    def adjudicate(
        self, folder: str, name: str, cohort: str = "", ranked: Sequence[dict[str, Any]] | None = None
    ) -> None:
        """Go through those cases. Without `ranked`, this blocks while they are found."""
        self.close()
        lendReaders(self.runtime)
        adjudication = Adjudication(folder, name, cohort or None)
        ranked = self.startRanking(folder, cohort).wait().summary["cases"] if ranked is None else ranked
        if not ranked:
            raise InputError("The readers agree wholly on every case, so there is nothing to settle.")
        self._review = adjudication
        self._rows = {}
        self._blind = False
        self.differences = {row["case"]: Difference(**row) for row in ranked}
        byId = {case.id: case for case in adjudication.cohort.cases}
        self.cases = [byId[name] for name in self.differences]
        self._attempted = set(self.differences)
        self.goTo(self._nextUndecided(0) or 0)

    def rowOf(self, case: Case) -> CaseRow:
        if case.id not in self._rows or (self.current and case is self.current.case):
            self._rows[case.id] = case_row(self.review, case, self._blind)
        return self._rows[case.id]

    def statusOf(self, case: Case) -> str:
        """Another adjudicator's decision counts too."""
        status = self.rowOf(case).status
        difference = self.differences.get(case.id)
        return difference.state if difference and status == "new" else status

    def goTo(self, index: int) -> None:
        self._leaveCase()
        self._ready.clear()
        self._following = None
        self.index = min(max(index, 0), len(self.cases) - 1)
        self.waiting = True
        self.problem = ""
        self.poll()

    def decide(self, accepted: bool) -> None:
        """Save and go on. A blind case stays open the first time, to show the AI's mask."""
        if self.current is None:
            raise InputError("No case is loaded.")
        stay = self.current.verdict.blind and self.current.verdict.status not in DECISIONS
        self.current.decide(accepted)
        if not stay and (following := self._nextUndecided(self.index + 1)) is not None:
            self.goTo(following)

    def poll(self) -> None:
        if self._review is None:
            return
        self._pollAi()
        if self.current and not all(map(slicer.mrmlScene.IsNodePresent, self.current.editable)):
            self.problem = ""
            self._leaveCase()
        elif (
            self.current
            and self.current.unsavedSince
            and time.monotonic() - self.current.unsavedSince > AUTOSAVE_SECONDS
        ):
            # Should the save fail, the next try comes after the same delay.
            self.current.unsavedSince = time.monotonic()
            self.current.save()
        if self._toSort and not self._compute(self.cases):
            self._toSort = False
            self.cases.sort(key=self.review.confidence)
            self.index = self._nextUndecided(0) or 0
        if self.waiting and not self._toSort and not self._compute([self.cases[self.index]]):
            self._load()
        if not self.waiting:
            self._prepareNext()

    def _prepareNext(self) -> None:
        """The case that a decision leads to, or else the one after this."""
        if self._following is None:
            undecided = self._nextUndecided(self.index + 1)
            self._following = self.index + 1 if undecided is None or undecided == self.index else undecided
        for case in self.cases[self._following : self._following + 1]:
            if not self._compute([case]):
                self.ahead.prepare(self.review, case)

    def wait(self) -> OpenCase | None:
        """Block until the wanted case is loaded, for scripts. None if it cannot be; `problem` says why."""
        while self.waiting:
            time.sleep(0.02)
            self.poll()
        return self.current

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()
        self._attempted -= {case.id for case in self._computing}
        self.job = None
        self.waiting = False
        self._toSort = False

    def startReport(self) -> Job:
        """A reader's compares their own masks with the AI's. The adjudicator's is the whole study's."""
        if self.current:
            self.current.save()
        if self.differences:
            return self.runtime.start(
                lambda _: BatchAgreeOptions(self.review.folder, self.review.own_folder / "report")
            )
        table = self.review.write_table()
        if not any(self.statusOf(case) == "accepted" for case in self.cases):
            raise InputError("No case has been accepted yet, so there is nothing to report.")
        return self.runtime.start(
            lambda _: BatchCompareOptions(table, table.parent / "report", organ=self.review.organ)
        )

    def close(self) -> None:
        self.cancel()
        self._leaveCase()
        if self._review is not None and not self.differences:
            self._review.write_table()
        self.ahead.forget()
        returnReaders()
        self._review = None
        self.cases = []
        self.differences = {}

    def _nextUndecided(self, start: int) -> int | None:
        order = (*range(start, len(self.cases)), *range(start))
        return next((index for index in order if self.statusOf(self.cases[index]) not in DECISIONS), None)

    def _leaveCase(self) -> None:
        """If the save fails, the case stays open and nothing is lost."""
        if self.current:
            self.current.save()
            self.current.remove()
            self._rows.pop(self.current.case.id, None)
            self.current = None

    def _load(self) -> None:
        self.waiting = False
        case = self.cases[self.index]
        try:
            review = self.review
            scans = self.ahead.take(review, case)
            self.current = (
                AdjudicatedCase(review, case, scans)
                if isinstance(review, Adjudication)
                else OpenCase(review, case, scans, self._blind)
            )
        except (InputError, OSError, MemoryError) as error:
            self.problem = f"Case {case.id} cannot be loaded: {describe(error)}"
            return
        isAssisted = not (self.differences or self.current.verdict.blind)
        self.problem = "\n".join([*(self._whatAiLacks(case) if isAssisted else []), *self.current.notes])

    def _whatAiLacks(self, case: Case) -> list[str]:
        if reason := self.review.ai_refusal(case) or self._aiProblems.get(case.id):
            return [f"There is no AI mask. {reason}"]
        record = self.review.ai_record(case)
        problem = record and self.current and self.current.beside and record.result.get("lesions_problem")
        return [f"The AI could not look for lesions. {problem}"] if problem else []

    def _compute(self, cases: list[Case]) -> bool:
        """See to these cases' AI masks, and say whether any is still to come."""
        if self.job:
            return any(case in self._computing or self._lacksAi(case) for case in cases)
        self._computing = [case for case in cases if self._lacksAi(case)]
        if not self._computing:
            return False
        self._attempted |= {case.id for case in self._computing}
        review = self.review
        only = [self._computing[0].id] if len(self._computing) == 1 else []
        options = ReviewMasksOptions(review.folder, cohort=review.cohort.source, only=only)
        runtime = runtimeFor(review.model, runtimeFor(review.protocol.lesion_model, self.runtime))
        self.job = runtime.start(lambda _: options)
        return True

    def _lacksAi(self, case: Case) -> bool:
        if case.id in self._attempted or case.id in self._ready:
            return False
        if not self.review.needs_ai(case):
            self._ready.add(case.id)
        return case.id not in self._ready

    def _pollAi(self) -> None:
        if self.job is None:
            return
        self.job.poll()
        if self.job.error:
            self._aiProblems |= {case.id: describe(self.job.error) for case in self._computing}
        elif self.job.result:
            self._aiProblems |= {row["case"]: row["message"] for row in self.job.result.summary["cases"]}
        if not self.job.running:
            self.job = None
            for case in self._computing:
                self._rows.pop(case.id, None)
