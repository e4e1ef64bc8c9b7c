"""A tumor only on request, and what the pancreas recipes are built from."""

import json

import numpy as np
import pytest
import torch
from scipy import ndimage

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.slices import CtSlice, read_slices
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point
from prostate_pancreas_ai.imaging.volume import bounding_box, to_axial
from prostate_pancreas_ai.tasks.wording import result_lines
from prostate_pancreas_ai.training.export import export_onnx
from prostate_pancreas_ai.training.recipes.pancreas.painting.maps import TissueMap
from prostate_pancreas_ai.training.recipes.pancreas.patient_scores import PatientScores
from prostate_pancreas_ai.training.recipes.pancreas.sources import CtDataset, read_dataset, scan_stack
from prostate_pancreas_ai.training.recipes.pancreas.sparse_slices import sparse_scans
from prostate_pancreas_ai.training.recipes.pancreas.stacks import CtStack
from prostate_pancreas_ai.training.recipes.pancreas.transplants import Donor, donors_of, with_tumor
from prostate_pancreas_ai.training.run_setup import Setup
from Testing.cohorts import small_table
from Testing.helpers import dice, named


@pytest.fixture(scope="module")
def unseen(data):
    """A test patient without a pancreatic tumor."""
    scan = to_axial(api.read_volume(data / "abdomen_whole/crlm_1006.nii.gz"))
    return scan, api.segment("pancreas", scan)


def test_no_tumor_is_looked_for_unless_asked_and_that_is_not_a_volume_of_zero(unseen):
    scan, result = unseen
    summary = result.summary()
    assert [segment.name for segment in result.segmentation.segments] == ["Pancreas"]
    assert summary["volumes_ml"].keys() == {"organ", "pancreas"} and "score" not in summary
    assert "No tumor was looked for." in " ".join(result_lines(summary))
    assert [model["name"] for model in summary["models"]] == ["pancreas-organ"]
    unasked = api.segment("pancreas", scan, mask=result.segmentation)
    assert unasked.volumes_ml == result.volumes_ml and "No tumor was looked for." in " ".join(unasked.notes)

    asked = api.segment("pancreas", scan, candidate=True)
    assert asked.volumes_ml["tumor"] > 0 and asked.volumes_ml["organ"] == result.volumes_ml["organ"]
    assert any("no evidence" in note for note in asked.notes)
    meita = api.classify_pancreas(scan, mask=result.segmentation).summary()
    assert meita["score"] < meita["threshold"]


@pytest.fixture(scope="module")
def with_laid_tumors(unseen, data):
    """SIMULATED: test patients' tumors in that gland."""
    scan, result = unseen
    dataset, random = CtDataset(), np.random.default_rng(0)
    dataset.add_pictures(read_slices(data / "pancreas_crops/crops.csv", lambda row: row.split == "test"))
    host = scan_stack("host", scan, result.segmentation.label_map())
    return [with_tumor(random, host, donor) for donor in donors_of(dataset.crops[:7])]


def point_at(stack, voxel):
    return Markups(points=(Point("", stack.as_scan().grid.positions(np.array(voxel))),))


def test_real_tumors_laid_into_that_gland_are_found_inside_the_users_own_mask(with_laid_tumors):
    likeliest, clicked = [], []
    for ill in with_laid_tumors:
        own = named({"Pancreas": ill.labels > 0}, ill.as_scan().affine)
        point = point_at(ill, ndimage.center_of_mass(ill.labels == 2))
        for scores, request in ((likeliest, {"candidate": True}), (clicked, {"tumor_at": point})):
            labels = api.segment("pancreas", ill.as_scan(), mask=own, **request).segmentation.label_map()
            assert np.array_equal(labels > 0, ill.labels > 0)
            scores.append(dice(labels == 2, ill.labels == 2))
    assert np.median(likeliest) > 0.5 and np.median(clicked) > 0.6


def test_a_point_says_where_also_just_outside_the_outline_and_is_refused_far_from_it(with_laid_tumors):
    ill = with_laid_tumors[0]
    own = named({"Pancreas": ill.labels > 0}, ill.as_scan().affine)
    voxels = np.argwhere(ill.labels)
    tip = voxels[voxels[:, 2].argmax()]
    for voxel in (tip, tip + np.array([0, 0, 4])):
        labels = api.segment(
            "pancreas", ill.as_scan(), mask=own, tumor_at=point_at(ill, voxel)
        ).segmentation.label_map()
        assert labels[tuple(voxel)] == 2 and labels[ill.labels > 0].all()
    with pytest.raises(api.InputError, match="mm from the pancreas"):
        api.segment("pancreas", ill.as_scan(), mask=own, tumor_at=point_at(ill, tip + np.array([0, 0, 40])))
    with pytest.raises(api.InputError, match="holds 0 points"):
        api.segment("pancreas", ill.as_scan(), mask=own, tumor_at=Markups())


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
    dataset = CtDataset()
    dataset.add_pictures([CtSlice("a", one * 50.0, one, 1, 2, 9 - at, True, True) for at, one in enumerate(crops)])
    stacked, true = (
        np.array([ndimage.center_of_mass(one > 0) for one in labels])
        for labels in (dataset.crops[0].labels, whole[::-1])
    )
    assert stacked - stacked[1] == pytest.approx(true - true[1], abs=1.01)
    assert [one.max() for one in dataset.crops[0].labels] == [2, 1, 1]


