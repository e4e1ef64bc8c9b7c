import tracemalloc

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from sklearn import metrics

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.slices import CtSlice
from prostate_pancreas_ai.imaging.image_files import write_image_file
from prostate_pancreas_ai.imaging.markups import Markups, Roi
from prostate_pancreas_ai.imaging.volume import to_axial
from prostate_pancreas_ai.models.runner import load_model
from prostate_pancreas_ai.pipelines.meita import Settings, preprocessing_steps
from prostate_pancreas_ai.training.evaluation.classifier import classifier_report
from prostate_pancreas_ai.training.pancreas.feature_selection import FeatureStatistics, Thresholds, mutual_information
from prostate_pancreas_ai.training.pancreas.labelled_windows import mark, paired_windows
from Testing.helpers import box, dice, geometry, load, save


@pytest.fixture(scope="module")
def ct(data):
    return api.read_volume(data / "abdomen_ct/cb001_dicom")


@pytest.fixture(scope="module")
def whole(ct):
    return api.segment("pancreas", ct)


@pytest.fixture(scope="module")
def on_slab(ct_slab):
    return api.segment("pancreas", ct_slab).segmentation.label_map()


def test_a_whole_scan_gives_one_pancreas_of_plausible_size_below_the_chest(whole):
    labels = whole.segmentation.label_map()
    slices = np.flatnonzero(labels.any((1, 2)))
    assert 50 < whole.volumes_ml["organ"] < 150 and slices[0] > 0 and slices[-1] <= 33
    assert np.array_equal(slices, np.arange(slices[0], slices[-1] + 1))
    assert whole.volumes_ml["organ"] == pytest.approx(whole.volumes_ml["pancreas"] + whole.volumes_ml["tumor"])
    assert (whole.tumor_diameter_mm is None) == (whole.volumes_ml["tumor"] == 0)


def test_a_slab_of_a_few_slices_agrees_with_the_whole_scan(whole, on_slab):
    assert dice(on_slab > 0, whole.segmentation.label_map()[21:27] > 0) > 0.85


