"""The histogram and texture measures that the classifiers use. scikit-image is imported only when one is."""

import numpy as np

_TEXTURE_MEASURES = ("contrast", "correlation", "energy", "homogeneity", "dissimilarity")


def equalise(image: np.ndarray) -> np.ndarray:
    """Each value's rank, from 0 to 1. Whole numbers are counted exactly, and others in 256 bins."""
    from skimage.exposure import equalize_hist

    return equalize_hist(image)


def equalise_locally(image: np.ndarray, tile: tuple[int, ...], bins: int) -> np.ndarray:
    """Contrast-limited adaptive histogram equalisation (CLAHE) of a picture, from 0 to 1."""
    from skimage.exposure import equalize_adapthist

    return equalize_adapthist(image, tile, nbins=bins)


def niblack_threshold(image: np.ndarray, size: int, k: float) -> np.ndarray:
    from skimage.filters import threshold_niblack

    # In single precision, rounding decides which pixels of a flat region are above their threshold.
    return threshold_niblack(image.astype(float), size, k)


def co_occurrence(levels: np.ndarray, count: int) -> dict[str, float]:
    """Haralick's measures of neighbouring grey levels, each the mean over four directions."""
    from skimage.feature import graycomatrix, graycoprops

    shares = graycomatrix(levels, [1], np.arange(4) * np.pi / 4, count, symmetric=True, normed=True)
    measures = {name: float(graycoprops(shares, name).mean()) for name in _TEXTURE_MEASURES}
    return measures | {"co_occurrence_entropy": float(-(shares * np.log2(shares + 1e-12)).sum((0, 1)).mean())}
