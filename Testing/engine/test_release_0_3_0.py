"""Files that release 0.3.0's own code wrote must open whole. Testing/released/make_0_3_0.py made them."""

import json
import re
import shutil

import numpy as np
import pytest
import torch

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.core.ownership import is_ours, own_folder
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.networks.tensor_files import save_tensors
from prostate_pancreas_ai.review.workflow.store import Review
from Testing.cohorts import visible_files
from Testing.helpers import ROOT, contents, rows_of


@pytest.fixture
def stored(phantom, tmp_path):
    """A copy, as on another computer: every file has a new time."""
    folder = shutil.copytree(ROOT / "Testing/released/0.3.0", tmp_path / "copy", copy_function=shutil.copy)
    for name in "ab":
        write_image_file(phantom[0], folder / f"scans/{name}.nrrd")
    return folder


@pytest.fixture
def unfinished(stored, monkeypatch):
    """Two steps of four, of a network as narrow as the stored one."""
    monkeypatch.setattr("prostate_pancreas_ai.networks.tissue_autoencoder._WIDTH", 4)
    monkeypatch.setattr("prostate_pancreas_ai.training.train.measure", lambda *_: {"summary": "Measured."})
    return stored / "unfinished"


def steps_of_training(folder, **options):
    messages = []
    api.train("tissue-autoencoder", None, folder, steps=4, progress=lambda _, text: messages.append(text), **options)
    return [int(text.split()[1]) for text in messages if text.startswith("Step")]


def test_only_the_migrations_name_an_earlier_release():
    sources = [path for path in (ROOT / "ProstatePancreasAI").rglob("*.py") if "migrations" not in path.parts]
    naming = [path for path in sources if re.search(r'(?<![\d."])0\.[123]\.0\b', path.read_text())]
    assert naming == []


def test_a_review_keeps_its_verdicts_masks_and_rulings(stored):
    place = stored / "review"
    before = contents(place)
    for path in place.glob("readers/*/*.json"):
        saved = json.loads(path.read_text())
        review = Review(place, saved["reader"])
        (case,) = review.cohort.named([saved["case"]])
        verdict = vars(review.verdict(case))
        assert verdict == verdict | {name: saved[name] for name in saved.keys() & verdict.keys()}
        assert verdict["status"] == "accepted" and review.own_mask(case).mask().count and not review.needs_ai(case)

    assert {difference.state for difference in api.adjudicate(place).differences} == {"accepted"}
    references = {case.id: api.read_segmentation(case.mask).label_map() for case in read_cohort(place).cases}
    (taken,) = place.glob("readers/_bo*/a.seg.nrrd")
    (consensus,) = place.glob("consensus/b-17bdfa1bbb78.seg.nrrd")
    assert np.array_equal(references["a"], api.read_segmentation(taken).label_map())
    assert np.array_equal(references["b"], api.read_segmentation(consensus).label_map())
    assert before.items() <= contents(place).items()


def test_a_batch_is_reused_and_its_table_keeps_its_figures(stored):
    batch = stored / "batch"
    before = rows_of(batch / "cases.csv")
    masks = {path: path.read_bytes() for path in batch.glob("*.seg.nrrd")}
    assert api.batch_segment(stored / "scans", batch).summary()["reused"] == 2
    assert masks.items() <= contents(batch).items()
    for old, new in zip(before, rows_of(batch / "cases.csv"), strict=True):
        del old["slices_to_check"]  # no longer a column; the record keeps it
        assert old.items() <= new.items()


@pytest.mark.parametrize("name", ["batch", "measured", "unfinished", "review/ai", "review/readers/ann/*.csv"])
def test_receipts_prove_each_file_ours_until_it_is_edited(stored, name):
    place, _, pattern = name.partition("/*")
    folder = stored / place
    files = [path for path in contents(folder) if path.name.endswith(pattern)]
    with own_folder(folder):
        assert files and all(map(is_ours, files))
        files[0].write_bytes(b"edited")
        assert not is_ours(files[0])


def test_receipts_of_a_newer_format_are_named_as_the_cause(stored):
    api.batch_segment(stored / "scans", stored / "batch")
    version = stored / "batch/.ppai/written/format.json"
    assert json.loads(version.read_text()) == {"format_version": 1}
    version.write_text('{"format_version": 2}')
    with pytest.raises(api.InputError, match="newer release"):
        api.batch_segment(stored / "scans", stored / "batch")


def test_radiomics_are_measured_again_with_the_stored_settings(stored):
    pytest.importorskip("zrad")
    folder = stored / "measured"
    before = json.loads((folder / "radiomics_settings.json").read_text())
    features = rows_of(folder / "radiomics.csv")
    scan = stored / "scans/a.nrrd"
    api.measure(stored / "batch/a.seg.nrrd", folder, image=scan, radiomics=True, report=False, overwrite=True)
    after = json.loads((folder / "radiomics_settings.json").read_text())
    assert after == before | {"format_version": 1, "library": after["library"]}
    for old, new in zip(features, rows_of(folder / "radiomics.csv"), strict=True):
        assert old.keys() == new.keys() and float(new["stat_mean"]) == pytest.approx(float(old["stat_mean"]))


def test_an_unfinished_run_resumes(unfinished):
    first_steps = rows_of(unfinished / "learning_curve.csv")
    assert steps_of_training(unfinished) == [3, 4]
    assert rows_of(unfinished / "learning_curve.csv")[:2] == first_steps


@pytest.mark.parametrize("change", ["settings", "network"])
def test_a_run_that_cannot_resume_is_kept_and_is_not_told_to_repeat_its_command(unfinished, monkeypatch, change):
    options = {"seed": 1} if change == "settings" else {}
    if change == "network":
        monkeypatch.setattr("prostate_pancreas_ai.networks.tissue_autoencoder._WIDTH", 5)
    before = contents(unfinished)
    with pytest.raises(api.InputError, match=r"another release began.*Finish it with that release"):
        steps_of_training(unfinished, **options)
    assert contents(unfinished) == before
    assert steps_of_training(unfinished, restart=True, **options) == [1, 2, 3, 4]


def test_a_checkpoint_of_a_newer_format_is_named_as_the_cause(unfinished):
    checkpoint = unfinished / "checkpoint.pt"
    with own_folder(unfinished):
        save_tensors(torch.load(checkpoint) | {"format_version": 2}, checkpoint)
    with pytest.raises(api.InputError, match="newer release"):
        steps_of_training(unfinished)


def test_an_unfinished_pancreas_run_is_discarded_only_on_request(unfinished, tmp_path):
    """The real checkpoints are too large to keep, so small ones lie in their places."""
    folder = tmp_path / "pancreas"
    for name in ("fold-1", "fold-2", "tumor/fold-1"):
        shutil.copytree(unfinished, folder / name, ignore=shutil.ignore_patterns(".ppai"))
    (folder / "fold-1/notes.txt").write_text("mine")
    before = contents(folder)
    with pytest.raises(api.InputError, match=r"pancreas run of release 0\.3\.0\. It cannot be resumed"):
        api.train("pancreas-organ", tmp_path / "cohort.csv", folder, overwrite=True)
    assert contents(folder) == before
    steps_of_training(folder, restart=True)
    assert [name for name in visible_files(folder) if "/" in name] == ["fold-1/notes.txt"]
