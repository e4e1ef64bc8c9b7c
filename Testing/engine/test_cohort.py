import json
import os
import re
import shutil
import signal
from functools import partial

import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.batch.workers import run_all
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from Testing.helpers import box, named, rows_of, save

CUBE = box((10, 20), (10, 20), (10, 20))
CLEAN = "case,image,mask,split\n007,a b.nii,m/a.nii,train\nMüller,c.nii,m/c.nii,test\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace("m/", "m\\"),
        CLEAN.replace("case,image,mask,split", "Case ID, IMAGE , Mask,Split").replace("train", "Train"),
        "Image study, 2024;;;\n\n" + CLEAN.replace(",", ";").replace("\n", "\n;;;\n\n"),
        CLEAN.replace("\n", ",,\n").replace("007", '"007"'),
    ],
)
def test_a_table_as_spreadsheets_save_it_gives_the_clean_tables_cases(tmp_path, text):
    (tmp_path / "clean.csv").write_text(CLEAN)
    (tmp_path / "saved.csv").write_bytes(text.encode())
    cases = read_cohort(tmp_path / "saved.csv").cases
    assert cases == read_cohort(tmp_path / "clean.csv").cases and cases[0].id == "007"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a,b\n1,2\n", "no header row"),
        (CLEAN.replace("Müller", "007").encode(), "007 twice"),
        (CLEAN.replace("test", "tset").encode(), "line 3: split is 'tset'"),
        (CLEAN.replace("a b", "a,b").encode(), "more cells"),
        (b"case,patient,image,split\na,p,a.nii,train\nb,p,b.nii,test\n", "patient p is in both"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(api.InputError, match=cause):
        read_cohort(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            "imagesTr/p_001_0000.nii.gz imagesTr/p_001_0001.nii.gz labelsTr/p_001.nii.gz",
            ("p_001", "p_001_0000.nii.gz", "p_001.nii.gz"),
        ),
        (
            "imagesTr/p_0001.nii.gz imagesTr/._p_0001.nii.gz labelsTr/p_0001.nii.gz",
            ("p_0001", "p_0001.nii.gz", "p_0001.nii.gz"),
        ),
        ("a.nrrd a_mask.nii.gz notes.txt", ("a", "a.nrrd", "a_mask.nii.gz")),
        ("a.nrrd a.seg.nrrd", ("a", "a.nrrd", "a.seg.nrrd")),
        ("study/t2/1.dcm study_seg.nrrd", ("study", "study", "study_seg.nrrd")),
    ],
)
def test_folders_and_data_sets_are_cohorts(tmp_path, files, expected):
    for name in files.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [(case.id, case.image.name, case.mask.name) for case in read_cohort(tmp_path).cases] == [expected]


@pytest.mark.parametrize("labels", [{"0": "background", "1": "TZ", "2": "PZ"}, {"background": 0, "TZ": 1, "PZ": 2}])
def test_l3_a_data_sets_own_label_names_are_used(ppai, tmp_path, labels):
    zone = box((2, 8), (2, 8), (2, 8))
    for folder in ("imagesTr", "labelsTr"):
        save(CUBE + 2 * zone, tmp_path / "set" / folder / "a.nii.gz")
    (tmp_path / "set/dataset.json").write_text(json.dumps({"labels": labels}))
    write_segmentation(named({"Peripheral zone": zone, "Central gland": CUBE}), tmp_path / "ai/a.seg.nrrd")
    answer = ppai("batch", "compare", tmp_path / "set", "--predictions", tmp_path / "ai", "-o", tmp_path / "out")
    assert [one["metrics"]["dice"]["value"] for one in answer.structures] == [1, 1, 1]


