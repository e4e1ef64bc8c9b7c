import numpy as np
import pytest

import prostate_pancreas_ai as api
from Testing.helpers import save

torch = pytest.importorskip("torch")

from prostate_pancreas_ai.networks.unet3d import UNet3d  # noqa: E402
from prostate_pancreas_ai.training.losses import UNKNOWN  # noqa: E402
from prostate_pancreas_ai.training.recipes.spread import examples, sources  # noqa: E402
from prostate_pancreas_ai.training.recipes.spread.rounds import corrected_in_rounds  # noqa: E402


@pytest.mark.parametrize("seed", range(3))
def test_the_simulated_reader_tells_the_truth_about_a_draft_that_is_wrong(seed):
    torch.manual_seed(seed)
    depth, row, column = np.indices((24, 40, 48))
    ball = torch.from_numpy(np.hypot(2 * (depth - 12), np.hypot(row - 20, column - 24)) < 14).expand(4, -1, -1, -1)
    is_beyond = torch.from_numpy(depth < 2).expand(4, -1, -1, -1)
    inputs, labels, _ = corrected_in_rounds(UNet3d(4, 2, (8, 8, 8)), (ball.float() - 1, ball, is_beyond))
    _, draft, fixed, marks = inputs.unbind(1)
    assert (labels[:, :2] == UNKNOWN).all() and not fixed[:, :2].any()
    assert fixed.any() and torch.equal(fixed[fixed != 0] > 0, labels[fixed != 0] == 1)
    assert ((marks[marks != 0] > 0) == (labels[marks != 0] == 1)).float().mean() > 0.7
    assert ((draft > 0) != (labels == 1)).flatten(1).any(1).all()


def test_the_recipe_makes_a_model_that_refine_takes(data, tmp_path, monkeypatch):
    monkeypatch.setattr(examples, "_PATCH", (24, 32, 32))
    monkeypatch.setattr(sources, "_PATCHES", 1)
    folder = data / "prostate_t2"
    rows = [f"{case},{folder}/images/{case}.nii.gz,{folder}/masks/{case}.nii.gz" for case in ("Case00", "Case01")]
    (tmp_path / "cases.csv").write_text("\n".join(["case,image,mask", *rows]))
    card = api.train("spread", tmp_path / "cases.csv", tmp_path / "own", steps=2)
    block = np.pad(np.ones((8, 20, 20), np.uint8), 4)
    scan, mask = (save(values, tmp_path / f"{name}.nrrd") for name, values in (("a", 90 * block), ("b", block)))
    result = api.refine(scan, mask, slices=[7], model=tmp_path / "own")
    assert result.provenance["models"] == [{"name": "own", "sha256": card.sha256}]
    assert np.array_equal(result.segmentation.label_map()[7], block[7])
