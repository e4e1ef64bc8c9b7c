"""HBR-Net-18's two stages on a gland: frozen bias correction, then patches; and the rule for a patient."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ...imaging.resample import resample
from ...imaging.volume import Grid, Volume, bounding_box
from ...measure.lesions import Lesion, find_lesions
from ...models.catalogue import Entry, companion
from ...models.runner import Model
from ..base import Pipeline, Request
from ..masks import as_candidates
from ..prediction import Prediction
from ..registry import open_pipeline

_PATCHES_PER_RUN = 64


@dataclass(frozen=True)
class Settings:
    pixel_mm: float
    patch_pixels: int
    stride: int
    slices: int
    stage_one: str
    """The frozen bias model, in a subfolder or among the listed ones; or nothing."""
    relative: bool
    """T2 and diffusion images have no units, so they are divided by the gland's median."""
    min_ml: float


@dataclass(frozen=True, eq=False)
class Gland:
    channels: np.ndarray
    mask: np.ndarray
    grid: Grid

    def centres(self, stride: int) -> np.ndarray:
        inside = np.argwhere(self.mask)
        on_grid = inside[(inside[:, 1:] % stride == 0).all(1)]
        return on_grid if len(on_grid) else inside


def stage_one_of(entry: Entry) -> Pipeline | None:
    name = entry.card.settings(Settings).stage_one
    return open_pipeline(companion(entry, name)) if name else None


def prepare(volumes: Sequence[Volume], gland: Volume, settings: Settings, stage_one: Pipeline | None) -> Gland:
    """`volumes` are in axial order. The result is cut to the gland and a margin."""
    grid = volumes[0].grid.with_pixels(settings.pixel_mm)
    mask = resample(gland, grid)
    channels = []
    box = bounding_box(mask, settings.patch_pixels // 2) or ()
    for index, volume in enumerate(volumes):
        blur = np.maximum(settings.pixel_mm / volume.grid.spacing - 1, 0) / 2
        values = resample(volume.with_array(ndimage.gaussian_filter(volume.array.astype(np.float32), blur)), grid)[
            box[0]
        ]
        # Of a routine exam only the T2 is corrected; ADC is a measurement.
        if stage_one and (index == 0 or not settings.relative):
            slab = Volume(values, grid.region((box[0], *grid.box[1:])).affine)
            field = stage_one.run(Request([slab])).maps["log_field"].array
            values = values / np.exp(field - field[values > 0].mean()) if (values > 0).any() else values
        values = values[:, box[1], box[2]]
        channels.append(values / max(np.median(values[mask[box]]), 1e-6) if settings.relative else values)
    return Gland(np.stack(channels), mask[box], grid.region(box))


def cut_patches(channels: np.ndarray, centres: np.ndarray, settings: Settings) -> np.ndarray:
    """(patches, slices, channels, size, size), repeating the edge where a patch reaches past it."""
    sizes = (settings.slices, settings.patch_pixels, settings.patch_pixels)
    k, j, i = (
        np.clip(centres[:, [axis]] + np.arange(size) - size // 2, 0, channels.shape[1 + axis] - 1)
        for axis, size in enumerate(sizes)
    )
    return channels[:, k[:, :, None, None], j[:, None, :, None], i[:, None, None, :]].transpose(1, 2, 0, 3, 4)


def patch_probabilities(patches: np.ndarray, model: Model) -> np.ndarray:
    logits = np.concatenate(
        [model.run(patches[at : at + _PATCHES_PER_RUN])[0] for at in range(0, len(patches), _PATCHES_PER_RUN)]
    )
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def probability_map(gland: Gland, model: Model) -> np.ndarray:
    settings = model.card.settings(Settings)
    centres = gland.centres(settings.stride)
    return spread(
        centres, patch_probabilities(cut_patches(gland.channels, centres, settings), model), gland.mask, gland.grid
    )


def spread(centres: np.ndarray, values: np.ndarray, mask: np.ndarray, grid: Grid) -> np.ndarray:
    """Give each voxel of the mask the value of its nearest centre."""
    sparse = np.full(mask.shape, -1, np.float32)
    sparse[tuple(centres.T)] = values
    nearest = ndimage.distance_transform_edt(sparse < 0, grid.spacing, return_distances=False, return_indices=True)
    return sparse[tuple(nearest)] * mask


def simple_rule(epithelium: np.ndarray, lumen: np.ndarray) -> np.ndarray:
    return (epithelium >= 0.40) & (lumen <= 0.20)


def counting_regions(positive: np.ndarray, grid: Grid, min_ml: float, scores: np.ndarray | None = None) -> list[Lesion]:
    """The regions that are large enough to count. A patient with one is positive."""
    return find_lesions(positive, grid, scores, min_ml, corners=False)


class HbrPatches(Pipeline):
    """The scans are the six tissue maps, or T2, ADC and high b, and the region is the gland."""

    def predict(self, request: Request) -> Prediction:
        settings = self.card.settings(Settings)
        request.progress(0.0, "Correcting the bias")
        assert self.folder
        gland = prepare(request.scans, request.organ, settings, stage_one_of(Entry(self.folder, self.card)))
        request.progress(0.4, "Scoring patches")
        prediction = Prediction(gland.grid, gland.grid.box, {"tumor": probability_map(gland, self.model)})
        if settings.relative:
            return prediction
        rule = simple_rule(*(resample(image, gland.grid) for image in request.scans[:2])) & gland.mask
        return replace(prediction, maps={"simple_rule": Volume(rule.astype(np.uint8), gland.grid.affine)})

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        probability = prediction.foreground
        min_ml = self.card.settings(Settings).min_ml
        regions = counting_regions(probability >= self.threshold(request), prediction.region, min_ml, probability)
        caveat = "trained on simulated data" if self.card.simulated else ""
        return replace(prediction, lesions=as_candidates(regions, caveat))
