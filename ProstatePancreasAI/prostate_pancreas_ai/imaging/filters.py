"""The few histogram and texture measures that the classifiers use. Tests hold them to scikit-image.

That library and what it brings would add a twelfth to the whole install.
"""

import numpy as np
from scipy import ndimage


def equalise(image: np.ndarray) -> np.ndarray:
    """Each value's rank, from 0 to 1. Whole numbers are counted exactly, and others in 256 bins."""
    if image.dtype.kind in "iu":
        values, counts = np.unique(image, return_counts=True)
    else:
        counts, edges = np.histogram(image, 256)
        values = (edges[:-1] + edges[1:]) / 2
    return np.interp(image, values, np.cumsum(counts) / image.size)


def _rescaled(image: np.ndarray) -> np.ndarray:
    return (image - image.min()) / (np.ptp(image) or 1)


def _clipped(counts: np.ndarray, limit: float) -> np.ndarray:
    """Histograms cut at `limit`, with what was cut off spread evenly over the bins that still have room."""
    total, level = counts.sum(-1, keepdims=True), np.zeros((*counts.shape[:-1], 1))
    for _ in range(30):
        lacking = total - np.minimum(counts + level, limit).sum(-1, keepdims=True)
        level += lacking / np.maximum((counts + level < limit).sum(-1, keepdims=True), 1)
    return np.minimum(counts + level, limit)


def equalise_locally(image: np.ndarray, tile: tuple[int, ...], bins: int, clip: float = 0.01) -> np.ndarray:
    """Contrast-limited adaptive histogram equalisation (CLAHE) of a picture, from 0 to 1."""
    levels = (np.round(_rescaled(image) * 16383) // (1 + 16384 // bins)).astype(int)
    rows, columns = (-(-size // side) for size, side in zip(image.shape, tile, strict=True))
    whole = np.pad(levels, [(0, -size % side) for size, side in zip(image.shape, tile, strict=True)], "reflect")
    tiles = whole.reshape(rows, tile[0], columns, tile[1]).swapaxes(1, 2).reshape(rows * columns, -1)
    counts = np.array([np.bincount(one, minlength=bins) for one in tiles]).reshape(rows, columns, bins)
    curves = np.cumsum(_clipped(counts, max(int(clip * tiles.shape[1]), 1)), -1)
    places = [(at + side // 2) / side - 1 for at, side in zip(np.indices(image.shape), tile, strict=True)]
    return _rescaled(ndimage.map_coordinates(curves, [*places, levels], order=1, mode="nearest"))


def niblack_threshold(image: np.ndarray, size: int, k: float) -> np.ndarray:
    mean, square = (ndimage.uniform_filter(image.astype(float) ** power, size, mode="mirror") for power in (1, 2))
    return mean - k * np.sqrt((square - mean**2).clip(0))


def co_occurrence(levels: np.ndarray, count: int) -> dict[str, float]:
    """Haralick's measures of neighbouring grey levels, each the mean over four directions."""
    pairs = (
        (levels[:, :-1], levels[:, 1:]),
        (levels[:-1, :-1], levels[1:, 1:]),
        (levels[:-1], levels[1:]),
        (levels[:-1, 1:], levels[1:, :-1]),
    )
    counts = np.array([np.bincount((a.astype(int) * count + b).ravel(), minlength=count**2) for a, b in pairs])
    both_ways = counts.reshape(4, count, count) + counts.reshape(4, count, count).swapaxes(1, 2)
    shares, (first, second) = both_ways / both_ways.sum((1, 2), keepdims=True), np.indices((count, count))

    def expected(values: np.ndarray) -> np.ndarray:
        return (shares * values).sum((1, 2), keepdims=True)

    mean = expected(first)
    variance, covariance = expected((first - mean) ** 2), expected((first - mean) * (second - mean))
    measures = {
        "contrast": expected((first - second) ** 2),
        "correlation": np.where(variance < 1e-20, 1, covariance / variance.clip(1e-20)),
        "energy": np.sqrt(expected(shares)),
        "homogeneity": expected(1 / (1 + (first - second) ** 2)),
        "dissimilarity": expected(np.abs(first - second)),
        "co_occurrence_entropy": expected(-np.log2(shares + 1e-12)),
    }
    return {name: float(values.mean()) for name, values in measures.items()}
