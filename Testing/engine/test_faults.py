"""Damaged input, oversized input, a failing disk and a killed process."""

import gzip
import json
import os
import resource
import shutil
import signal
import struct
import subprocess
import time

import numpy as np
import psutil
import pydicom
import pytest
import SimpleITK as sitk

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cli import main
from prostate_pancreas_ai.core.errors import describe
from prostate_pancreas_ai.imaging.formats.markups import Markups, Roi, write_markups
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from Testing.dicom_files import copy_series, write_rtstruct
from Testing.helpers import BIN, ROOT, box, contents, named, read_dicom, reviewed, save


@pytest.fixture(scope="module")
def sound(t2_series, tmp_path_factory):
    """One good file of each input format."""
    folder = tmp_path_factory.mktemp("sound")
    (folder / "series").mkdir()
    for at, path in enumerate(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(t2_series))[:4]):
        shutil.copyfile(path, folder / f"series/{at}.dcm")
    scan = api.read_volume(folder / "series")
    voxels = box((1, 3), (150, 220), (160, 230), shape=scan.array.shape)
    for suffix in (".nii", ".nii.gz", ".nrrd", ".mha"):
        save(scan.array[:, 150:190, 150:190].astype(np.int16), folder / f"scan{suffix}")
    mask = named({"Prostate": voxels}, scan.affine)
    write_segmentation(mask, folder / "good.seg.nrrd")
    write_segmentation(mask.made_by({"models": [{"name": "a", "sha256": "0"}]}), folder / "mask.seg.nrrd")
    api.convert(mask, folder / "seg.dcm", image=folder / "series", made="manual")
    write_rtstruct(folder / "rt.dcm", {"Prostate": voxels}, read_dicom(folder / "series"))
    write_markups(Markups(boxes=(Roi(np.full(3, 900.0), np.eye(3), np.full(3, 40.0)),)), folder / "box.mrk.json")
    (folder / "cases.csv").write_text("case,image\na,scan.nii\n")
    shutil.copytree(ROOT / "models/hadamard-bias", folder / "model")
    reviewed(folder, {"a": (scan, mask)})
    return folder


COMMANDS = {
    **{
        f"scan{suffix}": f"enhance scan{suffix} -o out/a.nrrd --steps gamma"
        for suffix in (".nii", ".nii.gz", ".nrrd", ".mha")
    },
    "series/3.dcm": "enhance series -o out/a.nrrd --steps gamma",
    **{name: f"compare good.seg.nrrd {name} --report out/a.html" for name in ("mask.seg.nrrd", "seg.dcm", "rt.dcm")},
    "box.mrk.json": "segment prostate series --roi box.mrk.json -o out/a.nrrd",
    "cases.csv": "batch segment cases.csv -o out --organ pancreas",
    **{
        f"model/model.{end}": "correct-bias scan.nii --method hadamard --model model -o out/a.nrrd"
        for end in ("json", "onnx")
    },
    **{f"review/{name}": "export-nnunet review -o out" for name in ("review.json", "readers/ann/a.json")},
}


def damaged(content, how, random):
    if how == "cut short":
        return content[: int(len(content) * random.uniform(0, 0.95))]
    if how == "wrong type":
        return [b"\x89PNG\r\n\x1a\n" + random.bytes(900), b"<html>Sign in</html>", b"[1, 2]", b""][random.integers(4)]
    changed = bytearray(content)
    for at in random.integers(min(len(content), random.choice([120, 400, 6000])), size=random.integers(1, 4)):
        changed[at] = random.choice([random.integers(256), random.choice(list(b"0x-"))])
    return bytes(changed)


