"""Named masks on a grid. Each is stored cut to its own box, so a hundred of them stay small."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..anatomy.legend import BACKGROUND, Legend
from ..anatomy.structures import Color, key_for, plain_name, structure_of
from .volume import Box, Grid, bounding_box

PROVENANCE_TAG = "ProstatePancreasAI.Provenance"
PROBABILITY_TAG = "ProstatePancreasAI.Probability"
ASSISTED_TAG = "ProstatePancreasAI.Assisted"
DRAWN_TAG = "ProstatePancreasAI.Drawn"
FIXED_TAG = "ProstatePancreasAI.FixedSlices"
FINGERPRINT_TAG = "ProstatePancreasAI.AsMade"
PIRADS_TAG = "ProstatePancreasAI.PIRADS"
MAX_LABELS = 250
EMPTY_BOX = (slice(0, 0),) * 3
_PLACEHOLDER = re.compile(r"(?:segment|label)?_?(\d*)")


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def relative_box(inner: Box, outer: Box) -> Box:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))


def enclosing_box(boxes: Iterable[Box]) -> Box:
    filled = [box for box in boxes if all(box_shape(box))]
    if not filled:
        return EMPTY_BOX
    return tuple(slice(min(p.start for p in parts), max(p.stop for p in parts)) for parts in zip(*filled, strict=True))


def shared_box(first: Box, second: Box) -> Box:
    starts = [max(a.start, b.start) for a, b in zip(first, second, strict=True)]
    return tuple(slice(at, max(min(a.stop, b.stop), at)) for at, a, b in zip(starts, first, second, strict=True))


def laid_over(values: np.ndarray, own: Box, box: Box) -> np.ndarray:
    """Values that cover the box `own`, as an array that covers `box`, with zeros elsewhere."""
    array = np.zeros(box_shape(box), values.dtype)
    shared = shared_box(own, box)
    if min(box_shape(shared)) > 0:
        array[relative_box(shared, box)] = values[relative_box(shared, own)]
    return array


@dataclass(frozen=True, eq=False)
class Mask:
    box: Box
    voxels: np.ndarray

    @classmethod
    def of(cls, array: np.ndarray, within: Box | None = None) -> "Mask":
        """The non-zero voxels of an array that covers the whole grid, or only `within`."""
        box = bounding_box(array) if array.size else None
        if box is None:
            return cls(EMPTY_BOX, np.zeros((0, 0, 0), bool))
        offsets = [part.start for part in within] if within else [0, 0, 0]
        placed = tuple(slice(part.start + at, part.stop + at) for part, at in zip(box, offsets, strict=True))
        return cls(placed, array[box] != 0)

    @classmethod
    def union(cls, masks: Iterable["Mask"]) -> "Mask":
        filled = [mask for mask in masks if mask.voxels.size]
        box = enclosing_box(mask.box for mask in filled)
        voxels = np.zeros(box_shape(box), bool)
        for mask in filled:
            voxels[relative_box(mask.box, box)] |= mask.voxels
        return cls(box, voxels)

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.voxels))

    @property
    def fingerprint(self) -> str:
        """Changes with any edit of its shape, so that a mask can be told from the AI's own."""
        return hashlib.sha256(repr(self.voxels.shape).encode() + np.packbits(self.voxels).tobytes()).hexdigest()[:16]

    def over(self, box: Box) -> np.ndarray:
        """The mask as an array that covers `box`."""
        return laid_over(self.voxels.astype(bool, copy=False), self.box, box)

    def without(self, other: "Mask") -> "Mask":
        return Mask.of(self.voxels & ~other.over(self.box), self.box)

    def cut_to(self, box: Box) -> "Mask":
        shared = shared_box(self.box, box)
        return Mask.of(self.over(shared), shared)

    def within(self, grid: Grid) -> "Mask":
        return self.cut_to(grid.box)

    def relative_to(self, box: Box) -> "Mask":
        return Mask(relative_box(self.box, box), self.voxels) if self.voxels.size else self

    def on(self, grid: Grid) -> np.ndarray:
        return self.over(grid.box)


@dataclass(frozen=True, eq=False)
class Segment:
    name: str
    """Empty for an unnamed label."""
    mask: Mask
    value: int | None = None
    terminology: str = ""
    color: Color | None = None
    tags: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def known(cls, key: str, mask: Mask, value: int | None = None) -> "Segment":
        structure = structure_of(key)
        return cls(structure.title, mask, value, structure.terminology, structure.color)

    @property
    def key(self) -> str | None:
        """The structure that this segment stands for, if we know it."""
        return key_for(self.name, self.terminology)

    @property
    def structure(self) -> str:
        """Its key, or else its own name as a target spells it. Empty for an unnamed label."""
        return self.key or plain_name(self.name)

    @property
    def is_unnamed(self) -> bool:
        """It has no code, and no name but a placeholder such as Segment_1."""
        return not self.key and bool(_PLACEHOLDER.fullmatch(plain_name(self.name)))

    @property
    def number(self) -> int | None:
        """The value that a legend knows it by. Slicer names the value 3 Segment_3, and may store it under another."""
        placeholder = _PLACEHOLDER.fullmatch(plain_name(self.name))
        return int(placeholder[1]) if placeholder and placeholder[1] else self.value

    @property
    def label(self) -> str:
        return self.name or str(self.value)

    def _centre(self, grid: Grid) -> np.ndarray:
        return grid.region(self.mask.box).corners().mean(0) if self.mask.voxels.size else np.zeros(3)

    def marked_as_made(self, grid: Grid) -> "Segment":
        """Record its shape and its place in the patient, neither of which changes when the grid is cropped."""
        mark = " ".join([self.mask.fingerprint, *(f"{mm:.3f}" for mm in self._centre(grid))])
        return replace(self, tags={**self.tags, FINGERPRINT_TAG: mark})

    def is_as_made(self, grid: Grid) -> bool:
        """A mark without a place is judged by its shape alone."""
        shape, *place = self.tags.get(FINGERPRINT_TAG, "").split(" ")
        try:
            moved_mm = np.linalg.norm(np.array(place, float) - self._centre(grid)) if place else 0
        except ValueError:
            return False
        return shape == self.mask.fingerprint and bool(moved_mm < grid.spacing.min() / 4)


