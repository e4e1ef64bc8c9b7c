"""MEITA's dense head, fitted anew on the features that its selection keeps."""

import warnings
from collections.abc import Collection
from dataclasses import asdict, replace

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier

from ....models.card import ModelCard
from ....networks.meita import FEATURES, HIDDEN, Meita
from .feature_selection import FeatureStatistics, Thresholds
from .labelled_windows import Windows

_EPOCHS = 12


def _pooled(network: Meita, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """Each window's features, and their maps."""
    parts = [network.tokens(chunk) for chunk in torch.from_numpy(windows.pixels).split(256)]
    tokens, weights = (torch.cat(part) for part in zip(*parts, strict=True))
    return (tokens * weights).sum(1).numpy(), tokens.unflatten(1, (network.side, network.side)).numpy()


def _fitted(features: np.ndarray, labels: np.ndarray, is_dense: bool) -> MLPClassifier:
    head = MLPClassifier(
        (HIDDEN,),
        "relu" if is_dense else "identity",
        alpha=1.0,
        learning_rate_init=3e-3,
        max_iter=_EPOCHS,
        random_state=0,
    )
    # The network has already separated these very windows, so a head trained to the end would be too sure of them.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return head.fit(features, labels)


def _install(network: Meita, head: MLPClassifier, kept: np.ndarray) -> None:
    (first, second), (first_bias, second_bias) = head.coefs_, head.intercepts_
    if head.activation == "identity":
        # Two units carry a line through the ReLU: x = relu(x) - relu(-x).
        signs = np.eye(HIDDEN)[0] - np.eye(HIDDEN)[1]
        first, first_bias, second = first @ second * signs, first_bias @ second * signs, signs[:, None]
    network.dense.weight.zero_()[:, kept] = torch.tensor(first.T, dtype=torch.float32)
    network.dense.bias.copy_(torch.tensor(first_bias))
    network.head.weight.zero_()[1] = torch.tensor(second[:, 0])
    network.head.bias.zero_()[1] = second_bias.item()


@torch.no_grad()
def fit_head(
    network: Meita, card: ModelCard, training: Windows, validation: Windows, without: Collection[str]
) -> ModelCard:
    """The selection is fitted on training patients; its thresholds and the calibration on validation patients."""
    features, maps = _pooled(network, training)
    held_out = _pooled(network, validation)[0]
    choices: list[tuple[Thresholds | None, np.ndarray]] = []
    if "selection" not in without:
        statistics = FeatureStatistics.of(features, maps, training.labels)
        choices = [(thresholds, statistics.select(thresholds)) for thresholds in statistics.candidates()]
    trials = []
    for thresholds, kept in choices or [(None, np.arange(FEATURES))]:
        head = _fitted(features[:, kept], training.labels, "dense-layer" not in without)
        score = roc_auc_score(validation.labels, head.predict_proba(held_out[:, kept])[:, 1])
        trials.append((float(score), thresholds, kept, head))
    score, thresholds, kept, head = max(trials, key=lambda trial: trial[0])
    _install(network, head, kept)

    margins = network.head(network.dense(torch.from_numpy(held_out)).relu())[:, 1:].numpy()
    calibration = LogisticRegression(class_weight="balanced").fit(margins, validation.labels)
    network.head.weight *= calibration.coef_.item()
    network.head.bias[1] = calibration.coef_.item() * network.head.bias[1] + calibration.intercept_.item()
    chosen = {"selection": asdict(thresholds) if thresholds else {}, "features_kept": len(kept), "head_auc": score}
    return replace(card, training=card.training | chosen)
