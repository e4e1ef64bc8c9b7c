import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.cohort.labelled import read_case
from prostate_pancreas_ai.models.card import ModelCard
from prostate_pancreas_ai.pipelines.registry import open_pipeline
from prostate_pancreas_ai.training.loop import TrainingSpec, fit
from prostate_pancreas_ai.training.losses import ANY_PART, parts_and_whole_loss
from prostate_pancreas_ai.training.plan import Plan
from prostate_pancreas_ai.training.recipes.hybrid import tissue_autoencoder
from prostate_pancreas_ai.training.recipes.prostate import zones as prostate_zones
from prostate_pancreas_ai.training.run_setup import Setup
from prostate_pancreas_ai.training.validation import LabelledExam, mean_dice, threshold_chooser
from Testing.cohorts import small_table, visible_files
from Testing.helpers import ROOT


def test_the_loop_learns(tmp_path):
    def batch(random):
        inputs = torch.from_numpy(random.standard_normal((32, 2), np.float32))
        return inputs, inputs @ torch.tensor([[2.0], [-1.0]])

    spec = TrainingSpec(
        torch.nn.Linear(2, 1),
        batch,
        lambda answer, wanted: (answer.float() - wanted).square().mean(),
        0.1,
        weight_decay=0,
    )
    network, curve = fit(spec, 200, 0, tmp_path / "checkpoint.pt", "run", lambda *_: None)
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
        "prostate-zones", table, tmp_path / "broken", progress=lambda _, text: steps.append(text), **options
    )
    assert next(step for step in steps if step.startswith("Step")).startswith("Step 3 of 3")
    assert resumed.sha256 == api.train("prostate-zones", table, tmp_path / "whole", **options).sha256
    assert not resumed.results and visible_files(tmp_path / "broken") == [
        "README.md",
        "learning_curve.csv",
        "learning_curve.png",
        "learning_curve.svg",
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
        data / source,
        tmp_path / "a.csv",
        lambda row: row["patient"] < last and int(row["slice"]) % 3 == 0 and row["split"] == "train",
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
    answer = ppai("evaluate", tmp_path / "model", "--data", table, "--split", "train", "--record", "--overwrite")
    assert "training patients" in answer.summary and answer.unseen_patients == 0
    assert json.loads((tmp_path / "model/model.json").read_text())["results"][figure] == getattr(answer, figure)


def test_a_pixel_of_unknown_zone_costs_the_same_in_either_zone_and_more_outside_the_gland():
    labels = torch.zeros(1, 8, 8, dtype=torch.long)
    labels[:, :4] = ANY_PART

    def loss(inside):
        logits = torch.zeros(1, 3, 8, 8)
        logits[:, 0, 4:] = logits[:, inside, :4] = 20
        return parts_and_whole_loss(logits, labels).item()

    assert loss(1) == pytest.approx(loss(2)) and loss(1) < 1e-3 and loss(0) > 5


def test_masks_with_zones_keep_the_usual_cross_entropy_and_dice():
    logits = torch.randn(2, 3, 8, 8, generator=torch.manual_seed(0))
    labels = torch.randint(3, (2, 8, 8))
    shares = logits.softmax(1)
    pairs = [(shares[:, 1], labels == 1), (shares[:, 2], labels == 2), (1 - shares[:, 0], labels > 0)]
    dice = np.mean([1 - (2 * (p * m).sum() + 1) / (p.sum() + m.sum() + 1) for p, m in pairs])
    expected = torch.nn.functional.cross_entropy(logits, labels) + dice
    assert parts_and_whole_loss(logits, labels).item() == pytest.approx(expected.item(), abs=1e-5)


def test_whole_gland_masks_alone_make_a_model_that_claims_no_zones_and_credits_their_collection(data, tmp_path):
    table = small_table(data / "prostate_sites/cases.csv", tmp_path / "a.csv", lambda row: row["case"] == "ucl_26")
    card = api.train("prostate-zones", table, tmp_path / "model", steps=1, pretrained=False)
    assert card.labels == ["background", "gland"] and open_pipeline(tmp_path / "model").structures == {"gland": 1}
    assert "1 patient of PROMISE12" in card.training_data and "ISBI" not in card.training_data
    assert "PROMISE12" in card.licence and str(tmp_path) not in (tmp_path / "model/README.md").read_text()


def test_two_cohorts_train_together_and_a_whole_gland_is_never_taught_as_a_zone(data, tmp_path):
    zones = small_table(data / "prostate_t2/cases.csv", tmp_path / "a.csv", lambda row: row["case"] == "Case00")
    whole = small_table(data / "prostate_sites/cases.csv", tmp_path / "b.csv", lambda row: row["case"] == "ucl_26")
    plan = prostate_zones.plan(Setup(zones, 0, 0, False, also=(str(whole),)))
    stacks = [stack for seed in range(2) for stack in plan.spec.batch(np.random.default_rng(seed))[1]]
    kinds = {frozenset(stack.unique().tolist()) - {0} for stack in stacks}
    assert len(plan.card.labels) == 3 and frozenset({ANY_PART}) in kinds and frozenset({1, 2}) in kinds
    assert all(kind == {ANY_PART} for kind in kinds if ANY_PART in kind)


def test_thresholds_are_chosen_by_the_dice_that_users_would_get_on_the_validation_patients(data, tmp_path):
    cohort = read_cohort(data / "prostate_t2")
    cases = [LabelledExam(read_case(cohort.rows("train")[0], cohort, "prostate"))]
    folder = shutil.copytree(ROOT / "models/prostate-zones", tmp_path / "model")
    usual = ModelCard.read(folder)
    replace(usual, threshold=0.995).write(folder)
    chosen = threshold_chooser(cases, lambda card: [usual], "the threshold")(folder, print)
    assert chosen.threshold == usual.threshold
    assert f"{mean_dice(open_pipeline('prostate-zones'), cases):.3f}, against" in chosen.training["thresholds"]


def test_a_model_of_several_networks_is_trained_tuned_and_replaced_as_one_folder(tmp_path, monkeypatch):
    def plan(setup):
        def spec():
            return TrainingSpec(
                torch.nn.Linear(2, 1), lambda _: (torch.ones(4, 2),), lambda out: out.square().mean(), 0.1
            )

        def tune(folder, progress):
            assert all((folder / name / "model.onnx").is_file() for name in names)
            return replace(ModelCard.read(folder), threshold=0.25)

        names = setup.without
        parts = {name: Plan(spec(), tissue_autoencoder.CARD, [], {0: "voxels"}) for name in names}
        return Plan(
            None, replace(tissue_autoencoder.CARD, weights="", ensemble=list(names)), [], parts=parts, tune=tune
        )

    monkeypatch.setattr(tissue_autoencoder, "plan", plan)
    monkeypatch.setattr("prostate_pancreas_ai.training.train.measure", lambda *_: {"summary": "Measured."})
    api.train("tissue-autoencoder", None, tmp_path / "model", steps=1, without=["a", "b"])
    card = api.train("tissue-autoencoder", None, tmp_path / "model", steps=1, without=["b", "c"], overwrite=True)
    assert card == ModelCard.read(tmp_path / "model") and card.threshold == 0.25 and card.ensemble == ["b", "c"]
    weights = [name for name in visible_files(tmp_path / "model") if name.endswith((".onnx", ".pt"))]
    assert weights == ["b/model.onnx", "c/model.onnx"]