@pytest.mark.parametrize("name", COMMANDS)
def test_seeded_damage_gets_one_line_and_leaves_nothing(sound, name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(sound, tmp_path / "copy"))
    content, out = (sound / name).read_bytes(), tmp_path / "copy/out"
    for seed, how in enumerate(
        ["cut short", "wrong type", "bad header", "bad header"] * int(os.environ.get("PPAI_DAMAGE_ROUNDS", 3))
    ):
        (tmp_path / "copy" / name).write_bytes(damaged(content, how, np.random.default_rng(seed)))
        code = main(COMMANDS[name].split())
        complaints = [line for line in capsys.readouterr().err.splitlines() if "% " not in line[:5]]
        # A changed byte may land where nothing reads it.
        assert code in ((0, 2, 3) if how == "bad header" else (2,)) and len(complaints) == bool(code), (
            seed,
            how,
            complaints,
        )
        assert not code or name == "cases.csv" or not contents(out)
        shutil.rmtree(out, ignore_errors=True)


def test_a_header_key_that_is_not_text_and_a_review_of_no_known_organ(ppai, sound, tmp_path):
    (tmp_path / "a.mha").write_bytes((sound / "scan.mha").read_bytes().replace(b"NDims", b"M\xfcller = 1\nNDims"))
    assert api.read_volume(tmp_path / "a.mha").array.shape == (4, 40, 40)
    (tmp_path / "review.json").write_text(
        json.dumps({"format_version": 1, "cohort": str(sound / "scans"), "organ": "", "model": ""})
    )
    shutil.copytree(sound / "review/readers", tmp_path / "readers")
    assert "names no organ" in ppai("export-nnunet", tmp_path, "-o", tmp_path / "out", code=2).error


def run_limited(words, limit, size):
    return subprocess.run(
        [BIN / "ppai", *words],
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(limit, (size, size)),
    )


def claim(sound, folder, name):
    """The file, with a header that claims 9000 voxels each way."""
    if name == "series":
        return copy_series(
            sound / name, folder / name, lambda dataset: dataset.update({"Rows": 65000, "Columns": 65000})
        )
    content = (sound / name.removesuffix(".gz")).read_bytes()
    if name == "seg.dcm":
        dataset = pydicom.dcmread(sound / name)
        dataset.Rows = dataset.Columns = dataset.NumberOfFrames = 9000
        dataset.save_as(folder / name)
    elif name == "scan.nii.gz":
        (folder / name).write_bytes(gzip.compress(content[:42] + struct.pack("<3h", 9000, 9000, 9000) + content[48:]))
    else:
        (folder / name).write_bytes(content.replace(b"40 40 4\n", b"9000 9000 9000\n", 1))
    return folder / name


@pytest.mark.parametrize("name", ["scan.nii.gz", "scan.nrrd", "scan.mha", "series", "seg.dcm"])
def test_a_header_past_the_limit_is_refused_under_a_memory_cap(sound, name, tmp_path):
    task = ["convert"] if name == "seg.dcm" else ["segment", "prostate"]
    done = run_limited([*task, claim(sound, tmp_path, name), "-o", tmp_path / "a.nrrd"], resource.RLIMIT_AS, 6 * 10**9)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "the limit is 1,000,000,000" in done.stderr