def test_a_patients_slices_are_stacked_from_the_feet_and_the_levels_between_them_stay_unlabelled():
    def picture(number):
        labels = np.zeros((40, 40), np.uint8)
        labels[10:30, 10:30] = 1
        return CtSlice("a", np.full((40, 40), float(number)), labels, 1.2, 1.0, number, False, True)

    dataset = CtDataset()
    dataset.add_pictures([picture(100), picture(140)])
    (stack,) = sparse_scans(dataset.slices)
    labelled = np.delete(np.arange(len(stack.hu)), stack.unlabelled_slices)
    lower, upper = labelled[:3], labelled[-3:]
    assert len(labelled) == 6 and (upper.mean() - lower.mean()) * stack.slice_mm == pytest.approx(40)
    assert stack.hu[lower, 20, 20] == pytest.approx(140, abs=1) and stack.hu[upper, 20, 20] == pytest.approx(100, abs=1)


def test_a_patient_left_out_is_left_out_of_every_table_and_a_test_patient_is_refused(data, tmp_path):
    def stack(patient, slices):
        return CtStack(patient, np.zeros((slices, 4, 4)), np.ones((slices, 4, 4), np.uint8), 1, 1)

    scans, slices, crops = ([stack(who, 1) for who in patients] for patients in ("abc", "ade", "fghi"))
    dataset = CtDataset(scans, slices, crops, [TissueMap(who, np.zeros(1)) for who in "afghi"], {"a"})
    held_out = dataset.validation_patients(Setup(tmp_path, 0, 0.5, False))
    assert len(held_out) == 3 and held_out - set("fghi") == {"a"}
    assert set(dataset.without(held_out).patients) == set("abcdefghi") - held_out

    table = small_table(
        data / "pancreas_slices/slices.csv", tmp_path / "a.csv", lambda row: row["patient"] == "nih_0004"
    )
    (tmp_path / "b.csv").write_text(table.read_text().replace(",test", ",train"))
    with pytest.raises(api.InputError, match="nih_0004 is trained on in one table and held out in another"):
        read_dataset(Setup(table, 0, 0, False, (str(tmp_path / "b.csv"),)))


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


class LinkedBrightness(Brightness):
    """Its input is slices, each with a channel that says whether it follows the one before."""

    def forward(self, slices):
        return super().forward(slices[:, :1])


def boxes_in_a_body():
    hu = np.full((24, 120, 160), -1000, np.int16)
    hu[:, 15:105, 15:145], hu[6:18, 50:65, 55:100], hu[9:15, 53:62, 70:80] = 30, 120, 230
    return api.Volume(hu, np.diag([2, 2, 3, 1.0]))


def released_model(folder, network, **entries):
    axes = {0: "stacks", 1: "slices", 2: "height", 3: "width"}
    export_onnx(network, torch.zeros(2, 1, 16, 16), axes, folder / "model.onnx", False)
    usual = {"format_version": 1, "name": folder.name, "description": "", "organ": "pancreas", "inputs": ["CT"]}
    (folder / "model.json").write_text(json.dumps(usual | entries))


def test_a_pancreas_model_that_a_user_trained_with_0_2_0_still_runs(tmp_path):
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
    scan = boxes_in_a_body()
    labels = api.segment("pancreas", scan, model=tmp_path / "own").segmentation.label_map()
    assert dice(labels > 0, scan.array > 100) > 0.9 and dice(labels == 2, scan.array > 200) > 0.8


def test_a_pancreas_model_that_a_user_trained_with_0_3_0_still_runs_with_its_own_tumor_step_or_ours(tmp_path):
    limits = {"min_ml": 12, "max_ml": 400, "max_height_mm": 150, "min_confidence": 0.5, "min_trunk_mm": 200}
    organ = {
        "task": "segmentation",
        "pipeline": "find-then-outline",
        "labels": ["background", "pancreas"],
        "preprocessing": {"hu_window": [-140, 240], "pixel_mm": 1.3, "link_mm": 5.0, "locate_scale": 2.0},
        "threshold": 0.4,
        "plausibility": limits | {"confidence_line": [1.685, -0.569]},
        "training": {"recipe": "pancreas-organ"},
    }
    tumor = {
        "task": "refinement",
        "pipeline": "gland-contrast",
        "labels": ["background", "tumor"],
        "preprocessing": {"pixel_mm": 1.1, "core_ml": 0.3},
        "threshold": 0.3,
        "plausibility": {"min_score": 0.9148},
    }
    joined = {"weights": "", "ensemble": ["fold-1", "fold-2"]}
    for fold in joined["ensemble"]:
        released_model(tmp_path / "own" / fold, LinkedBrightness(2, 0.35, 2.5), **organ)
        released_model(tmp_path / "own/tumor" / fold, Brightness(2, 1.5, 2.5), **tumor)
    released_model(tmp_path / "own/tumor", Brightness(2, 0, 0), **tumor | joined)
    scan = boxes_in_a_body()

    released_model(tmp_path / "own", Brightness(2, 0, 0), **organ | joined, cascade=[".", "tumor"])
    labels = api.segment("pancreas", scan, model=tmp_path / "own").segmentation.label_map()
    assert dice(labels > 0, scan.array > 100) > 0.9 and dice(labels == 2, scan.array > 200) > 0.8

    released_model(tmp_path / "own", Brightness(2, 0, 0), **organ | joined, cascade=[".", "pancreas-tumor"])
    assert np.array_equal(api.segment("pancreas", scan, model=tmp_path / "own").segmentation.label_map(), labels > 0)
    assert api.segment("pancreas", scan, model=tmp_path / "own", candidate=True).volumes_ml["tumor"] > 0
