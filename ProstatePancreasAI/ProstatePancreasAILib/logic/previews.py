"""From the prompts to their preview. Prompts on another image go on from the answer to those before them."""

from typing import Any

from prostate_pancreas_ai.imaging.segments import Segment

from ..scene.case import Selection
from ..scene.drafts import segmentsOnScan
from ..scene.exams import examOf
from ..scene.frames import Frame
from ..scene.prompts import Prompts
from .assist import AssistLogic
from .workers import Request


def _summed(segment: Segment | None) -> Any:
    return segment and (segment.mask.box, segment.mask.fingerprint)


class PreviewChain:
    def __init__(self, logic: AssistLogic) -> None:
        self._logic = logic
        self.forget()

    def forget(self) -> None:
        self._asked: dict[str, Request] = {}
        self._shown: Request | None = None
        self._start: tuple[Any, Segment | None] = (None, None)

    @property
    def hasAnswers(self) -> bool:
        return any(request.result for request in self._asked.values())

    def _startFrom(self, correcting: Selection, scan: Any) -> Segment | None:
        """Read again only after an edit, since a moving mouse asks many times a second."""
        if correcting.segment is None:
            return None
        state = (correcting, scan, correcting.segment.GetRepresentation("Binary labelmap").GetMTime())
        if state != self._start[0]:
            segment = segmentsOnScan(correcting.node, [correcting.segmentId], scan)[correcting.segmentId]
            self._start = state, segment if segment.mask.count else None
        return self._start[1]

    def advance(self, scan: Any, prompts: Prompts, correcting: Selection, **options: Any) -> Request | None:
        """The next request that the preview needs. None once it is shown, or has failed.

        Answers are remembered, so taking a prompt back shows the earlier preview at once.
        """

        def usable(image: Any) -> Any:
            return image if image is not None and examOf(image) == examOf(scan) else scan

        runs = prompts.byImage(Frame.of(scan), usable)
        first = start = self._startFrom(correcting, scan) if runs else None
        request = None
        for image, markups in runs:
            places = [curve.positions.tolist() for curve in markups.curves]
            key = repr((image.GetID(), markups, places, _summed(start), options, self._logic.modelFolder))
            if key not in self._asked:
                draft = self._logic.drafts.of(correcting.node, {correcting.segmentId: first}, scan) if first else None
                draft = draft if start is first else None
                self._asked[key] = self._logic.startPrompts(scan, markups, start, draft, image, **options)
                return self._asked[key]
            request = self._asked[key]
            if request.result is None:
                request = None
                break
            start = request.result[1]
        if request is None:
            self._logic.clearPreview()
        elif request is not self._shown or not self._logic.hasPreview():
            self._logic.showPreview(scan, request.result[0], request.result[1], first)
        self._shown = request
        return None
