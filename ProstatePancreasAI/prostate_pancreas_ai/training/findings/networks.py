"""Networks that score patches: a dense head on ViT or Swin, and the single-slice HBR-Net-18."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

from ...core.files import whole_file
from ...core.progress import silent
from ...models.hub import BACKBONES
from ...networks.backbones import Backbone, as_pictures
from ...pipelines.findings.patches import Settings, enhanced
from ...pipelines.findings.scorers import TUNED_WEIGHTS
from ..export import export_onnx
from ..loop import Batch, Lesson, fit
from ..prostate_hbr import patch_lesson
from .learning import INNER_FOLDS, FeatureStore, Fitted, calibrated, versions
from .samples import Sample, split_by_patient

_PATIENCE, _BACKBONE_RATE = 3, 0.03


class Head(nn.Module):
    def __init__(self, features: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("mean", torch.from_numpy(features.mean(0)))
        self.register_buffer("deviation", torch.from_numpy(features.std(0) + 1e-4))
        self.layers = nn.Sequential(
            nn.Dropout(0.5), nn.Linear(features.shape[1], 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.layers((features - self.mean) / self.deviation)[:, 0].float()


def _scores(network: nn.Module, values: np.ndarray) -> np.ndarray:
    """`values` is (samples, patches, ...)."""
    with torch.no_grad():
        inputs = torch.from_numpy(values).flatten(0, 1).to(next(network.parameters()).device)
        return (
            torch.cat([network.eval()(part) for part in inputs.split(64)]).view(len(values), -1).mean(1).cpu().numpy()
        )


def _apart(samples: list[Sample], seed: int) -> tuple[list[Sample], list[Sample], np.ndarray]:
    """A quarter of the patients stop the training and calibrate it."""
    torch.manual_seed(seed)
    folds = split_by_patient(samples, INNER_FOLDS, seed)
    training, validation = ([samples[at] for at in np.flatnonzero(side)] for side in (folds != 0, folds == 0))
    return training, validation, np.array([one.label for one in validation])


def _likelihood(scores: np.ndarray, labels: np.ndarray, prior_shift: float) -> float:
    """Minus the validation loss. Training sees more cancer than there is, which the shift undoes."""
    return -float(np.logaddexp(0, (scores + prior_shift) * (1 - 2 * labels)).mean())


class HeadLearner:
    """The head learns on frozen features; then `unfreeze` blocks join, last first, while validation loss falls."""

    def __init__(
        self, settings: Settings, store: FeatureStore, steps: int, unfreeze: int, copies: int, seed: int
    ) -> None:
        self._settings, self._store, self._steps, self._unfreeze, self._copies, self._seed = (
            settings,
            store,
            steps,
            unfreeze,
            copies,
            seed,
        )

    def fit(self, samples: list[Sample]) -> Fitted:
        training, validation, labels = _apart(samples, self._seed)
        values, wanted = self._store.for_training(training)
        shift = float(np.log(labels.mean() / (1 - labels.mean()) * (1 - wanted.mean()) / wanted.mean()))

        def batch(random: Generator) -> Batch:
            rows = random.integers(len(values), size=64)
            return torch.from_numpy(values[rows]), torch.from_numpy(wanted[rows]).float()

        def validate(network: nn.Module) -> float:
            return _likelihood(_scores(network, self._store.of(validation)), labels, shift)

        lesson = Lesson(
            Head(values), batch, functional.binary_cross_entropy_with_logits, 5e-4, validate, 0.0, _PATIENCE
        )
        head, curve = fit(lesson, self._steps, self._seed, None, "", silent)
        backbone, head = self._tune(head, training, validation, labels, shift) if self._unfreeze else (None, head)

        def features(some: list[Sample]) -> np.ndarray:
            return self._store.of(some) if backbone is None else self._features(backbone, some)

        def export(folder: Path) -> None:
            export_onnx(head, torch.from_numpy(values[:3]), {0: "patches"}, folder / "model.onnx", quantise=False)
            if backbone is not None:
                tuned = {id(weight) for block in backbone.blocks()[: self._unfreeze] for weight in block.parameters()}
                with whole_file(folder / TUNED_WEIGHTS) as draft:
                    save_file(
                        {name: weight.detach() for name, weight in backbone.named_parameters() if id(weight) in tuned},
                        draft,
                    )

        return calibrated(
            lambda some: _scores(head, features(some)),
            export,
            _scores(head, features(validation)),
            labels,
            {"stopped_at": curve[-1]["step"]},
        )

    def _features(self, backbone: Any, samples: list[Sample]) -> np.ndarray:
        patches = [enhanced(patch, self._settings.enhance) for one in samples for patch in one.patches]
        return backbone.features(patches).reshape(len(samples), len(samples[0].patches), -1)

    def _tune(
        self, head: nn.Module, training: list[Sample], validation: list[Sample], labels: np.ndarray, shift: float
    ) -> Any:
        every = [
            (patch, one.label) for sample in training for one in versions(sample, self._copies) for patch in one.patches
        ]
        network = nn.Sequential(Backbone(BACKBONES[self._settings.features].folder()), head)

        def batch(random: Generator) -> Batch:
            patches, wanted = zip(*(every[at] for at in random.integers(len(every), size=8)), strict=True)
            return as_pictures([enhanced(patch, self._settings.enhance) for patch in patches]), torch.tensor(
                wanted
            ).float()

        def validate(trained: Any) -> float:
            return _likelihood(_scores(trained[1], self._features(trained[0], validation)), labels, shift)

        best = validate(network)
        for depth in range(1, self._unfreeze + 1):
            trial = deepcopy(network)
            for part in (*trial[0].blocks()[:depth], trial[1]):
                part.requires_grad_(True)
            lesson = Lesson(trial, batch, functional.binary_cross_entropy_with_logits, 5e-4 * _BACKBONE_RATE, None, 0.0)
            trial = fit(lesson, max(self._steps // 4, 1), self._seed + depth, None, "", silent)[0]
            if (score := validate(trial)) <= best:
                break
            network, best = trial, score
        return network[0].cpu(), network[1].cpu()


class SingleSliceHbrLearner:
    """HBR-Net-18's second stage on one slice of T2, ADC and high b."""

    def __init__(self, store: FeatureStore, steps: int, seed: int) -> None:
        self._store, self._steps, self._seed = store, steps, seed

    def fit(self, samples: list[Sample]) -> Fitted:
        training, validation, labels = _apart(samples, self._seed)
        values, wanted = self._store.for_training(training)
        patches = values.reshape(-1, 1, 3, 11, 11)

        def draw(random: Generator) -> tuple[np.ndarray, np.ndarray]:
            rows = random.integers(len(values), size=32)
            return patches[rows], wanted[rows]

        lesson = patch_lesson(draw, patches)
        trained = fit(lesson, self._steps, self._seed, None, "", silent)[0]
        network = nn.Sequential(nn.Unflatten(1, patches.shape[1:]), trained)

        def export(folder: Path) -> None:
            export_onnx(network, torch.from_numpy(values[:3]), {0: "patches"}, folder / "model.onnx", quantise=True)

        def score(some: list[Sample]) -> np.ndarray:
            return _scores(network, self._store.of(some))

        return calibrated(score, export, score(validation), labels, {})
