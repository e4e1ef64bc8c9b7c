"""Prompted segmentation, through a worker that stays alive between clicks."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import slicer

from prostate_pancreas_ai.core.errors import InputError, PpaiError
from prostate_pancreas_ai.imaging.formats.markups import write_markups
from prostate_pancreas_ai.imaging.formats.segment_files import read_segmentation, write_segmentation
from prostate_pancreas_ai.imaging.segments import Segmentation

from ..scene.editing import changeSegment
from ..scene.frames import Frame
from ..scene.markups import markupsFromNodes
from ..scene.segmentations import addSegmentationNode, segmentationFromNode
from ..scene.volumes import exportVolume
from .job import Result, errorFrom
from .runtime import Runtime
from .workers import Request, Worker


class AssistLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()
        self.modelFolder = ""
        self.mayDownload = False
        """Set this once the user has agreed to fetch the model."""
        self.worker: Worker | None = None
        self.preview: Result | None = None
        self._exported: tuple[Any, Path] | None = None

    def _readyWorker(self) -> Worker:
        words = self.runtime.words(["assist-worker", *(["--model", self.modelFolder] if self.modelFolder else [])])
        command = [*self.runtime.workerCommand(), *words]
        if self.worker is None or not self.worker.suits(command):
            self.stopWorker()
            self.worker = Worker(command)
        return self.worker

    def _scanFile(self, volume: Any, frame: Frame, worker: Worker) -> Path:
        """The scan is handed over again only when it has changed, or the worker would lose its embeddings."""
        state = (volume, volume.GetImageData().GetMTime(), frame.affineOf(volume).tolist())
        if self._exported is None or self._exported[0] != state:
            if self._exported:
                self._exported[1].unlink()
            self._exported = state, exportVolume(volume, worker.folder / f"scan-{worker.requests}.nrrd", frame)
        return self._exported[1]

    def start(
        self,
        volume: Any,
        prompts: Iterable[Any],
        exclude: Any = None,
        refine: tuple[Any, str] | None = None,
        view: str | None = None,
        oneSlice: bool = False,
        organModels: bool = True,
    ) -> Request:
        """Preview the mask for ROI and point nodes. `refine` is (segmentation node, segment ID) to start from."""
        frame = Frame.of(volume)
        worker = self._readyWorker()
        folder = worker.folder
        options: dict[str, Any] = {"view": view, "one_slice": oneSlice, "organ_models": organModels}
        if refine:
            options["start"] = str(folder / "start.seg.nrrd")
            write_segmentation(segmentationFromNode(refine[0], frame, only=refine[1]), folder / "start.seg.nrrd")
        write_markups(markupsFromNodes(frame, prompts, exclude), folder / "prompts.mrk.json")
        files = {
            "image": self._scanFile(volume, frame, worker),
            "prompts": folder / "prompts.mrk.json",
            "output": folder / "mask.seg.nrrd",
        }

        def finish(answer: dict[str, Any]) -> Result:
            self.clearPreview()
            if "error" in answer:
                raise errorFrom(answer)
            mask: Segmentation = read_segmentation(files["output"])
            node = addSegmentationNode(mask, "Assist preview", volume, frame, surface=False)
            node.SetHideFromEditors(True)
            node.SetSaveWithScene(False)
            self.preview = Result(node, answer, {"volume": volume})
            return self.preview

        return Request(worker, {"download": self.mayDownload, "options": options, **files}, finish, [volume])

    def run(self, *arguments: Any, **keywords: Any) -> Result:
        """`start`, blocking, for scripts."""
        return self.start(*arguments, **keywords).wait()

    def hasPreview(self) -> bool:
        return self.preview is not None and all(
            map(slicer.mrmlScene.IsNodePresent, (self.preview.node, self.preview.nodes["volume"]))
        )

    def apply(self, segmentation: Any, segmentId: str, operation: str) -> str:
        """Add, subtract or replace, as one step of the Segment Editor's undo. An empty ID makes a new segment."""
        if self.preview is None or not self.hasPreview():
            raise InputError("There is no preview to apply. Place a box or a point first.")
        if operation not in ("add", "subtract", "replace"):
            raise PpaiError(f"There is no operation {operation!r}. Use add, subtract or replace.")
        segmentId = changeSegment(segmentation, segmentId, self.preview.node, operation, self.preview.nodes["volume"])
        self.clearPreview()
        return segmentId

    def clearPreview(self) -> None:
        preview, self.preview = self.preview, None
        if preview and slicer.mrmlScene.IsNodePresent(preview.node):
            slicer.mrmlScene.RemoveNode(preview.node)

    def stopWorker(self) -> None:
        if self.worker:
            self.worker.stop()
        self.worker = self._exported = None
