"""Our weightless graphs, filled from the publisher's file, against transformers on torch."""

import numpy as np
import pytest
from safetensors.numpy import save_file

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point, Roi
from prostate_pancreas_ai.models.sam import GRAPHS, Sam
from prostate_pancreas_ai.networks.sam import graph_files
from prostate_pancreas_ai.tasks.assist import AssistSession
from Testing.helpers import dice
from Testing.torch_sam import TorchSam


@pytest.fixture(scope="module")
def reference(sam):
    return TorchSam(sam)


def test_the_shipped_graphs_are_what_the_command_writes_and_hold_no_weights(sam):
    shipped = {path.name: path.read_bytes() for path in GRAPHS.iterdir()}
    assert shipped == graph_files(sam / "model.safetensors") and sum(map(len, shipped.values())) < 200_000


@pytest.mark.parametrize(("name", "centre"), [("ct", (22, 222, 242)), ("t2", None)])
def test_masks_match_those_of_torch_for_every_kind_of_prompt(data, t2_path, reference, name, centre):
    scan = api.read_volume(t2_path if name == "t2" else data / "abdomen_ct/cb001_dicom")
    middle = np.array(centre or np.array(scan.grid.shape) // 2)
    axes = scan.grid.affine[:3, :3] / scan.grid.spacing[::-1]

    def box(slices):
        return (Roi(scan.grid.positions(middle), axes, np.array([44, 40, slices * scan.grid.spacing[0]])),)

    inner, outer = (
        Point("", scan.grid.positions(middle + step), include) for step, include in ((0, True), ([0, 12, 14], False))
    )
    ours, theirs = AssistSession(scan), AssistSession(scan)
    theirs.drawer.sam = reference
    lone, flat = Markups(points=(inner,)), Markups(box(0.1))
    on_ct = [lone, Markups(points=(inner, outer)), flat]
    for markups in on_ct if name == "ct" else [Markups(flat.boxes, (inner, outer)), Markups(box(2.9))]:
        masks = [one.segment(markups, organ_models=False).segmentation.label_map() > 0 for one in (ours, theirs)]
        assert masks[1].sum() > 50 and dice(*masks) >= 0.99


def test_logits_match_those_of_torch_even_where_the_model_is_unsure(sam, reference):
    random = np.random.default_rng(0)
    picture, ours = random.random((512, 512), np.float32), Sam(sam)
    embeddings = ours.embed(picture), reference.embed(picture)
    for clicks in range(6):
        box = np.sort(random.uniform(0, 511, (2, 2)), 0) if clicks % 2 == 0 else None
        prior = random.normal(0, 4, (128, 128)) if clicks > 2 else None
        prompt = box, random.uniform(0, 511, (clicks, 2)), [at % 2 == 0 for at in range(clicks)], prior
        assert np.abs(ours.decode(embeddings[0], *prompt) - reference.decode(embeddings[1], *prompt)).max() < 0.01


def test_another_model_and_a_cut_file_are_refused_with_their_cause(sam, tmp_path):
    save_file({"no_memory_embedding": np.zeros((1, 1, 256), np.float32)}, tmp_path / "model.safetensors")
    with pytest.raises(api.InputError, match="holds another model"):
        Sam(tmp_path)
    with (sam / "model.safetensors").open("rb") as whole:
        (tmp_path / "model.safetensors").write_bytes(whole.read(1_000_000))
    with pytest.raises(api.InputError, match="Copy it again"):
        Sam(tmp_path)
