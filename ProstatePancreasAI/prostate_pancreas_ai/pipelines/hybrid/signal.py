"""The three-compartment signal of hybrid multidimensional MRI.

Parameters are nine numbers: the fractions, diffusivities (1e-3 mm2/s) and T2 (ms) of epithelium, stroma and lumen.
"""

import numpy as np
from scipy.optimize import least_squares

from ...core.hybrid_names import TISSUE_MAPS
from ...core.progress import Progress, silent
from ...models.tissue_ranges import HIGH, LOW, PUBLISHED_PROTOCOL

MAPS = dict(zip(TISSUE_MAPS, (0, 2, 3, 4, 6, 7), strict=True))
"""Each map's place among the parameters."""


def _decays(shape: np.ndarray, protocol: np.ndarray) -> np.ndarray:
    return np.exp(-protocol[:, :1] / 1000 * shape[..., None, :3] - protocol[:, 1:] / shape[..., None, 3:])


def signal(parameters: np.ndarray, protocol: np.ndarray) -> np.ndarray:
    return (parameters[..., None, :3] * _decays(parameters[..., 3:], protocol)).sum(-1)


def simulate(random: np.random.Generator, count: int, noise: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Signals on the published protocol with Rician noise, divided by their first; and the true parameters."""
    truth = np.hstack([random.dirichlet([1.3] * 3, count), random.uniform(LOW, HIGH, (count, 6))])
    clean = signal(truth, PUBLISHED_PROTOCOL)
    noisy = np.hypot(clean + noise * random.standard_normal(clean.shape), noise * random.standard_normal(clean.shape))
    return (noisy / noisy[:, :1]).astype(np.float32), truth


def fit_least_squares(signals: np.ndarray, protocol: np.ndarray, progress: Progress = silent) -> np.ndarray:
    """Bounded least squares for each voxel. Three free amplitudes carry the unknown scale, and become the fractions."""

    def shape_of(guess: np.ndarray) -> np.ndarray:
        return LOW + guess[3:] * (HIGH - LOW)

    def residual(guess: np.ndarray, measured: np.ndarray) -> np.ndarray:
        return _decays(shape_of(guess), protocol) @ guess[:3] - measured

    def jacobian(guess: np.ndarray, measured: np.ndarray) -> np.ndarray:
        shape = shape_of(guess)
        decays = _decays(shape, protocol)
        slopes = np.hstack(
            [-protocol[:, :1] / 1000 * decays * guess[:3], protocol[:, 1:] / shape[3:] ** 2 * decays * guess[:3]]
        )
        return np.hstack([decays, slopes * (HIGH - LOW)])

    start = np.array([1 / 3] * 3 + [0.5] * 6)
    bounds = (0, [10] * 3 + [1] * 6)
    fitted = np.empty((len(signals), 9))
    for index, measured in enumerate(signals):
        if index % 100 == 0:
            progress(index / len(signals), "Fitting each voxel")
        best = least_squares(residual, start, jacobian, bounds, args=(measured,), ftol=1e-5, xtol=1e-5, max_nfev=60).x
        fitted[index] = *(best[:3] / best[:3].sum()), *shape_of(best)
    return fitted
