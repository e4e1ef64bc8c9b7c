"""No GPU takes part: torch is made to list one that is not there, and onnxruntime one that fails."""

import numpy as np
import onnxruntime
import pytest
import torch

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point
from prostate_pancreas_ai.models import runner
from prostate_pancreas_ai.training import loop

FELL_BACK = "CPU, because the GPU failed"


@pytest.fixture
def listed_gpu(monkeypatch):
    from prostate_pancreas_ai.models.device import Placement

    monkeypatch.setattr(loop, "torch_placement", lambda: Placement(lambda: "cuda:99"))


def line():
    def batch(random):
        inputs = torch.from_numpy(random.standard_normal((8, 2), np.float32))
        return inputs, inputs.sum(1, keepdim=True)

    torch.manual_seed(0)
    return loop.TrainingSpec(
        torch.nn.Linear(2, 1), batch, lambda answer, wanted: (answer.float() - wanted).square().mean(), 0.1
    )


def test_r2_training_goes_on_from_its_checkpoint_when_the_gpu_runs_out_of_memory(listed_gpu, tmp_path, monkeypatch):
    real, done = loop._fit_on, []

    def until_full(fraction, _):
        if fraction > 0.5:
            raise torch.OutOfMemoryError

    def borrowed(device, name, *rest):
        return real("cpu", name, *rest[:-1], rest[-1] if device == "cpu" else until_full)

    with api.on_device("cpu"):
        unbroken = loop.fit(line(), 40, 0, None, "", lambda *_: None)[0]
    monkeypatch.setattr(loop, "_fit_on", borrowed)
    network, curve = loop.fit(line(), 40, 0, tmp_path / "checkpoint.pt", "", lambda fraction, _: done.append(fraction))
    assert (curve[0]["device"], curve[-1]["device"]) == ("GPU", FELL_BACK) and done[0] > 0.5
    assert torch.equal(network.weight, unbroken.weight)


def test_r2_assist_finishes_on_the_cpu_and_says_so(sam, phantom, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    centre = phantom[0].grid.positions(np.argwhere(phantom[1].label_map() == 2).mean(0).round())
    with api.on_device("gpu"):
        summary = api.assist(phantom[0], Markups(points=(Point("1", centre),)), model=sam).summary()
    assert summary["device"] == FELL_BACK and summary["volume_ml"] > 0


def test_cudas_libraries_from_pip_are_loaded_before_a_session_asks_for_them(phantom, monkeypatch):
    loaded = []
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: loaded.append(True))
    runner._cached.cache_clear()
    assert api.segment("prostate", phantom[0]).provenance["device"] == FELL_BACK and loaded
    runner._cached.cache_clear()


def test_the_chosen_device_is_obeyed_in_a_batch_too(ppai, t2_path, tmp_path, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    assert ppai("segment", "prostate", t2_path, "-o", tmp_path / "a.nrrd", "--device", "cpu").device == "CPU"
    (tmp_path / "a.csv").write_text(f"image\n{t2_path}")
    ppai("batch", "segment", tmp_path / "a.csv", "-o", tmp_path / "out", "--jobs", 2, "--device", "gpu")
    assert "CPU, because no GPU was found" in next(tmp_path.glob("out/records/*.json")).read_text()
    monkeypatch.setenv("PPAI_DEVICE", "tpu")
    assert "no device 'tpu'" in ppai("models", code=2).error