def test_g1_g2_swapped_axes_and_a_tilted_gantry_keep_the_mask_on_the_anatomy(ct_slab, on_slab):
    swap = np.array([[0, 0, -1, 511], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    swapped = api.Volume(ct_slab.array[:, :, ::-1].transpose(2, 0, 1), ct_slab.affine @ swap)
    assert np.array_equal(
        api.segment("pancreas", swapped).segmentation.label_map().transpose(1, 2, 0)[:, :, ::-1], on_slab
    )
    tilted = ct_slab.affine.copy()
    tilted[1, 2] = 0.8
    assert dice(api.segment("pancreas", api.Volume(ct_slab.array, tilted)).segmentation.label_map(), on_slab) > 0.95


def test_r5_a_thin_sliced_scan_gives_the_same_organ_without_copies_of_the_volume(ct, whole):
    thin = api.Volume(np.repeat(ct.array[:40].astype(np.int16), 5, 0), ct.affine @ np.diag([1, 1, 0.2, 1]))
    tracemalloc.start()
    labels = api.segment("pancreas", thin).segmentation.label_map()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert dice(labels[2::5], whole.segmentation.label_map()[:40]) > 0.88
    assert peak < 3 * thin.array.nbytes


def test_r6_an_mri_and_a_head_get_a_cause_and_no_mask(ppai, t2_path, tmp_path):
    assert "like an MRI" in ppai("segment", "pancreas", t2_path, "-o", tmp_path / "a.nrrd", code=2).error
    radius = np.linalg.norm((np.indices((30, 256, 256)).T - [15, 128, 128]) * [5, 0.9, 1], axis=-1).T
    head = save(
        np.select([radius < 72, radius < 80], [35, 1000], -1000).astype(np.int16), tmp_path / "head.nrrd", (1, 1, 5)
    )
    assert "like a head" in ppai("segment", "pancreas", head, "-o", tmp_path / "a.nrrd", code=3).error
    assert not (tmp_path / "a.nrrd").exists()


def test_a_pelvis_that_no_model_has_seen_holds_no_pancreas_and_the_advice_fits(data):
    scan = to_axial(api.read_volume(data / "abdomen_ct/example_3mm.nii.gz"))
    pelvis = scan.cropped((slice(0, 20), *scan.grid.box[1:]))
    with pytest.raises(api.NoConfidentResult, match="an ROI"):
        api.segment("pancreas", pelvis)
    roi = Roi(pelvis.grid.corners().mean(0), np.eye(3), np.array([90.0, 60, 40]))
    with pytest.raises(api.NoConfidentResult) as declined:
        api.segment("pancreas", pelvis, roi=Markups((roi,)))
    assert "an ROI" not in str(declined.value)


def test_classify_writes_maps_on_the_inputs_grid_and_scores_a_dark_mass_higher(ppai, ct, tmp_path):
    slab = ct.cropped(np.s_[12:16, 0:512, 0:512])
    write_image_file(slab, tmp_path / "ct.nrrd")
    plain = ppai("classify", "pancreas", tmp_path / "ct.nrrd", "-o", tmp_path / "out", "--steps")
    probability = sitk.ReadImage(str(tmp_path / "out/probability.nii.gz"))
    assert np.allclose(geometry(probability), geometry(sitk.ReadImage(str(tmp_path / "ct.nrrd"))), atol=1e-4)
    organ = load(tmp_path / "out/organ.seg.nrrd") > 0
    assert np.array_equal(sitk.GetArrayFromImage(probability) > 0, organ)
    assert (
        len((tmp_path / "out/slices.csv").read_text().splitlines()) == 5
        and load(tmp_path / "out/attention.nii.gz").any()
    )

    mass = ndimage.distance_transform_edt(organ[1]) > 6
    own_mask = save(organ.astype(np.uint8), tmp_path / "mask.nrrd", like=probability)
    write_image_file(
        slab.with_array(slab.array - 55 * ndimage.gaussian_filter(mass.astype(np.float32), 1)), tmp_path / "ct.nrrd"
    )
    ill = ppai("classify", "pancreas", tmp_path / "ct.nrrd", "--mask", own_mask, "-o", tmp_path / "out", "--overwrite")
    before, after = (
        one[:, mass].mean() for one in (sitk.GetArrayFromImage(probability), load(tmp_path / "out/probability.nii.gz"))
    )
    assert after > before + 0.05 and ill.score > plain.score
    assert not (tmp_path / "out/gradient.nii.gz").exists()
    elsewhere = save(box((1, 5)), tmp_path / "far.nrrd", origin=(900, 0, 0))
    assert (
        "outside the scan"
        in ppai("classify", "pancreas", tmp_path / "ct.nrrd", "--mask", elsewhere, "-o", tmp_path / "b", code=2).error
    )


def test_preprocessing_keeps_density_and_windows_follow_the_mask():
    settings = load_model("pancreas-meita").card.settings(Settings)
    labels = np.ones((60, 160), np.uint8)
    labels[20:40, 10:30] = 2
    hu = np.where(labels == 2, 36.0, 104.0)
    assert preprocessing_steps(hu, settings.pixel_mm, settings)["scaled"][30, [20, 100]] == pytest.approx([0.4, 0.6])
    windows = paired_windows([[mark(CtSlice("p", hu, labels, settings.pixel_mm), settings)]], settings)
    shows_tumor = np.isclose(windows.pixels[:, 0], 0.4, atol=0.05).any((1, 2))
    assert np.array_equal(shows_tumor, windows.labels) and windows.labels.mean() == 0.5


def test_selection_drops_a_copy_and_noise():
    random = np.random.default_rng(0)
    labels = np.arange(600) % 2
    useful = labels + random.normal(0, 0.5, (2, 600))
    features = np.column_stack([useful[0], useful[0] + random.normal(0, 0.1, 600), useful[1], random.normal(size=600)])
    kept = FeatureStatistics.of(features, random.normal(size=(600, 4, 4, 4)), labels).select(Thresholds(0.9, 0.5, 0.01))
    assert list(kept) in ([0, 2], [1, 2])
    levels = np.column_stack([random.integers(0, 16, 600), random.integers(0, 16, 600)])
    assert mutual_information(levels.astype(float))[0, 1] == pytest.approx(
        metrics.mutual_info_score(*levels.T), abs=1e-4
    )


def test_classifier_figures_agree_with_scikit_learn_and_intervals_go_by_patient():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 40)
    scores = np.clip(0.3 * labels + 0.7 * random.random(40), 0, 1).round(1)
    report = classifier_report(labels, scores, np.arange(40), 0.5)
    called = scores >= 0.5
    assert {name: entry["value"] for name, entry in report["metrics"].items()} == pytest.approx(
        {
            "auc": metrics.roc_auc_score(labels, scores),
            "pr_auc": metrics.average_precision_score(labels, scores),
            "sensitivity": metrics.recall_score(labels, called),
            "specificity": metrics.recall_score(labels, called, pos_label=0),
            "ppv": metrics.precision_score(labels, called),
            "npv": metrics.precision_score(labels, called, pos_label=0),
            "accuracy": metrics.accuracy_score(labels, called),
            "f1": metrics.f1_score(labels, called),
            "brier": metrics.brier_score_loss(labels, scores),
        }
    )
    assert list(report["confusion"].values()) == metrics.confusion_matrix(labels, called).ravel().tolist()
    repeated = classifier_report(np.tile(labels, 5), np.tile(scores, 5), np.tile(np.arange(40), 5), 0.5)
    assert repeated["metrics"]["auc"] == pytest.approx(report["metrics"]["auc"]), "copies of a patient add no certainty"
