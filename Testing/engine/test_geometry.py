from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from prostate_pancreas_ai.imaging.formats.markups import Roi
from prostate_pancreas_ai.imaging.resample import Lattice, resample
from prostate_pancreas_ai.imaging.segments import Mask
from prostate_pancreas_ai.imaging.volume import AxialView, Grid, Volume, to_axial
from prostate_pancreas_ai.measure.sizes import longest_axial_diameter_mm
from Testing.helpers import box

seeds = st.integers(0, 2**31)


def any_grid(random):
    affine = np.eye(4)
    shear = np.eye(3) + np.triu(random.uniform(-0.2, 0.2, (3, 3)), 1)
    affine[:3, :3] = (
        Rotation.from_rotvec(random.normal(size=3)).as_matrix()
        @ shear
        * random.uniform(0.5, 3, 3)
        * random.choice([-1, 1], 3)
    )
    affine[:3, 3] = random.uniform(-3, 3, 3)
    return Grid(tuple(random.integers(4, 9, 3).tolist()), affine)


@given(seeds)
def test_turning_to_axial_moves_no_voxel_in_the_patient(seed):
    grid = any_grid(np.random.default_rng(seed))
    numbered = np.arange(np.prod(grid.shape)).reshape(grid.shape)
    axial = to_axial(Volume(numbered, grid.affine))
    before = grid.positions(np.array(list(np.ndindex(grid.shape))))
    after = axial.grid.positions(np.array(list(np.ndindex(axial.array.shape))))
    assert np.allclose(after, before[axial.array.ravel()])
    assert np.array_equal(AxialView(grid).undo(axial.array), numbered)
    cosines = axial.affine[:3, :3] / axial.grid.spacing[::-1]
    assert np.trace(cosines) >= max(np.abs(cosines[range(3), order]).sum() for order in permutations(range(3))) - 1e-9


@given(seeds)
def test_resampling_between_sheared_grids_agrees_with_scipy(seed):
    random = np.random.default_rng(seed)
    source, target = any_grid(random), any_grid(random)
    values = random.random(source.shape)
    indices = source.indices(target.positions(np.array(list(np.ndindex(target.shape)))))
    within = ((indices >= 0) & (indices <= np.array(source.shape) - 1)).all(1)
    moved = resample(Volume(values, source.affine), target).ravel()
    assert np.allclose(moved[within], ndimage.map_coordinates(values, indices[within].T, order=1))


@given(st.floats(0.4, 3), st.floats(-4, 4))
def test_a_lattice_there_and_back_keeps_a_blob_in_place(step, offset):
    blob = box((12, 20), (8, 19), (15, 22)).astype(np.float32)
    lattice = Lattice.around(np.full(3, 15 + offset), np.full(3, step), (int(40 / step),) * 3)
    back = lattice.paste(lattice.sample(blob), (slice(0, 30),) * 3)
    assert np.allclose(ndimage.center_of_mass(back), ndimage.center_of_mass(blob), atol=0.15)


def test_a_turned_roi_holds_its_own_volume():
    roi = Roi(np.full(3, 30.0), Rotation.from_euler("zx", [30, 20], degrees=True).as_matrix(), np.array([30.0, 12, 20]))
    assert roi.mask(Grid((60, 60, 60), np.eye(4))).array.sum() == pytest.approx(30 * 12 * 20, rel=0.02)


def test_the_longest_diameter_is_measured_within_axial_slices():
    mask = Mask.of(box((0, 30), (5, 9), (5, 14)))
    # The corners' centres lie 4 and 3 mm apart, and a pixel of 0.5 by 1 mm is added in that direction.
    wanted = 5 + np.hypot(0.5 * 4 / 5, 1 * 3 / 5)
    assert longest_axial_diameter_mm(mask, Grid((30, 30, 30), np.diag([0.5, 1, 3, 1]))) == pytest.approx(wanted)
