"""From a series' slices to 3D volumes: which belong together, where they lie, and their values."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from itertools import groupby, zip_longest
from typing import NamedTuple, TypeVar

import numpy as np

from ...core.errors import InputError, private
from ..volume import Grid, check_size
from .files import StudyFile
from .pixels import stored_values
from .tags import Slice

_SAME_POSITION_MM = 0.02
Item = TypeVar("Item")


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def normal_of(image: Slice) -> np.ndarray:
    return np.cross(image.plane.orientation[:3], image.plane.orientation[3:])


def heights_of(slices: list[Slice]) -> np.ndarray:
    return np.array([image.position for image in slices]) @ normal_of(slices[0])


@lru_cache(maxsize=1)
def _frames(file: StudyFile) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        try:
            dataset = file.read()
            check_size((dataset.Columns, dataset.Rows, int(dataset.get("NumberOfFrames") or 1)), str(file))
            top = 2 ** int(dataset.get("BitsStored") or 16) - 1 if not dataset.get("PixelRepresentation") else -1
            is_inverted = dataset.get("PhotometricInterpretation") == "MONOCHROME1" and dataset.get("Modality") != "CT"
            values = stored_values(dataset, str(file))
        except (InputError, MemoryError):
            raise
        except Exception as error:  # pydicom and zipfile raise many kinds on a broken file
            raise InputError(f"{file} is cut short or broken. Copy it again.") from error
    return top - values if is_inverted else values


def values_of(slices: list[Slice]) -> np.ndarray:
    array = np.empty((len(slices), *slices[0].plane.shape), np.float32)
    # One buffer serves every slice, since fresh memory costs more than the arithmetic.
    scaled = np.empty(slices[0].plane.shape)
    try:
        # File by file, so that an enhanced one is decoded once.
        for index, image in sorted(enumerate(slices), key=lambda pair: str(pair[1].file)):
            frames = _frames(image.file)
            if image.frame >= len(frames):
                raise InputError(f"{image.file} describes more frames than it holds. Export it again.")
            np.multiply(frames[image.frame], image.scale.slope, out=scaled)
            np.add(scaled, image.scale.intercept, out=array[index])
    finally:
        _frames.cache_clear()
    return array


def _by_position(slices: list[Slice]) -> list[list[Slice]]:
    """From the lowest up, and at each position from the earliest."""
    heights = heights_of(slices)
    order = np.argsort(heights)
    places = np.cumsum(np.diff(heights[order], prepend=-np.inf) > _SAME_POSITION_MM)
    groups = grouped(zip(places, order, strict=True), lambda pair: pair[0])
    return [sorted((slices[at] for _, at in group), key=lambda image: (image.order, image.frame)) for group in groups]


def _without_copies(slices: list[Slice]) -> list[Slice]:
    """A file that was exported twice counts once, whether or not it kept its UID."""
    positions = _by_position(slices)
    repeated = [image for group in positions if len(group) > 1 for image in group]
    if not repeated:
        return slices
    # Blank slices are equal without being copies.
    content = {
        image: hash(pixels.tobytes() if np.ptp(pixels) else (image.order, image.frame))
        for image, pixels in zip(repeated, values_of(repeated), strict=True)
    }
    return [same[0] for group in positions for same in grouped(group, content.get)]


def _layers(slices: list[Slice]) -> list[list[Slice]]:
    """Stacks with one slice at each position."""
    return [[image for image in layer if image] for layer in zip_longest(*_by_position(slices))]


def _joined(first: list[Slice], second: list[Slice]) -> list[Slice] | None:
    """One stack, if the two meet or lie end to end. Where they overlap the first counts."""
    ours, theirs = np.split(heights_of([*first, *second]), [len(first)])

    def within(heights: np.ndarray, others: np.ndarray) -> np.ndarray:
        margin = np.diff(others).min() / 2 if len(others) > 1 else _SAME_POSITION_MM
        return (heights > others[0] - margin) & (heights < others[-1] + margin)

    covered = within(theirs, ours)
    if max(covered.mean(), within(ours, theirs).mean()) >= 0.5:
        return None
    added = [image for image, is_covered in zip(second, covered, strict=True) if not is_covered]
    return [*first, *added] if theirs.mean() > ours.mean() else [*added, *first]


def _chained(stacks: list[list[Slice]]) -> list[list[Slice]]:
    chains = stacks[:1]
    for stack in stacks[1:]:
        if joined := _joined(chains[-1], stack):
            chains[-1] = joined
        else:
            chains.append(stack)
    return chains if len(chains) == len(stacks) else _chained(chains)


def _repeats(slices: list[Slice]) -> list[list[Slice]]:
    """The volumes among slices of one b-value and echo: one, or several phases, time points or directions."""
    runs = sorted(grouped(slices, lambda image: image.run), key=lambda run: run[0].run)
    runs = [_without_copies(run) for run in runs]
    if len(layers := _layers([image for run in runs for image in run])) == 1:
        # Odd and even slices may come from separate acquisitions, but so may two CT phases that interleave.
        gaps = np.diff(heights_of(layers[0]))
        first = layers[0][0]
        is_filled = first.protocol.modality != "CT" or not gaps.size or first.thickness_mm < 1.5 * gaps.mean()
        if len(runs) in (1, len(layers[0])) or (_are_even(gaps) and is_filled):
            return layers
    volumes = _chained([layer for run in runs for layer in _layers(run)])
    # What is left of a seam is no volume of its own.
    longest = max(map(len, volumes))
    return [volume for volume in volumes if len(volume) > 0.2 * longest]


def volumes_in(slices: list[Slice]) -> list[list[Slice]]:
    """Each from its lowest slice up, in the order of b-value, echo and time."""

    def contrast(image: Slice) -> tuple[int, int]:
        # Some scanners leave the b-value out where it is 0, and some vary it a little by direction.
        return round((image.b_value or 0) / 50), round(image.echo_ms)

    if len(_by_position(slices)) == len(slices):
        return _repeats(slices)
    contrasts = sorted(grouped(slices, contrast), key=lambda group: contrast(group[0]))
    return [volume for group in contrasts for volume in _repeats(group)]


def _are_even(gaps: np.ndarray) -> bool:
    """Whether every slice lies close to its place in an even stack. Positions are often rounded."""
    return not gaps.size or bool(np.abs(np.cumsum(gaps - gaps.mean())).max() <= 0.15 * gaps.mean())


def _usual_gaps(gaps: np.ndarray) -> np.ndarray | None:
    """For each gap, the wider of the steady spacings before and after it. None if no spacing is steady."""
    changes = np.cumsum(np.abs(np.diff(gaps, prepend=gaps[0])) > 0.1 * gaps)
    lengths = np.concatenate([[size] * size for size in (len(list(run)) for _, run in groupby(changes))])
    # A wider spacing shows in three gaps, or in two at an end of the stack, where slices are not lost in turn.
    at_an_end = np.isin(changes, changes[[0, -1]])
    steady = np.flatnonzero(lengths >= np.where(at_an_end, 2, 3))
    if not steady.size:
        return None
    places = np.arange(len(gaps))
    before = steady[(np.searchsorted(steady, places, "right") - 1).clip(0)]
    after = steady[np.searchsorted(steady, places).clip(0, len(steady) - 1)]
    return np.maximum(gaps[before], gaps[after])


class Stack(NamedTuple):
    slices: list[Slice]
    grid: Grid
    """Even, at the finest spacing where the slices are not."""
    is_even: bool

    def values(self) -> np.ndarray:
        stored = values_of(self.slices)
        if self.is_even:
            return stored
        heights = heights_of(self.slices)
        wanted = heights[0] + np.arange(self.grid.shape[0]) * (self.grid.affine[:3, 2] @ normal_of(self.slices[0]))
        array = np.empty(self.grid.shape, np.float32)
        for index, place in enumerate(np.interp(wanted, heights, np.arange(len(heights))).round(3)):
            below = min(int(place), len(heights) - 2)
            array[index] = stored[below] + (place - below) * (stored[below + 1] - stored[below])
        return array


def _finest_spacing(slices: list[Slice], gaps: np.ndarray, name: str) -> float:
    """Of uneven slices. A gap that neither its neighbours nor the slices' thickness explain is a missing slice."""
    if (usual := _usual_gaps(gaps)) is None:
        raise InputError(
            f"{name} has no steady spacing: its slices are {gaps.min():.1f} to {gaps.max():.1f} mm apart. Slices are "
            "missing, or two stacks are mixed. Export one whole stack."
        )
    thickness = np.array([image.thickness_mm for image in slices])
    is_thicker = (thickness[1:] != thickness[:-1]) & (np.maximum(thickness[1:], thickness[:-1]) >= 0.9 * gaps)
    if (missing := np.flatnonzero((gaps > 1.6 * usual) & ~is_thicker)).size:
        at = missing[0]
        below, above = (private(image.file.name) for image in slices[at : at + 2])
        raise InputError(
            f"{name} has a gap of {gaps[at]:.1f} mm between {below} and {above}, where the other slices are "
            f"{usual[at]:.1f} mm apart. A slice is missing: export the whole series again."
        )
    return float(usual.min())


