"""Score each slice of a pancreas, and the scan, with MEITA."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from ...core.errors import InputError, NoConfidentResult
from ...core.files import PathLike, write_bytes
from ...core.progress import Progress, part_of, silent
from ...core.table import write_table
from ...figures.charts import Chart, draw_charts
from ...imaging.image_files import write_image_file
from ...imaging.reading import read_volume
from ...imaging.resample import resize
from ...imaging.segment_files import write_segmentation
from ...imaging.segments import Mask, Segment, Segmentation
from ...imaging.suitability import check_scan
from ...imaging.volume import AxialView, Box, Volume, bounding_box, to_axial
from ...models.runner import Model, load_model
from ...pipelines import meita
from ..organ_mask import organ_mask
from ..outputs import RESEARCH_ONLY, check_folder, finish_folder

DEFAULT_MODEL = "pancreas-meita"
_MAX_ML = 1000
_MAPS = ("probability", "attention")
_STEPS = ("clipped", "smoothed", "scaled", "enhanced", "thresholded", "closed", "gradient")
_FILES = (*(f"{name}.nii.gz" for name in (*_MAPS, *_STEPS)), "slices.csv", "slices.png", "organ.seg.nrrd")


@dataclass(frozen=True)
class PancreasScores:
    score: float
    slices: list[dict[str, Any]]
    maps: dict[str, Volume]
    """Cut to the pancreas's box, in axial order."""
    details: dict[str, Any]

    def summary(self) -> dict[str, Any]:
        return {"score": self.score, "slices": self.slices, "maps": list(self.maps), **self.details}


def _score_slice(
    hu: np.ndarray, mask: np.ndarray, pixel_mm: float, model: Model
) -> tuple[float, dict[str, np.ndarray]]:
    settings = model.card.settings(meita.Settings)
    pictures = meita.preprocessing_steps(hu, pixel_mm, settings)
    shape, size = pictures["scaled"].shape, settings.window_pixels
    share = resize(mask, shape)
    centres = meita.window_centres(share >= share.max() / 2, settings)
    scores, looks = meita.score_windows(
        meita.cut_windows(meita.network_channels(pictures, settings), centres, size), model
    )
    marks = np.zeros((2, *shape), np.float32)
    marks[:, centres[:, 0], centres[:, 1]] = [scores, np.ones_like(scores)]
    weighted, weight = ndimage.gaussian_filter(marks, (0, *[0.6 * settings.stride_pixels] * 2), mode="constant")
    pictures["probability"] = weighted / np.maximum(weight, 1e-9)
    # Attention is weighted by each window's score, so that it shows what spoke for tumor.
    attention, cover = np.zeros((2, shape[0] + size, shape[1] + size), np.float32)
    for (row, column), score, look in zip(centres, scores, looks, strict=True):
        attention[row : row + size, column : column + size] += score * resize(look / look.max(), (size, size))
        cover[row : row + size, column : column + size] += 1
    pictures["attention"] = (attention / np.maximum(cover, 1))[size // 2 : -size // 2, size // 2 : -size // 2]
    return meita.slice_score(scores), pictures


def _draw_slices(result: PancreasScores, path: Path) -> None:
    chart = Chart(RESEARCH_ONLY, "Slice position (mm, superior)", "Tumor score", (0, 1))
    chart.line([(row["superior_mm"], row["score"]) for row in result.slices], dots=True)
    write_bytes(path, draw_charts([chart]))


def _write(result: PancreasScores, volume: Volume, box: Box, organ: Segmentation, folder: Path) -> None:
    for name, part in result.maps.items():
        whole = np.zeros(volume.array.shape, np.float32)
        AxialView(volume.grid).apply(whole)[box] = part.array
        write_image_file(volume.with_array(whole), folder / f"{name}.nii.gz")
    write_segmentation(organ, folder / "organ.seg.nrrd")
    write_table(folder / "slices.csv", result.slices)
    _draw_slices(result, folder / "slices.png")
    finish_folder(folder, result.summary(), [*(f"{name}.nii.gz" for name in result.maps), *_FILES[-3:]], _FILES)


def classify_pancreas(
    image: PathLike | Volume,
    output: PathLike | None = None,
    *,
    mask: PathLike | Segmentation | None = None,
    model: PathLike | None = None,
    steps: bool = False,
    series: str | int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> PancreasScores:
    """Without `mask`, the pancreas is segmented first. With `steps`, each preprocessing step becomes a map too."""
    check_folder(output, _FILES, overwrite, (image, mask))
    classifier = load_model(model or DEFAULT_MODEL, pipeline="meita-windows")
    volume = read_volume(image, "CT", series)
    check_scan(volume, "pancreas")
    scan = to_axial(volume)
    organ, source = organ_mask("pancreas", scan, mask, part_of(progress, 0, 0.5))
    inside, spacing = organ.voxels, scan.grid.spacing
    if organ.count * scan.grid.voxel_ml > _MAX_ML:
        raise InputError(
            f"The mask holds over {_MAX_ML} ml, so it is not a pancreas. Give a mask of the pancreas alone."
        )
    hu = scan.array[organ.box]
    if not 10 < (density := np.median(hu[inside])) < 250:
        raise NoConfidentResult(
            f"The tissue in the mask measures {density:.0f} HU, unlike the enhanced pancreases that the model knows."
        )
    maps: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(hu.shape, np.float32))
    slices: list[dict[str, Any]] = []
    for index in np.flatnonzero(inside.any((1, 2))):
        progress(0.5 + 0.4 * index / len(hu), "Scoring the slices")
        box: Any = (index, *(bounding_box(inside[index]) or ()))
        score, pictures = _score_slice(hu[box], inside[box], float(spacing[1:].mean()), classifier)
        for name in (*_MAPS, *(_STEPS if steps else ())):
            maps[name][box] = resize(pictures[name], hu[box].shape) * (inside[box] if name == "probability" else 1)
        centre = scan.grid.region(organ.box).positions(np.array([index, *np.argwhere(inside[index]).mean(0)]))
        slices.append(
            {
                "superior_mm": float(centre[2]),
                "score": score,
                "area_mm2": float(inside[index].sum() * spacing[1:].prod()),
            }
        )
    # A tumor spans several slices; a lone high slice is more likely noise.
    span = min(max(round(7.5 / spacing[0]), 1), len(slices))
    score = float(np.convolve([row["score"] for row in slices], np.ones(span) / span, "valid").max())
    affine = scan.grid.region(organ.box).affine
    details = {
        "models": [classifier.card.identity],
        "mask": source,
        "device": classifier.placement.description,
        "notes": [RESEARCH_ONLY],
    }
    result = PancreasScores(score, slices, {name: Volume(array, affine) for name, array in maps.items()}, details)
    if output is not None:
        progress(0.9, "Writing the results")
        whole = Mask.of(AxialView(volume.grid).undo(organ.on(scan.grid)))
        _write(result, volume, organ.box, Segmentation(volume.grid, (Segment.known("pancreas", whole),)), Path(output))
    return result
