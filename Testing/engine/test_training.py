import csv
import json

import numpy as np
import pytest
import torch

import prostate_pancreas_ai as api
from prostate_pancreas_ai.training.loop import Lesson, fit
from Testing.helpers import dice, load


def small_table(source, path, keep, break_test_rows=False):
    rows = [row for row in csv.DictReader(source.read_text().splitlines()) if keep(row)]
    for row in rows:
        broken = break_test_rows and row["split"] == "test"
        row.update(
            {
                column: source.parent / ("gone" if broken else "") / row[column]
                for column in ("image", "mask")
                if row[column]
            }
        )
    with path.open("w") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def test_the_loop_learns(tmp_path):
    def batch(random):
        inputs = torch.from_numpy(random.standard_normal((32, 2), np.float32))
        return inputs, inputs @ torch.tensor([[2.0], [-1.0]])

    lesson = Lesson(
        torch.nn.Linear(2, 1),
        batch,
        lambda answer, wanted: (answer.float() - wanted).square().mean(),
        0.1,
        weight_decay=0,
    )
    network, curve = fit(lesson, 200, 0, tmp_path / "checkpoint.pt", "run", lambda *_: None)
    assert (
        network.weight.detach().numpy()[0] == pytest.approx([2, -1], abs=0.05)
        and curve[-1]["loss"] < 0.01 * curve[0]["loss"]
    )


def test_an_interrupted_run_resumes_to_the_same_weights_and_never_reads_test_rows(data, tmp_path):
    table = small_table(
        data / "prostate_t2/cases.csv", tmp_path / "a.csv", lambda row: row["case"] < "Case03", break_test_rows=True
    )
    options = {"steps": 3, "pretrained": False, "validation_fraction": 0}

    def interrupt(fraction, message):
        if fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.train("prostate-zones", table, tmp_path / "broken", progress=interrupt, **options)
    assert not (tmp_path / "broken/model.json").exists()
    with pytest.raises(api.InputError, match="unfinished run"):
        api.train("prostate-zones", table, tmp_path / "broken", seed=1, **options)
    steps = []
    resumed = api.train(
        "prostate-zones", table, tmp_path / "broken", progress=lambda fraction, _: steps.append(fraction), **options
    )
    assert steps == [0, 1]
    assert resumed.sha256 == api.train("prostate-zones", table, tmp_path / "whole", **options).sha256
    assert sorted(path.name for path in (tmp_path / "broken").iterdir()) == [
        "learning_curve.csv",
        "learning_curve.png",
        "model.json",
        "model.onnx",
    ]
    with pytest.raises(api.InputError, match="already holds a model"):
        api.train("prostate-zones", table, tmp_path / "whole", **options)


@pytest.mark.parametrize(
    ("recipe", "source", "figure"),
    [
        ("pancreas-organ", "pancreas_slices/slices.csv", "dice"),
        ("pancreas-tumor", "pancreas_crops/crops.csv", "dice"),
        ("pancreas-meita", "pancreas_crops/crops.csv", "auc"),
    ],
)
def test_each_pancreas_recipe_makes_a_model_that_evaluates(ppai, data, tmp_path, recipe, source, figure):
    last = "nih_0008" if recipe == "pancreas-organ" else "msd_100"
    table = small_table(
        data / source, tmp_path / "a.csv", lambda row: row["patient"] < last and int(row["slice"]) % 3 == 0
    )
    ppai(
        "train",
        recipe,
        "--data",
        table,
        "-o",
        tmp_path / "model",
        "--steps",
        2,
        "--no-pretrained",
        "--validation-fraction",
        0.4,
    )
    table.write_text(table.read_text().replace(",train", ",test"))
    answer = ppai("evaluate", tmp_path / "model", "--data", table, "--record")
    assert json.loads((tmp_path / "model/model.json").read_text())["results"][figure] == getattr(answer, figure)


def test_evaluate_gives_the_mean_dice_of_the_test_rows_alone(ppai, data, tmp_path):
    table = small_table(
        data / "prostate_t2/cases.csv",
        tmp_path / "a.csv",
        lambda row: row["case"] < "Case05" and row["split"] == "train",
    )
    table.write_text(table.read_text().replace(",train", ",test", 2))
    pairs = [
        (
            api.segment("prostate", data / f"prostate_t2/images/{name}").segmentation.label_map(),
            load(data / f"prostate_t2/masks/{name}"),
        )
        for name in ("Case00.nii.gz", "Case01.nii.gz")
    ]
    answer = ppai("evaluate", "prostate-zones", "--data", table)
    assert answer.patients == 2 and answer.baseline["dice"]["gland"] < answer.dice["gland"]
    assert answer.dice["peripheral_zone"] == pytest.approx(
        np.mean([dice(ours == 1, manual == 1) for ours, manual in pairs])
    )
    assert (
        "not a model for"
        in ppai("evaluate", "prostate-zones", "--data", data / "pancreas_slices/slices.csv", code=2).error
    )
