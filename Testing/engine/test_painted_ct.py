"""SIMULATED CT from real label maps."""

import shutil

import numpy as np
import pytest
from scipy import ndimage

import prostate_pancreas_ai as api
from prostate_pancreas_ai.training.recipes.pancreas.organ import CARD
from prostate_pancreas_ai.training.recipes.pancreas.painting.borrowing import completed
from prostate_pancreas_ai.training.recipes.pancreas.painting.maps import listed_maps, read_maps
from prostate_pancreas_ai.training.recipes.pancreas.painting.painter import PaintedCt, anatomies
from prostate_pancreas_ai.training.recipes.pancreas.painting.tissues import GLAND, SPACING_MM, Tissue, any_of
from prostate_pancreas_ai.training.volumes.patches import PatchGrid
from Testing.cohorts import small_table
from Testing.helpers import load

MAPS = "totalseg/s0327.nii.gz", "pancreas/msd_004.nii.gz", "flare/msd_021.nii.gz"


@pytest.fixture(scope="module")
def table(data, tmp_path_factory):
    target = tmp_path_factory.mktemp("maps") / "maps.csv"
    return small_table(data / "abdomen_labels/maps.csv", target, lambda row: row["mask"].endswith(MAPS))


@pytest.fixture(scope="module")
def maps(table):
    return {own.patient: own.tissues for own in read_maps(table)}


def test_a_test_patients_map_is_listed_and_never_read(table, maps):
    assert {scan.patient: scan.split for scan in listed_maps(table)}["msd_021"] == "test"
    assert len(maps) == 2 and "msd_021" not in maps


def test_a_lone_gland_keeps_its_volume_and_gets_a_duodenum_beside_its_head(data, maps):
    (donor,) = (tissues for patient, tissues in maps.items() if patient != "msd_004")
    body = completed(np.random.default_rng(0), maps["msd_004"], donor)
    gland, path = any_of(body, GLAND), data / "abdomen_labels" / MAPS[1]
    true_ml = np.count_nonzero(load(path)) * api.read_volume(path).grid.voxel_ml
    assert gland.sum() * SPACING_MM.prod() / 1000 == pytest.approx(true_ml, rel=0.03)
    touching = np.argwhere(ndimage.binary_dilation(gland, iterations=3) & (body == Tissue.DUODENUM))
    assert len(touching) > 200 and touching[:, 2].mean() < np.argwhere(gland)[:, 2].mean()


def test_painted_organs_have_the_densities_of_ct_and_differ_from_patch_to_patch(maps):
    random = np.random.default_rng(0)
    painted = PaintedCt(anatomies(random, list(maps.values())), CARD.labels)
    samples = [painted(random, PatchGrid((32, 64, 96), (2.5, 1.5, 1.5))) for _ in range(30)]

    def densities(name):
        inside = [sample.image[0].numpy()[sample.labels == CARD.labels.index(name)] for sample in samples]
        return np.array([np.median(values) for values in inside if len(values) > 200])

    pancreas, aorta = densities("pancreas"), densities("aorta")
    assert len(pancreas) > 20 and 55 < np.median(pancreas) < 110 and 120 < np.median(aorta) < 240
    assert pancreas.std() > 15 and aorta.std() > 40


def test_a_map_whose_values_nobody_named_is_refused(data, tmp_path):
    shutil.copy(data / "abdomen_labels" / MAPS[1], tmp_path / "a.nii.gz")
    (tmp_path / "maps.csv").write_text("patient,mask\na,a.nii.gz\n")
    with pytest.raises(api.InputError, match=r"no dataset\.json names"):
        read_maps(tmp_path / "maps.csv")
