"""`evaluate` tells training patients from new ones, scores what users get, and guards the cards."""

import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.fingerprint import fingerprint
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.measure.metrics import METRICS
from prostate_pancreas_ai.models.card import ModelCard
from prostate_pancreas_ai.models.seen import SeenScans
from prostate_pancreas_ai.training.recipes.pancreas.sources import read_dataset
from prostate_pancreas_ai.training.run_setup import Setup
from Testing.cohorts import small_table
from Testing.helpers import ROOT, dice, load

TRAINED_ON, NEW = "Case00", "Case02"

RELEASED_WEIGHTS = "1357765f6ed8e39d9cbe6c2196e969bf69a75f2c07fb41f4888350106ce9add0"


def cases(data, tmp_path, *names, splits=False):
    return small_table(
        data / "prostate_t2/cases.csv", tmp_path / "a.csv", lambda row: row["case"] in names, splits=splits
    )


def copy_of(name, tmp_path):
    return shutil.copytree(ROOT / "models" / name, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))


def test_a_training_scan_is_known_under_another_name_format_number_type_and_axis_order(data, tmp_path):
    image = sitk.ReadImage(str(data / f"prostate_t2/images/{TRAINED_ON}.nii.gz"))
    sitk.WriteImage(sitk.Cast(sitk.DICOMOrient(image, "SRA"), sitk.sitkFloat32), str(tmp_path / "other.mha"))
    seen = SeenScans.by(ModelCard.read(ROOT / "models/prostate-zones"))
    assert seen.complete and seen.include(api.read_volume(tmp_path / "other.mha"))
    assert not seen.include(api.read_volume(data / f"prostate_t2/images/{NEW}.nii.gz"))


def test_a_card_of_release_0_2_0_knows_its_patients_by_id_and_its_origins_by_checksum(data):
    shipped = ModelCard.read(ROOT / "models/prostate-zones")
    training = {"from": {"sha256": RELEASED_WEIGHTS}, "seen": [hashlib.sha256(b"1234567").hexdigest()[:8]]}
    seen = SeenScans.by(replace(shipped, sha256="other", training=training))
    assert seen.include("", "1234567") and not seen.include("", "1234568") and not seen.complete
    assert seen.include(fingerprint(api.read_volume(data / f"prostate_t2/images/{TRAINED_ON}.nii.gz")))


def test_training_patients_are_reported_apart_and_every_figure_is_that_of_compare(ppai, data, tmp_path):
    answer = ppai("evaluate", "prostate-zones", "--data", cases(data, tmp_path, TRAINED_ON, NEW))
    assert (answer.patients, answer.unseen_patients, answer.seen_patients, answer.seen_ids) == (1, 1, 1, [TRAINED_ON])
    assert "1 unseen patient:" in answer.summary and "1 training patient:" in answer.summary
    assert "test patient" not in answer.summary and answer.seen["dice"] != answer.dice
    manual, ours = (
        data / f"prostate_t2/masks/{NEW}.nii.gz",
        api.segment("prostate", data / f"prostate_t2/images/{NEW}.nii.gz"),
    )
    assert answer.dice["peripheral_zone"] == pytest.approx(dice(ours.segmentation.label_map() == 1, load(manual) == 1))
    for row in api.compare(manual, ours.segmentation).structures:
        figures = {key: entry["value"] for key, entry in answer.structures[row["name"]]["metrics"].items()}
        assert figures == pytest.approx({key: row[key] for key, metric in METRICS.items() if metric.pooling})


def test_the_split_is_chosen_and_a_predictions_column_gets_a_word(ppai, data, tmp_path):
    table = cases(data, tmp_path, TRAINED_ON, splits=True)
    assert "--split train or all" in ppai("evaluate", "prostate-vit", "--data", table, code=2).error
    header, row = table.read_text().split()
    table.write_text(f"{header},predictions\n{row},{row.split(',')[2]}")
    answer = ppai("evaluate", "prostate-vit", "--data", table, "--split", "train")
    assert "says nothing about new patients" in answer.summary and "batch compare" in " ".join(answer.notes)
    assert answer.dice.keys() == answer.baseline["dice"].keys() == {"gland"}
    slices = data / "pancreas_slices/slices.csv"
    assert "not a model for" in ppai("evaluate", "prostate-zones", "--data", slices, code=2).error


