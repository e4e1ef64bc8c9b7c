from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import slicer

from prostate_pancreas_ai.anatomy.structures import title_of
from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.imaging.formats.segment_files import read_segmentation
from prostate_pancreas_ai.tasks.options.compare import AgreeOptions, CompareOptions

from ..scene.frames import Frame
from ..scene.provenance import recordProvenance
from ..scene.segmentations import addSegmentationNode, referenceVolume, showOnlySegments
from ..scene.snapshots import originalOf
from ..scene.tables import addPlotNode, addTableNode
from ..scene.views import jumpSlices, swapPlot
from .dicom import DicomLogic
from .job import Job, Result
from .legends import exportNamed
from .runtime import Runtime


def _withLesionCounts(structure: dict[str, Any]) -> dict[str, Any]:
    return structure | {f"lesion_{key}": count for key, count in structure.get("lesions", {}).items()}


def _exportAi(node: Any, path: Path, asAiDrewIt: bool) -> Path:
    original = originalOf(node) if asAiDrewIt else None
    if original is None:
        return exportNamed(node, path)
    # By way of a node, since the original lies in its scan's space, which may be warped.
    scan = referenceVolume(node)
    copy = addSegmentationNode(original, "The AI's original", scan, Frame.of(scan), surface=False)
    try:
        return exportNamed(copy, path)
    finally:
        slicer.mrmlScene.RemoveNode(copy)


def readerOf(source: str, readers: Sequence[Any], ai: Any) -> Any:
    """The node behind a source that an agreement's refusal names."""
    return ai if source == "AI" else readers[int(Path(source).name.partition(".")[0])]


class ComparisonLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()
        self.dicom = DicomLogic()

    def start(
        self,
        reference: Any,
        prediction: Any,
        pairs: Iterable[str] = (),
        toleranceMm: float = 2.0,
        percentile: float = 95.0,
        lesions: Any = None,
        asAiDrewIt: bool = False,
    ) -> Job:
        """Compare two segmentation or labelmap nodes. The result holds a table, the differences and plots.

        `asAiDrewIt` takes the prediction without the edits made since. `lesions` are those of the reference.
        """

        def options(folder: Path) -> CompareOptions:
            return CompareOptions(
                exportNamed(reference, folder / "manual.seg.nrrd", lesions=lesions),
                _exportAi(prediction, folder / "AI.seg.nrrd", asAiDrewIt),
                pairs=list(pairs),
                tolerance_mm=toleranceMm,
                percentile=percentile,
                differences=folder / "differences.seg.nrrd",
            )

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            other = "its correction" if reference is prediction else reference.GetName()
            name = f"{prediction.GetName()} against {other}"
            structures = summary["structures"]
            differences = addSegmentationNode(
                read_segmentation(folder / "differences.seg.nrrd"), f"{name}: differences", surface=False
            )
            table = addTableNode(name, [_withLesionCounts(structure) for structure in structures])
            for node in (table, differences):
                recordProvenance(node, {key: summary[key] for key in ("tolerance_mm", "percentile")})
            # Three colours side by side are told apart by their fill.
            differences.GetDisplayNode().SetOpacity2DFill(0.35)
            differences.GetDisplayNode().SetSliceIntersectionThickness(1)
            nodes = {"differences": differences}
            for index, structure in enumerate(structures):
                title = title_of(structure["name"])
                plot = addPlotNode(f"{name}: Dice per slice, {title}", {title: structure["slices"]}, "dice", "Dice")
                nodes["plot"] = nodes[f"plot {index}"] = plot
            result = Result(table, summary, nodes)
            self.showStructure(result, len(structures) - 1)
            return result

        return self.runtime.start(options, finish, [reference, prediction])

    def run(self, *arguments: Any, **keywords: Any) -> Result:
        """`start`, blocking, for scripts."""
        return self.start(*arguments, **keywords).wait()

    def showStructure(self, result: Result, index: int) -> None:
        showOnlySegments(result.nodes["differences"], f"{result.summary['structures'][index]['name']}: ")
        swapPlot(result.nodes[f"plot {index}"])

    def jumpToWorst(self, result: Result, index: int) -> None:
        structure = result.summary["structures"][index]
        if structure["worst_position_lps"] is None:
            raise InputError(f"{structure['name']} is empty in both masks, so there is nowhere to go.")
        self.showStructure(result, index)
        result.nodes["differences"].SetDisplayVisibility(True)
        jumpSlices(structure["worst_position_lps"])

    def startAgreement(
        self, readers: Sequence[Any], ai: Any = None, toleranceMm: float = 2.0, asAiDrewIt: bool = False
    ) -> Job:
        """The result holds a table of every pair, and the readers' consensus."""
        names: dict[str, str] = {}

        def options(folder: Path) -> AgreeOptions:
            masks = [exportNamed(node, folder / f"{at}.seg.nrrd") for at, node in enumerate(readers)]
            names.update({str(path): node.GetName() for path, node in zip(masks, readers, strict=True)})
            beside = _exportAi(ai, folder / "ai.seg.nrrd", asAiDrewIt) if ai else None
            return AgreeOptions(masks, beside, tolerance_mm=toleranceMm, output=folder / "consensus.seg.nrrd")

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            for row in summary["pairs"]:
                row.update({side: names.get(row[side], row[side]) for side in ("first", "second")})
            for path, name in names.items():
                summary["notes"] = [note.replace(path, name) for note in summary["notes"]]
            for piece in summary["dropped"]:
                piece["readers"] = [names[path] for path in piece["readers"]]
            consensus = addSegmentationNode(read_segmentation(folder / "consensus.seg.nrrd"), "Readers' consensus")
            recordProvenance(consensus, {"method": summary["consensus"], "readers": list(names.values())})
            return Result(addTableNode("Reader agreement", summary["pairs"]), summary, {"consensus": consensus})

        return self.runtime.start(options, finish, [*readers, ai])
