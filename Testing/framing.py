"""Ways of storing a study that change nothing about the patient. Each takes its named scans and the gland's centre."""

import numpy as np

from prostate_pancreas_ai import Volume
from prostate_pancreas_ai.imaging.registration import translated


def cropped(scans, centre):
    """To 100 mm in plane."""
    return {
        name: one.cropped((one.grid.box[0], *one.grid.box_within(centre[None], 50)[1:])) for name, one in scans.items()
    }


def padded(scans, centre):
    def pad(one):
        box = (one.grid.box[0], *(slice(-30, size + 30) for size in one.array.shape[1:]))
        return Volume(np.pad(one.array, ((0, 0), (30, 30), (30, 30))), one.grid.region(box).affine)

    return {name: pad(one) for name, one in scans.items()}


def in_other_units(scans, centre):
    factors = {"t2": 7.0, "adc": 1e-6, "high_b": 31.0}
    return {name: one.with_array(one.array * np.float32(factors[name])) for name, one in scans.items()}


def with_outliers(scans, centre):
    """One in a corner of the ADC, and one in the gland."""
    adc = scans["adc"].array.astype(np.float32)
    adc[0, 0, 0] = adc[tuple(scans["adc"].grid.indices(centre).round().astype(int))] = 1e6
    return scans | {"adc": scans["adc"].with_array(adc)}


def with_shifted_diffusion(scans, centre):
    return scans | {name: translated(scans[name], np.array([5.3, -7.1, 4.0])) for name in ("adc", "high_b")}


FRAMINGS = {one.__name__: one for one in (cropped, padded, in_other_units, with_outliers, with_shifted_diffusion)}
