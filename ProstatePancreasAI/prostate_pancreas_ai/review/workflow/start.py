"""Starting a review."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from ...anatomy.targets import Target, target_of
from ...cohort.case import Cohort
from ...cohort.case_rows import relative_path
from ...cohort.cases import read_cohort
from ...cohort.organ import organ_for, organ_of_masks
from ...core.errors import InputError, private
from ...core.files import PathLike, write_json
from ...core.progress import Progress
from ...core.task import task
from ...models.catalogue import find_model
from ...models.defaults import LESIONS, chosen_defaults
from ...pipelines.registry import open_segmenter
from ..stored.protocol import Field, Protocol
from ..stored.reviews import SETTINGS_NAME
from ..stored.verdicts import FORMAT_VERSION
from .options import StartReviewOptions


class StartSummary(TypedDict):
    organ: str
    blind: list[str]
    """The ids of the cases that the protocol has read blind."""
    notes: list[str]


@dataclass(frozen=True)
class StartedReview:
    cohort: Cohort
    organ: str
    protocol: Protocol
    has_model: bool

    def summary(self) -> StartSummary:
        cases = self.cohort.cases
        share = self.protocol.blind_share
        blind = [case.id for case in cases if self.protocol.is_blind(case.person)]
        note = "Each reader chooses whether to read blind." if share is None else f"{len(blind)} are read blind."
        notes = [*self.cohort.notes, f"{len(cases)} cases. {note}"]
        if not self.has_model:
            notes.append(
                f"No model draws the {target_of(self.organ).title}, so a case without a prediction starts empty."
            )
        return {"organ": self.organ, "blind": blind, "notes": notes}


def _model_key(name: PathLike | None, organ: str) -> str:
    if not name:
        return ""
    entry = find_model(name)
    if entry.card.task != "segmentation":
        raise InputError(f"{entry.card.name} is a {entry.card.task} model, which does not suit here.")
    open_segmenter(organ, entry.key)
    return entry.key


def _lesion_model_key(name: PathLike | None, target: Target) -> str:
    if not name:
        return ""
    entry = find_model(name)
    card = entry.card
    if card.organ != target.organ or card.task not in ("classification", "segmentation"):
        raise InputError(f"{card.name} is a {card.organ} {card.task} model, which does not suit here.")
    return entry.key


def _check_unstarted(folder: Path) -> None:
    if (folder / SETTINGS_NAME).exists():
        raise InputError(
            f"{private(folder)} holds a review already, whose protocol is fixed. Open it, or choose another folder."
        )


@task(StartReviewOptions)
def start_review(options: StartReviewOptions, progress: Progress) -> StartedReview:
    """Once written, the protocol holds for every reader."""
    folder = Path(options.output).absolute()
    _check_unstarted(folder)
    cohort = read_cohort(options.cohort).with_labels(options.labels, options.organ)
    if cohort.source.resolve() == folder.resolve():
        raise InputError("The review needs a folder of its own, not the cohort's.")
    named = None if options.organ or options.model else organ_of_masks(cohort)
    # Lesions alone are read together with their organ, which the scans tell.
    organ = organ_for(cohort, options.organ or (None if named == "tumor" else named), options.model)
    target = target_of(organ)
    # Written down now, so that all readers get the same models, whatever their own defaults are or become.
    defaults = chosen_defaults()
    model = options.model or defaults.get(target.name)
    protocol = Protocol(
        [Field.typed(text) for text in options.fields],
        options.lesions and target.has_zones,
        _lesion_model_key(options.lesion_model or (defaults.get(LESIONS) if target.has_zones else None), target),
        options.blind_share,
        options.seed,
        fixed_model=options.fixed_model,
    ).assigning(case.person for case in cohort.cases)
    settings: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "cohort": relative_path(cohort.source, folder),
        "organ": organ,
        "model": _model_key(model, organ),
        "protocol": protocol.to_json(),
    }
    if options.labels:
        settings["labels"] = cohort.label_names
    # Reading a large cohort takes long enough for another reader to have come first.
    _check_unstarted(folder)
    write_json(folder / SETTINGS_NAME, settings)
    return StartedReview(cohort, organ, protocol, bool(model or target.default_model))
