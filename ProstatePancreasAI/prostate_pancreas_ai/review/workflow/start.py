"""Starting a review."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...cohort.case_rows import relative_path
from ...cohort.cases import Cohort, read_cohort
from ...cohort.organ import organ_for
from ...core.errors import InputError, private
from ...core.files import PathLike, write_json
from ...core.progress import Progress
from ...core.task import task
from ...models.catalogue import find_model
from ..stored.protocol import Field, Protocol
from ..stored.reviews import SETTINGS_NAME
from ..stored.verdicts import FORMAT_VERSION
from .options import StartReviewOptions


@dataclass(frozen=True)
class StartedReview:
    cohort: Cohort
    organ: str
    protocol: Protocol

    def summary(self) -> dict[str, Any]:
        cases, share = self.cohort.cases, self.protocol.blind_share
        blind = [case.id for case in cases if self.protocol.is_blind(case.person)]
        note = "Each reader chooses whether to read blind." if share is None else f"{len(blind)} are read blind."
        return {"organ": self.organ, "blind": blind, "notes": [*self.cohort.notes, f"{len(cases)} cases. {note}"]}


def _model_key(name: PathLike | None, tasks: tuple[str, ...], organ: str) -> str:
    if not name:
        return ""
    entry = find_model(name)
    if entry.card.organ != organ or entry.card.task not in tasks:
        raise InputError(
            f"{entry.card.name} is a {entry.card.organ} {entry.card.task} model, which does not suit here."
        )
    return str(entry.key)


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
    cohort = read_cohort(options.cohort)
    if cohort.source.resolve() == folder.resolve():
        raise InputError("The review needs a folder of its own, not the cohort's.")
    organ = organ_for(cohort, options.organ, options.model)
    protocol = Protocol(
        [Field.typed(text) for text in options.fields],
        options.lesions and organ == "prostate",
        _model_key(options.lesion_model, ("classification", "segmentation"), organ),
        options.blind_share,
        options.seed,
    ).assigning(case.person for case in cohort.cases)
    settings = {
        "format_version": FORMAT_VERSION,
        "cohort": relative_path(cohort.source, folder),
        "organ": organ,
        "model": _model_key(options.model, ("segmentation",), organ),
        "protocol": protocol.to_json(),
    }
    # Reading a large cohort takes long enough for another reader to have come first.
    _check_unstarted(folder)
    write_json(folder / SETTINGS_NAME, settings)
    return StartedReview(cohort, organ, protocol)
