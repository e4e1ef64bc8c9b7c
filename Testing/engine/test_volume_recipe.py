"""The 3D recipe, which knows no organ."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.nn import functional

from prostate_pancreas_ai.core.progress import silent
from prostate_pancreas_ai.models.card import ModelCard
from prostate_pancreas_ai.pipelines import volumes
from prostate_pancreas_ai.training.loop import fit
from prostate_pancreas_ai.training.losses import UNKNOWN
from prostate_pancreas_ai.training.plan import TorchModel
from prostate_pancreas_ai.training.volumes import patches
from prostate_pancreas_ai.training.volumes.filters import blurred
from prostate_pancreas_ai.training.volumes.loss import partial_label_loss
from prostate_pancreas_ai.training.volumes.patches import Deformation, PatchGrid
from prostate_pancreas_ai.training.volumes.recipe import Batches, training_spec
from prostate_pancreas_ai.training.volumes.samples import LabelledVolume, Scans
from Testing.helpers import dice

CARD = ModelCard("", "", "segmentation", "", "", [], ["background", "bright", "dark"], {}, 0.5)
GRID = PatchGrid((24, 16, 16), (2, 2, 2))


@pytest.mark.parametrize("seed", range(4))
def test_a_patch_holds_what_scipy_finds_at_its_places(seed):
    random = np.random.default_rng(seed)
    image = random.normal(size=random.integers(5, 20, 3))
    control = np.array(image.shape) / 2 + patches.random_offsets(
        random, PatchGrid((6, 9, 12), (2, 1, 1)), Deformation()
    )
    indices = patches.interpolated(control, (6, 9, 12))
    wanted = [ndimage.zoom(axis, np.divide((6, 9, 12), axis.shape), order=1) for axis in np.moveaxis(control, -1, 0)]
    assert indices.numpy() == pytest.approx(np.array(wanted), abs=1e-4)
    linear, nearest = (ndimage.map_coordinates(image, indices, order=order, mode="nearest") for order in (1, 0))
    assert patches.linear(image[None], indices)[0].numpy() == pytest.approx(linear, abs=1e-4)
    assert np.array_equal(patches.nearest(image, indices), nearest)


def test_the_blur_is_scipys_away_from_the_border():
    image = np.random.default_rng(0).normal(size=(20, 24, 28)).astype(np.float32)
    inner = np.s_[6:-6, 6:-6, 6:-6]
    wanted = ndimage.gaussian_filter(image, (0.6, 0, 1.4))
    assert blurred(torch.from_numpy(image), (0.6, 0, 1.4)).numpy()[inner] == pytest.approx(wanted[inner], abs=1e-3)


def as_packed(logits):
    """From (batch, classes, depth, height, width) to what the network gives."""
    corners = [logits[:, :, depth::2, row::2, column::2] for depth, row, column in np.ndindex(2, 2, 2)]
    return np.stack(corners, 1).reshape(len(logits), 2, 2, 2, *corners[0].shape[1:])


def packed(labels):
    """Logits that are sure of these labels."""
    return torch.from_numpy(as_packed(30.0 * functional.one_hot(labels, 3).movedim(-1, 1).numpy()))


def test_what_a_mask_leaves_out_is_unknown_and_not_background():
    truth = torch.zeros(1, 4, 4, 4, dtype=torch.long)
    truth[:, :2, :2], truth[:, 2:, 2:] = 1, 2
    without_second = truth * (truth == 1)
    without_first_slices = truth.clone()
    without_first_slices[:, :2] = UNKNOWN

    def loss(answer, labels, outlined):
        return partial_label_loss(packed(answer), labels, torch.tensor([outlined])).item()

    assert loss(truth, truth, [True] * 3) < 1e-3
    assert loss(truth, without_second, [True, True, False]) < 1e-3
    assert loss(truth, without_second, [True] * 3) > 1
    assert loss(0 * truth, without_second, [True, True, False]) > 1
    assert loss(truth * (truth == 2), without_first_slices, [True] * 3) < 1e-3


def two_balls(seed, outlined=(True, True, True)):
    random = np.random.default_rng(seed)
    labels = np.zeros((24, 24, 24), np.uint8)
    for value, column in enumerate(random.permutation([6, 17]), 1):
        centre = [*random.uniform(8, 16, 2), column]
        labels[np.linalg.norm(np.indices(labels.shape).T - centre, axis=-1).T < 5] = value
    image = np.array([0, 1, -1])[labels] + random.normal(0, 0.2, labels.shape)
    labels *= np.array(outlined)[labels]
    return LabelledVolume(str(seed), image[None].astype(np.float32), labels, np.full(3, 2.0), np.array(outlined))


def small_spec():
    torch.manual_seed(0)
    scans = [two_balls(seed, (True, seed % 2 == 0, seed % 2 == 1)) for seed in range(6)]
    return training_spec(
        Batches([(Scans(scans, Deformation(bend_mm=1)), 1)], [(GRID, 1)], np.asarray), 1, 3, (16, 16, 16)
    )


def test_two_structures_are_learned_from_scans_that_each_outline_only_one():
    network, _ = fit(small_spec(), 300, 0, None, "", silent)
    unseen = two_balls(99)
    (probabilities,) = volumes.slab_probabilities(TorchModel(network, CARD), unseen.image, CARD.labels)
    scores = [dice(probabilities.argmax(0) == value, unseen.labels == value) for value in (1, 2)]
    assert min(scores) > 0.8, scores


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    def interrupt(fraction, message):
        if message.startswith("Step 3"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(small_spec(), 6, 0, tmp_path / "checkpoint.pt", "", interrupt)
    resumed, unbroken = (fit(small_spec(), 6, 0, path, "", silent)[0] for path in (tmp_path / "checkpoint.pt", None))
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict())
    assert not torch.equal(resumed.middle[0][0].weight, small_spec().network.middle[0][0].weight)


@pytest.mark.parametrize("slices", [1, 47, 131])
def test_slabs_join_into_the_answer_for_the_whole_volume(slices, monkeypatch):
    class Smoothing:
        card = CARD

        def run(self, image):
            assert all(size % 8 == 0 for size in image.shape[2:])
            smooth = ndimage.uniform_filter1d(image, 9, axis=2, mode="nearest")
            return [as_packed(np.concatenate([0 * smooth, smooth], 1))]

    monkeypatch.setattr(volumes, "_VOXELS_PER_RUN", 1)
    image = np.random.default_rng(slices).normal(size=(1, slices, 13, 18)).astype(np.float32)
    wanted = 1 / (1 + np.exp(-ndimage.uniform_filter1d(image[0], 9, axis=0, mode="nearest")))
    assert volumes.probability_of("bright", Smoothing(), image) == pytest.approx(wanted, abs=1e-5)
