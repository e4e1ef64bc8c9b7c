"""The single-slice HBR-Net-18, as a classifier of patches."""

from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from ....core.progress import silent
from ....networks.hbr import PUBLISHED_WIDTH
from ...export import export_onnx
from ...loop import fit
from ..hybrid.hbr import patch_training_spec
from .learning import INNER_FOLDS, FeatureStore, Fitted, calibrated
from .samples import Sample, split_by_patient, split_off


def _scores(network: nn.Module, values: np.ndarray) -> np.ndarray:
    """`values` is (samples, patches, ...)."""
    with torch.no_grad():
        inputs = torch.from_numpy(values).flatten(0, 1).to(next(network.parameters()).device)
        return (
            torch.cat([network.eval()(part) for part in inputs.split(64)]).view(len(values), -1).mean(1).cpu().numpy()
        )


def _apart(samples: list[Sample], seed: int) -> tuple[list[Sample], list[Sample], np.ndarray]:
    """A quarter of the patients calibrate the network."""
    torch.manual_seed(seed)
    folds = split_by_patient(samples, INNER_FOLDS, seed)
    training, validation = split_off(samples, folds == 0)
    return training, validation, np.array([sample.label for sample in validation])


class SingleSliceHbrLearner:
    """HBR-Net-18's second stage on one slice of T2, ADC and high b."""

    def __init__(self, store: FeatureStore, steps: int, seed: int) -> None:
        self._store = store
        self._steps = steps
        self._seed = seed

    def fit(self, samples: list[Sample]) -> Fitted:
        training, validation, labels = _apart(samples, self._seed)
        values, wanted = self._store.for_training(training)
        patches = values.reshape(-1, 1, 3, 11, 11)

        def draw(random: Generator) -> tuple[np.ndarray, np.ndarray]:
            rows = random.integers(len(values), size=32)
            return patches[rows], wanted[rows]

        spec = patch_training_spec(draw, patches, PUBLISHED_WIDTH)
        trained = fit(spec, self._steps, self._seed, None, "", silent)[0]
        network = nn.Sequential(nn.Unflatten(1, patches.shape[1:]), trained)

        def export(folder: Path) -> None:
            export_onnx(network, torch.from_numpy(values[:3]), {0: "patches"}, folder / "model.onnx", quantise=True)

        def score(some: list[Sample]) -> np.ndarray:
            return _scores(network, self._store.of(some))

        return calibrated(score, export, score(validation), labels, {})