@pytest.mark.parametrize("jobs", [1, 2])
def test_d2_a_corrupt_case_fails_alone_and_a_rerun_does_only_what_is_missing(ppai, phantom, tmp_path, jobs):
    scans, out = tmp_path / "scans", tmp_path / "out"
    for name in "abc":
        write_image_file(phantom[0], scans / f"{name}.nii.gz")
    (scans / "b.nii.gz").write_bytes((scans / "a.nii.gz").read_bytes()[:9000])
    first = ppai("batch", "segment", scans, "-o", out, "--jobs", jobs, code=2)
    assert [row["status"] for row in rows_of(out / "cases.csv")] == ["ok", "failed", "ok"]
    assert "incomplete" in first.cases[1]["message"] and str(tmp_path) not in first.cases[1]["message"]

    (out / "a.seg.nrrd").write_bytes(b"edited by hand")
    shutil.copy(scans / "a.nii.gz", scans / "b.nii.gz")
    second = ppai("batch", "segment", scans, "-o", out, "--jobs", jobs)
    assert (second.ok, second.reused) == (3, 2)
    assert len({row["gland_ml"] for row in rows_of(out / "cases.csv")}) == 1
    write_image_file(phantom[0].with_array(phantom[0].array + 1), scans / "a.nii.gz")
    assert "edited since" in ppai("batch", "segment", scans, "-o", out, code=2).cases[0]["message"]
    assert (out / "a.seg.nrrd").read_bytes() == b"edited by hand"


def test_m1_misses_and_failures_are_counted_and_never_improve_a_summary(ppai, tmp_path):
    for name, mask in {"cube": CUBE, "far": box((0, 3), (0, 3), (0, 3)), "empty": 0 * CUBE}.items():
        save(mask, tmp_path / f"{name}.nrrd")
    (tmp_path / "broken.nrrd").write_text("NRRD")

    def summary(second, code=0):
        table = (
            f"case,mask,prediction\n=1+1,cube.nrrd,cube.nrrd\n<b>,cube.nrrd,{second}\n../none,empty.nrrd,empty.nrrd\n"
        )
        (tmp_path / "a.csv").write_text(table)
        return ppai("batch", "compare", tmp_path / "a.csv", "-o", tmp_path / "out", code=code).structures[0]

    assert summary("far.nrrd")["metrics"]["hd95_mm"]["value"] > 10
    for one in (summary("empty.nrrd"), summary(""), summary("broken.nrrd", code=2)):
        assert (one["cases"], one["missed"], one["both_empty"]) == (2, 1, 1)
        assert (one["metrics"]["dice"]["value"], one["metrics"]["hd95_mm"]["value"]) == (0.5, None)
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;" in page and "<td><b>" not in page and "an empty prediction" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert [row["case"] for row in rows_of(tmp_path / "out/results.csv")] == ["'=1+1", "<b>", "../none"]
    assert len(list((tmp_path / "out/records").iterdir())) == 3


def test_two_models_are_compared_case_by_case(ppai, tmp_path):
    for case in range(6):
        for folder, mask in {
            "set/images": CUBE,
            "set/masks": CUBE,
            "new": CUBE,
            "old": CUBE & box((11 + case, 20)),
        }.items():
            save(mask, tmp_path / folder / f"{case}.nrrd")
    (paired,) = ppai(
        "batch",
        "compare",
        tmp_path / "set",
        "--predictions",
        tmp_path / "old",
        "--predictions",
        tmp_path / "new",
        "-o",
        tmp_path / "out",
    ).paired
    assert paired["dice_difference"]["value"] == pytest.approx(sum(lost / (20 - lost) for lost in range(1, 7)) / 6)
    assert paired["dice_difference"]["low"] > 0 and paired["wilcoxon_p"] == pytest.approx(2 / 64)


def test_a_crashing_worker_costs_only_its_own_case():
    def work(number):
        return os.getpid() if number != 1 else os.kill(os.getpid(), signal.SIGKILL)

    outcomes = dict(run_all(work, list(range(7)), jobs=2))
    assert [at for at in range(7) if outcomes[at] is None] == [1]
    assert len(set(outcomes.values()) - {None}) <= 3, "workers are kept, with their models"


def test_a_dask_worker_killed_mid_run_loses_no_case(phantom, tmp_path):
    from distributed import Client, LocalCluster

    for name in "abcde":
        write_image_file(phantom[0], tmp_path / f"scans/{name}.nrrd")
    killed = []

    def kill_one(client, fraction, message):
        if 0 < fraction < 1 and not killed:
            busy = next(address for address, tasks in client.processing().items() if tasks)
            killed.append(workers[busy])
            os.kill(killed[0], signal.SIGKILL)

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        workers = client.run(os.getpid)
        result = api.batch_segment(
            tmp_path / "scans",
            tmp_path / "out",
            scheduler=cluster.scheduler_address,
            progress=partial(kill_one, client),
        )
    assert killed and result.summary()["ok"] == 5
    assert len({api.read_segmentation(tmp_path / f"out/{name}.seg.nrrd").mask().count for name in "abcde"}) == 1
