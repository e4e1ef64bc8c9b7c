"""What releases 0.1.0 and 0.2.0 stored, letter for letter, must open whole."""

import hashlib
import json
import shutil

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.review.stored.verdicts import Verdict
from prostate_pancreas_ai.review.workflow.store import Review
from prostate_pancreas_ai.tasks.outputs import check_folder, finish_folder
from Testing.helpers import ROOT, contents, rows_of

REVIEW = '{"format_version": 1, "cohort": "../scans", "organ": "prostate", "model": ""}'
VERDICT = """{"format_version": 1, "case": "a", "reader": "Ann", "status": "accepted", "rating": 4, "comment": "apex",
"editing_seconds": 12.5, "dice_with_ai": 0.9, "added_ml": 1.0, "removed_ml": 2.0, "blind": false}"""
CARD = """{"format_version": 1, "name": "mine", "description": "Peripheral zone and central gland on axial T2 MRI",
"task": "segmentation", "organ": "prostate", "pipeline": "locate-then-refine", "inputs": ["axial T2 MRI"],
"labels": ["background", "peripheral_zone", "central_gland"], "preprocessing": {"slice_mm": 3.3, "locate_mm": 1.5,
"refine_pixels": 128, "refine_margin": 1.7, "peripheral_weight": 2.5}, "threshold": 0.5, "weights": "model.onnx",
"sha256": "SHA", "plausibility": {"min_ml": 5, "max_ml": 600, "min_confidence": 0.8, "min_agreement": 0.65},
"followed_by": "", "simulated": false, "licence": "", "training_data": "9 patients of a.csv",
"training": {"recipe": "prostate-zones"}, "results": {}, "limits": []}"""


def test_a_review_a_model_folder_and_a_batch_of_0_1_0(phantom, tmp_path):
    write_image_file(phantom[0], tmp_path / "scans/a.nrrd")
    write_segmentation(phantom[1], tmp_path / "review/readers/ann/a.seg.nrrd")
    (tmp_path / "review/review.json").write_text(REVIEW)
    (tmp_path / "review/readers/ann/a.json").write_text(VERDICT)
    (case,) = read_cohort(tmp_path / "review").cases
    assert Review(tmp_path / "review", "Ann").verdict(case) == Verdict("accepted", 4, "apex", 12.5, 0.9, 1.0, 2.0)

    (tmp_path / "mine").mkdir()
    weights = shutil.copy(ROOT / "models/prostate-zones/model.onnx", tmp_path / "mine/model.onnx")
    checksum = hashlib.sha256(weights.read_bytes()).hexdigest()
    (tmp_path / "mine/model.json").write_text(CARD.replace("SHA", checksum))
    api.segment("prostate", case.image, tmp_path / "out/a.seg.nrrd", model=tmp_path / "mine")

    state = case.image.stat()
    key = hashlib.sha256(json.dumps(["segment", [[checksum], [state.st_size, state.st_mtime_ns], None]]).encode())
    (tmp_path / "out/records").mkdir()
    (tmp_path / "out/batch.json").write_text('{"format_version": 1, "task": "segment"}')
    (tmp_path / "out/records/a.json").write_text(
        json.dumps({"format_version": 1, "key": key.hexdigest(), "status": "ok"})
    )
    assert api.batch_segment(tmp_path / "scans", tmp_path / "out", model=tmp_path / "mine").summary()["reused"] == 1


def released_batch(phantom, folder):
    """A batch as 0.2.0 left it."""
    write_image_file(phantom[0], folder / "scans/a.nrrd")
    result = api.segment("prostate", folder / "scans/a.nrrd", folder / "out/a.nii.gz")
    state, checksum = (folder / "scans/a.nrrd").stat(), result.provenance["models"][0]["sha256"]
    key = hashlib.sha256(json.dumps(["segment", [[checksum], [state.st_size, state.st_mtime_ns], None]]).encode())
    record = {"format_version": 1, "key": key.hexdigest(), "status": "ok", "volumes_ml": result.volumes_ml}
    record |= {"confidence": 0.9, "notes": [], "models": [{"name": "prostate-zones", "sha256": checksum}]}
    (folder / "out/records").mkdir()
    (folder / "out/records/a.json").write_text(json.dumps(record))
    (folder / "out/batch.json").write_text('{"format_version": 1, "task": "segment"}')
    (folder / "out/cases.csv").write_text("case,my notes\n")
    return folder


def test_a_copied_batch_of_0_2_0_resumes_and_can_be_redone(phantom, tmp_path):
    copy = shutil.copytree(released_batch(phantom, tmp_path / "first"), tmp_path / "copy", copy_function=shutil.copy)
    assert api.batch_segment(copy / "scans", copy / "out", suffix=".nii.gz").summary()["reused"] == 1
    assert rows_of(copy / "out/cases.csv")[0]["cut_off"] == "not checked"
    assert (copy / "out/.ppai/earlier/cases.csv").read_text() == "case,my notes\n"
    assert api.batch_segment(copy / "scans", copy / "out", suffix=".nii.gz", overwrite=True).summary()["ok"] == 1


def test_in_a_batch_of_0_2_0_a_replaced_scan_is_noticed_and_an_edited_mask_is_kept(phantom, tmp_path):
    released_batch(phantom, tmp_path)
    write_image_file(phantom[0].with_array(phantom[0].array[:, :, ::-1]), tmp_path / "scans/a.nrrd")
    assert (
        "other input"
        in api.batch_segment(tmp_path / "scans", tmp_path / "out", suffix=".nii.gz").failures[0]["message"]
    )
    write_segmentation(phantom[1], tmp_path / "out/a.nii.gz")
    result = api.batch_segment(tmp_path / "scans", tmp_path / "out", suffix=".nii.gz", overwrite=True)
    assert result.failures and api.read_segmentation(tmp_path / "out/a.nii.gz").mask().count == phantom[1].mask().count


def test_a_result_folder_of_0_2_0_can_be_written_again(tmp_path):
    (tmp_path / "findings.csv").write_text("label,probability\n")
    (tmp_path / "result.json").write_text('{"format_version": 1, "findings": []}')
    check_folder(tmp_path, ["findings.csv"], overwrite=True)
    finish_folder(tmp_path, {"score": 1}, [], ["findings.csv"])
    assert list(contents(tmp_path)) == [tmp_path / "result.json"]
