"""Windows labelled from tumor masks, so that both classes come from the same patients and scanners."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ....core.errors import InputError
from ....imaging.resample import resize
from ....imaging.volume import bounding_box
from ....pipelines.meita import Settings, cut_windows, network_channels, preprocessing_steps, window_centres
from .stacks import CtStack, by_patient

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


def mark(patient: str, hu: np.ndarray, labels: np.ndarray, pixel_mm: float, settings: Settings) -> MarkedCrop:
    channels = network_channels(preprocessing_steps(hu, pixel_mm, settings), settings)
    tumor, pancreas = (resize(labels == value, channels.shape[1:]) > 0.5 for value in (2, 1))
    in_window = ndimage.maximum_filter(tumor, settings.window_pixels + 1, mode="constant")
    close = ndimage.maximum_filter(tumor, 2 * round(_CLEAR_OF_TUMOR_MM / settings.pixel_mm) + 1, mode="constant")
    return MarkedCrop(patient, channels, tumor, pancreas & ~in_window, pancreas & in_window & ~close)


def mark_by_patient(stacks: list[CtStack], settings: Settings) -> list[list[MarkedCrop]]:
    """Each slice is cut to the pancreas, as the pipeline cuts it."""
    return [
        [
            mark(stack.patient, hu[box].astype(np.float32), labels[box], stack.pixel_mm, settings)
            for stack in own
            for hu, labels in zip(stack.hu, stack.labels, strict=True)
            if (box := bounding_box(labels))
        ]
        for own in by_patient(stacks)
    ]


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


def free_windows(patients: list[list[MarkedCrop]], settings: Settings) -> list[Windows]:
    """Of patients without a tumor."""
    found = []
    for crops in patients:
        spots = [(crop, centre) for crop in crops for centre in window_centres(crop.tumor_free, settings)]
        some = spots[:: max(len(spots) // _MOST_PER_CLASS, 1)]
        if pixels := [cut_windows(crop.channels, centre[None], settings.window_pixels)[0] for crop, centre in some]:
            found.append(
                Windows(np.stack(pixels), np.zeros(len(pixels), int), np.repeat(crops[0].patient, len(pixels)))
            )
    return found


def hard_windows(ill: list[list[MarkedCrop]], healthy: list[list[MarkedCrop]], settings: Settings) -> Windows:
    """Tumors, against the gland far from them, the gland beside them, and other patients' healthy glands."""
    parts = [
        paired_windows(ill, settings),
        paired_windows(ill, settings, "near_tumor"),
        *free_windows(healthy, settings),
    ]
    return Windows(
        *(np.concatenate([getattr(part, name) for part in parts]) for name in ("pixels", "labels", "patients"))
    )
