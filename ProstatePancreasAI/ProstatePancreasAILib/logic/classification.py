from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prostate_pancreas_ai.core.hybrid_names import DEFAULT_FINDINGS_MODEL
from prostate_pancreas_ai.imaging.formats.segment_files import read_segmentation
from prostate_pancreas_ai.imaging.reading import read_volume
from prostate_pancreas_ai.models.catalogue import Entry, listed_models
from prostate_pancreas_ai.tasks.options.classify import ClassifyPancreasOptions, ClassifyProstateOptions
from prostate_pancreas_ai.tasks.options.prepare import EnhanceOptions, TissueMapsOptions

from ..scene.exams import joinExam
from ..scene.frames import Frame
from ..scene.lesions import markUnderThreshold
from ..scene.markups import exportMarkups
from ..scene.provenance import recordProvenance
from ..scene.segmentations import addSegmentationNode, exportSegmentation
from ..scene.tables import addPlotNode, addTableNode
from ..scene.volumes import addVolumeNode, displayAsHeatMap, exportBeside, exportVolume
from .job import Job, Result
from .runtime import Runtime, runtimeFor

# Each heat map, and the value shown in its hottest colour.
HEAT_MAPS = {"probability": 1.0, "attention": 1.0, "occlusion": 0.25}
# In a scene, the candidates' segments say the same.
_ONLY_FOR_FILES = "detection"


def _exportFindings(findings: Any, folder: Path, frame: Frame) -> Path:
    if findings.IsA("vtkMRMLMarkupsNode"):
        return exportMarkups(folder / "findings.mrk.json", frame, [findings])
    return exportSegmentation(findings, folder / "findings.seg.nrrd", frame)


def _addMaps(summary: dict[str, Any], name: str, frame: Frame, scan: Any = None) -> dict[str, Any]:
    folder = Path(summary.pop("output"))
    maps = {kind: read_volume(folder / f"{kind}.nii.gz") for kind in summary["maps"] if kind != _ONLY_FOR_FILES}
    nodes = {kind: addVolumeNode(one, f"{name} {kind}", frame) for kind, one in maps.items()}
    for kind, node in nodes.items():
        recordProvenance(node, {key: summary.get(key, []) for key in ("models", "notes")})
        if scan:
            joinExam(node, scan)
        if kind in HEAT_MAPS:
            displayAsHeatMap(node, HEAT_MAPS[kind])
    return nodes


class ClassificationLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()

    def models(self) -> list[Entry]:
        entries = [entry for entry in listed_models() if entry.card.task == "classification"]
        return sorted(
            entries,
            key=lambda entry: (entry.key != DEFAULT_FINDINGS_MODEL, entry.is_shipped, "t2" not in entry.card.inputs),
        )

    def startPancreas(self, volume: Any, mask: Any = None, model: str = "", steps: bool = False) -> Job:
        """The result holds a table of the slices, a plot, and a volume for each map."""
        frame = Frame.of(volume)

        def options(folder: Path) -> ClassifyPancreasOptions:
            return ClassifyPancreasOptions(
                exportVolume(volume, folder / "scan.nrrd", frame),
                folder / "result",
                mask=exportSegmentation(mask, folder / "mask.seg.nrrd", frame) if mask else None,
                model=model or None,
                steps=steps,
            )

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            nodes, name = _addMaps(summary, volume.GetName(), frame, volume), f"{volume.GetName()} tumor scores"
            nodes["plot"] = addPlotNode(
                f"{name} per slice", {"Tumor score of each slice": summary["slices"]}, "score", "Tumor score"
            )
            table = addTableNode(name, summary["slices"])
            recordProvenance(table, summary)
            return Result(table, summary, nodes)

        return self.runtime.start(options, finish, [volume])

    def startProstate(
        self,
        t2: Any = None,
        adc: Any = None,
        highB: Any = None,
        findings: Any = None,
        mask: Any = None,
        model: str = "",
        psa: float | None = None,
        maps: dict[str, Any] | None = None,
        download: bool = False,
    ) -> Job:
        """`findings` is a point list or a segmentation; `maps` has a volume for each tissue map. The result
        holds a table, and under "candidates" the outlines of the lesions found or of the points. Without a mask,
        "zones" are the AI's.
        """
        main = next(iter(maps.values())) if maps else t2
        frame = Frame.of(main)
        arePoints = bool(findings) and findings.IsA("vtkMRMLMarkupsNode")

        def options(folder: Path) -> ClassifyProstateOptions:
            for name, node in (maps or {}).items():
                exportBeside(node, folder / "maps" / f"{name}.nrrd", frame)
            return ClassifyProstateOptions(
                output=folder / "result",
                t2=exportBeside(t2, folder / "t2.nrrd", frame),
                adc=exportBeside(adc, folder / "adc.nrrd", frame),
                high_b=exportBeside(highB, folder / "high-b.nrrd", frame),
                maps=folder / "maps" if maps else None,
                findings=_exportFindings(findings, folder, frame) if findings else None,
                mask=exportSegmentation(mask, folder / "mask.seg.nrrd", frame) if mask else None,
                model=model or None,
                psa=psa,
                whole_outlines=True,
                download=download,
            )

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            nodes, regions = _addMaps(summary, main.GetName(), frame, main), folder / "result/candidates.seg.nrrd"
            if summary.get("candidates") or arePoints:
                name = f"{main.GetName()} {'finding outlines' if arePoints else 'candidates'}"
                nodes["candidates"] = addSegmentationNode(read_segmentation(regions), name, main, frame, False)
                markUnderThreshold(nodes["candidates"], summary)
                recordProvenance(nodes["candidates"], summary)
            if (zones := folder / "result/ai-zones.seg.nrrd").exists():
                name = f"{main.GetName()} prostate (AI)"
                nodes["zones"] = addSegmentationNode(read_segmentation(zones), name, main, frame)
                recordProvenance(nodes["zones"], {"models": []})
            table = addTableNode(
                f"{main.GetName()} cancer scores", summary["findings"] or summary.get("candidates", [])
            )
            recordProvenance(table, summary)
            return Result(table, summary, nodes)

        return runtimeFor(model, self.runtime).start(options, finish, [main])

    def startTissueMaps(self, series: str, table: str) -> Job:
        """Fit the six maps to a 4D file. The result's nodes are the maps."""

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            return Result(None, summary, _addMaps(summary, "Tissue", Frame()))

        return self.runtime.start(lambda folder: TissueMapsOptions(series, table, folder / "result"), finish)

    def startEnhancement(self, volume: Any, steps: Sequence[str]) -> Job:
        """The result holds a preview of the enhancement steps as a new volume."""
        frame = Frame.of(volume)

        def options(folder: Path) -> EnhanceOptions:
            return EnhanceOptions(exportVolume(volume, folder / "scan.nrrd", frame), steps, folder / "enhanced.nrrd")

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            node = addVolumeNode(read_volume(summary.pop("output")), f"{volume.GetName()} {' '.join(steps)}", frame)
            recordProvenance(node, {"steps": list(steps)})
            joinExam(node, volume)
            return Result(node, summary)

        return self.runtime.start(options, finish, [volume])

    def runPancreas(self, *arguments: Any, **keywords: Any) -> Result:
        """`startPancreas`, blocking, for scripts."""
        return self.startPancreas(*arguments, **keywords).wait()

    def runProstate(self, *arguments: Any, **keywords: Any) -> Result:
        """`startProstate`, blocking, for scripts."""
        return self.startProstate(*arguments, **keywords).wait()
