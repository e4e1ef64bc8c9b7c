"""Simulated bias fields, for training and for benchmarks."""

import numpy as np


def random_log_field(random: np.random.Generator, shape: tuple[int, ...], deviation: float) -> np.ndarray:
    """Slow waves across the field of view, with a mean of zero."""
    counts = (2, 4, 4)
    weights = random.standard_normal(counts) / (1 + np.indices(counts).sum(0)) ** random.uniform(0.5, 2)
    weights[0, 0, 0] = 0
    weights[1] *= 0.5
    waves = [
        np.cos(np.pi * np.arange(count) * (np.linspace(0, 1, size)[:, None] + random.uniform(-0.5, 0.5, count))).astype(
            np.float32
        )
        for count, size in zip(counts, shape, strict=True)
    ]
    field = waves[1] @ np.tensordot(waves[0], weights.astype(np.float32), 1) @ waves[2].T
    return (field - field.mean()) * np.float32(deviation / field.std())


def coil_log_field(random: np.random.Generator, from_coil_mm: list[np.ndarray]) -> np.ndarray:
    """An endorectal coil's gain, which falls steeply away from a flat loop. Offsets are along, behind and beside it."""
    along, behind, beside = (np.abs(offset) for offset in from_coil_mm)
    squared = (along - random.uniform(15, 40)).clip(0) ** 2 + behind**2 + (beside - random.uniform(5, 18)).clip(0) ** 2
    peak = np.exp(random.uniform(0.5, 3.4))
    reach_mm = random.uniform(10, 26)
    return np.log1p(peak / (1 + squared / reach_mm**2) ** random.uniform(1, 1.5)).astype(np.float32)
