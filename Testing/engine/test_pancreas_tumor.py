"""A tumor only where there is one, and what the pancreas recipes are built from."""

import json

import numpy as np
import pytest
import torch
from scipy import ndimage

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.slices import CtSlice, read_slices
from prostate_pancreas_ai.core.wording import result_lines
from prostate_pancreas_ai.imaging.volume import bounding_box, to_axial
from prostate_pancreas_ai.networks.linked_unet import LinkedUNet
from prostate_pancreas_ai.training.export import export_onnx
from prostate_pancreas_ai.training.pancreas.folds import draw_folds
from prostate_pancreas_ai.training.pancreas.sources import Material, read_material, scan_stack
from prostate_pancreas_ai.training.pancreas.stacks import CtStack
from prostate_pancreas_ai.training.pancreas.transplants import Donor, donors_of, with_tumor
from prostate_pancreas_ai.training.pancreas.tumor_threshold import PatientScores
from prostate_pancreas_ai.training.run_setup import Setup
from Testing.cohorts import small_table
from Testing.helpers import dice, named


@pytest.fixture(scope="module")
def unseen(data):
    """A test patient without a pancreatic tumor."""
    scan = to_axial(api.read_volume(data / "abdomen_whole/crlm_1006.nii.gz"))
    return scan, api.segment("pancreas", scan)


def test_a_healthy_gland_gets_no_tumor_and_a_candidate_only_on_request(unseen):
    scan, result = unseen
    summary = result.summary()
    assert summary["volumes_ml"]["tumor"] == 0 and summary["score"] < summary["threshold"]
    assert [line.partition(":")[0] for line in result_lines(summary)[-2:]] == ["pancreas-organ", "pancreas-tumor"]
    asked = api.segment("pancreas", scan, mask=result.segmentation, candidate=True)
    assert asked.volumes_ml["tumor"] > 0 and asked.summary()["score"] == pytest.approx(summary["score"], abs=0.02)
    assert any("only a candidate" in note for note in asked.notes)
    meita = api.classify_pancreas(scan, mask=result.segmentation).summary()
    assert meita["score"] < meita["threshold"]


def test_real_tumors_laid_into_that_gland_are_found_inside_the_users_own_mask(unseen, data):
    scan, result = unseen
    material, random = Material(), np.random.default_rng(0)
    material.add_pictures(read_slices(data / "pancreas_crops/crops.csv", lambda row: row.split == "test"))
    host, scores = scan_stack("host", scan, result.segmentation.label_map()), []
    for donor in donors_of(material.crops[:7]):
        ill = with_tumor(random, host, donor)
        own = named({"Pancreas": ill.labels > 0}, ill.as_scan().affine)
        labels = api.segment("pancreas", ill.as_scan(), mask=own).segmentation.label_map()
        assert np.array_equal(labels > 0, ill.labels > 0)
        scores.append(dice(labels == 2, ill.labels == 2))
    assert np.median(scores) > 0.5


@pytest.mark.parametrize("seed", range(4))
def test_a_laid_tumor_keeps_its_volume_and_its_darkness_against_the_gland(seed):
    random = np.random.default_rng(seed)
    spacing = np.array([random.uniform(2, 4), *[random.uniform(0.6, 1.0)] * 2])
    ball = np.linalg.norm((np.indices((20, 60, 60)).T - [10, 30, 30]) * spacing, axis=-1).T < 11
    donor = Donor.of(CtStack("a", np.where(ball, 60, 110), 1 + ball.astype(np.uint8), spacing[1], spacing[0]))
    gland = np.zeros((40, 80, 80), np.uint8)
    gland[15:25, 30:50, 30:50] = 1
    ill = with_tumor(random, CtStack("b", np.full(gland.shape, 160.0), gland, 1.2, 2.5), donor)
    assert (ill.labels == 2).sum() * 1.2**2 * 2.5 == pytest.approx(ball.sum() * spacing.prod(), rel=0.12)
    assert ill.hu.min() == pytest.approx(85, abs=2), "half as enhanced as the gland, as it was in its own"


def test_crops_are_stacked_to_within_a_pixel_of_where_they_lay():
    whole = np.zeros((3, 40, 60), np.uint8)
    whole[:, 10:25, 20:45], whole[0, 5:10, 22:26], whole[2, 12:20, 45:48] = 1, 1, 2
    crops = [labels[bounding_box(labels)] for labels in whole]
    material = Material()
    material.add_pictures([CtSlice("a", one * 50.0, one, 1, 2, 9 - at, True, True) for at, one in enumerate(crops)])
    stacked, true = (
        np.array([ndimage.center_of_mass(one > 0) for one in labels])
        for labels in (material.crops[0].labels, whole[::-1])
    )
    assert stacked - stacked[1] == pytest.approx(true - true[1], abs=1.01)
    assert [one.max() for one in material.crops[0].labels] == [2, 1, 1]


