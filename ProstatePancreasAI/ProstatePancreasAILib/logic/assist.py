"""Prompts and Spread, through a worker that stays alive between clicks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import slicer

from prostate_pancreas_ai.core.errors import InputError, PpaiError
from prostate_pancreas_ai.imaging.alignment import on_grid
from prostate_pancreas_ai.imaging.formats.markups import Markups, write_markups
from prostate_pancreas_ai.imaging.formats.segment_files import read_segmentation, write_segmentation
from prostate_pancreas_ai.imaging.segments import ASSISTED_TAG, Mask, Segment, Segmentation
from prostate_pancreas_ai.imaging.slices import Slice

from ..scene.borders import keptApart
from ..scene.drafts import Drafts, fellowsOf, segmentsOnScan
from ..scene.editing import Change, changeSegments, changeSelectedSegment
from ..scene.frames import Frame
from ..scene.markups import markupsFromNodes
from ..scene.segmentations import addSegmentationNode
from ..scene.volumes import exportVolume, gridOf
from .job import Result, errorFrom
from .runtime import Runtime
from .workers import Request, Worker

# Unlike any of our organs' colours.
_PREVIEW_COLOR = (0.6, 1.0, 0.2)
_MOST_SCANS = 3


def _written(mask: Segmentation, path: Path) -> str:
    write_segmentation(mask.cropped() if mask.filled else mask.over((slice(0, 1),) * 3), path)
    return str(path)


class AssistLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()
        self.modelFolder = ""
        self.mayDownload = False
        """Set this once the user has agreed to fetch the model."""
        self.worker: Worker | None = None
        self.drafts = Drafts()
        self.preview: Result | None = None
        self.corrected: Segment | None = None
        """The segment as it was, if the preview is a correction of one."""
        self._drawn: Segment | None = None
        self._exported: dict[str, Path] = {}

    def readyWorker(self) -> Worker:
        words = self.runtime.words(["assist-worker", *(["--model", self.modelFolder] if self.modelFolder else [])])
        command = [*self.runtime.workerCommand(), *words]
        if self.worker is None or not self.worker.suits(command):
            self.stopWorker()
            self.worker = Worker(command)
        return self.worker

    def _scanFile(self, volume: Any, frame: Frame, worker: Worker) -> Path:
        """A scan is handed over again only when it has changed, or the worker would lose what it has computed."""
        state = repr((volume.GetID(), volume.GetImageData().GetMTime(), frame.affineOf(volume).tolist()))
        path = worker.folder / f"{volume.GetID()}-{worker.requests}.nrrd"
        isKnown = state in self._exported
        self._exported[state] = self._exported.pop(state) if isKnown else exportVolume(volume, path, frame)
        for unused in list(self._exported)[:-_MOST_SCANS]:
            self._exported.pop(unused).unlink()
        return self._exported[state]

    def _ask(
        self,
        request: dict[str, Any],
        finish: Callable[[dict[str, Any], Segmentation], Any],
        volume: Any,
        image: Any = None,
        inputs: Iterable[Any] = (),
    ) -> Request:
        """`finish` gets the answer and its mask, on the volume's grid."""
        worker, frame = self.readyWorker(), Frame.of(volume)
        files = {"image": self._scanFile(volume, frame, worker), "output": worker.folder / "answer.seg.nrrd"}
        if image not in (None, volume):
            files |= {"reference": files["image"], "image": self._scanFile(image, frame.beside(image), worker)}

        def read(answer: dict[str, Any]) -> Any:
            if "error" in answer:
                raise errorFrom(answer)
            return finish(answer, on_grid(read_segmentation(files["output"]), gridOf(volume)))

        return Request(worker, {"download": self.mayDownload, **request, **files}, read, [volume, image, *inputs])

    def startPrompts(
        self,
        volume: Any,
        markups: Markups,
        start: Segment | None = None,
        draft: Segmentation | None = None,
        image: Any = None,
        **options: Any,
    ) -> Request:
        """Its result is the worker's answer and the segment drawn. `image` is the sequence that was prompted on."""
        folder = self.readyWorker().folder
        write_markups(markups, folder / "prompts.mrk.json")
        if start is not None:
            options["start"] = _written(Segmentation(gridOf(volume), (start,)), folder / "start.seg.nrrd")
        if draft is not None:
            options["draft"] = _written(draft, folder / "draft.seg.nrrd")
        request = {"prompts": folder / "prompts.mrk.json", "options": options}
        return self._ask(request, lambda answer, mask: (answer, mask.segments[0]), volume, image)

    def showPreview(self, volume: Any, answer: dict[str, Any], drawn: Segment, corrected: Segment | None) -> Result:
        self.clearPreview()
        shown = Segmentation(gridOf(volume), (Segment("Assisted", drawn.mask, color=_PREVIEW_COLOR),))
        node = addSegmentationNode(shown, "Assist preview", volume, Frame.of(volume), surface=False)
        node.SetHideFromEditors(True)
        node.SetSaveWithScene(False)
        self.preview, self._drawn, self.corrected = Result(node, answer, {"volume": volume}), drawn, corrected
        return self.preview

    def run(
        self,
        volume: Any,
        prompts: Iterable[Any],
        exclude: Any = None,
        refine: tuple[Any, str] | None = None,
        view: str | None = None,
        oneSlice: bool = False,
        organModels: bool = True,
    ) -> Result:
        """For scripts: preview the mask for ROI and point nodes. `refine` is the (node, segment ID) to start from."""
        markups = markupsFromNodes(Frame.of(volume), prompts, exclude)
        start = segmentsOnScan(refine[0], [refine[1]], volume)[refine[1]] if refine else None
        request = self.startPrompts(volume, markups, start, view=view, one_slice=oneSlice, organ_models=organModels)
        answer, drawn = request.wait()
        return self.showPreview(volume, answer, drawn, start)

    def hasPreview(self) -> bool:
        return self.preview is not None and all(
            map(slicer.mrmlScene.IsNodePresent, (self.preview.node, self.preview.nodes["volume"]))
        )

    def apply(self, segmentation: Any, segmentId: str, operation: str, effect: Any = None) -> str:
        """Add, subtract or replace, as one step of undo. An empty ID makes a new segment.

        With a Segment Editor's `effect`, its masking and its rule for overlap hold.
        """
        if self.preview is None or self._drawn is None or not self.hasPreview():
            raise InputError("There is no preview to apply. Place a box or a point first.")
        if operation not in ("add", "subtract", "replace"):
            raise PpaiError(f"There is no operation {operation!r}. Use add, subtract or replace.")
        segments, volume = segmentation.GetSegmentation(), self.preview.nodes["volume"]
        if segmentId and segments.GetSegment(segmentId) is None:
            raise InputError(f"{segmentation.GetName()} has no segment {segmentId}.")
        segmentId = segmentId or segments.AddEmptySegment()
        change = Change.of(operation, self._drawn)
        if self.corrected and operation != "subtract":
            change = Change.between(self.corrected, self._drawn)
        with self.drafts.following(segmentation, segmentId, volume):
            if effect:
                changeSelectedSegment(effect, change, volume)
            else:
                # What one zone gains, its fellow loses.
                losses = dict.fromkeys(fellowsOf(segmentation, segmentId), Change(Mask.union([]), change.added, {}))
                del losses[segmentId]
                changeSegments(segmentation, {segmentId: change, **losses}, volume)
        self.clearPreview()
        return segmentId

    def startSpread(self, segmentation: Any, segmentId: str, volume: Any, right: Sequence[Slice] = ()) -> Request:
        """Carry the edits of a segment to its other slices, as one step of undo. `right` are further fixed slices."""
        folder = self.readyWorker().folder
        now = segmentsOnScan(segmentation, fellowsOf(segmentation, segmentId), volume)
        options = {
            "draft": _written(self.drafts.of(segmentation, now, volume), folder / "draft.seg.nrrd"),
            "right": list(map(str, right)),
        }
        mask = _written(Segmentation(gridOf(volume), tuple(now.values())), folder / "mask.seg.nrrd")

        def finish(answer: dict[str, Any], spread: Segmentation) -> Result:
            after = dict(zip(now, spread.segments, strict=True))
            self._applySpread(segmentation, now, after, volume)
            return Result(segmentation, answer, {"volume": volume})

        return self._ask({"action": "spread", "mask": mask, "options": options}, finish, volume, inputs=[segmentation])

    def _applySpread(self, node: Any, now: dict[str, Segment], after: dict[str, Segment], volume: Any) -> None:
        spread = {one: segment.mask for one, segment in after.items()}
        reach = Mask.union(spread.values())
        rest = segmentsOnScan(node, [one for one in node.GetSegmentation().GetSegmentIDs() if one not in now], volume)
        others = {one: segment.mask for one, segment in rest.items() if segment.mask.cut_to(reach.box).count}
        drafts = self.drafts.masksOf(node, others, volume)
        masks = keptApart(Mask.union(segment.mask for segment in now.values()), spread, others, drafts)
        changes = {one: Change.between(now[one], replace(after[one], mask=masks[one])) for one in now}
        for one in masks.keys() - now.keys():
            lost = others[one].without(masks[one])
            changes[one] = Change(Mask.union([]), lost, {ASSISTED_TAG: next(iter(after.values())).tags[ASSISTED_TAG]})
            masks[one] = drafts[one].without(lost)
        changeSegments(node, changes, volume)
        self.drafts.keep(node, masks, volume)

    def clearPreview(self) -> None:
        preview, self.preview, self.corrected = self.preview, None, None
        if preview and slicer.mrmlScene.IsNodePresent(preview.node):
            slicer.mrmlScene.RemoveNode(preview.node)

    def stopWorker(self) -> None:
        if self.worker:
            self.worker.stop()
        self.worker, self._exported = None, {}