def test_too_many_rows_and_files_are_refused(ppai, sound, tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("image\n" + "a.nii\n" * 200_001)
    assert (
        "more than 200,000 rows" in ppai("batch", "segment", tmp_path / "a.csv", "-o", tmp_path / "out", code=2).error
    )
    monkeypatch.setattr("prostate_pancreas_ai.imaging.dicom.files.MAX_FILES", 3)
    assert "more than 3 files" in ppai("segment", "prostate", sound / "series", "-o", tmp_path / "a.nrrd", code=2).error


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nii", "a.mha", "a.seg.nrrd", "a.dcm"])
def test_a_full_disk_keeps_the_old_file_and_leaves_no_part_of_the_new(sound, name, tmp_path):
    """A limit on file size makes writes fail as a full disk does, and needs no rights to mount one."""
    (tmp_path / name).write_bytes(b"earlier work")
    words = ["convert", sound / "good.seg.nrrd", "--image", sound / "series", "-o", tmp_path / name, "--overwrite"]
    done = run_limited([*words, "--made", "manual"], resource.RLIMIT_FSIZE, 1000)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "Cannot write" in done.stderr
    assert list(tmp_path.iterdir()) == [tmp_path / name] and (tmp_path / name).read_bytes() == b"earlier work"


@pytest.mark.parametrize(
    "words",
    [
        "segment prostate series -o {}/a.nrrd",
        "batch segment cases.csv -o {}/new",
        "train --from prostate-zones --data review -o {}/new",
        "export-nnunet review -o {}",
        "classify prostate series -o {}",
        "demo -o {}",
    ],
)
def test_a_read_only_folder_is_refused(sound, words, tmp_path):
    tmp_path.chmod(0o555)
    # Root ignores permissions until it gives up that right.
    as_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    done = subprocess.run(
        [*as_user, BIN / "ppai", *words.format(tmp_path).split()], cwd=sound, capture_output=True, text=True
    )
    assert (
        done.returncode == 2 and done.stderr.count("\n") == 1 and "read-only" in done.stderr and not contents(tmp_path)
    )


def kill_when(words, ready, how=signal.SIGKILL):
    """Kill the process alone, as a user or the kernel would, and see that its workers go too."""
    environment = os.environ | {"PPAI_PROGRESS": "json"}
    with subprocess.Popen([BIN / "ppai", *words], stderr=subprocess.PIPE, text=True, env=environment) as process:
        next(line for line in process.stderr if ready(json.loads(line)))
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
        process.wait()
        deadline = time.monotonic() + 60
        while alive := [one for one in workers if one.is_running() and one.status() != psutil.STATUS_ZOMBIE]:
            assert time.monotonic() < deadline, [one.kill() for one in alive]
            time.sleep(0.1)
        return process.returncode, process.stderr.read()


@pytest.fixture(scope="module")
def review(phantom, tmp_path_factory):
    return reviewed(tmp_path_factory.mktemp("killed"), dict.fromkeys("abcde", phantom)).folder


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_r4_a_killed_batch_leaves_no_worker_and_a_rerun_keeps_what_was_done(ppai, review, tmp_path, how):
    words = "batch", "segment", review, "-o", tmp_path
    code, said = kill_when([*words, "--jobs", "2"], lambda progress: progress["progress"] > 0, how)
    assert how == signal.SIGKILL or (code, said.splitlines()[-1]) == (130, "ppai: interrupted.")
    answer = ppai(*words)
    assert answer.ok == 5 and answer.reused >= 1 and not list(tmp_path.rglob(".ppai-*"))


def test_r4_killed_training_leaves_no_model_and_resumes(review, tmp_path):
    kill_when(
        ["train", "--from=prostate-zones", "--data", review, "-o", tmp_path, "--steps=4"],
        lambda progress: "Step 2" in progress["message"],
    )
    said = []
    assert not (tmp_path / "model.json").exists()
    api.train(
        None, review, tmp_path, from_model="prostate-zones", steps=4, progress=lambda _, text: said.append(text[:6])
    )
    assert "Step 1" not in said and (tmp_path / "model.json").exists()


@pytest.mark.parametrize(
    "task",
    ["segment pancreas {ct} -o {out}/a.seg.nrrd", "classify pancreas {ct} -o {out}", "export-nnunet {review} -o {out}"],
)
def test_r4_a_killed_task_leaves_no_result_and_the_next_run_clears_its_draft(ppai, data, review, tmp_path, task):
    words = task.format(ct=data / "abdomen_ct/cb001_dicom", out=tmp_path, review=review).split()
    kill_when(words, lambda progress: progress["progress"] > 0.05)
    drafts = list(tmp_path.rglob(".ppai-draft-*"))
    assert [path for path in contents(tmp_path) if not set(drafts) & set(path.parents)] == []
    output = (drafts[0].parent if drafts else tmp_path) / "b.nrrd"
    ppai("convert", review / "readers/ann/a.seg.nrrd", "-o", output)
    assert list(contents(tmp_path)) == [output] and not list(tmp_path.rglob(".ppai-*"))


def test_a_librarys_endless_message_is_cut_short():
    assert len(describe(RuntimeError("The cause. " + "node " * 1_000_000))) <= 1000
