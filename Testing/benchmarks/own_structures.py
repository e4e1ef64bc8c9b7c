"""`ppai train structures` from 8 cases with its defaults: time, memory and Dice, and nnU-Net beside it.

Run as: python -m Testing.benchmarks.own_structures FOLDER PART [STEPS]

zones     The prostate's zones under made-up names, from the first 8 train rows, on the test rows
liver     Or spleen: from 8 CTs with model-labelled masks, on two other patients' and on TotalSegmentator's example
memory    The peak from 8 cases and from 80, which are the same ones ten times
nnunet    nnU-Net on the cases of `zones`, for STEPS steps. Without STEPS, it times three

A training takes about 7 CPU minutes, and `memory` one. A model that FOLDER already holds is only measured.
"""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from Testing.benchmarks.common import measure, with_interval
from Testing.helpers import DATA, ROOT, dice, load

ZONES = "1=rind,2=core"
CTS = ("crlm_1004", "hcc_005_a", "hcc_005_b", "hcc_006", "hcc_007_a", "hcc_007_b", "hcc_009_a", "hcc_011_a")
OTHER_CTS = ("kits_00000", "kits_00001")
IN_TOTALSEGMENTATOR = {"spleen": 1, "liver": 5}


def rows_of(table):
    rows = csv.DictReader(table.read_text().splitlines())
    return [row | {name: (table.parent / row[name]).resolve() for name in ("image", "mask")} for row in rows]


def prostates(split):
    rows = [row for row in rows_of(DATA / "prostate_t2/cases.csv") if row["split"] == split]
    return rows[:8] if split == "train" else rows


def cts(names):
    rows = [row for row in rows_of(ROOT / "training-masks/pancreas/cases.csv") if row["case"] in names]
    return [row | {"image": DATA / row["image"].parent.name / row["image"].name} for row in rows]


def table_of(rows, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def train(rows, model, *words):
    if not (model / "model.json").exists():
        command = "train", "structures", "--data", table_of(rows, model.with_suffix(".csv")), "-o", model
        seconds, megabytes = measure(sys.executable, "-m", "prostate_pancreas_ai", *command, *words)
        print(f"{model.name}: {len(rows)} cases, {seconds / 60:.1f} minutes, {megabytes:.0f} MB")
    return model


def zones(folder, *steps):
    model = train(prostates("train"), folder / "zones", "--labels", ZONES, *steps)
    results = api.evaluate(model, table_of(prostates("train") + prostates("test"), folder / "all.csv"), labels=ZONES)
    print(results["summary"], results["baseline"], results["per_patient"], sep="\n")


def organ(folder, name, *steps):
    model = train(cts(CTS), folder / name, "--organ", name, *steps)
    print(api.evaluate(model, table_of(cts(OTHER_CTS), folder / "others.csv"))["summary"])
    scan = api.read_volume(DATA / "abdomen_ct/example_3mm.nii.gz")
    drawn = api.segment(name, scan, model=model).segmentation.mask().on(scan.grid)
    theirs = load(DATA / "abdomen_ct/example_3mm_organs.nii.gz") == IN_TOTALSEGMENTATOR[name]
    print(f"Against TotalSegmentator, on one scan that no weights have seen: {dice(drawn, theirs):.3f}")


def memory(folder):
    for copies in (1, 10):
        rows = [row | {"case": f"{row['case']}-{copy}"} for copy in range(copies) for row in prostates("train")]
        train(rows, folder / f"times-{copies}", "--labels", ZONES, "--steps", "80", "--validation-fraction", "0")


def write_nnunet_data(folder, training, tested):
    raw = folder / "raw/Dataset001_Peer"
    for rows, images in ((training, "imagesTr"), (tested, "imagesTs")):
        for row in rows:
            write_image_file(api.read_volume(row["image"]), raw / images / f"{row['case']}_0000.nii.gz")
    (raw / "labelsTr").mkdir(exist_ok=True)
    for row in training:
        shutil.copyfile(row["mask"], raw / "labelsTr" / f"{row['case']}.nii.gz")
    described = {"channel_names": {"0": "T2"}, "labels": {"background": 0, "rind": 1, "core": 2}}
    (raw / "dataset.json").write_text(json.dumps(described | {"numTraining": len(training), "file_ending": ".nii.gz"}))


def nnunet(folder, steps="0"):
    from Testing.benchmarks import nnunet_peer

    if not (folder / "predicted").exists():
        write_nnunet_data(folder, prostates("train"), prostates("test"))
        nnunet_peer.main(folder, steps)
    if (folder / "predicted").exists():
        pairs = [(load(folder / f"predicted/{row['case']}.nii.gz"), load(row["mask"])) for row in prostates("test")]
        for name, values in {"whole gland": (1, 2), "rind": (1,), "core": (2,)}.items():
            print(name, with_interval([dice(*(np.isin(side, values) for side in pair)) for pair in pairs], 2))


def main(folder, part, *steps):
    folder = Path(folder).absolute()
    words = ("--steps", *steps) if steps else ()
    if part == "nnunet":
        nnunet(folder / part, *steps)
    elif part == "memory":
        memory(folder)
    elif part == "zones":
        zones(folder, *words)
    else:
        organ(folder, part, *words)


if __name__ == "__main__":
    main(*sys.argv[1:])
