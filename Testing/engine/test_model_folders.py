"""Training replaces and deletes only what it wrote. The recipe here is the quickest, and needs no cohort."""

import hashlib
import json
import shutil

import pytest
import torch

import prostate_pancreas_ai as api
from prostate_pancreas_ai.core.locks import locked
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from Testing.cohorts import small_table, visible_files
from Testing.helpers import ROOT


@pytest.fixture(autouse=True)
def unmeasured(monkeypatch):
    monkeypatch.setattr("prostate_pancreas_ai.training.train.measure", lambda *_: {"summary": "Measured."})


def train(folder, stop_at=None, **options):
    """Returns the steps that it took."""
    steps = []

    def progress(fraction, message):
        if message.startswith("Step"):
            steps.append(int(message.split()[1]))
            if steps[-1] == stop_at:
                raise KeyboardInterrupt

    api.train("tissue-autoencoder", None, folder, progress=progress, **{"steps": 3} | options)
    return steps


@pytest.mark.parametrize(
    "name", ["checkpoint.pt", "learning_curve.csv", "learning_curve.png", "model.onnx", "model.json"]
)
def test_a_users_file_with_one_of_our_names_is_refused_before_training_whatever_the_flags(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(api.InputError, match=name):
        train(tmp_path, stop_at=1, overwrite=True, restart=True)
    assert visible_files(tmp_path) == [name] and (tmp_path / name).read_text() == "mine"


def test_restart_and_overwrite_leave_everything_else_in_the_folder(tmp_path):
    mine = ["prepared/model/model.onnx", "prepared/fold-0.pt", "tumor/checkpoint.pt", "notes.txt"]
    for name in mine:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        torch.save({"weights": torch.ones(1)}, tmp_path / name)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, stop_at=2)
    assert train(tmp_path, restart=True, seed=1) == [1, 2, 3]
    assert "--seed=1" in (tmp_path / "README.md").read_text()
    (tmp_path / "README.md").write_text("Edited")
    train(tmp_path, overwrite=True)
    assert set(mine) < set(visible_files(tmp_path)) and (tmp_path / "README.md").read_text() == "Edited"


def test_a_second_training_in_one_folder_is_refused(tmp_path):
    with locked(tmp_path / ".ppai/lock"), pytest.raises(api.InputError, match="Another run"):
        train(tmp_path)


def test_an_unfinished_run_of_release_0_2_0_resumes(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, stop_at=2)
    settings = {"recipe": "tissue-autoencoder", "steps": 3, "seed": 0, "validation_fraction": 0.15, "pretrained": True}
    released_run = hashlib.sha256(repr((settings | {"patients": 0}, [])).encode()).hexdigest()
    torch.save(torch.load(tmp_path / "checkpoint.pt") | {"run": released_run}, tmp_path / "checkpoint.pt")
    shutil.rmtree(tmp_path / ".ppai")
    assert train(tmp_path) == [3] and "checkpoint.pt" not in visible_files(tmp_path)


def test_a_copy_of_a_model_without_its_receipts_is_replaced_only_on_request(tmp_path):
    folder = shutil.copytree(ROOT / "models/tissue-autoencoder", tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    with pytest.raises(api.InputError, match="--overwrite"):
        train(folder)
    train(folder, overwrite=True)
    assert "--steps=3" in (folder / "README.md").read_text()


def test_a_run_does_not_resume_on_masks_that_have_changed(data, tmp_path):
    table = small_table(data / "prostate_sites/cases.csv", tmp_path / "a.csv", lambda row: row["case"] == "ucl_26")
    original = data / "prostate_sites/ucl_26_mask.nii.gz"
    table.write_text(table.read_text().replace(str(original), shutil.copyfile(original, tmp_path / "mask.nii.gz").name))
    options = {"steps": 2, "grid": (8, 32, 32)}

    def interrupt(fraction, message):
        if message.startswith("Step"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.train("prostate-vit", table, tmp_path / "model", progress=interrupt, **options)
    mask = api.read_volume(original)
    mask.array[len(mask.array) // 2 :] = 0
    write_image_file(mask, tmp_path / "mask.nii.gz")
    with pytest.raises(api.InputError, match="other data or settings"):
        api.train("prostate-vit", table, tmp_path / "model", **options)


def test_card_only_does_not_drop_a_typed_licence_unasked(ppai, tmp_path):
    folder = shutil.copytree(ROOT / "models/tissue-autoencoder", tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    card = json.loads((folder / "model.json").read_text())
    del card["training"]["command"]
    (folder / "model.json").write_text(json.dumps(card | {"licence": "Ours"}))
    assert "would be lost" in ppai("train", "--card-only", "-o", folder, code=2).error


def test_card_only_keeps_weights_and_results_drops_id_hashes_and_needs_the_models_own_data(ppai, data, tmp_path):
    folder = shutil.copytree(
        ROOT / "models/texture-svm", tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "*.md")
    )
    shipped = json.loads((folder / "model.json").read_text())
    bare = shipped | {"licence": "", "limits": [], "training_data": ""}
    bare["training"] = {"run": shipped["training"]["run"], "parameter": 1.0, "seen": ["0a1b2c3d"]}
    (folder / "model.json").write_text(json.dumps(bare))
    table = data / "prostate_findings/findings.csv"
    (tmp_path / "few.csv").write_text("\n".join(table.read_text().splitlines()[:20]))
    shutil.copy(table.with_name("patches.npz"), tmp_path)
    assert "not the ones" in ppai("train", "--card-only", "--data", tmp_path / "few.csv", "-o", folder, code=2).error
    assert (
        "come from the card" in ppai("train", "--card-only", "--data", table, "-o", folder, "--seed", 3, code=2).error
    )
    ppai("train", "--card-only", "--data", table, "-o", folder)
    assert json.loads((folder / "model.json").read_text()) == shipped
    assert (folder / "README.md").read_text() == (ROOT / "models/texture-svm/README.md").read_text()