def test_a_whole_gland_mask_is_scored_against_both_zones_together(ppai, data, tmp_path):
    table = small_table(data / "prostate_sites/cases.csv", tmp_path / "a.csv", lambda row: row["case"] == "ucl_26")
    ours = api.segment("prostate", data / "prostate_sites/ucl_26.nii.gz").segmentation.label_map()
    expected = dice(ours, load(data / "prostate_sites/ucl_26_mask.nii.gz"))
    assert ppai("evaluate", "prostate-zones", "--data", table, "--split", "all").dice == pytest.approx(
        {"gland": expected}
    )


def test_record_spares_shipped_cards_held_out_figures_and_what_was_typed_into_a_card(ppai, data, tmp_path):
    shipped = (ROOT / "models/prostate-vit/model.json").read_bytes()
    seen_only = "--data", cases(data, tmp_path, TRAINED_ON), "--record"
    assert "shipped model" in ppai("evaluate", "prostate-vit", *seen_only, code=2).error
    folder = copy_of("prostate-vit", tmp_path)
    assert "keeps the figures" in ppai("evaluate", folder, *seen_only, code=2).error
    assert (folder / "model.json").read_bytes() == (ROOT / "models/prostate-vit/model.json").read_bytes() == shipped
    (folder / "model.json").write_text(json.dumps(json.loads(shipped) | {"contact": "the lab"}))
    answer = ppai("evaluate", folder, "--data", cases(data, tmp_path, TRAINED_ON, NEW), "--record")
    text = (folder / "model.json").read_text()
    assert json.loads(text)["contact"] == "the lab" and json.loads(text)["results"]["dice"] == answer.dice
    assert "Case0" not in text and "1 unseen patient" in (folder / "README.md").read_text()


def test_record_leaves_a_card_of_release_0_2_0_knowing_its_patients(ppai, data, tmp_path):
    folder = copy_of("prostate-zones", tmp_path)
    for path in folder.rglob("model.json"):
        training = {"recipe": "prostate-zones", "seen": [hashlib.sha256(NEW.encode()).hexdigest()[:8]]}
        path.write_text(json.dumps(json.loads(path.read_text()) | {"training": training}))
    words = "evaluate", folder, "--data", cases(data, tmp_path, NEW, "Case07")
    assert NEW in ppai(*words, "--record").seen_ids
    assert NEW in ppai(*words).seen_ids


def test_the_tumor_figures_follow_the_threshold_that_users_get(data, tmp_path):
    source = data / "pancreas_crops/crops.csv"
    patient = next(line.split(",")[0] for line in source.read_text().splitlines() if line.endswith(",1,test"))
    table = small_table(source, tmp_path / "a.csv", lambda row: row["patient"] == patient)
    folder = copy_of("pancreas-tumor", tmp_path)
    card = ModelCard.read(folder)

    def evaluated(threshold):
        replace(card, threshold=threshold).write(folder)
        return api.evaluate(folder, table)

    usual, whole_gland = evaluated(card.threshold), evaluated(1e-12)
    assert whole_gland["dice"] == pytest.approx(whole_gland["baseline"]["dice"], abs=0.01)
    assert usual["dice"] != pytest.approx(whole_gland["dice"], abs=0.01)


def test_a_pancreas_mask_without_a_tumor_label_is_the_whole_organ_and_no_proof_of_health(ct_slab, tmp_path):
    slab = ct_slab.cropped((slice(1, 4), slice(100, 400), slice(60, 460)))
    organ = np.zeros(slab.array.shape, np.uint8)
    organ[:, 110:160, 180:260] = 1
    write_image_file(slab, tmp_path / "a.nrrd")
    write_image_file(slab.with_array(organ), tmp_path / "a_mask.nrrd")
    assert api.evaluate("pancreas-organ", tmp_path)["dice"].keys() == {"organ"}
    dataset = read_dataset(Setup(tmp_path, 0, 0, False))
    assert dataset.scans and not dataset.telling_of_tumor().scans
