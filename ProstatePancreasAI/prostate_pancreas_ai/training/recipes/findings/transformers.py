"""A dense head on ViT or Swin, whose blocks are unfrozen one by one while the validation loss falls."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import save_file
from sklearn.metrics import log_loss
from torch import Tensor, nn
from torch.nn import functional

from ....core.files import whole_file
from ....core.progress import silent
from ....models.hub import BACKBONES
from ....networks.backbones import Adapters, Backbone
from ....networks.devices import fast_precision
from ....pipelines.findings.patches import Settings
from ....pipelines.findings.scorers import TUNED_WEIGHTS
from ...export import export_onnx
from ...loop import Batch, TrainingSpec, fit
from .learning import INNER_FOLDS, Fitted, calibrated
from .samples import Sample, split_by_patient, split_off
from .tokens import Picture, TokenStore, for_training

_FIELDS = (1.0, 0.5)
"""A finding is seen whole or by its central half, as the inner folds prefer."""
_HEAD_ROUNDS = 10
_PATIENCE = 2
_HEAD_BATCH = 128
_BATCH = 24
_HEAD_RATE = 5e-4
_ADAPTER_RATE = 5e-4


def _in_batches(pictures: list[Picture]) -> list[list[Picture]]:
    return [pictures[start : start + _BATCH] for start in range(0, len(pictures), _BATCH)]


class Head(nn.Module):
    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", features.mean(0))
        self.register_buffer("deviation", features.std(0) + 1e-4)
        last = nn.Linear(32, 1)
        # With few patients, training would end before it had worn off a random start.
        nn.init.zeros_(last.weight)
        self.layers = nn.Sequential(nn.Dropout(0.5), nn.Linear(features.shape[1], 32), nn.GELU(), last)

    def forward(self, features: Tensor) -> Tensor:
        return self.layers((features - self.mean) / self.deviation)[:, 0].float()


class _Classifier(nn.Module):
    """Only what is trained. The backbone stays in the store, so that no step copies or averages its weights."""

    def __init__(self, store: TokenStore, head: Head) -> None:
        super().__init__()
        self.store = store
        self.head = head
        self.adapters = Adapters()
        self.depth = 0

    def features(self, tokens: Tensor) -> Tensor:
        if not self.depth:
            return tokens
        return self.store.backbone.to(tokens.device)(tokens.float(), self.depth, self.adapters)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.features(tokens))

    def scores(self, samples: Sequence[Sample]) -> np.ndarray:
        def work(device: str) -> Tensor:
            self.to(device).eval()
            scores = []
            for some in _in_batches([(patch, None) for sample in samples for patch in sample.patches]):
                tokens = torch.stack(self.store.tokens(some, self.depth, device)).to(device)
                with fast_precision(device):
                    features = self.features(tokens.flatten(0, 1))
                scores.append(self.head(features.unflatten(0, tokens.shape[:2]).mean(1)))
            return torch.cat(scores).cpu()

        with torch.no_grad():
            scores = self.store.backbone.placement.run(work).split([len(sample.patches) for sample in samples])
        self.cpu()
        return np.array([self.store.settings.pooled(own.numpy()) for own in scores])


@dataclass(frozen=True)
class _Trial:
    """A schedule, as far as it has run in the inner folds."""

    store: TokenStore
    depths: tuple[int, ...]
    """For each round, how many blocks learn with the head."""
    networks: list[_Classifier]
    held_out: np.ndarray
    loss: float


class TransformerLearner:
    """Inner folds run each round side by side and say when to stop. That schedule is then run on all their patients."""

    def __init__(self, settings: Settings, steps: int, unfreeze: int, copies: int, seed: int) -> None:
        self._steps = steps
        self._unfreeze = unfreeze
        self._copies = copies
        self._seed = seed
        backbone = Backbone(BACKBONES[settings.features].folder(download=True), settings.pixels)
        fields = _FIELDS if settings.level == "finding" else _FIELDS[:1]
        self._stores = [TokenStore(backbone, replace(settings, field=field), unfreeze) for field in fields]

    def _pictures(self, samples: Sequence[Sample]) -> tuple[list[Picture], Tensor]:
        """A slice has its patient's label."""
        pairs = [(picture, sample.label) for sample in samples for picture in for_training(sample, self._copies)]
        return [picture for picture, _ in pairs], torch.tensor([label for _, label in pairs]).float()

    def _untrained(self, store: TokenStore, samples: Sequence[Sample]) -> _Classifier:
        torch.manual_seed(self._seed)
        runs = _in_batches(self._pictures(samples)[0])
        return _Classifier(store, Head(torch.cat([placed for some in runs for placed in store.placed(some, 0)])))

    def _round(self, earlier: _Classifier, samples: Sequence[Sample], depths: Sequence[int]) -> _Classifier:
        """The last round of `depths`."""
        network = deepcopy(earlier)
        depth = depths[-1]
        seed = self._seed + len(depths)
        torch.manual_seed(seed)
        network.depth = depth
        network.adapters.extend_to(network.store.backbone.blocks[:depth])
        pictures, labels = self._pictures(samples)

        def batch(random: Generator) -> Batch:
            rows = random.integers(len(pictures), size=_BATCH if depth else _HEAD_BATCH)
            tokens = network.store.placed([pictures[row] for row in rows], depth)
            return torch.stack([own[random.integers(len(own))] for own in tokens]), labels[rows]

        loss = functional.binary_cross_entropy_with_logits
        rate = _ADAPTER_RATE if depth else _HEAD_RATE
        spec = TrainingSpec(network, batch, loss, rate, weight_decay=0.0)
        trained, _ = fit(spec, self._steps, seed, None, "", silent)
        assert isinstance(trained, _Classifier)
        return trained

    def _rounds(self, trial: _Trial, depths: Sequence[int], samples: list[Sample]) -> Iterator[_Trial]:
        folds = split_by_patient(samples, INNER_FOLDS, self._seed)
        labels = [sample.label for sample in samples]
        for depth in depths:
            schedule = (*trial.depths, depth)
            networks = []
            held_out = np.zeros(len(samples))
            for fold in range(INNER_FOLDS):
                inside, apart = split_off(samples, folds == fold)
                earlier = trial.networks[fold] if trial.networks else self._untrained(trial.store, inside)
                networks.append(self._round(earlier, inside, schedule))
                held_out[folds == fold] = networks[-1].scores(apart)
            # The loss is that of the calibrated scores, which is what users get.
            probabilities = calibrated(None, None, held_out, np.array(labels), {}).calibrate(held_out)
            trial = _Trial(trial.store, schedule, networks, held_out, log_loss(labels, probabilities))
            yield trial

    def _stopped_early(self, best: _Trial, depths: Sequence[int], samples: list[Sample]) -> _Trial:
        for trial in self._rounds(best, depths, samples):
            best = trial if trial.loss < best.loss else best
            if len(trial.depths) - len(best.depths) >= _PATIENCE:
                break
        return best

    def fit(self, samples: list[Sample]) -> Fitted:
        starts = [_Trial(store, (), [], np.zeros(0), np.inf) for store in self._stores]
        heads = [self._stopped_early(start, [0] * _HEAD_ROUNDS, samples) for start in starts]
        frozen = min(heads, key=lambda trial: trial.loss)
        best = self._stopped_early(frozen, range(1, self._unfreeze + 1), samples)
        network = self._untrained(best.store, samples)
        for done in range(len(best.depths)):
            network = self._round(network, samples, best.depths[: done + 1])

        def export(folder: Path) -> None:
            example = torch.cat(best.store.placed(self._pictures(samples)[0][:3], 0))
            export_onnx(network.head, example, {0: "patches"}, folder / "model.onnx", quantise=False)
            if network.depth:
                with whole_file(folder / TUNED_WEIGHTS) as draft:
                    save_file(network.adapters.state_dict(prefix="adapters."), draft)

        choices = {
            "head_rounds": len(frozen.depths),
            "unfrozen_blocks": network.depth,
            "validation_loss": {"frozen": frozen.loss, "chosen": best.loss},
        }
        labels = np.array([sample.label for sample in samples])
        fitted = calibrated(network.scores, export, best.held_out, labels, choices)
        return replace(fitted, settings={"field": best.store.settings.field})