def stacked(slices: list[Slice], name: str) -> Stack:
    first = slices[0]
    positions = np.array([image.position for image in slices])
    normal = normal_of(first)
    count = len(slices)
    gaps = np.diff(positions @ normal)
    step = normal * (first.thickness_mm or 1)
    is_even = _are_even(gaps)
    if count > 1:
        # A tilted gantry turns the step from slice to slice away from the normal.
        per_mm = (positions[-1] - positions[0]) / gaps.sum()
        astray = positions - positions[0] - np.outer((positions - positions[0]) @ normal, per_mm)
        if np.linalg.norm(astray, axis=1).max() > max(first.plane.pixel_mm):
            raise InputError(f"{name} has slices that are shifted sideways. Give a folder with one stack.")
        spacing = gaps.mean() if is_even else _finest_spacing(slices, gaps, name)
        count = count if is_even else int(gaps.sum() / spacing + 1.01)
        # Rounded positions are not a tilt.
        step = (normal if np.linalg.norm(per_mm - normal) < 0.002 else per_mm) * spacing
    affine = np.eye(4)
    affine[:3, :2] = np.reshape(first.plane.orientation, (2, 3)).T * first.plane.pixel_mm[::-1]
    affine[:3, 2] = step
    affine[:3, 3] = first.position
    check_size((*first.plane.shape, count), name)
    return Stack(slices, Grid((count, *first.plane.shape), affine), is_even)
