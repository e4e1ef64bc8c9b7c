"""Features of a patch that need no network."""

import numpy as np
from scipy.special import entr, ndtri, softmax

from ...imaging.filters import co_occurrence
from ...imaging.resample import resize
from ...imaging.study import SEQUENCES
from .patches import Patch

_LEVELS = 16
_SPOT_SOFTNESS = 0.15


def central_half(picture: np.ndarray) -> np.ndarray:
    quarter = len(picture) // 4
    return picture[quarter:-quarter, quarter:-quarter]


def low_adc(patch: Patch) -> float:
    """The baseline: the lower the mean ADC of the central half, the more suspicious."""
    return -float(central_half(patch.pictures[1]).mean())


def _normal_score(ranks: np.ndarray) -> np.ndarray:
    return ndtri(np.clip(ranks, 0.002, 0.999))


def lesion_features(patch: Patch) -> dict[str, float]:
    """At three scales: the brightest spot on high b near the mark, the central half, and against the whole patch."""
    t2, adc, high_b = (resize(picture, (8, 8)) for picture in patch.pictures)
    bright = _normal_score(high_b)
    # Soft weights, so that no score jumps when another pixel becomes the brightest.
    near = np.where(np.pad(np.ones((4, 4), bool), 2), bright, -np.inf)
    spot = softmax(near / _SPOT_SOFTNESS)
    # What share of a volume is blank background shifts both ranks alike, and cancels here.
    restriction = np.log((1.001 - adc) / (1.001 - high_b))
    values = {
        "adc_middle_mean": central_half(adc).mean(),
        "high_b_peak": np.percentile(central_half(bright), 90),
        "adc_spot": (spot * adc).sum(),
        "restriction_spot": (spot * restriction).sum(),
        "high_b_contrast": (spot * bright).sum() - np.median(bright),
        "adc_contrast": np.percentile(adc, 75) - (spot * adc).sum(),
        "t2_contrast": np.percentile(t2, 75) - (spot * t2).sum(),
        "t2_unevenness": central_half(patch.pictures[0]).std(),
    }
    return {name: float(value) for name, value in values.items()}


def texture_features(patch: Patch) -> dict[str, float]:
    """First-order statistics and grey-level co-occurrence, averaged over four directions."""
    features: dict[str, float] = {}
    for name, picture in zip(SEQUENCES, patch.pictures, strict=True):
        levels = np.minimum(picture * _LEVELS, _LEVELS - 1).astype(np.uint8)
        values = {
            "mean": picture.mean(),
            "middle_mean": central_half(picture).mean(),
            "deviation": picture.std(),
            "entropy": entr(np.bincount(levels.ravel()) / levels.size).sum() / np.log(2),
        }
        values |= co_occurrence(levels, _LEVELS)
        features |= {f"{name}_{kind}": float(value) for kind, value in values.items()}
    return features


def pixel_features(patch: Patch) -> dict[str, float]:
    """The 11 by 11 pixels that HBR-Net-18 takes."""
    return {
        f"pixel_{index}": float(value)
        for index, value in enumerate(np.ravel([resize(picture, (11, 11)) for picture in patch.pictures]))
    }


EXTRACTORS = {
    "pixels": pixel_features,
    "lesion": lesion_features,
    "texture": texture_features,
}
