"""A patient's few labelled slices, stacked at their true heights into a sparsely labelled scan."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from ....imaging.resample import resize
from .stacks import CtStack, by_patient

_SLICE_MM, _PIXEL_MM = 2.5, 1.2
_MARGIN_MM, _LABEL_REACH_MM, _BLEND_MM = 8.0, 4.0, 1.2


def _stacked(slices: Sequence[CtStack]) -> CtStack:
    """Each level shows the nearest slice, and counts as labelled only if that lies close."""
    shape = tuple(round(size * slices[0].pixel_mm / _PIXEL_MM) for size in slices[0].hu.shape[1:])
    planes = np.stack([resize(lone.hu[0], shape) for lone in slices])
    outlines = np.stack([resize(lone.labels[0] > 0, shape) > 0.5 for lone in slices])
    heights_mm = np.array([lone.height_mm for lone in slices])
    levels_mm = np.arange(heights_mm.min() - _MARGIN_MM, heights_mm.max() + _MARGIN_MM, _SLICE_MM)
    distances_mm = np.abs(levels_mm[:, None] - heights_mm)
    closest = distances_mm.argmin(1)
    hu = ndimage.gaussian_filter1d(planes[closest], _BLEND_MM / _SLICE_MM, axis=0)
    return CtStack(
        slices[0].patient,
        hu.astype(np.int16),
        outlines[closest].astype(np.uint8),
        _PIXEL_MM,
        _SLICE_MM,
        unlabelled_slices=np.flatnonzero(distances_mm.min(1) > _LABEL_REACH_MM).tolist(),
    )


def sparse_scans(slices: Sequence[CtStack]) -> Iterator[CtStack]:
    """One for each patient. Slices that are not numbered, or that differ in size, each stand alone."""
    for own in by_patient(slices):
        are_numbered = len({lone.height_mm for lone in own}) == len(own)
        if are_numbered and len({lone.hu.shape for lone in own}) == 1:
            yield _stacked(own)
        else:
            yield from (_stacked([lone]) for lone in own)
