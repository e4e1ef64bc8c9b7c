from pathlib import Path
from typing import Any

from prostate_pancreas_ai.imaging.segment_files import read_segmentation
from prostate_pancreas_ai.models.card import ModelCard
from prostate_pancreas_ai.models.catalogue import list_models

from ..scene.frames import Frame
from ..scene.markups import exportMarkups
from ..scene.provenance import recordProvenance
from ..scene.segmentations import addSegmentationNode
from ..scene.volumes import exportVolume
from .job import Job, Result
from .runtime import Runtime


class SegmentationLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()

    def models(self) -> list[ModelCard]:
        return [card for card in list_models() if card.task == "segmentation"]

    def start(
        self,
        volume: Any,
        organ: str,
        model: str = "",
        threshold: float | None = None,
        roi: Any = None,
        correctBias: bool = False,
    ) -> Job:
        """The job's result holds a new segmentation node."""
        frame = Frame.of(volume)

        def arguments(folder: Path) -> list[Any]:
            words = [
                "segment",
                organ,
                exportVolume(volume, folder / "scan.nrrd", frame),
                "-o",
                folder / "mask.seg.nrrd",
            ]
            words += ["--model", model] if model else []
            words += ["--correct-bias=hadamard"] if correctBias else []
            words += ["--threshold", threshold] if threshold is not None else []
            return words + (["--roi", exportMarkups(folder / "roi.mrk.json", frame, [roi])] if roi else [])

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            segmentation = read_segmentation(summary.pop("output"))
            node = addSegmentationNode(segmentation, f"{volume.GetName()} {organ} (AI)", volume, frame)
            recordProvenance(node, summary)
            return Result(node, summary)

        return self.runtime.start(arguments, finish, [volume])

    def run(self, *arguments: Any, **keywords: Any) -> Result:
        """`start`, blocking, for scripts."""
        return self.start(*arguments, **keywords).wait()
