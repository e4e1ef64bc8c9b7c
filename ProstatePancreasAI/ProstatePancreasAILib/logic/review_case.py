"""One case in the scene, and what a reader or an adjudicator has done to it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import slicer
import vtk

from prostate_pancreas_ai.cohort.case import Case
from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.imaging.alignment import on_grid
from prostate_pancreas_ai.imaging.checks.suitability import has_hounsfield_units
from prostate_pancreas_ai.imaging.decisions import DISCARDED
from prostate_pancreas_ai.imaging.formats.suffixes import is_study
from prostate_pancreas_ai.imaging.segments import PIRADS_TAG, Mask, Segment, Segmentation
from prostate_pancreas_ai.imaging.study import SEQUENCES
from prostate_pancreas_ai.measure.reader_lesions import split_off_lesions, with_lesions
from prostate_pancreas_ai.review.stored.verdicts import DECISIONS, Verdict
from prostate_pancreas_ai.review.workflow.adjudication import Adjudication
from prostate_pancreas_ai.review.workflow.store import Review, SavedAside

from ..scene.diffusion import markPlaced
from ..scene.exams import joinExam, startExam
from ..scene.headers import keepStudy
from ..scene.lesions import joinLesions, lesionsOf, listLesions, withDecision, withListedLesions
from ..scene.reading import addOutlines, addSequenceNode, isBlind, setBlind
from ..scene.segmentations import EDIT_EVENTS, addSegmentationNode, keptFromNode
from ..scene.snapshots import keepOriginal
from ..scene.views import showCase
from .review_scans import CaseScans

_LONGEST_PAUSE_SECONDS = 60
# The views outlive a case that a script never closes, and must not call one that has been collected.
_OPEN: set["OpenCase"] = set()
_READER_COLORS = {
    "green": (0.1, 0.9, 0.4),
    "yellow": (1.0, 0.95, 0.2),
    "violet": (0.75, 0.5, 1.0),
    "red": (1.0, 0.3, 0.25),
    "white": (1.0, 1.0, 1.0),
}


class OpenCase:
    """Its nodes are an exam of their own, which the tabs can take as the current case."""

    def __init__(self, review: Review, case: Case, scans: CaseScans, blind: bool = False) -> None:
        self.case = case
        self._review = review
        self.hasZones = review.target.has_zones
        scan, further, notes = scans
        self.notes = [*filter(None, [review.begin(case, scan)]), *notes]
        self._grid = scan.grid
        self._readsLesions = review.protocol.lesions and bool(further)
        own = review.own_mask(case)
        # A case stays as it began.
        self.verdict = (
            review.verdict(case) if own else Verdict(blind=review.starts_blind(case, blind), reading_seconds=0)
        )
        if self.verdict.status not in DECISIONS and (seconds := self.verdict.reading_seconds) is not None:
            self.verdict = replace(self.verdict, reading_seconds=max(seconds, review.noted_reading_time(case)))
        start = own or self._firstMask()
        self.segmentation: Any = None
        self._lesions: Any = None
        self.revealed: Any = None
        self.earlier: Any = None
        """The manual mask that the cohort came with, as outlines."""
        self.readers: dict[str, Any] = {}
        """For an adjudicator: each reader's outlines."""
        self.unsavedSince: float | None = None
        self._observers: list[tuple[Any, int]] = []
        self._lastEdit = self._lastAction = time.monotonic()
        isCt = review.target.modality == "CT" or scan.modality == "CT" or has_hounsfield_units(scan.array)
        self.volume = addSequenceNode(scan, "ct" if isCt else "t2", case.id)
        startExam(self.volume)
        if case.image and is_study(case.image):
            keepStudy(self.volume, case.image, review.target.modality, case.series)
        self.sequences = {
            name: addSequenceNode(one, name, f"{case.id} {SEQUENCES[name]}") for name, one in further.items()
        }
        self.beside = list(self.sequences.values())
        for node in self.beside:
            joinExam(node, self.volume)
            markPlaced(node)
        self._addMask(start)
        self._keepAi()
        self.reveal()
        showCase(self.volume, [*self.editable, *self._outlines], beside=self.beside)
        self._lastEdit = self._lastAction = time.monotonic()
        _OPEN.add(self)
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            self._observers.append((view, view.AddObserver(vtk.vtkCommand.ModifiedEvent, self._acted)))

    def _noticeLesions(self) -> None:
        """Any tab may be the first to add one."""
        if self._lesions is None and (node := lesionsOf(self.volume)):
            self._lesions = self._observe(node)
            self._edited()

    @property
    def lesions(self) -> Any:
        self._noticeLesions()
        return self._lesions

    @property
    def editable(self) -> list[Any]:
        return [node for node in (self.segmentation, self.lesions) if node is not None]

    @property
    def _outlines(self) -> list[Any]:
        return [node for node in (self.earlier, self.revealed, *self.readers.values()) if node is not None]

    def _emptyMask(self) -> Segmentation:
        return self._withSegmentsFor(self._review.target.structures, Segmentation(self._grid, ()))

    @staticmethod
    def _withSegmentsFor(keys: Sequence[str], mask: Segmentation) -> Segmentation:
        """An empty one for each that the mask lacks, ready to be drawn under the right name."""
        present = {segment.structure for segment in mask.segments}
        empty = [Segment.known(key, Mask.union([])) for key in keys if key not in present]
        return replace(mask, segments=(*mask.segments, *empty))

    @cached_property
    def _ai(self) -> Segmentation | None:
        return self._review.ai_mask(self.case, self._grid)

    def _firstMask(self) -> Segmentation:
        ai = None if self.verdict.blind else self._ai
        if ai is None:
            return self._emptyMask()
        self._review.note_ai_shown(self.case)
        return self._withSegmentsFor(self._review.target.others, ai)

    def _observe(self, node: Any) -> Any:
        observed = node.GetSegmentation()
        self._observers += [(observed, observed.AddObserver(event, self._edited)) for event in EDIT_EVENTS]
        return node

    def _addMask(self, mask: Segmentation) -> None:
        anatomy, lesions = split_off_lesions(mask) if self.hasZones else (mask, replace(mask, segments=()))
        name = f"{self.case.id} by {self._review.reader}"
        self.segmentation = self._observe(addSegmentationNode(anatomy, name, self.volume, surface=False))
        self._lesions = None
        if len(anatomy.segments) < len(mask.segments):
            self._readsLesions = True
            joinLesions(self.volume, [], lesions)
            self._listDiscarded()
            self._lesions = self._observe(lesionsOf(self.volume))

    def _shownAi(self) -> Segmentation | None:
        """The AI's mask, if this reader may see it."""
        if self.verdict.blind and self.verdict.status not in DECISIONS:
            return None
        with suppress(InputError):
            return self._ai
        return None

    def _listDiscarded(self) -> None:
        """A saved mask holds only the kept lesions. The AI's others are listed again, so that one can be taken back."""
        if not self.verdict.blind and (ai := self._shownAi()):
            others = tuple(withDecision(segment, DISCARDED) for segment in split_off_lesions(ai)[1].segments)
            joinLesions(self.volume, listLesions(None, lesionsOf(self.volume)), replace(ai, segments=others), False)

    def _keepAi(self) -> None:
        if ai := self._shownAi():
            keepOriginal(self.segmentation, on_grid(ai, self._grid))

    def _acted(self, *_: Any) -> None:
        """Scrolling and zooming count as reading. A long pause is a break."""
        now = time.monotonic()
        seconds = self.verdict.reading_seconds
        if seconds is not None and self.verdict.status not in DECISIONS:
            gap = min(now - self._lastAction, _LONGEST_PAUSE_SECONDS)
            self.verdict = replace(self.verdict, reading_seconds=seconds + gap)
        self._lastAction = now

    def _edited(self, *_: Any) -> None:
        now = time.monotonic()
        self.update(editing_seconds=self.verdict.editing_seconds + min(now - self._lastEdit, _LONGEST_PAUSE_SECONDS))
        self._lastEdit = now

    def update(self, **changes: Any) -> None:
        self._acted()
        self.verdict = replace(self.verdict, **changes)
        self.unsavedSince = self.unsavedSince or time.monotonic()

    def mask(self) -> Segmentation:
        """A lesion that was added and never drawn does not show that any were looked for."""
        isListed = self.lesions is not None and self.lesions.GetSegmentation().GetNumberOfSegments() > 0
        mask = withListedLesions(keptFromNode(self.segmentation, grid=self._grid), self.lesions if isListed else None)
        return with_lesions(mask, ()) if self._readsLesions else mask

    def save(self) -> None:
        self._noticeLesions()
        if self.unsavedSince is not None:
            verdict = replace(self.verdict, status="started") if self.verdict.status == "new" else self.verdict
            try:
                self.verdict = self._review.save(self.case, self.mask(), verdict)
            except SavedAside:
                # Trying again would only hold the reader on this case.
                self.unsavedSince = None
                raise
            self.unsavedSince = None

    def decide(self, accepted: bool) -> None:
        for field in self._review.protocol.fields:
            if isinstance(typed := self.verdict.answers.get(field.name), str):
                field.answer(typed)
        undrawn = [one for one in listLesions(self.segmentation, self.lesions) if not one.lesion.mask.count]
        if accepted and undrawn:
            raise InputError(f"{undrawn[0].lesion.name} is still empty. Draw it, or take the tick off Keep.")
        # The first blind decision is final, and an empty reference would count as the truth.
        if accepted and not self.mask().mask().count and not self._review.target.may_be_absent:
            raise InputError("Nothing is outlined yet. Draw or take a mask, or reject the case.")
        self.update(status="accepted" if accepted else "rejected")
        self.save()
        self._keepAi()
        self.reveal()

    def reveal(self) -> None:
        """In blind mode other masks enter the scene only once the reader's own is saved."""
        setBlind(self.volume, self.verdict.blind and self.verdict.status not in DECISIONS)
        if isBlind(self.volume):
            return
        try:
            if self.verdict.blind and not self.revealed and (ai := self._ai):
                self.revealed = addOutlines(ai, f"{self.case.id} (AI)", self.volume)
            if not self.earlier and (manual := self._review.earlier_mask(self.case, self._grid)):
                self.earlier = addOutlines(manual, f"{self.case.id} (manual)", self.volume)
        except InputError as error:
            self.notes.append(f"A mask that the cohort came with cannot be shown: {error}")

    def _removeNodes(self, nodes: list[Any]) -> None:
        for node in filter(slicer.mrmlScene.IsNodePresent, nodes):
            slicer.mrmlScene.RemoveNode(node)

    def remove(self) -> None:
        for observed, observer in self._observers:
            observed.RemoveObserver(observer)
        _OPEN.discard(self)
        self._removeNodes([*self._outlines, *self.editable, *self.beside, self.volume])
        self._acted()
        if self.verdict.status not in DECISIONS and self.verdict.reading_seconds:
            self._review.note_reading_time(self.case, self.verdict.reading_seconds)


