"""Small operations on masks and probabilities that the pipelines share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from ..measure.lesions import Lesion


def components(mask: np.ndarray) -> np.ndarray:
    # SimpleITK is loaded already; importing scipy.ndimage would add a fifth to a whole prostate run.
    return sitk.GetArrayFromImage(sitk.ConnectedComponent(sitk.GetImageFromArray(mask.astype(np.uint8))))


def strongest_component(probability: np.ndarray, threshold: float) -> np.ndarray:
    """The connected region with the most probability above the threshold."""
    mask = probability > threshold
    if not mask.any():
        return mask
    regions = components(mask)
    return regions == np.bincount(regions[mask], probability[mask] - threshold).argmax()


def sizeable_pieces(mask: np.ndarray) -> np.ndarray:
    """Without the specks that are under a fifth of the largest piece."""
    regions = components(mask)
    sizes = np.bincount(regions[mask])
    return mask & (sizes[regions] >= sizes.max() / 5)


def expected_dice(probability: np.ndarray, mask: np.ndarray) -> float:
    """The Dice that the mask would score if the model's probabilities were the truth."""
    return float(2 * probability[mask].sum() / max(probability.sum() + mask.sum(), 1e-9))


def as_candidates(lesions: Sequence[Lesion], caveat: str = "") -> tuple[Lesion, ...]:
    """Named by their rank. `lesions` come best first."""
    suffix = f" ({caveat})" if caveat else ""
    return tuple(replace(lesion, name=f"Candidate {rank}{suffix}") for rank, lesion in enumerate(lesions, 1))
