"""Score any model on a cohort's `test` rows."""

import importlib
from pathlib import Path
from typing import Any

from ..cohort.slices import is_slice_table
from ..errors import InputError
from ..files import PathLike
from ..models.card import ModelCard
from ..models.catalogue import model_folder
from ..models.runner import OnnxModel, load_model
from ..progress import Progress, silent
from .segmenters import evaluate_crops, evaluate_slices, evaluate_volumes

_EVALUATORS = {
    "meita-windows": ("meita", "evaluate_meita"),
    "hadamard-field": ("bias", "evaluate_bias"),
    "tissue-signals": ("hybrid", "evaluate_autoencoder"),
    "hbr-patches": ("hybrid", "evaluate_hbr"),
}


def _measure(model: OnnxModel, table: Path, progress: Progress) -> dict[str, Any]:
    card = model.card
    if card.pipeline in _EVALUATORS:
        module, function = _EVALUATORS[card.pipeline]
        return getattr(importlib.import_module(f".{module}", __package__), function)(model, table, progress)
    if not is_slice_table(table):
        return evaluate_volumes(model, table, progress)
    if card.organ != "pancreas":
        raise InputError(f"{table} lists CT slices, and {card.name} is not a model for those. Give it volumes.")
    return (evaluate_crops if card.pipeline == "inside-box" else evaluate_slices)(model, table, progress)


def evaluate(
    model: PathLike, data: PathLike | None = None, *, record: bool = False, progress: Progress = silent
) -> dict[str, Any]:
    """With `record`, the figures are also written into the model's card, and then travel with its results."""
    folder = model_folder(model)
    card = ModelCard.read(folder)
    if data is None and card.pipeline != "tissue-signals":
        raise InputError(f"Measuring {card.name} needs a cohort. Give it with --data.")
    if card.pipeline == "patch-features":
        from .findings import evaluate_findings

        results = evaluate_findings(folder, Path(data or ""), progress)
    else:
        results = _measure(load_model(folder), Path(data or ""), progress)
    if record:
        card.with_results(results).write(folder)
    return {"model": card.name, **results}
