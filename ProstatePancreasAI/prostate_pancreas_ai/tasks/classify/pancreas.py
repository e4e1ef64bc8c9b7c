"""Score each slice of a pancreas, and the scan, with MEITA."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.hybrid_names import DEFAULT_PANCREAS_CLASSIFIER
from ...core.progress import Progress, part_of
from ...core.table import write_table
from ...core.task import task
from ...figures.charts import Chart, write_charts
from ...imaging.checks.cut_off import cut_off_notes, cut_sides
from ...imaging.checks.suitability import check_scan
from ...imaging.formats.image_files import write_image_file
from ...imaging.formats.segment_files import write_segmentation
from ...imaging.reading import read_volume
from ...imaging.segments import Mask, Segment, Segmentation
from ...imaging.volume import AxialView, Box, Volume, to_axial
from ...pipelines.base import Request
from ...pipelines.meita import STEPS
from ...pipelines.prediction import Prediction
from ...pipelines.registry import open_for
from ..given_mask import with_labels
from ..options.classify import ClassifyPancreasOptions
from ..organ_mask import organ_mask
from ..outputs import RESEARCH_ONLY, check_folder, finish_folder
from .rows import PancreasDetails, SliceScore

_MAX_ML = 1000
_MAPS = ("probability", "attention")
_ALWAYS = ("slices.csv", "slices.png", "slices.svg", "organ.seg.nrrd")
_FILES = (*(f"{name}.nii.gz" for name in (*_MAPS, *STEPS)), *_ALWAYS)


@dataclass(frozen=True)
class PancreasScores:
    score: float
    slices: list[SliceScore]
    maps: dict[str, Volume]
    """Cut to the pancreas's box, in axial order."""
    details: PancreasDetails
    prediction: Prediction

    def summary(self) -> dict[str, Any]:
        return {"score": self.score, "slices": self.slices, "maps": list(self.maps), **self.details}


def _slice_rows(prediction: Prediction, organ: Volume) -> list[SliceScore]:
    rows: list[SliceScore] = []
    for index, score in prediction.slice_scores.items():
        within = index - prediction.box[0].start
        pixels = np.argwhere(organ.array[within])
        centre = organ.grid.positions(np.array([within, *pixels.mean(0)]))
        area_mm2 = float(len(pixels) * organ.grid.spacing[1:].prod())
        rows.append({"superior_mm": float(centre[2]), "score": score, "area_mm2": area_mm2})
    return rows


def _draw_slices(result: PancreasScores, folder: Path) -> None:
    chart = Chart(RESEARCH_ONLY, "Slice position (mm, superior)", "Tumor score", (0, 1))
    chart.line([(row["superior_mm"], row["score"]) for row in result.slices], dots=True)
    chart.level(result.details["threshold"], "Threshold")
    write_charts([chart], folder / "slices.png", folder / "slices.svg")


def _write(result: PancreasScores, volume: Volume, box: Box, organ: Segmentation, folder: Path) -> None:
    for name, part in result.maps.items():
        whole = np.zeros(volume.array.shape, np.float32)
        AxialView(volume.grid).apply(whole)[box] = part.array
        write_image_file(volume.with_array(whole), folder / f"{name}.nii.gz")
    write_segmentation(organ, folder / "organ.seg.nrrd")
    write_table(folder / "slices.csv", result.slices)
    _draw_slices(result, folder)
    finish_folder(folder, result.summary(), [*(f"{name}.nii.gz" for name in result.maps), *_ALWAYS], _FILES)


@task(ClassifyPancreasOptions)
def classify_pancreas(options: ClassifyPancreasOptions, progress: Progress) -> PancreasScores:
    """Without `mask`, the pancreas is segmented first. With `steps`, each preprocessing step becomes a map too."""
    check_folder(options.output, _FILES, options.overwrite, (options.image, options.mask))
    pipeline = open_for("classification", options.model or DEFAULT_PANCREAS_CLASSIFIER, "pancreas")
    pipeline.load()
    volume = read_volume(options.image, "CT", options.series)
    check_scan(volume, "pancreas")
    scan = to_axial(volume)
    given = with_labels(options.mask, options.labels, "pancreas")
    organ, source = organ_mask("pancreas", scan, given, part_of(progress, 0, 0.5))
    if organ.count * scan.grid.voxel_ml > _MAX_ML:
        raise InputError(
            f"The mask holds over {_MAX_ML} ml, so it is not a pancreas. Give a mask of the pancreas alone."
        )
    region = Volume(organ.voxels, scan.grid.region(organ.box).affine)
    prediction = pipeline.run(Request([scan], region, explain=options.steps, progress=part_of(progress, 0.5, 0.9)))
    assert prediction.score is not None
    sides = cut_sides(organ, scan, "pancreas")
    details: PancreasDetails = {
        "threshold": pipeline.card.threshold,
        "models": pipeline.identities,
        "mask": source,
        "device": pipeline.device,
        "cut_off": sides,
        "notes": [*volume.notes, *prediction.notes, *cut_off_notes("pancreas", sides), RESEARCH_ONLY],
    }
    maps = {"probability": prediction.probability("tumor"), **prediction.maps}
    result = PancreasScores(prediction.score, _slice_rows(prediction, region), maps, details, prediction)
    if options.output is not None:
        progress(0.9, "Writing the results")
        whole = Segment.known("pancreas", Mask.of(AxialView(volume.grid).undo(organ.on(scan.grid))))
        _write(result, volume, organ.box, Segmentation(volume.grid, (whole,)), Path(options.output))
    return result
