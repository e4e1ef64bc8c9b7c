"""A structure that the source never names goes through every command."""

from pathlib import Path

import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.case import Case
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.report.outcome import scan_for
from prostate_pancreas_ai.review.stored.verdicts import Verdict
from prostate_pancreas_ai.review.workflow.store import Review
from Testing.helpers import ROOT, box, load, named, save
from Testing.thymus import LEFT, NODE, SPACING, THYMUS, VOXEL_ML, model_for, scan_at


@pytest.fixture
def model(tmp_path):
    return model_for(tmp_path / "mine")


@pytest.fixture
def scan(tmp_path):
    return scan_at(tmp_path / "scan.nii.gz")


def test_the_source_never_names_these_structures():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "ProstatePancreasAI").rglob("*.py"))
    assert "thymus" not in source.lower() and "sentinel node" not in source.lower().replace("_", " ")


def test_a_cards_organ_stands_for_all_its_labels_in_all_their_pieces(ppai, scan, model, tmp_path):
    answer = ppai("segment", "thymus", scan, "--model", model, "-o", tmp_path / "a.nii.gz")
    assert np.array_equal(load(tmp_path / "a.nii.gz"), THYMUS + 2 * NODE)
    assert answer.volumes_ml == pytest.approx({"thymus": 1440 * VOXEL_ML, "sentinel_node": 100 * VOXEL_ML})


def test_one_structure_of_a_model_can_be_asked_for(ppai, scan, model, tmp_path):
    ppai("segment", "Sentinel node", scan, "--model", model, "-o", tmp_path / "a.seg.nrrd")
    (segment,) = api.read_segmentation(tmp_path / "a.seg.nrrd").segments
    assert segment.name == "Sentinel node" and np.array_equal(load(tmp_path / "a.seg.nrrd"), NODE)


def test_largest_only_drops_no_whole_structure(scan, tmp_path):
    result = api.segment("thymus", scan, model=model_for(tmp_path / "mine", largest_only=True))
    assert np.array_equal(result.segmentation.label_map(), LEFT + 2 * NODE)


def test_one_zone_of_our_own_model_can_be_asked_for(t2_path):
    zones = api.segment("prostate", t2_path).segmentation.label_map()
    assert np.array_equal(
        api.segment("central_gland", t2_path, model="prostate-zones").segmentation.label_map(), zones == 2
    )


def test_finding_no_lesion_is_a_result_and_finding_no_organ_is_not(ppai, model, tmp_path):
    healthy = scan_at(tmp_path / "healthy.nii.gz", 0 * THYMUS, 0 * NODE)
    finder = model_for(tmp_path / "finder", "lesion", ("lesion", "other"))
    assert ppai("segment", "lesion", healthy, "--model", finder, "-o", tmp_path / "a.nrrd").volumes_ml == {"tumor": 0}
    answer = ppai("segment", "thymus", healthy, "--model", model, "-o", tmp_path / "b.nrrd", code=3)
    assert "found no thymus" in answer.error


@pytest.mark.parametrize(
    ("target", "card", "cause"),
    [
        ("thymus", None, "There is no default model for the thymus"),
        ("pancras", None, "misspelling of pancreas"),
        ("prostate,urethra", None, "no urethra"),
        ("spleen", {}, "No label of mine means the spleen"),
        ("thymus,spleen", {}, "no spleen"),
        ("thymus", {"inputs": ["CT"]}, "The model needs a CT"),
    ],
)
def test_what_a_model_cannot_draw_is_refused_by_name(ppai, scan, tmp_path, target, card, cause):
    flags = [] if card is None else ["--model", model_for(tmp_path / "mine", **card)]
    assert cause in ppai("segment", target, scan, "-o", tmp_path / "a.nrrd", *flags, code=2).error


def drawn(masks):
    return named(masks, np.diag([*SPACING, 1.0]))


def test_it_is_segmented_reviewed_compared_measured_and_exported(ppai, model, tmp_path):
    for name in "ab":
        scan_at(tmp_path / f"scans/{name}.nii.gz")
    folder = tmp_path / "review"
    assert ppai("review-start", tmp_path / "scans", "-o", folder, "--model", model).organ == "thymus,sentinel_node"
    assert ppai("review-masks", folder).ok == 2
    review = Review(folder, "Ann")
    for case in review.cohort.cases:
        assert np.array_equal(review.ai_mask(case).label_map(), THYMUS + 2 * NODE)
        verdict = review.save(case, drawn({"Thymus": LEFT, "Sentinel node": NODE}), Verdict("accepted"))
        assert (verdict.organ_ml, verdict.removed_ml) == pytest.approx((800 * VOXEL_ML, 640 * VOXEL_ML))
    own = review.own_path(case)

    expected = pytest.approx([2 * 800 / (800 + 1440), 1])
    assert [row["dice"] for row in ppai("compare", own, review.ai_path(case)).structures[:2]] == expected
    pooled = ppai("batch", "compare", folder, "-o", tmp_path / "report").structures
    assert [row["metrics"]["dice"]["value"] for row in pooled[:2]] == expected
    assert list(ppai("evaluate", model, "--data", folder).dice.values()) == expected

    measured = ppai("measure", own, "--image", case.image, "--organ", "thymus", "-o", tmp_path / "measured")
    assert [row["volume_ml"] for row in measured.structures] == pytest.approx([800 * VOXEL_ML, 100 * VOXEL_ML])
    assert ppai("batch", "measure", folder, "-o", tmp_path / "table").ok == 2

    exported = ppai("export-nnunet", folder, "-o", tmp_path / "raw")
    assert exported.labels == {"background": 0, "thymus": 1, "sentinel_node": 2}
    assert np.array_equal(load(tmp_path / "raw/Dataset001_Thymus/labelsTr/thymus_00001.nii.gz"), LEFT + 2 * NODE)


