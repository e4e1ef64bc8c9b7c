"""Carry a mask from slice to slice, and correct an existing one where it was clicked."""

import numpy as np
from scipy import ndimage

from ...core.progress import Progress
from ...imaging.volume import bounding_box
from .prompts import Click
from .slices import Crop, SliceSegmenter, regions_at

# A seed that fills this much of its box is a rounded thing, and can be expected to taper towards the box's ends.
_ROUNDED_FILL = 0.5
_LOGITS_PER_MM = 1.0
_BOX_CONTEXT = 1.8


def box_of(mask: np.ndarray) -> np.ndarray:
    return np.array([(part.start, part.stop) for part in bounding_box(mask) or ()]).T - 0.5


def _depth_mm(mask: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """Positive inside the mask and negative outside it."""
    return ndimage.distance_transform_edt(mask, pixel_mm) - ndimage.distance_transform_edt(~mask, pixel_mm)


def _follow(slices: SliceSegmenter, index: int, crop: Crop, expected: np.ndarray, freedom_mm: float) -> np.ndarray:
    """The model's outline of what `expected` shows, held within about `freedom_mm` of it."""
    if not expected.any():
        return expected
    depth = _depth_mm(expected, slices.pixel_mm)
    logits = slices.guided(index, crop, box_of(expected), expected, [])
    return logits + _LOGITS_PER_MM * 6 / freedom_mm * depth > 0


def _scaled(mask: np.ndarray, factor: float) -> np.ndarray:
    centre = np.argwhere(mask).mean(0)
    return ndimage.affine_transform(mask.view(np.uint8), [1 / factor] * 2, centre * (1 - 1 / factor), order=0) > 0


def through_box(
    slices: SliceSegmenter, box: np.ndarray, clicks: dict[int, list[Click]], slice_mm: float, progress: Progress
) -> dict[int, np.ndarray]:
    """The box alone gives the mask, and clicks correct only their own slices, unless it took the wrong structure."""
    flat = box[:, 1:]
    middle = round(box[:, 0].mean())
    crop = Crop.around(flat, _BOX_CONTEXT)
    plain = _carried(slices, box, {middle: slices.prompted(middle, flat, [], crop)}, slice_mm, progress)
    seeds = {at: slices.prompted(at, flat, here, crop) for at, here in clicks.items() if any(c.include for c in here)}
    starts_again = _means_another_structure(plain, seeds)
    masks = _carried(slices, box, seeds, slice_mm, progress) if starts_again else plain
    for index, here in clicks.items():
        if index in seeds and (starts_again or not masks[index].any()):
            masks[index] = seeds[index]
        else:
            masks[index] = corrected(slices, index, masks[index], here)
    return masks


def _means_another_structure(plain: dict[int, np.ndarray], clicked: dict[int, np.ndarray]) -> bool:
    """Wherever the box's own mask is wide, the answer to the clicks leaves out most of it. A leak only adds."""
    widest = max(mask.sum() for mask in plain.values())
    telling = [at for at in clicked if plain[at].sum() >= widest / 2]
    return bool(telling) and all(clicked[at][plain[at]].sum() <= plain[at].sum() / 2 for at in telling)


def _carried(
    slices: SliceSegmenter, box: np.ndarray, seeds: dict[int, np.ndarray], slice_mm: float, progress: Progress
) -> dict[int, np.ndarray]:
    """Work outwards from the seeds' slices to the ends of the box."""
    first = int(np.ceil(box[0, 0]))
    last = int(np.floor(box[1, 0]))
    flat = box[:, 1:]
    crop = Crop.around(box[:, 1:], _BOX_CONTEXT)
    inside = slices.inside(flat)
    middle = box[:, 0].mean()
    half = np.ptp(box[:, 0]) / 2

    def girth(index: int) -> float:
        return float(np.sqrt(max(1 - abs((index - middle) / half) ** 2.2, 0.02)))

    masks = dict(seeds)
    rounded = max(mask.sum() for mask in masks.values()) > _ROUNDED_FILL * inside.sum()
    for index in sorted(set(range(first, last + 1)) - set(seeds), key=lambda at: min(abs(at - seed) for seed in seeds)):
        progress(len(masks) / (last - first + 1), "Carrying the mask through the slices")
        before = index + int(np.sign(min(seeds, key=lambda seed: abs(seed - index)) - index))
        expected = masks[before]
        if rounded and expected.any():
            expected = _scaled(expected, girth(index) / girth(before))
        masks[index] = _follow(slices, index, crop, expected, (1.5 if rounded else 4) * max(slice_mm, 1)) & inside
    return masks


def between(
    slices: SliceSegmenter, masks: dict[int, np.ndarray], slice_mm: float, progress: Progress
) -> dict[int, np.ndarray]:
    """Fill the gaps between prompted slices, starting from a blend of the shapes on either side."""
    drawn = sorted(index for index, mask in masks.items() if mask.any())
    filled = {}
    for low, high in zip(drawn, drawn[1:], strict=False):  # noqa: RUF007
        crop = Crop.around(box_of(masks[low] | masks[high]))
        centres = [np.argwhere(masks[end]).mean(0) for end in (low, high)]
        depths = [_depth_mm(masks[end], slices.pixel_mm) for end in (low, high)]
        for index in range(low + 1, high):
            progress((index - drawn[0]) / (drawn[-1] - drawn[0]), "Filling in between the prompted slices")
            share = (index - low) / (high - low)
            centre = centres[0] + share * (centres[1] - centres[0])
            moved = [
                ndimage.shift(depth, centre - own, order=0, mode="nearest")
                for depth, own in zip(depths, centres, strict=True)
            ]
            freedom_mm = 2 * max(slice_mm, 1) * min(index - low, high - index)
            filled[index] = _follow(slices, index, crop, (1 - share) * moved[0] + share * moved[1] > 0, freedom_mm)
    return filled


def corrected(slices: SliceSegmenter, index: int, mask: np.ndarray, clicks: list[Click]) -> np.ndarray:
    """Change the mask only in the regions that were clicked."""
    adding, removing = ([click for click in clicks if click.include == wanted] for wanted in (True, False))
    if not mask.any():
        return slices.prompted(index, None, clicks) if adding else mask
    corners = np.vstack([box_of(mask), *((click.row, click.column) for click in adding)])
    answer = (
        slices.guided(index, Crop.around(box_of(mask)), np.array([corners.min(0), corners.max(0)]), mask, clicks) > 0
    )

    def clicked(difference: np.ndarray, some: list[Click]) -> np.ndarray:
        # Slivers along the edge would join one clicked region to all the others.
        solid = ndimage.binary_opening(difference, iterations=2)
        for click in some:
            solid[round(click.row), round(click.column)] = True
        return ndimage.binary_dilation(regions_at(solid, some), iterations=2) & difference

    return (mask | clicked(answer & ~mask, adding)) & ~clicked(mask & ~answer, removing)
