from pathlib import Path
from typing import Any

from prostate_pancreas_ai.anatomy.targets import PRESETS
from prostate_pancreas_ai.demo.phantom import prostate_phantom
from prostate_pancreas_ai.imaging.formats.segment_files import read_segmentation
from prostate_pancreas_ai.imaging.reading import read_volume
from prostate_pancreas_ai.models.catalogue import Entry, listed_models
from prostate_pancreas_ai.tasks.options.segment import SegmentOptions

from ..scene.exams import joinExam
from ..scene.frames import Frame
from ..scene.markups import exportMarkups
from ..scene.provenance import recordProvenance
from ..scene.segmentations import addSegmentationNode, exportSegmentation
from ..scene.volumes import addVolumeNode, displayAsHeatMap, exportBeside, exportVolume
from .dicom import DicomLogic
from .job import Job, Result
from .runtime import Runtime, runtimeFor


class SegmentationLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()
        self.dicom = DicomLogic()

    def models(self) -> list[Entry]:
        """The defaults, then the user's own, then the rest."""
        defaults = [organ.default_model for organ in PRESETS.values()]
        entries = [entry for entry in listed_models() if entry.card.task == "segmentation"]
        return sorted(
            entries,
            key=lambda entry: ([*defaults, entry.key].index(entry.key), entry.is_shipped, bool(entry.card.source)),
        )

    def addSample(self) -> Any:
        return addVolumeNode(prostate_phantom()[0], "Synthetic phantom")

    def start(
        self,
        volume: Any,
        organ: str,
        model: str = "",
        threshold: float | None = None,
        roi: Any = None,
        correctBias: bool = False,
        download: bool = False,
        adc: Any = None,
        highB: Any = None,
        mask: Any = None,
        candidate: bool = False,
        uncertainty: bool = False,
        surface: bool = True,
        neighbours: bool = False,
        tumorAt: Any = None,
        anyway: bool = False,
    ) -> Job:
        """The job's result holds a new segmentation node.

        `mask` is the user's own pancreas, and `tumorAt` a point list with one point inside a tumor.
        """
        frame = Frame.of(volume)

        def options(folder: Path) -> SegmentOptions:
            return SegmentOptions(
                organ,
                exportVolume(volume, folder / "scan.nrrd", frame),
                folder / "mask.seg.nrrd",
                model=model or None,
                roi=exportMarkups(folder / "roi.mrk.json", frame, [roi]) if roi else None,
                mask=exportSegmentation(mask, folder / "organ.seg.nrrd", frame) if mask else None,
                threshold=threshold,
                candidate=candidate,
                tumor_at=exportMarkups(folder / "tumor.mrk.json", frame, [tumorAt]) if tumorAt else None,
                neighbours=neighbours,
                anyway=anyway,
                correct_bias="hadamard" if correctBias else None,
                adc=exportBeside(adc, folder / "adc.nrrd", frame),
                high_b=exportBeside(highB, folder / "high-b.nrrd", frame),
                uncertainty=folder / "uncertainty.nrrd" if uncertainty else None,
                download=download,
            )

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            segmentation = read_segmentation(summary.pop("output"))
            node = addSegmentationNode(segmentation, f"{volume.GetName()} {organ} (AI)", volume, frame, surface)
            recordProvenance(node, summary)
            if not uncertainty:
                return Result(node, summary)
            doubt = addVolumeNode(
                read_volume(folder / "uncertainty.nrrd"), f"{volume.GetName()} {organ} uncertainty", frame
            )
            displayAsHeatMap(doubt, 1)
            recordProvenance(doubt, summary)
            joinExam(doubt, volume)
            return Result(node, summary, {"uncertainty": doubt})

        return runtimeFor(model, self.runtime).start(options, finish, [volume])

    def run(self, *arguments: Any, **keywords: Any) -> Result:
        """`start`, blocking, for scripts."""
        return self.start(*arguments, **keywords).wait()