def cohort_with(folder, **masks):
    for name, mask in masks.items():
        scan_at(folder / f"images/{name}.nii.gz")
        write_segmentation(drawn(mask), folder / f"masks/{name}.seg.nrrd")
    return folder


def test_a_cohorts_masks_declare_its_target_and_a_review_of_it_needs_no_model(ppai, tmp_path):
    cohort = cohort_with(tmp_path / "cohort", a={"Seminal vesicles": THYMUS}, b={"SV": LEFT})
    assert ppai("export-nnunet", cohort, "-o", tmp_path / "raw").labels == {"background": 0, "seminal_vesicles": 1}
    started = ppai("review-start", cohort, "-o", tmp_path / "review")
    assert started.organ == "seminal_vesicles" and "starts empty" in started.notes[-1]
    assert "no model" in ppai("review-masks", tmp_path / "review", code=2).error


def test_vesicles_beside_the_prostate_are_exported_if_every_mask_has_them_or_on_request(ppai, tmp_path):
    both = {"Prostate": LEFT, "Seminal vesicles": NODE}
    ppai("export-nnunet", cohort_with(tmp_path / "all", a=both, b=both), "-o", tmp_path / "1")
    assert np.array_equal(load(tmp_path / "1/Dataset001_Prostate/labelsTr/prostate_00002.nii.gz"), LEFT + 2 * NODE)

    some = cohort_with(tmp_path / "some", a=both, b={"Prostate": LEFT})
    (note,) = ppai("export-nnunet", some, "-o", tmp_path / "2").notes
    assert np.array_equal(load(tmp_path / "2/Dataset001_Prostate/labelsTr/prostate_00001.nii.gz"), LEFT)
    assert note.endswith("--organ prostate,seminal_vesicles.")
    asked = ppai("export-nnunet", some, "-o", tmp_path / "3", "--organ", "prostate,seminal_vesicles")
    assert list(asked.labels) == ["background", "gland", "seminal_vesicles"] and "1 of the 2" in asked.notes[0]


def test_plain_label_maps_are_exported_and_reviewed_under_the_names_that_are_given(ppai, tmp_path):
    scan_at(tmp_path / "cohort/images/a.nii.gz")
    save(7 * LEFT + 3 * NODE, tmp_path / "cohort/masks/a.nii.gz", SPACING)
    answer = ppai("export-nnunet", tmp_path / "cohort", "-o", tmp_path / "raw", "--labels", "7=thymus,3=node")
    labels = load(next(tmp_path.glob("raw/*/labelsTr/*")))
    assert np.array_equal(labels, answer.labels["thymus"] * LEFT + answer.labels["node"] * NODE)
    ppai("review-start", tmp_path / "cohort", "-o", tmp_path / "review", "--labels", "7=thymus,3=node")
    review = Review(tmp_path / "review", "Ann")
    (case,) = review.cohort.cases
    grid = api.read_volume(case.image).grid
    assert np.array_equal(review.earlier_mask(case, grid).mask("thymus").on(grid), LEFT)
    assert (
        "No model scores"
        in ppai("batch", "classify", tmp_path / "cohort", "--organ", "thymus", "-o", tmp_path / "out", code=2).error
    )


@pytest.mark.parametrize(("name", "modality"), [("Pancreas", "CT"), ("Prostate", "MR"), ("Liver", "CT")])
def test_a_report_finds_the_series_of_any_structure(name, modality, monkeypatch):
    def only_series(source, wanted, series):
        if wanted != modality:
            raise api.InputError("The study holds no such series.")
        return modality

    monkeypatch.setattr("prostate_pancreas_ai.report.outcome.read_volume", only_series)
    mask = named({name: box((2, 28), (2, 28), (2, 28))}, np.diag([2.0, 2, 2, 1]))
    assert scan_for(Case("1", Path("study")), api.compare(mask, mask)) == modality
