from pathlib import Path
from typing import Any

from prostate_pancreas_ai.imaging.reading import read_volume

from ..scene.frames import Frame
from ..scene.provenance import recordProvenance
from ..scene.segmentations import exportSegmentation
from ..scene.tables import addPlotNode, addTableNode
from ..scene.volumes import addVolumeNode, displayAsHeatMap, exportVolume
from .job import Job, Result
from .runtime import Runtime

HEAT_MAPS = ("probability", "attention")


def _addMaps(summary: dict[str, Any], folder: Path, volume: Any, frame: Frame) -> dict[str, Any]:
    maps = {name: read_volume(folder / f"{name}.nii.gz") for name in summary["maps"]}
    nodes = {name: addVolumeNode(one, f"{volume.GetName()} {name}", frame) for name, one in maps.items()}
    for name, node in nodes.items():
        recordProvenance(node, {key: summary[key] for key in ("models", "notes")})
        if name in HEAT_MAPS:
            displayAsHeatMap(node)
    return nodes


class ClassificationLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()

    def startPancreas(self, volume: Any, mask: Any = None, model: str = "", steps: bool = False) -> Job:
        """The result holds a table of the slices, a plot, and a volume for each map."""
        frame = Frame.of(volume)

        def arguments(folder: Path) -> list[Any]:
            words = ["classify", "pancreas", exportVolume(volume, folder / "scan.nrrd", frame), "-o", folder / "result"]
            words += ["--mask", exportSegmentation(mask, folder / "mask.seg.nrrd", frame)] if mask else []
            return words + (["--model", model] if model else []) + (["--steps"] if steps else [])

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            nodes = _addMaps(summary, Path(summary.pop("output")), volume, frame)
            name = f"{volume.GetName()} tumor scores"
            nodes["plot"] = addPlotNode(f"{name} per slice", {"Tumor score": summary["slices"]}, "score", "Tumor score")
            table = addTableNode(name, summary["slices"])
            recordProvenance(table, summary)
            return Result(table, summary, nodes)

        return self.runtime.start(arguments, finish, [volume])

    def runPancreas(self, *arguments: Any, **keywords: Any) -> Result:
        """`startPancreas`, blocking, for scripts."""
        return self.startPancreas(*arguments, **keywords).wait()
