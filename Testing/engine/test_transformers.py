"""ViT and Swin: small inputs, adapters, and the form that scores whole slices."""

from dataclasses import replace
from itertools import count

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from safetensors.numpy import load_file

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.study import read_study
from prostate_pancreas_ai.models.hub import BACKBONES
from prostate_pancreas_ai.networks.backbones import Backbone, as_pictures
from prostate_pancreas_ai.pipelines.findings.patches import Patch
from prostate_pancreas_ai.pipelines.findings.scorers import feature_table
from prostate_pancreas_ai.training.recipes.findings.learning import augmented
from prostate_pancreas_ai.training.recipes.findings.patch_classifiers import PatchRun
from prostate_pancreas_ai.training.recipes.findings.samples import read_samples


@pytest.fixture(scope="module")
def findings(data):
    return read_samples(data / "prostate_findings/findings.csv")


@pytest.mark.parametrize(("name", "pixels"), [("vit", 48), ("swin", 224)])
def test_the_features_are_those_of_transformers_own_forward_pass(findings, name, pixels):
    folder, patches = BACKBONES[name].folder(download=True), findings[0].patches
    ours, theirs = Backbone(folder, pixels), transformers.AutoModel.from_pretrained(folder).eval()
    with torch.no_grad():
        answer = theirs((as_pictures(patches, pixels) - ours.mean) / ours.deviation, interpolate_pos_encoding=True)
    wanted = answer.last_hidden_state[0, 0] if name == "vit" else answer.pooler_output[0]
    assert np.corrcoef(ours.features(patches)[0], wanted)[0, 1] > 0.995


def test_only_the_transformers_copies_are_flipped_vertically():
    ramp = Patch((np.linspace(0, 1, 8)[:, None].repeat(8, 1),))

    def upside_down(**options):
        pictures = (augmented(ramp, seed, **options).pictures[0] for seed in range(20))
        return sum(one[0].mean() > one[-1].mean() for one in pictures)

    assert upside_down() == 0 and 4 < upside_down(vertical_flips=True) < 16


def test_unfreezing_saves_small_adapters_and_the_saved_model_scores_the_same(findings, tmp_path, monkeypatch):
    losses = count(step=-1)
    monkeypatch.setattr("prostate_pancreas_ai.training.recipes.findings.transformers.log_loss", lambda *_: next(losses))
    monkeypatch.setattr("prostate_pancreas_ai.training.recipes.findings.transformers._HEAD_ROUNDS", 1)
    by_patient = {one.patient: one for one in findings}.values()
    samples = [one for label in (0, 1) for one in [one for one in by_patient if one.label == label][:4]]
    run = PatchRun("findings-swin", 8, 0, without=("augmentation",), unfreeze=1)
    fitted = run.learner(run.settings("finding")).fit(samples)
    fitted.export(tmp_path)
    adapters, settings = tmp_path / "backbone.safetensors", replace(run.settings("finding"), **fitted.settings)
    assert fitted.choices["unfrozen_blocks"] == 1 and sum(one.size for one in load_file(adapters).values()) < 100_000
    tuned, frozen = (feature_table(samples[0].patches, settings, path)[0] for path in (adapters, None))
    score = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"input": tuned})[0]
    assert not np.array_equal(tuned, frozen) and score == pytest.approx(fitted.score(samples[:1]), abs=0.01)


def test_a_model_of_whole_slices_learns_simulated_cancers_and_scores_a_patient(ppai, study, tmp_path):
    exam, near = read_study(study), np.s_[6:12, 120:270, 120:280]
    gland = api.segment("prostate", exam.t2).segmentation.label_map()
    write_image_file(exam.t2.cropped(near), tmp_path / "t2.nrrd")
    write_image_file(exam.t2.with_array(gland).cropped(near), tmp_path / "mask.nrrd")
    positions = exam.adc.grid.positions(np.moveaxis(np.indices(exam.adc.array.shape), 0, -1))
    lines = ["case,t2,adc,high_b,mask,cancer"]
    for case in range(12):
        random = np.random.default_rng(case)
        lesion = case % 2 * (np.linalg.norm(positions - random.normal([30, 20, -36], 1), axis=-1) < 10)
        for name, change in (("adc", -0.5), ("high_b", 2.0)):
            scan = getattr(exam, name)
            values = scan.array * random.uniform(0.95, 1.05, lesion.shape) * (1 + change * lesion)
            write_image_file(scan.with_array(values), tmp_path / f"{case}{name}.nrrd")
        lines.append(f"{case},t2.nrrd,{case}adc.nrrd,{case}high_b.nrrd,mask.nrrd,{case % 2}")
    (tmp_path / "a.csv").write_text("\n".join(lines[:-2]) + "\n")
    options = "--pixels", 56, "--unfreeze", 0, "--steps", 5, "--without", "augmentation"
    card = ppai("train", "slices-swin", "--data", tmp_path / "a.csv", "-o", tmp_path / "model", *options)
    assert card.results["auc"] > 0.9 and card.preprocessing["level"] == "slice"

    def score(case):
        files = {name: tmp_path / f"{case}{name}.nrrd" for name in ("adc", "high_b")}
        files |= {name: tmp_path / f"{name}.nrrd" for name in ("t2", "mask")}
        return api.classify_prostate(**files, model=tmp_path / "model").details["patient_score"]

    assert score(10) < 0.5 < score(11)
