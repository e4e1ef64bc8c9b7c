import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import exposure, feature, filters

from prostate_pancreas_ai.imaging.filters import co_occurrence, equalise, equalise_locally, niblack_threshold


@given(st.integers(0, 10**6), st.integers(12, 130), st.integers(12, 130))
def test_the_filters_agree_with_scikit_image_on_real_ct(ct_slab, seed, height, width):
    row, column = np.random.default_rng(seed).integers(170, 240, 2)
    hu = ct_slab.array[2, row : row + height, column : column + width]
    image, tile = (hu.clip(-100, 240) + 100) / 340, (min(32, height), min(32, width))
    for values in (image, hu.astype(np.int16)):
        assert equalise(values) == pytest.approx(exposure.equalize_hist(values), abs=1e-6)
    assert niblack_threshold(image, 21, 0.2) == pytest.approx(filters.threshold_niblack(image, 21, 0.2), abs=1e-4)
    # scikit-image hands out clipped counts one at a time, which matters in tiles of few pixels.
    difference = np.abs(equalise_locally(image, tile, 64) - exposure.equalize_adapthist(image, tile, nbins=64))
    assert difference.mean() < 0.01


@given(st.integers(0, 10**6), st.integers(1, 16))
def test_co_occurrence_agrees_with_scikit_image(seed, highest):
    levels = np.random.default_rng(seed).integers(highest, size=(8, 11), dtype=np.uint8)
    matrix = feature.graycomatrix(levels, [1], np.arange(4) * np.pi / 4, 16, symmetric=True, normed=True)
    ours = co_occurrence(levels, 16)
    assert ours.pop("co_occurrence_entropy") == pytest.approx(
        feature.graycoprops(matrix, "entropy").mean() / np.log(2), abs=1e-6
    )
    assert ours == pytest.approx({name: feature.graycoprops(matrix, name).mean() for name in ours})
