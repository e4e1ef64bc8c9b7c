"""Score any model on a cohort's `test` rows."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cohort.slices import is_slice_table
from ..errors import InputError
from ..files import PathLike
from ..models.runner import load_model
from ..progress import Progress, silent
from .segmenters import evaluate_crops, evaluate_slices, evaluate_volumes

_TOO_DETAILED_FOR_A_CARD = ("per_patient", "curves", "declined")


def evaluate(model: PathLike, data: PathLike, *, record: bool = False, progress: Progress = silent) -> dict[str, Any]:
    """With `record`, the figures are also written into the model's card, and then travel with its results."""
    loaded, table = load_model(model), Path(data)
    if loaded.card.pipeline == "meita-windows":
        from .meita import evaluate_meita

        results = evaluate_meita(loaded, table, progress)
    elif not is_slice_table(table):
        results = evaluate_volumes(loaded, table, progress)
    elif loaded.card.organ != "pancreas":
        raise InputError(f"{table} lists CT slices, and {loaded.card.name} is not a model for those. Give it volumes.")
    elif loaded.card.pipeline == "inside-box":
        results = evaluate_crops(loaded, table, progress)
    else:
        results = evaluate_slices(loaded, table, progress)
    if record:
        kept = {name: value for name, value in results.items() if name not in _TOO_DETAILED_FOR_A_CARD}
        replace(loaded.card, results=kept).write(loaded.folder)
    return {"model": loaded.card.name, **results}
