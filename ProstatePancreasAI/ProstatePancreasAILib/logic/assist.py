"""Prompted segmentation, through a worker that stays alive between clicks."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import slicer

from prostate_pancreas_ai.core.errors import InputError, PpaiError
from prostate_pancreas_ai.imaging.markups import write_markups
from prostate_pancreas_ai.imaging.segment_files import read_segmentation, write_segmentation
from prostate_pancreas_ai.imaging.segments import Segmentation

from ..scene.editing import changeSegment
from ..scene.frames import Frame
from ..scene.markups import markupsFromNodes
from ..scene.segmentations import addSegmentationNode, segmentationFromNode
from ..scene.volumes import exportVolume
from .job import Cancelled, Pending, Result, errorFrom, stoppedError, workFolder
from .process import ChildProcess, lastJsonLine
from .runtime import runtimeWith


class Request(Pending):
    def __init__(
        self, logic: "AssistLogic", number: int, volume: Any, finish: Callable[[dict[str, Any]], Result]
    ) -> None:
        super().__init__("Working")
        self._logic, self._number, self._volume, self._finish = logic, number, volume, finish

    def poll(self) -> None:
        if not self.running:
            return
        process = self._logic.process
        if process is None or not slicer.mrmlScene.IsNodePresent(self._volume):
            self._end(Cancelled("Stopped, because the input was removed from the scene."))
        elif (answer := lastJsonLine(process.output())) and answer.get("request") == self._number:
            self.running = False
            try:
                self.result = self._finish(answer)
            except Exception as error:
                self.error = error
        elif process.exitCode() is not None:
            self._end(stoppedError(process))
        else:
            self._readProgress(process)

    def _end(self, error: Exception | None) -> None:
        self.running, self.error = False, error
        self._logic.stopWorker()


class AssistLogic:
    def __init__(self) -> None:
        self.runtime = runtimeWith("torch")
        self.modelFolder = ""
        self.mayDownload = False
        """Set this once the user has agreed to fetch the model."""
        self.process: ChildProcess | None = None
        self.preview: Result | None = None
        self._folder: Any = None
        self._command: list[str] = []
        self._exported: tuple[Any, Path] | None = None
        self._requests = 0

    def _workerFolder(self) -> Path:
        command = self.runtime.command(["assist-worker", *(["--model", self.modelFolder] if self.modelFolder else [])])
        if self.process is None or self.process.exitCode() is not None or command != self._command:
            self.stopWorker()
            self._folder, self._command = workFolder(), command
            self.process = ChildProcess(command, Path(self._folder.name), listens=True)
        return Path(self._folder.name)

    def _scanFile(self, volume: Any, frame: Frame, folder: Path) -> Path:
        """The scan is handed over again only when it has changed, or the worker would lose its embeddings."""
        state = (volume, volume.GetImageData().GetMTime(), frame.affineOf(volume).tolist())
        if self._exported is None or self._exported[0] != state:
            if self._exported:
                self._exported[1].unlink()
            self._exported = state, exportVolume(volume, folder / f"scan-{self._requests}.nrrd", frame)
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
        folder = self._workerFolder()
        self._requests += 1
        options: dict[str, Any] = {"view": view, "one_slice": oneSlice, "organ_models": organModels}
        if refine:
            options["start"] = str(folder / "start.seg.nrrd")
            write_segmentation(segmentationFromNode(refine[0], frame, only=refine[1]), folder / "start.seg.nrrd")
        write_markups(markupsFromNodes(frame, prompts, exclude), folder / "prompts.mrk.json")
        files = {
            "image": self._scanFile(volume, frame, folder),
            "prompts": folder / "prompts.mrk.json",
            "output": folder / "mask.seg.nrrd",
        }
        assert self.process
        self.process.send(
            json.dumps(
                {"request": self._requests, "download": self.mayDownload, "options": options, **files}, default=str
            )
        )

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

        return Request(self, self._requests, volume, finish)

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
        if self.process:
            self.process.stop()
            self._folder.cleanup()
        self.process = self._exported = None
