"""Stepping through a cohort: load, correct, decide, with the next AI mask computed ahead."""

import time
from dataclasses import replace
from typing import Any

import slicer

from prostate_pancreas_ai.batch.options import BatchCompareOptions
from prostate_pancreas_ai.cohort.cases import Case
from prostate_pancreas_ai.core.errors import InputError, describe
from prostate_pancreas_ai.core.structures import ORGANS
from prostate_pancreas_ai.imaging.reading import read_volume
from prostate_pancreas_ai.imaging.segments import Mask, Segment, Segmentation
from prostate_pancreas_ai.models.catalogue import find_model
from prostate_pancreas_ai.review.options import ReviewMasksOptions
from prostate_pancreas_ai.review.store import DECISIONS, Review, SavedAside, Verdict

from ..scene.segmentations import addSegmentationNode, segmentationFromNode
from ..scene.views import showCase
from ..scene.volumes import addVolumeNode
from .job import Job
from .runtime import Runtime, runtimeFor

AUTOSAVE_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 60


class OpenCase:
    """One case in the scene, and what the reader has done to it."""

    def __init__(self, review: Review, case: Case, blind: bool) -> None:
        if case.image is None:
            raise InputError(f"Case {case.id} has no image.")
        self.case, self._review = case, review
        organ = ORGANS[review.organ]
        scan = read_volume(case.image, organ.modality, case.series)
        self.notes = [*filter(None, [review.begin(case, scan)]), *scan.notes]
        own = review.own_mask(case)
        self._grid = scan.grid
        # A case stays as it began, and one whose AI mask this reader has seen can never count as blind.
        blind = blind and not review.has_seen_ai(case)
        self.verdict = review.verdict(case) if own else Verdict(blind=blind)
        empty = Segmentation(scan.grid, tuple(Segment.known(part, Mask.union([])) for part in organ.parts))
        ai = None if own or blind else review.ai_mask(case, scan.grid)
        if ai:
            review.note_ai_shown(case)
        start = own or ai or empty
        self.volume = addVolumeNode(scan, case.id)
        self.segmentation = addSegmentationNode(start, f"{case.id} by {review.reader}", self.volume, surface=False)
        self.revealed: Any = None
        self.earlier: Any = None
        """The manual mask that the cohort came with, as outlines."""
        self.unsavedSince: float | None = None
        self._lastEdit = time.monotonic()
        events = ("SourceRepresentationModified", "SegmentAdded", "SegmentRemoved", "SegmentModified")
        self._observed = self.segmentation.GetSegmentation()
        self._observers = [
            self._observed.AddObserver(getattr(slicer.vtkSegmentation, name), self._edited) for name in events
        ]
        self.reveal()
        showCase(self.volume, [self.segmentation, self.earlier, self.revealed])

    def _edited(self, *_: Any) -> None:
        now = time.monotonic()
        # A long pause is a break, not editing.
        self.update(editing_seconds=self.verdict.editing_seconds + min(now - self._lastEdit, _LONGEST_PAUSE_SECONDS))
        self._lastEdit = now

    def update(self, **changes: Any) -> None:
        self.verdict = replace(self.verdict, **changes)
        self.unsavedSince = self.unsavedSince or time.monotonic()

    def save(self) -> None:
        if self.unsavedSince is not None:
            verdict = replace(self.verdict, status="started") if self.verdict.status == "new" else self.verdict
            try:
                self.verdict = self._review.save(
                    self.case, segmentationFromNode(self.segmentation, grid=self._grid), verdict
                )
            except SavedAside:
                # Trying again would only hold the reader on this case.
                self.unsavedSince = None
                raise
            self.unsavedSince = None

    def reveal(self) -> None:
        """In blind mode other masks enter the scene only once the reader's own is saved."""
        if self.verdict.blind and self.verdict.status not in DECISIONS:
            return
        if self.verdict.blind and self.revealed is None:
            self.revealed = self._addOutlines(self._review.ai_mask(self.case, self._grid), "AI")
        try:
            self.earlier = self.earlier or self._addOutlines(self._review.earlier_mask(self.case, self._grid), "manual")
        except InputError as error:
            self.notes.append(f"The cohort's manual mask cannot be shown: {error}")

    def _addOutlines(self, mask: Segmentation | None, whose: str) -> Any:
        if mask is None:
            return None
        node = addSegmentationNode(mask.coded(), f"{self.case.id} ({whose})", self.volume, surface=False)
        node.GetDisplayNode().SetVisibility2DFill(False)
        node.GetDisplayNode().SetSliceIntersectionThickness(1)
        return node

    def remove(self) -> None:
        for observer in self._observers:
            self._observed.RemoveObserver(observer)
        for node in (self.earlier, self.revealed, self.segmentation, self.volume):
            if node is not None and slicer.mrmlScene.IsNodePresent(node):
                slicer.mrmlScene.RemoveNode(node)


class ReviewLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()
        self._review: Review | None = None
        self.cases: list[Case] = []
        self.index = 0
        self.current: OpenCase | None = None
        self.job: Job | None = None
        self.waiting = False
        """The case at `index` is wanted, but its AI mask is not ready."""
        self.problem = ""
        self._blind = self._toSort = False
        self._attempted: set[str] = set()
        self._ready: set[str] = set()
        """Looking at a scan's files takes too long for each poll, so it is done once for each move."""
        self._aiProblems: dict[str, str] = {}
        self._computing: list[Case] = []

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
        organ: str = "prostate",
        blind: bool = False,
        leastConfidentFirst: bool = False,
        model: str = "",
    ) -> None:
        """Start or resume, at the first case without a decision. Then call `poll` regularly, or `wait`."""
        self.close()
        self._review = Review(folder, reader, cohort, find_model(model).card.organ if model else organ, model)
        self.cases, self._blind, self._toSort = list(self.review.cohort.cases), blind, leastConfidentFirst
        self._attempted, self._aiProblems = set(), {}
        self.goTo(self._nextUndecided(0) or 0)

    def statusOf(self, case: Case) -> str:
        """A decision on a scan that has been replaced since no longer counts."""
        status = self.review.verdict(case).status
        return "scan replaced" if status in DECISIONS and self.review.scan_was_replaced(case) else status

    def goTo(self, index: int) -> None:
        self._leaveCase()
        self._ready.clear()
        self.index, self.waiting, self.problem = min(max(index, 0), len(self.cases) - 1), True, ""
        self.poll()

    def decide(self, accepted: bool) -> None:
        """Save and go on. A blind case stays open the first time, to show the AI's mask."""
        if self.current is None:
            raise InputError("No case is loaded.")
        stay = self.current.verdict.blind and self.current.verdict.status not in DECISIONS
        self.current.update(status="accepted" if accepted else "rejected")
        self.current.save()
        self.current.reveal()
        if not stay and (following := self._nextUndecided(self.index + 1)) is not None:
            self.goTo(following)

    def poll(self) -> None:
        if self._review is None:
            return
        self._pollAi()
        if self.current and not slicer.mrmlScene.IsNodePresent(self.current.segmentation):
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
            self._compute(self.cases[self.index + 1 : self.index + 2])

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
        self.job, self.waiting, self._toSort = None, False, False

    def startReport(self) -> Job:
        """Compare this reader's accepted masks with the AI's originals."""
        if self.current:
            self.current.save()
        table = self.review.write_table()
        if not any(self.statusOf(case) == "accepted" for case in self.cases):
            raise InputError("No case has been accepted yet, so there is nothing to report.")
        return self.runtime.start(
            lambda _: BatchCompareOptions(table, table.parent / "report", organ=self.review.organ)
        )

    def close(self) -> None:
        self.cancel()
        self._leaveCase()
        if self._review is not None:
            self._review.write_table()
        self._review, self.cases = None, []

    def _nextUndecided(self, start: int) -> int | None:
        order = (*range(start, len(self.cases)), *range(start))
        return next((index for index in order if self.statusOf(self.cases[index]) not in DECISIONS), None)

    def _leaveCase(self) -> None:
        """If the save fails, the case stays open and nothing is lost."""
        if self.current:
            self.current.save()
            self.current.remove()
            self.current = None

    def _load(self) -> None:
        self.waiting, case = False, self.cases[self.index]
        try:
            self.current = OpenCase(self.review, case, self._blind)
        except (InputError, OSError, MemoryError) as error:
            self.problem = f"Case {case.id} cannot be loaded: {describe(error)}"
            return
        reason = self.review.ai_refusal(case) or self._aiProblems.get(case.id)
        lacking = [f"There is no AI mask. {reason}"] if reason and not self._blind else []
        self.problem = "\n".join([*lacking, *self.current.notes])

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
        self.job = runtimeFor(review.model, self.runtime).start(lambda _: options)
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
            self._aiProblems |= {one["case"]: one["message"] for one in self.job.result.summary["cases"]}
        self.job = self.job if self.job.running else None
