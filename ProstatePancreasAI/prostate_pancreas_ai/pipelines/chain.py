"""The models that a segmentation runs, in order, checked and loaded."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from ..core.errors import InputError, needs_extra
from ..core.files import PathLike, stamp
from ..core.progress import Progress, silent
from ..core.structures import ORGANS
from ..models.card import ModelCard
from ..models.catalogue import Entry, companion, find_model
from ..models.device import wanted_device
from ..models.hub import HubModel
from ..models.meanings import output_values
from ..models.runner import load_model

OTHERS_PIPELINES = ("sliding-window", "nnunet")


def _check_labels(card: ModelCard) -> None:
    organ = ORGANS[card.organ]
    if card.pipeline in OTHERS_PIPELINES:
        if not set(output_values(card.labels, card.organ)) - {"tumor"}:
            raise InputError(
                f"No label of {card.name} means the {card.organ} or a part of it: "
                f"{', '.join(map(str, card.labels[:12]))}. "
                f"Name them as in {', '.join((organ.whole, *organ.parts))}."
            )
        return
    whole_only = card.labels[1:] == [organ.whole] and card.pipeline == "whole-volume"
    needed = {"tumor"} if card.task == "refinement" else set(organ.parts) - {"tumor"}
    if card.labels[:1] != ["background"] or not (whole_only or needed <= set(card.labels)):
        raise InputError(
            f"The labels of {card.name} must start with background and include {', '.join(sorted(needed))}."
        )


def segmentation_entries(organ: str, model: PathLike | None, located: bool = False) -> list[Entry]:
    """The chosen model, with any that come before or after it. Once the organ is `located`, none need find it."""
    if organ not in ORGANS:
        raise InputError(f"There is no model for {organ!r}. Choose {' or '.join(ORGANS)}.")
    chosen = find_model(model or ORGANS[organ].default_model)
    card = chosen.card
    if card.organ != organ or card.task not in ("segmentation", "refinement"):
        raise InputError(f"{card.name} is for {card.organ} {card.task}. Choose a {organ} segmentation model.")
    _check_labels(card)
    if card.task == "refinement":
        return [find_model(ORGANS[organ].default_model), chosen]
    before = [companion(chosen, card.preceded_by)] if card.preceded_by and not located else []
    return [*before, chosen, *([companion(chosen, card.followed_by)] if card.followed_by else [])]


def drawn_values(entries: list[Entry]) -> dict[str, int]:
    """The structures that these models draw between them, and their values in a label map."""
    return output_values([label for entry in entries for label in entry.card.labels], entries[0].card.organ)


@lru_cache(maxsize=2)
def _load_with_torch(model: str, folder: Path, *what_it_depends_on: Any) -> Any:
    card = find_model(model).card
    with needs_extra("torch" if card.network else "nnunet", card.name):
        if card.network:
            from ..networks.bundle import BundleModel

            return BundleModel(card, folder)
        from ..networks.nnunet import NnunetModel

        return NnunetModel(card)


def load_entry(entry: Entry, download: bool = False, progress: Progress = silent) -> Any:
    card = entry.card
    if not card.network and card.pipeline != "nnunet":
        return load_model(entry.folder)
    folder = HubModel.of(card).folder(download=download, progress=progress) if card.source else entry.folder
    return _load_with_torch(entry.key, folder, str(stamp(folder)), wanted_device())
