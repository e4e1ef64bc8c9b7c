"""nnU-Net's way from a scan to logits: crop, normalise, resample, and blend mirrored windows of every fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations, product

import numpy as np
from scipy import ndimage

from ...core.errors import InputError
from ...core.progress import Progress
from ...imaging.splines import along_axes, spline_matrix
from ...imaging.volume import Box, Grid, Volume, bounding_box, whole_box
from ...models.unet.architectures import Groups
from ...models.unet.folds import Folds
from ...models.unet.plans import Plans, Resampling

_ANISOTROPIC = 3
_MAX_SAMPLES = 400_000_000
_FAINTEST_LOGIT = -6
"""Against the background. Anything less is taken as a probability of 0."""


@dataclass(frozen=True, eq=False)
class Logits:
    """As the network gave them, with the way back to the scan."""

    values: np.ndarray
    """The background's first."""
    to_scan: list[np.ndarray]
    """One matrix for each axis. Voxels that the network did not see have a row of zeros."""

    def near_structures(self, grid: Grid, channels: Sequence[int]) -> tuple[np.ndarray, Grid] | None:
        """All logits, on the part of the scan's grid in which any of these channels has a chance."""
        rivals = reduce(np.maximum, (own for at, own in enumerate(self.values) if at not in channels))
        near = bounding_box(reduce(np.maximum, (self.values[at] for at in channels)) - rivals > _FAINTEST_LOGIT, 1)
        if near is None:
            return None
        rows = [bounding_box(matrix[:, part].sum(1) > 0.999) for matrix, part in zip(self.to_scan, near, strict=True)]
        if not all(rows):
            return None
        box = tuple(row[0] for row in rows if row)
        matrices = [matrix[row, part] for matrix, row, part in zip(self.to_scan, box, near, strict=True)]
        return along_axes(self.values[:, *near], matrices), grid.region(box)


def _normalised(values: np.ndarray, body: np.ndarray, scheme: str, masked: bool, known: dict[str, float]) -> np.ndarray:
    if scheme == "CTNormalization":
        clipped = values.clip(known["percentile_00_5"], known["percentile_99_5"])
        return (clipped - known["mean"]) / max(known["std"], 1e-8)
    if scheme == "ZScoreNormalization":
        inside = ndimage.binary_fill_holes(body) if masked else np.s_[...]
        scaled = values.copy()
        scaled[inside] = (values[inside] - values[inside].mean()) / max(values[inside].std(), 1e-8)
        return scaled
    if scheme == "RescaleTo01Normalization":
        return (values - values.min()) / max(np.ptp(values), 1e-8)
    return values


def _thick_axis(how: Resampling, spacing: np.ndarray, new_spacing: np.ndarray) -> int | None:
    """The axis that is resampled apart from the other two, if any."""
    if how.force_separate_z is None:
        uneven = [one for one in (spacing, new_spacing) if one.max() / one.min() > _ANISOTROPIC]
    else:
        uneven = [spacing] if how.force_separate_z else []
    if not uneven:
        return None
    thickest = np.flatnonzero(uneven[0] == uneven[0].max())
    return int(thickest[0]) if len(thickest) == 1 else None


def _resizing(shape: Sequence[int], new_shape: Sequence[int], how: Resampling, thick: int | None) -> list[np.ndarray]:
    matrices = []
    for axis, (size, count) in enumerate(zip(shape, new_shape, strict=True)):
        order = 0 if size == count else how.order_z if axis == thick else how.order
        matrices.append(spline_matrix(size / count * (np.arange(count) + 0.5) - 0.5, size, order))
    return matrices


def _resized(values: np.ndarray, shape: Sequence[int], how: Resampling, thick: int | None) -> np.ndarray:
    """A spline may not overshoot the range of what it is fitted to: each slice, or the whole."""
    matrices = _resizing(values.shape, shape, how, thick)
    within = tuple(axis for axis in range(3) if axis != thick)
    kept = [np.eye(size, dtype=np.float32) for size in values.shape]
    resized = along_axes(values, [matrices[axis] if axis in within else kept[axis] for axis in range(3)])
    resized = resized.clip(values.min(within, keepdims=True), values.max(within, keepdims=True))
    kept = [np.eye(size, dtype=np.float32) for size in shape]
    return along_axes(resized, [kept[axis] if axis in within else matrices[axis] for axis in range(3)])


def _windows(shape: Sequence[int], window: Sequence[int], step: float) -> list[Box]:
    """Evenly spread, and at most `step` of a window apart."""
    along = []
    for length, size in zip(shape, window, strict=True):
        count = int(np.ceil((length - size) / max(size * step, 1))) + 1
        starts = np.linspace(0, length - size, count).round().astype(int)
        along.append([slice(start, start + size) for start in starts])
    return list(product(*along))


