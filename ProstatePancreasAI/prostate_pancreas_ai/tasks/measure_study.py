"""A case's diffusion on the anatomy of its T2, so that it is measured and drawn where it is classified."""

from collections.abc import Sequence

import numpy as np

from ..anatomy.targets import target_of
from ..core.errors import InputError, NoConfidentResult
from ..imaging.checks.one_exam import NotRegistered, register_diffusion
from ..imaging.resample import resample
from ..imaging.segments import Mask
from ..imaging.volume import Grid, Volume, to_axial
from ..measure.contents import Contents
from .measure_inputs import Scans, is_ct

_NOT_REGISTERED = "The diffusion was not registered to the T2, and is measured where its header places it"


def _has_voxels_of(mask: Grid, scan: Grid) -> bool:
    return bool(np.allclose(np.sort(mask.spacing), np.sort(scan.spacing), rtol=0.01))


def _gland(t2: Volume, contents: Contents) -> Volume:
    """The mask's own, or our model's where it holds only lesions. On the T2's grid."""
    mask: Mask | None = contents.whole
    grid = contents.segmentation.grid
    if mask is None:
        from .segment import segment  # loads the models' runtime

        zones = segment("prostate", t2).segmentation
        mask = zones.mask()
        grid = zones.grid
    return t2.with_array(resample(Volume(mask.voxels, grid.region(mask.box).affine), t2.grid))


def registered(scans: Scans, contents: Contents, drawn_on: Sequence[Grid]) -> Scans:
    """`drawn_on` are the grids that the masks came on."""
    t2 = scans.get("image")
    adc = scans.get("adc")
    if t2 is None or adc is None or is_ct(t2) or t2.acquisition.sequence not in (None, "T2"):
        return scans
    is_other_organ = contents.organ and not target_of(contents.organ).has_zones and contents.organ != "tumor"
    if is_other_organ or not contents.segmentation.mask().count:
        return scans
    if any(_has_voxels_of(grid, adc.grid) and not _has_voxels_of(grid, t2.grid) for grid in drawn_on):
        return scans | {"adc": adc.noting(f"{_NOT_REGISTERED}, since a mask was drawn on its voxels.")}
    t2 = to_axial(t2)
    try:
        moved = register_diffusion(t2, adc, scans.get("high_b"), _gland(t2, contents))
    except NotRegistered:
        problem = "it shows the T2's gland at no shift. Check that it is this exam's, and not distorted"
    except (InputError, NoConfidentResult):
        problem = "that takes the whole gland, and none was drawn or found"
    else:
        high_b = {"high_b": moved.high_b} if moved.high_b else {}
        return scans | {"adc": moved.adc.noting(*moved.notes)} | high_b
    return scans | {"adc": adc.noting(f"{_NOT_REGISTERED}: {problem}.")}
