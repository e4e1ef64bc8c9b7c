"""A short code for a scan's voxels, from which neither the scan nor its patient can be worked out."""

import hashlib

import numpy as np

from .volume import Volume, to_axial

_MOST_SLICES = 16
_DIGITS = 16


def fingerprint(scan: Volume) -> str:
    """The same under any file name, file format, number type and axis order."""
    return pixels_fingerprint(to_axial(scan).array)


def pixels_fingerprint(slices: np.ndarray) -> str:
    """Of a stack of axial slices. A few of them tell scans apart, so a long CT costs no more than a short one."""
    digest = hashlib.sha256(repr(slices.shape).encode())
    for index in np.linspace(0, len(slices) - 1, min(len(slices), _MOST_SLICES)).round().astype(int):
        values = slices[index].astype("<f4") + np.float32(0)  # adding zero turns -0.0 into 0.0
        digest.update(values.tobytes())
    return digest.hexdigest()[:_DIGITS]
