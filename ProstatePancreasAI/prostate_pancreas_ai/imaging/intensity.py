"""Intensity scaling, shared by training and inference so that the two cannot drift apart."""

import numpy as np

_STATISTICS_SAMPLE = 50_000


def standardise(stack: np.ndarray) -> np.ndarray:
    """Zero mean and unit deviation over the scanned voxels, so that padding and hot spots have no say."""
    values = stack[stack > 0]
    if not values.size:
        return np.zeros_like(stack, dtype=np.float32)
    values = values[:: max(1, values.size // _STATISTICS_SAMPLE) | 1]
    ceiling = np.percentile(values, 99.5)
    values = np.minimum(values, ceiling)
    return ((np.clip(stack, 0, ceiling) - values.mean()) / max(values.std(), 1e-3 * ceiling)).astype(np.float32)


def window(stack: np.ndarray, low: float, high: float) -> np.ndarray:
    """A fixed window, mapped to -2..2, so that CT density keeps its meaning."""
    return ((np.clip(stack, low, high) - low) * (4 / (high - low)) - 2).astype(np.float32)
