"""Windows labelled from tumor masks, so that both classes come from the same patients and scanners."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...cohort.slices import CtSlice, by_patient
from ...core.errors import InputError
from ...imaging.resample import resize
from ...pipelines.meita import Settings, cut_windows, network_channels, preprocessing_steps, window_centres

_CLEAR_OF_TUMOR_MM = 4.0
_MOST_PER_CLASS = 30


@dataclass(frozen=True, eq=False)
class MarkedCrop:
    """Masks of where a window's centre may lie."""

    patient: str
    channels: np.ndarray
    tumor: np.ndarray
    tumor_free: np.ndarray
    """On the pancreas, with no tumor anywhere in the window."""
    near_tumor: np.ndarray
    """On the pancreas and clear of the tumor, which shows at the window's edge."""


@dataclass(frozen=True, eq=False)
class Windows:
    pixels: np.ndarray
    labels: np.ndarray
    patients: np.ndarray


def mark(crop: CtSlice, settings: Settings) -> MarkedCrop:
    assert crop.labels is not None
    channels = network_channels(preprocessing_steps(crop.hu, crop.pixel_mm, settings), settings)
    tumor, pancreas = (resize(crop.labels == value, channels.shape[1:]) > 0.5 for value in (2, 1))
    in_window = ndimage.maximum_filter(tumor, settings.window_pixels + 1, mode="constant")
    close = ndimage.maximum_filter(tumor, 2 * round(_CLEAR_OF_TUMOR_MM / settings.pixel_mm) + 1, mode="constant")
    return MarkedCrop(crop.patient, channels, tumor, pancreas & ~in_window, pancreas & in_window & ~close)


def mark_by_patient(crops: list[CtSlice], settings: Settings) -> list[list[MarkedCrop]]:
    masked = [crop for crop in crops if crop.labels is not None]
    return [[mark(crop, settings) for crop in group] for group in by_patient(masked).values()]


def paired_windows(patients: list[list[MarkedCrop]], settings: Settings, negative: str = "tumor_free") -> Windows:
    """Equally many tumor and negative windows from each patient who has both."""
    pixels, labels, owners = [], [], []
    for crops in patients:
        spots = [
            [(crop, centre) for crop in crops for centre in window_centres(getattr(crop, kind), settings)]
            for kind in (negative, "tumor")
        ]
        count = min(_MOST_PER_CLASS, *map(len, spots))
        for label, found in enumerate(spots):
            for crop, centre in (found[int(at)] for at in (np.arange(count) + 0.5) * len(found) / max(count, 1)):
                pixels.append(cut_windows(crop.channels, centre[None], settings.window_pixels)[0])
                labels.append(label)
                owners.append(crop.patient)
    if not pixels:
        raise InputError("No patient has both tumor and tumor-free pancreas in the masks. Give more patients.")
    return Windows(np.stack(pixels), np.array(labels), np.array(owners))
