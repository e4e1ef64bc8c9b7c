from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prostate_pancreas_ai.core.hybrid_names import DEFAULT_FINDINGS_MODEL
from prostate_pancreas_ai.imaging.reading import read_volume
from prostate_pancreas_ai.imaging.segment_files import read_segmentation
from prostate_pancreas_ai.models.catalogue import Entry, listed_models

from ..scene.frames import Frame
from ..scene.markups import exportMarkups
from ..scene.provenance import recordProvenance
from ..scene.segmentations import addSegmentationNode, exportSegmentation
from ..scene.tables import addPlotNode, addTableNode
from ..scene.volumes import addVolumeNode, displayAsHeatMap, exportSequences, exportVolume
from .job import Job, Result
from .runtime import Runtime, runtimeFor

# Each heat map, and the value shown in its hottest colour.
HEAT_MAPS = {"probability": 1.0, "attention": 1.0, "occlusion": 0.25}


def _addMaps(summary: dict[str, Any], name: str, frame: Frame) -> dict[str, Any]:
    folder = Path(summary.pop("output"))
    maps = {kind: read_volume(folder / f"{kind}.nii.gz") for kind in summary["maps"]}
    nodes = {kind: addVolumeNode(one, f"{name} {kind}", frame) for kind, one in maps.items()}
    for kind, node in nodes.items():
        recordProvenance(node, {key: summary.get(key, []) for key in ("models", "notes")})
        if kind in HEAT_MAPS:
            displayAsHeatMap(node, HEAT_MAPS[kind])
    return nodes


class ClassificationLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()

    def models(self) -> list[Entry]:
        entries = [one for one in listed_models() if one.card.task == "classification"]
        return sorted(entries, key=lambda one: (one.key != DEFAULT_FINDINGS_MODEL, one.is_shipped, one.card.pipeline))

    def startPancreas(self, volume: Any, mask: Any = None, model: str = "", steps: bool = False) -> Job:
        """The result holds a table of the slices, a plot, and a volume for each map."""
        frame = Frame.of(volume)

        def arguments(folder: Path) -> list[Any]:
            words = ["classify", "pancreas", exportVolume(volume, folder / "scan.nrrd", frame), "-o", folder / "result"]
            words += ["--mask", exportSegmentation(mask, folder / "mask.seg.nrrd", frame)] if mask else []
            return words + (["--model", model] if model else []) + (["--steps"] if steps else [])

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            nodes, name = _addMaps(summary, volume.GetName(), frame), f"{volume.GetName()} tumor scores"
            nodes["plot"] = addPlotNode(f"{name} per slice", {"Tumor score": summary["slices"]}, "score", "Tumor score")
            table = addTableNode(name, summary["slices"])
            recordProvenance(table, summary)
            return Result(table, summary, nodes)

        return self.runtime.start(arguments, finish, [volume])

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
        holds a table.
        """
        main = next(iter(maps.values())) if maps else t2
        frame, sequences = Frame.of(main), {"t2": t2, "adc": adc, "high-b": highB}

        def arguments(folder: Path) -> list[Any]:
            words = ["classify", "prostate", "-o", folder / "result"]
            words += exportSequences(sequences, folder, frame)
            for name, node in (maps or {}).items():
                exportVolume(node, folder / "maps" / f"{name}.nrrd", frame.beside(node))
            words += ["--maps", folder / "maps"] if maps else []
            words += ["--mask", exportSegmentation(mask, folder / "mask.seg.nrrd", frame)] if mask else []
            if findings and findings.IsA("vtkMRMLMarkupsNode"):
                words += ["--findings", exportMarkups(folder / "findings.mrk.json", frame, [findings])]
            elif findings:
                words += ["--findings", exportSegmentation(findings, folder / "findings.seg.nrrd", frame)]
            words += ["--psa", psa] if psa is not None else []
            return words + (["--model", model] if model else []) + (["--download"] if download else [])

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            nodes, regions = _addMaps(summary, main.GetName(), frame), folder / "result/candidates.seg.nrrd"
            if summary.get("candidates"):
                nodes["candidates"] = addSegmentationNode(
                    read_segmentation(regions), f"{main.GetName()} candidates", main, frame
                )
                recordProvenance(nodes["candidates"], summary)
            table = addTableNode(
                f"{main.GetName()} cancer scores", summary["findings"] or summary.get("candidates", [])
            )
            recordProvenance(table, summary)
            return Result(table, summary, nodes)

        return runtimeFor(model, self.runtime).start(arguments, finish, [main])

    def startTissueMaps(self, series: str, table: str) -> Job:
        """Fit the six maps to a 4D file. The result's nodes are the maps."""

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            return Result(None, summary, _addMaps(summary, "Tissue", Frame()))

        return self.runtime.start(
            lambda folder: ["tissue-maps", series, "--table", table, "-o", folder / "result"], finish
        )

    def startEnhancement(self, volume: Any, steps: Sequence[str]) -> Job:
        """The result holds a preview of the enhancement steps as a new volume."""
        frame = Frame.of(volume)

        def arguments(folder: Path) -> list[Any]:
            return [
                "enhance",
                exportVolume(volume, folder / "scan.nrrd", frame),
                "-o",
                folder / "enhanced.nrrd",
                "--steps",
                *steps,
            ]

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            return Result(
                addVolumeNode(read_volume(summary.pop("output")), f"{volume.GetName()} {' '.join(steps)}", frame),
                summary,
            )

        return self.runtime.start(arguments, finish, [volume])

    def runPancreas(self, *arguments: Any, **keywords: Any) -> Result:
        """`startPancreas`, blocking, for scripts."""
        return self.startPancreas(*arguments, **keywords).wait()

    def runProstate(self, *arguments: Any, **keywords: Any) -> Result:
        """`startProstate`, blocking, for scripts."""
        return self.startProstate(*arguments, **keywords).wait()
