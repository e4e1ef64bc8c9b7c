"""Superseded by registry.py, and about to go."""

from typing import Any

from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..models.catalogue import Entry
from ..models.meanings import output_values
from .registry import open_segmenter, pipeline_class


def segmentation_entries(organ: str, model: PathLike | None, located: bool = False) -> list[Entry]:
    return [Entry(one.folder, one.card) for one in open_segmenter(organ, model, located).leaves if one.folder]


def drawn_values(entries: list[Entry]) -> dict[str, int]:
    return output_values([label for entry in entries for label in entry.card.labels], entries[0].card.organ)


def load_entry(entry: Entry, download: bool = False, progress: Progress = silent) -> Any:
    return pipeline_class(entry.card)(entry.card, entry.folder).open_model(download, progress)
