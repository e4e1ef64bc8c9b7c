"""Prompting one slice: crop, window, embed once, and hold the answer to the box and the clicks."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage

from ...imaging.resample import Lattice
from ...imaging.volume import whole_box
from ...models.sam import Embedding, Sam
from .prompts import Click

_CONTEXT = 2.3
_CLICK_REACH = 0.09
_CACHED_SLICES = 120


@dataclass(frozen=True)
class Crop:
    """A square around a box, in a slice's indices. Equal crops share their embedding."""

    box: tuple[float, ...]
    context: float = _CONTEXT

    @classmethod
    def around(cls, box: np.ndarray, context: float = _CONTEXT) -> "Crop":
        return cls(tuple(np.round(box, 2).ravel().tolist()), context)


class SliceSegmenter:
    """`stack` has the slices of one view along its first axis."""

    def __init__(self, stack: np.ndarray, pixel_mm: np.ndarray, is_ct: bool, sam: Sam) -> None:
        self.stack = stack
        self.pixel_mm = pixel_mm
        self._is_ct = is_ct
        self._sam = sam
        self._embedding = lru_cache(_CACHED_SLICES)(self._embed)
        self._answer = lru_cache(1000)(self._decode)
        self._pixels = np.indices(stack.shape[1:], np.float32)

    def _lattice(self, crop: Crop, size: int) -> Lattice:
        box = np.reshape(crop.box, (2, 2))
        side_mm = max(crop.context * (np.ptp(box, axis=0) * self.pixel_mm).max(), 40 * self.pixel_mm.min())
        return Lattice.around(box.mean(0), side_mm / size / self.pixel_mm, (size, size))

    def inside(self, box: np.ndarray) -> np.ndarray:
        low, high = (np.reshape(corner, (2, 1, 1)) for corner in box)
        return ((self._pixels >= low - 0.25) & (self._pixels <= high + 0.25)).all(0)

    def _embed(self, index: int, crop: Crop) -> Embedding:
        plane = self.stack[index].astype(np.float32)
        values = plane[self.inside(np.reshape(crop.box, (2, 2)) + np.array([[-1], [1]]))]
        low, high = np.percentile(values, [1, 99])
        # Gas or bone in a corner of the box must not flatten the soft tissue that most of it holds.
        if self._is_ct and -150 < np.median(values) < 200:
            low = max(low, -150)
            high = min(high, 250)
        width = max(high - low, 1e-6)
        picture = np.clip((ndimage.gaussian_filter(plane, 0.7) - low) / width + 0.15, 0, 1.3) / 1.3
        return self._sam.embed(self._lattice(crop, self._sam.size).sample(picture))

    def _ask(
        self, index: int, crop: Crop, box: np.ndarray | None, clicks: tuple[Click, ...], prior: np.ndarray | None
    ) -> np.ndarray:
        lattice = self._lattice(crop, self._sam.size)
        points = np.array([(click.row, click.column) for click in clicks]).reshape(-1, 2)
        corners = None if box is None else (box - lattice.start) / lattice.step
        labels = [click.include for click in clicks]
        return self._sam.decode(
            self._embedding(index, crop), corners, (points - lattice.start) / lattice.step, labels, prior
        )

    def _decode(self, index: int, crop: Crop, box: tuple[float, ...] | None, clicks: tuple[Click, ...]) -> np.ndarray:
        """Each click starts from the answer before it, as the model was trained to; the cache makes that one step."""
        prior = (
            self._answer(index, crop, box, clicks[:-1])
            if len(clicks) > (0 if box else 1) and len(clicks) < 30
            else None
        )
        return self._ask(index, crop, None if box is None else np.reshape(box, (2, 2)), clicks, prior)

    def _on_slice(self, answer: np.ndarray, crop: Crop, clicks: tuple[Click, ...]) -> np.ndarray:
        whole = whole_box(self.stack.shape[1:])
        logits = self._lattice(crop, len(answer)).paste(np.clip(answer, -6, 6) + 6, whole) - 6
        size_mm = np.sqrt(max(np.count_nonzero(logits > 0), 25) * self.pixel_mm.prod()) * 1.25
        logits = ndimage.gaussian_filter(logits, 0.025 * size_mm / self.pixel_mm)
        # The model sometimes ignores a click; a user's click is never ignored.
        for click in clicks:
            offsets = (self._pixels - np.reshape([click.row, click.column], (2, 1, 1))) * self.pixel_mm.reshape(2, 1, 1)
            nearness = np.exp(-np.minimum(np.square(offsets).sum(0) / (2 * (_CLICK_REACH * size_mm) ** 2), 30))
            sign = 1 if click.include else -1
            logits += sign * nearness * max(0, 4 - sign * logits[round(click.row), round(click.column)])
        for click in clicks:
            logits[round(click.row), round(click.column)] = 4 if click.include else -4
        return logits

    def prompted(self, index: int, box: np.ndarray | None, clicks: list[Click], crop: Crop | None = None) -> np.ndarray:
        """The mask for a box, clicks, or both. Without a box there must be a click that includes."""
        ordered = tuple(clicks)
        if box is None:
            ordered = tuple(sorted(clicks, key=lambda click: not click.include))
            points = np.array([(click.row, click.column) for click in ordered])
            # The crop grows in steps from the first click, so that most further clicks reuse its embedding.
            half_mm = 35 * np.ceil(max(np.abs((points - points[0]) * self.pixel_mm).max() / 50, 1))
            crop = Crop.around(points[0] + np.outer([-1, 1], half_mm / self.pixel_mm))
            mask = self._on_slice(self._answer(index, crop, None, ordered), crop, ordered) > 0
            return regions_at(mask, [click for click in clicks if click.include])
        crop = crop or Crop.around(box)
        # People draw boxes a little too large, and the model expects tight ones.
        tight = tuple((box + np.outer([0.04, -0.04], np.ptp(box, axis=0))).ravel().tolist())
        mask = self._on_slice(self._answer(index, crop, tight, ordered), crop, ordered) > 0
        beyond = [
            click for click in clicks if click.include and not self.inside(box)[round(click.row), round(click.column)]
        ]
        return (mask & self.inside(box)) | regions_at(mask & ~self.inside(box), beyond)

    def guided(self, index: int, crop: Crop, box: np.ndarray, guide: np.ndarray, clicks: list[Click]) -> np.ndarray:
        """Logits for a slice that should look like the mask `guide`."""
        prior = 16 * self._lattice(crop, self._sam.size // 4).sample(guide) - 8
        return self._on_slice(self._ask(index, crop, box, tuple(clicks), prior), crop, tuple(clicks))


def regions_at(mask: np.ndarray, clicks: list[Click]) -> np.ndarray:
    regions = ndimage.label(mask)[0]
    return mask & np.isin(regions, [regions[round(click.row), round(click.column)] for click in clicks])
