from dataclasses import replace
from pathlib import Path
from typing import Any

from prostate_pancreas_ai.imaging.decisions import UNDER_THRESHOLD
from prostate_pancreas_ai.imaging.formats.segment_files import read_segmentation, write_segmentation
from prostate_pancreas_ai.measure.candidates import with_uncounted
from prostate_pancreas_ai.measure.reader_lesions import split_off_lesions, with_lesions
from prostate_pancreas_ai.tasks.options.measure import MASK_NAME, MeasureOptions

from ..scene.frames import WORLD, Frame
from ..scene.lesions import listLesions, withListedLesions
from ..scene.measurements import renewMeasurements
from ..scene.provenance import recordProvenance
from ..scene.segmentations import addSegmentationNode, keptFromNode
from ..scene.views import jumpSlices
from ..scene.volumes import exportBeside
from .follow_up import FollowUpLogic
from .job import Job, Result
from .legends import exportNamed
from .runtime import Runtime, runtimeWith


def _frameOf(volume: Any) -> Frame:
    return Frame.of(volume) if volume else WORLD


def _exportLesions(mask: Any, lesions: Any, path: Path, frame: Frame) -> Path:
    """All that are kept, also those inside the mask, since the engine takes this file in their place."""
    inMask = split_off_lesions(keptFromNode(mask, frame))[1]
    drawn = withListedLesions(inMask, lesions, frame)
    if uncounted := sum(entry.decision == UNDER_THRESHOLD for entry in listLesions(None, lesions, frame)):
        note = with_uncounted(with_lesions(replace(drawn, segments=()), ()), {}, uncounted)
        drawn = replace(drawn, segments=(*note.segments, *drawn.filled))
    write_segmentation(drawn, path)
    return path


class MeasurementLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()
        self.followUp = FollowUpLogic()

    def runtimeFor(self, radiomics: bool) -> Runtime:
        return runtimeWith("radiomics") if radiomics else self.runtime

    def start(
        self,
        mask: Any = None,
        volume: Any = None,
        adc: Any = None,
        highB: Any = None,
        psa: float | None = None,
        organ: str | None = None,
        output: str | None = None,
        radiomics: bool = False,
        overwrite: bool = False,
        candidate: bool = False,
        accepted: bool = False,
        lesions: Any = None,
    ) -> Job:
        """Without a mask, the AI outlines the organ and its lesions first. `output` is a folder for the report.

        `candidate` has the AI draw a pancreas's likeliest tumor. `accepted` says that you have checked such an outline.
        `lesions` is a node that holds them beside the mask.

        The result's node is the mask. Its nodes are the tables "structures" and "lesions", and a list of "lines".
        Measuring a mask again renews these.
        """
        frame = _frameOf(volume)

        def options(folder: Path) -> MeasureOptions:
            return MeasureOptions(
                exportNamed(mask, folder / "mask.seg.nrrd", frame) if mask else None,
                output or (None if mask else folder / "result"),
                image=exportBeside(volume, folder / "scan.nrrd", frame),
                adc=exportBeside(adc, folder / "adc.nrrd", frame),
                high_b=exportBeside(highB, folder / "high-b.nrrd", frame),
                lesions=_exportLesions(mask, lesions, folder / "lesions.seg.nrrd", frame) if mask and lesions else None,
                psa=psa,
                organ=organ,
                candidate=candidate,
                accepted=accepted,
                radiomics=radiomics,
                report=bool(output),
                overwrite=overwrite,
                name=(volume or mask).GetName() if output else "",
                save_mask=bool(output),
            )

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            node = mask
            if node is None:
                made = read_segmentation(Path(summary["output"], MASK_NAME))
                node = addSegmentationNode(made, f"{volume.GetName()} {summary['organ']} (AI)", volume, frame)
                recordProvenance(node, {name: summary[name] for name in ("software", "models", "notes")})
            if not output:
                summary.pop("output", None)
            return Result(node, summary, renewMeasurements(node, summary, frame))

        return self.runtimeFor(radiomics).start(options, finish, [mask, volume, lesions])

    def run(self, *arguments: Any, **keywords: Any) -> Result:
        """`start`, blocking, for scripts."""
        return self.start(*arguments, **keywords).wait()

    def jumpTo(self, entry: dict[str, Any], volume: Any = None) -> None:
        """To the slice with the long axis of one of a summary's lesions or structures."""
        point = [entry.get(axis) for axis in ("l_mm", "p_mm", "s_mm")]
        ends = entry["lines_lps"].get("longest_axial") or [point, point]
        if None not in ends[0]:
            jumpSlices([(a + b) / 2 for a, b in zip(*ends, strict=True)], _frameOf(volume))
