"""Features of a patch that need no network."""

import numpy as np
from scipy.special import entr, ndtri

from ...imaging.filters import co_occurrence
from ...imaging.resample import resize
from ...imaging.study import SEQUENCES
from .patches import Patch

_LEVELS = 16


def _middle(picture: np.ndarray) -> np.ndarray:
    quarter = len(picture) // 4
    return picture[quarter:-quarter, quarter:-quarter]


def low_adc(patch: Patch) -> float:
    """The baseline: the lower the mean ADC of the central half, the more suspicious."""
    return -float(_middle(patch.pictures[1]).mean())


def intensity_features(patch: Patch) -> dict[str, float]:
    """With so few cancers to learn from, richer features scored no better."""
    _, adc, high_b = map(_middle, patch.pictures)
    # Equalised values are ranks; as a normal score, the bright end of high b is no longer squeezed together.
    peak = ndtri(np.clip(np.percentile(high_b, 90), 0.002, 0.998))
    return {"adc_middle_mean": float(adc.mean()), "high_b_peak": float(peak), "anterior": float(patch.anterior)}


def texture_features(patch: Patch) -> dict[str, float]:
    """First-order statistics and grey-level co-occurrence, averaged over four directions."""
    features: dict[str, float] = {}
    for name, picture in zip(SEQUENCES, patch.pictures, strict=True):
        levels = np.minimum(picture * _LEVELS, _LEVELS - 1).astype(np.uint8)
        values = {
            "mean": picture.mean(),
            "middle_mean": _middle(picture).mean(),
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
        for index, value in enumerate(np.ravel([resize(one, (11, 11)) for one in patch.pictures]))
    }


EXTRACTORS = {"pixels": pixel_features, "intensity": intensity_features, "texture": texture_features}
