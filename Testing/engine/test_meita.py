from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage
from sklearn import metrics

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.models.runner import load_model
from prostate_pancreas_ai.networks.meita import Meita
from prostate_pancreas_ai.pipelines.meita import Settings, network_channels, preprocessing_steps
from prostate_pancreas_ai.training.evaluation.classifier import classifier_report
from prostate_pancreas_ai.training.recipes.pancreas import meita
from prostate_pancreas_ai.training.recipes.pancreas.feature_selection import (
    FeatureStatistics,
    Thresholds,
    mutual_information,
)
from prostate_pancreas_ai.training.recipes.pancreas.labelled_windows import Windows, mark, paired_windows
from prostate_pancreas_ai.training.recipes.pancreas.meita_head import fit_head
from Testing.helpers import box, geometry, load, save


@pytest.fixture(scope="module")
def ct(data):
    return api.read_volume(data / "abdomen_ct/cb001_dicom")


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
    windows = paired_windows([[mark("p", hu, labels, settings.pixel_mm, settings)]], settings)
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


def test_every_candidate_of_the_last_threshold_drops_a_feature_that_the_earlier_ones_kept():
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    features = labels[:, None] + random.normal(0, 1, (400, 12)) * random.uniform(0.5, 0.7, 12)
    statistics = FeatureStatistics.of(features, random.normal(size=(400, 4, 4, 12)), labels)
    candidates = list(statistics.candidates())
    assert candidates
    for one in candidates:
        assert set() < set(statistics.select(one)) < set(statistics.select(replace(one, final=0)))


@pytest.mark.parametrize("without", [(), ("dense-layer",), ("selection",)])
def test_the_fitted_head_runs_inside_the_network_on_the_kept_features_alone(without):
    torch.manual_seed(0)
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    pixels = (labels[:, None, None, None] + random.normal(0, 0.3, (400, 1, 16, 16))).astype(np.float32)
    network, windows = Meita(torch.zeros(1), torch.ones(1), 16, 0, False).eval(), Windows(pixels, labels, labels)
    training = fit_head(network, meita.CARD, windows, windows, without).training
    scores = network(torch.from_numpy(pixels))[0].softmax(1)[:, 1].detach().numpy()
    assert metrics.roc_auc_score(labels, scores) == pytest.approx(training["head_auc"], abs=1e-3)
    assert np.mean((scores > 0.5) == labels) > 0.9
    assert network.dense.weight.any(0).sum() == training["features_kept"]
    assert (training["features_kept"] == 128) == ("selection" in without)


def test_in_the_papers_form_the_network_sees_nothing_outside_the_region():
    settings = replace(meita.CARD.settings(Settings), channels=[], within_region=["scaled", "gradient"])
    steps = preprocessing_steps(
        ndimage.gaussian_filter(np.random.default_rng(0).normal(90, 300, (60, 60)), 4), 1, settings
    )
    inside, channels = steps["closed"] > 0, network_channels(steps, settings)
    assert 0.2 < inside.mean() < 0.9 and not channels[:, ~inside].any()
    assert np.array_equal(channels[0, inside], steps["scaled"][inside])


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
