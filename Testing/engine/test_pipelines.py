"""Predictions, the registry, and pipelines made of pipelines."""

import json
import re
import shutil
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.volume import Grid, to_axial
from prostate_pancreas_ai.models.card import ModelCard
from prostate_pancreas_ai.models.runner import load_model
from prostate_pancreas_ai.pipelines.base import Request
from prostate_pancreas_ai.pipelines.prediction import Prediction
from prostate_pancreas_ai.pipelines.registry import PIPELINES, extra_for, open_pipeline, pipeline_class, pipeline_on
from Testing.helpers import ROOT, box
from Testing.tiny_onnx import write_linear_network

GRID = Grid((9, 9, 9), np.eye(4))
RELEASED = (
    "locate-then-refine whole-volume slice-search inside-box sliding-window nnunet patch-features hbr-patches "
    "meita-windows hadamard-field tissue-signals"
)
RAMP = api.Volume(np.tile(np.arange(40, dtype=np.float32), (12, 20, 1)) + 100, np.diag([1, 1, 3.0, 1]))
boxes = st.tuples(*[st.tuples(st.integers(0, 4), st.integers(5, 9)).map(lambda ends: slice(*ends))] * 3)


def write_card(folder, **entries):
    steps = {"axes": "SPL", "spacing_mm": [None] * 3, "intensity": [], "window": [12, 20, 40], "min_ml": 0}
    card = {"format_version": 1, "organ": "prostate", "labels": ["background", "prostate"], "preprocessing": steps}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.json").write_text(json.dumps(card | entries))
    return folder


def step_model(folder, level, **entries):
    """The gland is whatever is brighter than `level`."""
    write_card(folder, **entries)
    return write_linear_network(folder / "net.onnx", [0, 10], [0, -10 * level])


def marked_columns(folder, **options):
    return np.flatnonzero(api.segment("prostate", RAMP, model=folder, **options).segmentation.label_map().any((0, 1)))


@given(st.lists(boxes, min_size=1, max_size=4))
def test_the_mean_of_predictions_is_the_mean_of_their_whole_volumes(places):
    volumes, predictions = np.zeros((len(places), *GRID.shape), np.float32), []
    for index, place in enumerate(places):
        volumes[index][place] = np.random.default_rng(index).random(GRID.region(place).shape)
        predictions.append(Prediction(GRID, place, {"gland": volumes[index][place]}, confidence=index))
    mean = Prediction.mean(predictions)
    assert np.allclose(mean.foreground, volumes.mean(0)[mean.box]) and mean.confidence == (len(places) - 1) / 2
    assert mean.foreground.sum() == pytest.approx(volumes.mean(0).sum(), rel=1e-4)


def test_uncertainty_runs_from_sure_to_a_toss_up():
    shares = np.float32([[[0, 1, 0.5, 0.11]]])
    uncertainty = Prediction(GRID, np.s_[0:1, 0:1, 0:4], {"gland": shares}).uncertainty()
    assert uncertainty.array.ravel() == pytest.approx([0, 0, 1, 0.5], abs=1e-3)


def test_every_released_pipeline_is_found_and_only_the_registry_compares_their_names():
    card = load_model("prostate-zones").card
    assert len({pipeline_class(replace(card, pipeline=name)) for name in RELEASED.split()}) == 11
    with pytest.raises(api.InputError, match="Update"):
        pipeline_class(replace(card, pipeline="from-the-future"))
    branch = re.compile(rf"pipeline (==|!=|in|not in) [(\[{{]?\"({'|'.join(PIPELINES)})\"")
    assert [path.name for path in (ROOT / "ProstatePancreasAI").rglob("*.py") if branch.search(path.read_text())] == []


def test_each_model_states_the_packages_that_it_needs():
    names = ("prostate-zones", "prostate-findings", "monai-pancreas", "findings-ensemble", "all")
    assert [extra_for(name) for name in names] == ["", "", "torch", "torch", "torch"]