@dataclass(frozen=True, eq=False)
class Segmentation:
    grid: Grid
    segments: tuple[Segment, ...]
    notes: tuple[str, ...] = ()
    """What the reader chose or changed, for the user."""
    legend: Legend | None = None
    """The one that named its values, until that has been held against the anatomy."""

    @property
    def filled(self) -> tuple[Segment, ...]:
        return tuple(segment for segment in self.segments if segment.mask.count)

    @classmethod
    def from_label_map(cls, labels: np.ndarray, grid: Grid, keys: Iterable[str]) -> "Segmentation":
        """`keys` are the structures of the values 1, 2, ..., or a mapping from each to its value."""
        values = keys if isinstance(keys, Mapping) else {key: value for value, key in enumerate(keys, 1)}
        filled = bounding_box(labels) or EMPTY_BOX
        return cls(
            grid,
            tuple(Segment.known(key, Mask.of(labels[filled] == value, filled), value) for key, value in values.items()),
        )

    def named(self, names: Mapping[int, str]) -> "Segmentation":
        """Give unnamed labels the names of their values."""
        segments = (
            replace(segment, name=segment.name or names.get(segment.value or 0, "")) for segment in self.segments
        )
        return replace(self, segments=tuple(segments))

    def with_legend(self, legend: Legend) -> "Segmentation":
        """Name the values, unless the mask's own names outrank the legend."""
        has_names = not all(segment.is_unnamed for segment in self.segments)
        has_known_names = any(segment.key for segment in self.segments)
        if {"no names": has_names, "unknown names": has_known_names, "any names": False}[legend.replaces]:
            return self
        segments = []
        for segment in self.segments:
            value = segment.number or 0
            if value in legend.names:
                terminology = legend.terminologies.get(value, "")
                segment = replace(segment, name=legend.names[value], value=value, terminology=terminology)
            segments.append(segment)
        if "tumor" in legend.keys and not any(segment.key == "tumor" for segment in segments):
            # A value for lesions says that they were looked for.
            segments.append(Segment.known("tumor", Mask.union([])))
        return replace(self, segments=tuple(segments), legend=legend).without_background()

    def without_background(self) -> "Segmentation":
        """A one-hot output has a segment for it."""
        return replace(self, segments=tuple(segment for segment in self.segments if segment.structure != BACKGROUND))

    def coded(self) -> "Segmentation":
        """Give segments that are known by name alone their structure's code and colour. A user's own name stays."""

        def with_code(segment: Segment) -> Segment:
            if not segment.key or segment.terminology:
                return segment
            known = Segment.known(segment.key, segment.mask, segment.value)
            return replace(known, name=known.name if segment.name == segment.key else segment.name, tags=segment.tags)

        return replace(self, segments=tuple(map(with_code, self.segments)))

    def made_by(self, provenance: Mapping[str, Any]) -> "Segmentation":
        def tagged(segment: Segment) -> Segment:
            return replace(segment, tags={**segment.tags, PROVENANCE_TAG: json.dumps(provenance)}).marked_as_made(
                self.grid
            )

        return replace(self, segments=tuple(map(tagged, self.segments)))

    def mask(self, *keys: str) -> Mask:
        """The union of the structures `keys`, or of everything."""
        return Mask.union(segment.mask for segment in self.segments if not keys or segment.structure in keys)

    def over(self, box: Box) -> "Segmentation":
        """The same segments on the part of the lattice that `box` covers, which must hold them all."""
        moved = tuple(replace(segment, mask=segment.mask.relative_to(box)) for segment in self.segments)
        return replace(self, grid=self.grid.region(box), segments=moved)

    def cropped(self) -> "Segmentation":
        return self.over(self.mask().box)

    def label_map(self) -> np.ndarray:
        """Where segments overlap, the later one wins."""
        values = [segment.value or index for index, segment in enumerate(self.segments, 1)]
        labels = np.zeros(self.grid.shape, np.min_scalar_type(max(values, default=1)))
        for value, segment in zip(values, self.segments, strict=True):
            labels[segment.mask.box][segment.mask.voxels] = value
        return labels
