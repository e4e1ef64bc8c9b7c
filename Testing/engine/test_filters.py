import numpy as np
import pytest

from prostate_pancreas_ai.imaging.filters import co_occurrence, equalise


def test_whole_numbers_are_ranked_exactly_however_far_apart():
    assert equalise(np.array([0, 1, 1, 90_000], np.int32)) == pytest.approx([0.25, 0.75, 0.75, 1])


def test_the_texture_of_stripes_is_what_counting_gives():
    """Neighbours differ by 3 in three of the four directions, and are equal along the stripes."""
    assert co_occurrence(np.tile(np.uint8([0, 3]), (8, 4)), 16) == pytest.approx(
        {
            "contrast": 9 * 3 / 4,
            "correlation": (1 - 3) / 4,
            "energy": 0.5**0.5,
            "homogeneity": (1 + 3 / 10) / 4,
            "dissimilarity": 3 * 3 / 4,
            "co_occurrence_entropy": 1,
        }
    )
