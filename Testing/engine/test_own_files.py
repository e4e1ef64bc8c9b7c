"""We replace or delete only what we can prove that we wrote, and one run at a time writes into a folder."""

import os
import shutil
import stat

import pytest
from filelock import FileLock

import prostate_pancreas_ai as api
from prostate_pancreas_ai.core.files import draft_folder, write_text
from prostate_pancreas_ai.core.ownership import is_ours, move_in, own_folder, remove_ours
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.tasks.outputs import check_folder, finish_folder
from Testing.helpers import box, contents, killed_at_step, save


@pytest.fixture
def cohort(phantom, tmp_path):
    write_image_file(phantom[0], tmp_path / "c/images/a.nrrd", compress=False)
    write_segmentation(phantom[1], tmp_path / "c/masks/a.nii.gz")
    return tmp_path / "c"


def test_only_files_that_are_as_we_wrote_them_are_replaced_or_deleted(tmp_path):
    out = tmp_path / "out"
    with own_folder(out):
        for name in ("ours", "edited", "input", "deep/ours"):
            write_text(out / name, "first")
    (out / "edited").write_text("by hand")
    (out / "deep/theirs").write_text("first")
    (out / "link").symlink_to(out / "ours")
    copy = shutil.copytree(out, tmp_path / "copy", symlinks=True, copy_function=shutil.copy)
    with own_folder(copy, [copy / "input"]):
        write_text(copy / "ours", "second")
        for name in ("edited", "input", "deep/theirs", "link"):
            with pytest.raises(api.InputError, match=r"is kept|also an input"):
                write_text(copy / name, "second")
        with draft_folder(copy) as draft:
            for name in ("new", "theirs"):
                write_text(draft / name, "second")
            with pytest.raises(api.InputError, match="theirs"):
                move_in(draft, copy / "deep")
        remove_ours(copy)
    left = {path.relative_to(copy).as_posix(): text for path, text in contents(copy).items()}
    assert left == {"edited": b"by hand", "input": b"first", "deep/theirs": b"first", "link": b"first"}


def test_a_file_is_ours_whenever_its_writer_is_killed(tmp_path):
    def write(text):
        with own_folder(tmp_path):
            write_text(tmp_path / "a", text)

    write("first")
    steps = 0
    while killed_at_step(steps := steps + 1, lambda: write(f"step {steps}")):
        with own_folder(tmp_path):
            assert is_ours(tmp_path / "a")
    assert steps > 2


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
def test_a_draft_is_as_open_to_colleagues_as_any_new_folder(tmp_path):
    (tmp_path / "plain").mkdir()
    with draft_folder(tmp_path) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == stat.S_IMODE((tmp_path / "plain").stat().st_mode)


@pytest.mark.parametrize(
    "words",
    [
        "batch segment c",
        "batch compare c",
        "batch classify c",
        "batch correct-bias c",
        "classify prostate c",
        "classify pancreas c",
        "tissue-maps c --table c",
        "train --from prostate-zones --data c",
        "export-nnunet c",
        "demo",
    ],
)
def test_a_folder_that_another_run_is_writing_into_is_refused(ppai, tmp_path, words):
    (tmp_path / ".ppai").mkdir()
    with FileLock(tmp_path / ".ppai/lock"):
        assert "Another run is writing" in ppai(*words.split(), "-o", tmp_path, "--overwrite", code=2).error


def test_a_batch_holds_its_lock_to_the_end_and_then_frees_it(cohort, tmp_path):
    lock, held = FileLock(tmp_path / "out/.ppai/lock", timeout=0), []

    def try_the_lock(fraction, message):
        with pytest.raises(TimeoutError):
            lock.acquire()
        held.append(fraction)

    api.batch_segment(cohort, tmp_path / "out", progress=try_the_lock)
    with lock:
        assert held[-1] == 1


@pytest.mark.parametrize(
    "words",
    [
        "batch segment c -o c/masks --format nii.gz",
        "batch segment c -o c/masks",
        "batch segment c/images -o c/masks --format nii.gz",
        "batch correct-bias c/images -o c/masks",
        "batch segment c -o c/images --format nrrd",
    ],
)
def test_a_batch_never_touches_a_cohorts_files_or_advises_it(ppai, cohort, monkeypatch, words):
    monkeypatch.chdir(cohort.parent)
    before = contents(cohort)
    for more in ([], ["--overwrite"]):
        assert "--overwrite" not in ppai(*words.split(), *more, code=2).error
        assert contents(cohort) == before


def test_an_edited_mask_or_table_outlives_overwrite(ppai, cohort, phantom, tmp_path):
    words = "batch", "segment", cohort, "-o", tmp_path / "out", "--overwrite"
    ppai(*words)
    write_segmentation(phantom[1], tmp_path / "out/a.seg.nrrd")
    assert "edited since" in ppai(*words, code=2).cases[0]["message"]
    assert api.read_segmentation(tmp_path / "out/a.seg.nrrd").mask().count == phantom[1].mask().count
    (tmp_path / "out/cases.csv").write_text("case,split\na,test\n")
    assert "cases.csv" in ppai(*words, code=2).error
    assert (tmp_path / "out/cases.csv").read_text() == "case,split\na,test\n"


def test_a_batch_may_write_inside_its_cohorts_folder(ppai, cohort):
    assert [ppai("batch", "segment", cohort / "images", "-o", cohort / "images/out").reused for _ in "ab"] == [0, 1]


def test_a_result_folder_keeps_a_users_file_of_the_same_name(tmp_path):
    (tmp_path / "findings.csv").write_text("the reader's")
    with pytest.raises(api.InputError, match="is kept"):
        check_folder(tmp_path, ["findings.csv"], overwrite=True)
    finish_folder(tmp_path, {}, [], ["findings.csv"])
    assert (tmp_path / "findings.csv").read_text() == "the reader's"


def test_the_demo_keeps_a_folder_that_it_did_not_make(ppai, tmp_path):
    (tmp_path / "synthetic-overlay.png").write_text("mine")
    ppai("demo", "-o", tmp_path, "--overwrite", code=2)
    assert contents(tmp_path) == {tmp_path / "synthetic-overlay.png": b"mine"}


@pytest.mark.parametrize(
    "words",
    [
        "segment prostate scan.nrrd --adc a.nrrd -o a.nrrd",
        "assist scan.nrrd --prompts a.nrrd -o a.nrrd",
        "correct-bias scan.nrrd --mask a.nrrd --field a.nrrd -o b.nrrd",
        "convert a.nrrd -o a.nrrd",
    ],
)
def test_no_input_is_written_over(ppai, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    before = save(box((1, 2)), tmp_path / "a.nrrd").read_bytes()
    assert "also an input" in ppai(*words.split(), "--overwrite", code=2).error
    assert (tmp_path / "a.nrrd").read_bytes() == before


def test_a_manual_mask_that_the_user_has_replaced_is_kept_as_a_copy(ppai, cohort, tmp_path):
    manual, scan = cohort / "masks/a.nii.gz", cohort / "images/a.nrrd"
    drawn = manual.read_bytes()
    assert ".ppai/replaced" in ppai("segment", "prostate", scan, "-o", manual, "--overwrite").notes[-1]
    ppai("segment", "prostate", scan, "-o", manual, "--overwrite")
    assert [path.read_bytes() for path in cohort.glob("masks/.ppai/replaced/*/a.nii.gz")] == [drawn]
    for threshold in (0.4, 0.5):
        api.segment("prostate", scan, tmp_path / "a.seg.nrrd", threshold=threshold, overwrite=True)
    assert not (tmp_path / ".ppai").exists()