class AdjudicatedCase(OpenCase):
    """It starts empty under the readers' outlines, so that no one's mask is the default."""

    def __init__(self, adjudication: Adjudication, case: Case, scans: CaseScans) -> None:
        self._adjudication = adjudication
        self._masks = adjudication.team.read(case).masks()
        super().__init__(adjudication, case, scans)

    def _firstMask(self) -> Segmentation:
        return self._emptyMask()

    def _shownAi(self) -> Segmentation | None:
        return None

    def reveal(self) -> None:
        colors = list(_READER_COLORS.items())
        for index, (reader, mask) in enumerate(self._masks.items() if not self.readers else ()):
            word, color = colors[index % len(colors)]
            self.readers[reader] = addOutlines(mask, f"{self.case.id} ({reader})", self.volume, color)
            lesions = split_off_lesions(mask)[1].segments
            scores = [
                f"{segment.name}, PI-RADS {segment.tags[PIRADS_TAG]}"
                for segment in lesions
                if segment.tags.get(PIRADS_TAG)
            ]
            self.notes.append(f"{reader} is {word}. {'; '.join(scores)}".strip())

    def take(self, whose: str) -> None:
        """A reader's mask, or "consensus". What the adjudicator had until now is kept in their folder."""
        takenFrom, mask = self._adjudication.offered(self.case, whose)
        self.save()
        self._adjudication.keep_earlier(self.case)
        self._removeNodes(self.editable)
        self._addMask(mask)
        self.update(taken_from=takenFrom, editing_seconds=0.0)
