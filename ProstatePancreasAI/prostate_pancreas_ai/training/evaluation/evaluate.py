"""Score any model on a cohort's `test` rows."""

import importlib
from pathlib import Path
from typing import Any

from ...core.errors import InputError, needs_extra
from ...core.files import PathLike
from ...core.progress import Progress, silent
from ...models.card import CARD_NAME
from ...models.catalogue import Entry, find_model, members
from ...models.hub import BACKBONES
from ...models.runner import load_model
from ...pipelines.chain import load_entry, segmentation_entries
from .segmenters import evaluate_segmenter

_EVALUATORS = {
    "meita-windows": ("meita", "evaluate_meita"),
    "hadamard-field": ("bias", "evaluate_bias"),
    "tissue-signals": ("hybrid", "evaluate_autoencoder"),
    "hbr-patches": ("hybrid", "evaluate_hbr"),
}


def _measure(model: Entry, table: Path, progress: Progress) -> dict[str, Any]:
    pipeline = model.card.pipeline
    if pipeline not in (*_EVALUATORS, "patch-features"):
        return evaluate_segmenter(model, table, progress)
    with needs_extra("torch", f"Measuring {model.card.name}"):
        if pipeline == "patch-features":
            from .findings import evaluate_findings

            return evaluate_findings(model.folder, table, progress)
        module, function = _EVALUATORS[pipeline]
        measure = getattr(importlib.import_module(f".{module}", __package__), function)
        return measure(load_model(model.folder), table, progress)


def _fetch(model: Entry, progress: Progress) -> None:
    if model.card.task == "segmentation":
        for entry in segmentation_entries(model.card.organ, model.folder):
            load_entry(entry, True, progress)
    for entry in (model, *members(model)):
        if backbone := BACKBONES.get(entry.card.preprocessing.get("features", "")):
            backbone.folder(download=True, progress=progress)


def evaluate(
    model: PathLike,
    data: PathLike | None = None,
    *,
    record: bool = False,
    download: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """With `record`, the figures are also written into the model's card, and then travel with its results."""
    entry = find_model(model)
    folder, card = entry.folder, entry.card
    if record and not (folder / CARD_NAME).is_file():
        raise InputError(f"{card.name} has no {CARD_NAME} to record the figures in. Leave out --record.")
    if data is None and card.pipeline != "tissue-signals":
        raise InputError(f"Measuring {card.name} needs a cohort. Give it with --data.")
    if download:
        _fetch(entry, progress)
    results = _measure(entry, Path(data or ""), progress)
    if record:
        card.with_results(results).write(folder)
    return {"model": card.name, **results}
