"""The features of the default classifier up to release 0.2.0, which users' own models may have."""

import numpy as np
from scipy.special import ndtri

from ..pipelines.findings.features import central_half
from ..pipelines.findings.patches import Patch


def intensity_features(patch: Patch) -> dict[str, float]:
    _, adc, high_b = map(central_half, patch.pictures)
    # Equalised values are ranks; as a normal score, the bright end of high b is no longer squeezed together.
    peak = ndtri(np.clip(np.percentile(high_b, 90), 0.002, 0.998))
    return {"adc_middle_mean": float(adc.mean()), "high_b_peak": float(peak), "anterior": float(patch.anterior)}


EARLIER_EXTRACTORS = {"intensity": intensity_features}