def test_released_cards_three_ways_of_naming_other_models_become_one(tmp_path):
    chained = ModelCard.read(write_card(tmp_path / "a", preceded_by="first", followed_by="last"))
    averaged = ModelCard.read(write_card(tmp_path / "b", preprocessing={"members": ["one", "two"]}))
    assert (chained.cascade, averaged.ensemble, averaged.preprocessing) == (["first", ".", "last"], ["one", "two"], {})
    chained.write(tmp_path / "a")
    assert ModelCard.read(tmp_path / "a") == chained


def test_an_ensemble_averages_its_members_and_decides_with_its_own_threshold(tmp_path):
    folder = write_card(tmp_path / "vote", ensemble=["low", "middle", "high"], weights="")
    for name, level in (("low", 109.5), ("middle", 119.5), ("high", 129.5)):
        step_model(folder / name, level)
    assert [marked_columns(folder, threshold=share)[0] for share in (0.2, 0.5, 0.9)] == [10, 20, 30]
    step_model(folder / "high", 500)
    result = api.segment("prostate", RAMP, model=folder)
    assert "1 of the 3 models found nothing" in result.notes[0]
    assert [model["name"] for model in result.provenance["models"]] == ["vote", "low", "middle", "high"]
    step_model(folder / "middle", 500)
    with pytest.raises(api.NoConfidentResult):
        marked_columns(folder)


def test_a_stage_looks_only_around_what_the_stage_before_found(tmp_path):
    folder = step_model(tmp_path / "fine", 100.5)
    assert marked_columns(folder)[0] == 1
    step_model(write_card(folder, cascade=["rough", "."]) / "rough", 134.5)
    assert marked_columns(folder)[0] == 35 - 20


def test_a_card_that_holds_itself_is_refused(tmp_path):
    folder = write_card(tmp_path / "loop", ensemble=["loop"])
    with pytest.raises(api.InputError, match="lists itself"):
        open_pipeline(folder)


def test_a_network_in_memory_runs_the_users_pipeline_and_the_result_keeps_its_probabilities(phantom, tmp_path):
    folder = write_card(tmp_path / "alone", **asdict(replace(load_model("prostate-zones").card, ensemble=[])))
    shutil.copy(ROOT / "models/prostate-zones/model.onnx", folder)
    result = api.segment("prostate", phantom[0], model=folder)
    pipeline = pipeline_on(load_model(folder))
    direct = pipeline.run(Request([to_axial(phantom[0])]))
    assert np.array_equal(direct.label_map(pipeline.structures), result.prediction.label_map(pipeline.structures))
    assert result.prediction.mask().count == result.segmentation.mask().count
    assert result.prediction.foreground[result.prediction.whole].min() > pipeline.card.threshold


def test_the_tumor_step_runs_on_a_users_own_mask_and_keeps_it(ct_slab):
    organ = box((1, 5), (225, 260), (280, 330), shape=ct_slab.array.shape)
    mask = api.segment("pancreas", ct_slab).segmentation.from_label_map(organ, ct_slab.grid, ["pancreas"])
    result = api.segment("pancreas", ct_slab, mask=mask)
    labels = result.segmentation.label_map()
    assert labels[organ > 0].all() and not (labels[organ == 0] == 1).any() and result.confidence is None
    with pytest.raises(api.InputError, match="no step that looks for a tumor"):
        api.segment("prostate", RAMP, mask=mask)


def test_weights_that_were_named_are_never_swapped_for_others(tmp_path):
    folder = step_model(tmp_path / "two", 119.5, weights="net.onnx")
    shutil.copy(folder / "net.onnx", folder / "newer.onnx")
    assert marked_columns(folder / "net.onnx")[0] == 20
    with pytest.raises(api.InputError, match=r"runs net\.onnx, and not newer\.onnx"):
        marked_columns(folder / "newer.onnx")


def test_long_label_names_are_understood_and_those_left_out_are_named(tmp_path):
    labels = ["background", "Peripheral zone of prostate", "Neurovascular thing"]
    write_card(tmp_path / "long", labels=labels)
    folder = write_linear_network(tmp_path / "long/net.onnx", range(3), [0, -110, -240])
    result = api.segment("prostate", RAMP, model=folder)
    assert result.volumes_ml["peripheral_zone"] > 0 and "left out: Neurovascular thing." in result.notes[0]