def test_a_slice_hears_from_its_neighbours_only_where_they_are_linked():
    torch.manual_seed(0)
    network = LinkedUNet().eval()
    for mixer in network.mixers:
        torch.nn.init.normal_(mixer.across.weight, std=0.1)
    slices = torch.randn(4, 2, 32, 32)
    slices[:, 1] = torch.tensor([0.0, 1, 0, 0]).view(4, 1, 1)
    together, alone = (
        network(slices),
        torch.cat([network(one[None] * torch.tensor([1, 0]).view(2, 1, 1)) for one in slices]),
    )
    assert [torch.allclose(a, b, atol=1e-5) for a, b in zip(together, alone, strict=True)] == [False, False, True, True]


def test_a_patient_left_out_is_left_out_of_every_table_and_a_test_patient_is_refused(data, tmp_path):
    def stack(patient, slices, fold=""):
        return CtStack(patient, np.zeros((slices, 4, 4)), np.ones((slices, 4, 4), np.uint8), 1, 1, fold=fold)

    material = Material([stack("a", 3, "1"), stack("b", 3, "2"), stack("c", 3)], [stack(who, 1) for who in "abdefg"])
    folds = draw_folds(material, Setup(tmp_path, 0, 0.5, False), material.kinds)
    assert [len(one) for one in folds.values()] == [2, 2] and not set.intersection(*folds.values())
    assert "a" not in material.without(folds["fold-1"]).patients and "a" in material.without(folds["fold-2"]).patients

    table = small_table(
        data / "pancreas_slices/slices.csv", tmp_path / "a.csv", lambda row: row["patient"] == "nih_0004"
    )
    (tmp_path / "b.csv").write_text(table.read_text().replace(",test", ",train"))
    with pytest.raises(api.InputError, match="nih_0004 is trained on in one table and held out in another"):
        read_material(Setup(table, 0, 0, False, (str(tmp_path / "b.csv"),)))


def test_the_threshold_lies_between_the_tumor_free_and_the_next_tumor():
    assert PatientScores([0.3, 0.9, 0.99], [0.1, 0.7, 0.7]).threshold == pytest.approx(0.8)
    assert PatientScores([0.3, 0.9, 0.99], [0.1] * 80 + [0.95]).threshold == pytest.approx(0.2)
    assert PatientScores([0.3, 0.9, 0.99], [0.1] * 14 + [0.95]).threshold == pytest.approx(0.97)


class Brightness(torch.nn.Module):
    """The last class wherever the picture lies between two values."""

    def __init__(self, classes, low, high):
        super().__init__()
        self.classes, self.low, self.high = classes, low, high

    def forward(self, stacks):
        pictures = stacks.flatten(0, 1)
        inside = 20 * torch.minimum(pictures - self.low, self.high - pictures)
        return torch.stack([*[0 * inside] * (self.classes - 1), inside], 1)


def released_model(folder, network, **entries):
    axes = {0: "stacks", 1: "slices", 2: "height", 3: "width"}
    export_onnx(network, torch.zeros(2, 1, 16, 16), axes, folder / "model.onnx", False)
    usual = {"format_version": 1, "name": folder.name, "description": "", "organ": "pancreas", "inputs": ["CT"]}
    (folder / "model.json").write_text(json.dumps(usual | entries))


def test_a_pancreas_model_that_a_user_trained_with_the_last_release_still_runs(tmp_path):
    limits = {"min_ml": 25, "max_ml": 400, "max_height_mm": 150, "min_confidence": 0.7, "min_trunk_mm": 200}
    released_model(
        tmp_path / "own",
        Brightness(2, -0.9, 2.5),
        task="segmentation",
        pipeline="slice-search",
        labels=["background", "pancreas"],
        preprocessing={"hu_window": [0, 255], "pixel_mm": 1.2, "slice_mm": 2.5},
        threshold=0.4,
        plausibility=limits | {"min_mean_hu": 25},
        followed_by="tumor",
        training={"recipe": "pancreas-organ"},
    )
    released_model(
        tmp_path / "own/tumor",
        Brightness(3, 1.2, 2.5),
        task="refinement",
        pipeline="inside-box",
        labels=["background", "pancreas", "tumor"],
        preprocessing={"hu_window": [-100, 240], "shape": [96, 96]},
        threshold=0.3,
        plausibility={"min_ml": 0.3, "min_peak": 0.75},
    )
    hu = np.full((24, 120, 160), -1000, np.int16)
    hu[:, 15:105, 15:145], hu[6:18, 50:65, 55:100], hu[9:15, 53:62, 70:80] = 30, 120, 230
    scan = api.Volume(hu, np.diag([2, 2, 3, 1.0]))
    labels = api.segment("pancreas", scan, model=tmp_path / "own").segmentation.label_map()
    assert dice(labels > 0, hu > 100) > 0.9 and dice(labels == 2, hu > 200) > 0.8
