"""What a batch does with one case. For most tasks this follows from their options class."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..cohort.case import Case
from ..core.errors import InputError
from ..core.files import PathLike, write_bytes
from ..core.ownership import own_folder, remove_ours
from ..core.task import Options
from ..figures.case_view import CaseView
from ..figures.preview import preview
from ..imaging.alignment import on_lattice
from ..imaging.formats.segment_files import read_segmentation
from ..imaging.reading import read_volume
from ..models.card import ModelCard
from ..models.catalogue import find_model
from ..models.seen import models_in
from ..tasks.outputs import RESULT_NAME
from ..tasks.pictures import view_of
from .contact_sheet import preview_path
from .options import BatchOptions
from .records import Record, key_of

_CASE_FIELDS = ("image", "mask", "prediction", "findings", "lesions", "series", "psa")


def behaviour_of(cards: Iterable[ModelCard]) -> str:
    """A hash of what decides these models' answers. A new name or newly measured results do not change it."""
    return key_of(
        *[(card.sha256, card.threshold, card.labels, card.preprocessing, card.plausibility) for card in cards]
    )


def cards_behind(*models: PathLike) -> list[ModelCard]:
    """Of these models and of all that they run, however deeply their cascades and ensembles nest."""
    return [entry.card for model in models for entry in models_in(find_model(model))]


@dataclass(frozen=True)
class Work:
    """It is sent to each worker, so it holds nothing large."""

    batch: BatchOptions

    @property
    def name(self) -> str:
        return self.batch.command.removeprefix("batch ")

    @property
    def folder(self) -> Path:
        return Path(self.batch.output).absolute()

    def inputs(self, case: Case) -> dict[str, Path]:
        """The files that the result depends on, by role."""
        raise NotImplementedError

    def settings(self, case: Case) -> dict[str, Any]:
        """All else that it depends on, as JSON without paths."""
        raise NotImplementedError

    def run(self, case: Case) -> Record:
        raise NotImplementedError

    def target(self, case: Case) -> Path | None:
        """The file or folder that the case's result goes to."""
        return None

    def output(self, case: Case) -> Path | None:
        """The file that is there once the case is done, besides its record."""
        return None

    def clear(self, case: Case) -> None:
        """Remove an earlier result, as far as it is ours."""

    def view(self, case: Case) -> CaseView | None:
        """The finished case's masks on its scan, for the contact sheet."""
        return None

    def write_preview(self, case: Case, view: CaseView | None) -> None:
        if view and not view.is_empty:
            write_bytes(preview_path(self.folder, case), preview(view))

    def as_recorded(self, record: Record) -> "Work":
        """The work that finds this record's output."""
        return self


@dataclass(frozen=True)
class TaskWork(Work):
    """Calls a task with the batch's options and, for those that belong to one case, the case's columns."""

    task: type[Options]
    suffix: str = ""
    """Of each case's file. Without one, each case gets a folder."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """Options that the batch has settled, such as the organ. None leaves a case's column unused."""
    models: str = ""
    """From `behaviour_of`."""
    checksums: tuple[str, ...] = field(default=(), kw_only=True)
    """Of a segmenter's weights."""

    def arguments(self, case: Case) -> dict[str, Any]:
        given = self.batch.shared_with(self.task)
        for option in self.task.declared():
            if not option.flag.per_case or option.flag.writes or option.name in self.fixed:
                continue
            value = getattr(case, option.name) if option.name in _CASE_FIELDS else case.others.get(option.name)
            if value is None and option.is_required:
                raise InputError(f"It has no {option.name}. Add a column named {option.name}.")
            given[option.name] = option.default if value is None else value
        defaults = {option.name: option.default for option in self.task.declared()}
        return {name: value for name, value in (given | dict(self.fixed)).items() if value != defaults[name]}

    def inputs(self, case: Case) -> dict[str, Path]:
        return {
            name: value for name, value in self.arguments(case).items() if isinstance(value, Path) and name != "model"
        }

    def settings(self, case: Case) -> dict[str, Any]:
        left_out = {"model", "download", *self.inputs(case)}
        given = {name: value for name, value in self.arguments(case).items() if name not in left_out}
        return given | {"models": self.models, "format": self.suffix}

    def as_recorded(self, record: Record) -> "TaskWork":
        return replace(self, suffix=record.settings.get("format", self.suffix))

    def target(self, case: Case) -> Path:
        return self.folder / f"{case.file_stem}{self.suffix}" if self.suffix else self.folder / "cases" / case.file_stem

    def output(self, case: Case) -> Path:
        return self.target(case) if self.suffix else self.target(case) / RESULT_NAME

    def masks(self, case: Case) -> list[Path]:
        return [self.target(case)] if self.suffix else sorted(self.target(case).glob("*.seg.nrrd"))

    def view(self, case: Case) -> CaseView | None:
        scan = read_volume(case.image, "any", case.series) if case.image else None
        drawn = [read_segmentation(path, scan.grid if scan else None) for path in self.masks(case)]
        if not drawn:
            return None
        segments = tuple(segment for mask in drawn for segment in on_lattice(mask, drawn[0].grid).segments)
        return view_of(replace(drawn[0], segments=segments), self.fixed.get("organ"), {"image": scan} if scan else {})

    def clear(self, case: Case) -> None:
        if self.suffix:
            remove_ours(self.target(case))
        elif self.target(case).exists():
            with own_folder(self.target(case)):
                remove_ours(self.target(case))

    def run(self, case: Case) -> Record:
        keywords: dict[str, Any] = self.arguments(case) | {"output": self.target(case), "overwrite": True}
        return Record(case.id, "ok", result=self.task(**keywords).run().summary())