def _bell(window: Sequence[int]) -> np.ndarray:
    bells = [np.exp(-0.5 * ((np.arange(size) - size // 2) / (size / 8)) ** 2) for size in window]
    # nnU-Net holds ten times this in half precision, which has no smaller number.
    return reduce(np.multiply.outer, bells).clip(6e-9).astype(np.float32)


def _blended(
    channels: np.ndarray, folds: Folds, plans: Plans, groups: Groups, step: float, progress: Progress
) -> np.ndarray:
    shape = np.array(channels.shape[1:])
    lacking = np.maximum(plans.window - shape, 0)
    before = lacking // 2
    padded = np.pad(channels, [(0, 0), *zip(before, lacking - before, strict=True)])
    axes = [axis + 1 for axis in plans.mirrored_axes]
    mirrors = [flipped for count in range(len(axes) + 1) for flipped in combinations(axes, count)]
    windows = _windows(padded.shape[1:], plans.window, step)
    bell = _bell(plans.window)
    total = np.zeros((len(groups), *padded.shape[1:]), np.float32)
    total_weight = np.zeros(padded.shape[1:], np.float32)
    passes = len(folds.paths) * len(windows) * len(mirrors)
    done = 0
    for graph in folds.graphs(replace(plans.layout, groups=groups), len(channels), plans.window):
        for box, flipped in product(windows, mirrors):
            progress(done / passes, f"Running {folds.card.name}: pass {done + 1} of {passes}")
            logits = np.flip(graph.run(np.flip(padded[:, *box], flipped)[None])[0][0], flipped)
            logits *= bell
            total[:, *box] += logits
            total_weight[box] += bell
            done += 1
    total /= total_weight
    if not np.isfinite(total).all():
        raise InputError(f"{folds.card.name} answers with NaN or infinite values.")
    return total[:, *map(slice, before, before + shape)]


def _zooming(size: int, count: int, order: int) -> np.ndarray:
    """As scipy's zoom, which keeps the first and the last voxel in place."""
    return spline_matrix(np.arange(count) * ((size - 1) / max(count - 1, 1)), size, order)


def logits_of(
    scans: Sequence[Volume], folds: Folds, plans: Plans, groups: Groups, step: float, progress: Progress
) -> Logits:
    """The scans are on one grid, with their axes as the network's training scans were stored."""
    order = plans.transposition
    arrays = [scan.array.transpose(order) for scan in scans]
    spacing = scans[0].grid.spacing.astype(np.float32).astype(float)[order]
    body = reduce(np.logical_or, (array != 0 for array in arrays))
    box = bounding_box(body) or whole_box(body.shape)
    body = body[box]
    wanted = np.array([spacing[0], *plans.spacing][-3:])
    shape = [max(round(size), 1) for size in spacing / wanted * body.shape]
    if np.prod(shape, dtype=float) > _MAX_SAMPLES:
        raise InputError(f"The scan is too large for {folds.card.name}'s voxels. Crop it, or give an ROI.")
    thick = _thick_axis(plans.to_network, spacing, wanted)
    channels = [
        _resized(_normalised(array[box].astype(np.float32), body, *how), shape, plans.to_network, thick)
        for array, how in zip(arrays, plans.normalisations, strict=True)
    ]
    values = _blended(np.stack(channels), folds, plans, groups, step, progress)
    back = _resizing(shape, body.shape, plans.from_network, _thick_axis(plans.from_network, wanted, spacing))
    for axis, (part, size) in enumerate(zip(box, arrays[0].shape, strict=True)):
        back[axis] = np.pad(back[axis], [(part.start, size - part.stop), (0, 0)])
    undone = np.argsort(order)
    return Logits(values.transpose(0, *(undone + 1)), [back[axis] for axis in undone])


def zoomed_logits_of(
    scan: Volume, zoom_mm: float, folds: Folds, plans: Plans, groups: Groups, step: float, progress: Progress
) -> Logits:
    """As TotalSegmentator does it: zoom first, to whole numbers, and take the nearest voxel on the way back."""
    zooms = scan.grid.spacing.astype(np.float32).astype(float) / zoom_mm
    sizes = [(size, max(round(size * zoom), 1)) for size, zoom in zip(scan.array.shape, zooms, strict=True)]
    values = np.trunc(along_axes(scan.array, [_zooming(size, count, 1) for size, count in sizes]))
    logits = logits_of([Volume(values, np.diag([zoom_mm] * 3 + [1]))], folds, plans, groups, step, progress)
    back = [_zooming(count, size, 0) @ own for (size, count), own in zip(sizes, logits.to_scan, strict=True)]
    return Logits(logits.values, back)
