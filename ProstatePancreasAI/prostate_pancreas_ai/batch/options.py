"""A batch's options: its own, and every option of its task that does not belong to one case."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar, dataclass_transform

from ..core.columns import SPLITS
from ..core.errors import InputError
from ..core.files import PathLike
from ..core.task import Flag, Options
from ..measure.options import MetricOptions
from ..tasks.options.classify import ClassifyPancreasOptions, ClassifyProstateOptions
from ..tasks.options.common import Download, Model, OrganOfScans, reads, switch, writes
from ..tasks.options.compare import CompareOptions
from ..tasks.options.follow_up import FollowUpOptions
from ..tasks.options.measure import MeasureOptions
from ..tasks.options.prepare import CorrectBiasOptions
from ..tasks.options.segment import SegmentOptions

_SUFFIXES = (".seg.nrrd", ".nii.gz", ".nrrd", ".mha", ".dcm", ".rtstruct.dcm")


@dataclass(frozen=True)
class BatchOptions(Options):
    long_running = True
    tasks: ClassVar[tuple[type[Options], ...]]
    has_contact_sheet: ClassVar[bool] = False
    repeats_columns: ClassVar[bool] = True
    """Whether its tables hold the cohort's further columns."""

    cohort: Annotated[
        PathLike, reads("a CSV table, a folder of scans or studies, a data set or a review", "COHORT", positional=True)
    ]
    output: Annotated[PathLike, writes("a folder for the results; running again resumes", "DIR", "folder")]
    _: KW_ONLY
    only: Annotated[Sequence[str], Flag("do only this case; may be repeated", "CASE", repeated=True)] = ()
    jobs: Annotated[int, Flag("worker processes on this machine", "N", int)] = 1
    scheduler: Annotated[str | None, Flag("a Dask scheduler whose workers see the same files", "ADDRESS")] = None
    refresh: Annotated[bool, switch("redo the cases whose input or settings have changed")] = False
    overwrite: Annotated[bool, switch("redo every case")] = False
    identifiers: Annotated[bool, switch("keep the patients' ids, and columns such as names and dates")] = False

    def overwrites(self, case: str) -> bool:
        return self.overwrite and (not self.only or case in self.only)

    def shared_with(self, task: type[Options]) -> dict[str, Any]:
        """The options of `task` that hold for every case."""
        names = [option.name for option in task.declared() if not option.flag.per_case and option.name != "overwrite"]
        return {name: getattr(self, name) for name in names}


Batch = TypeVar("Batch", bound=BatchOptions)


@dataclass_transform(kw_only_default=True, frozen_default=True)
def batch_of(*tasks: type[Options]) -> Callable[[type[Batch]], type[Batch]]:
    """Make a dataclass that also has the tasks' options, unless it declares one in its own way."""

    def decorate(batch: type[Batch]) -> type[Batch]:
        annotations = batch.__annotations__
        inherited = {own.name for own in fields(batch)}
        for option in (option for task in tasks for option in task.declared() if not option.flag.per_case):
            if option.name not in {*annotations, *inherited}:
                annotations[option.name] = option.annotation
                setattr(batch, option.name, field(default=option.default))
        batch.tasks = tasks
        return dataclass(frozen=True, kw_only=True)(batch)

    return decorate


def _suffix(name: str) -> str:
    return f".{name.removeprefix('.')}"


@batch_of(SegmentOptions)
class BatchSegmentOptions(BatchOptions):
    """Segment every case"""

    command = "batch segment"
    function = "batch_segment"
    repeats_columns = False
    has_contact_sheet = True

    organ: OrganOfScans = None
    model: Model = None
    download: Download = False
    uncertainty: Annotated[bool, switch("also write how unsure the model is, into the folder uncertainty")] = False
    suffix: Annotated[
        str,
        Flag(
            "seg.nrrd (default), nii.gz, nrrd, mha, dcm or rtstruct.dcm",
            "FORMAT",
            _suffix,
            name="--format",
            choices=(*_SUFFIXES, ".nii"),
        ),
    ] = ".seg.nrrd"


@batch_of(CompareOptions)
class BatchCompareOptions(BatchOptions, MetricOptions):
    """Compare every case with its manual mask, and write a report"""

    command = "batch compare"
    function = "batch_compare"
    writes_workbook = True

    predictions: Annotated[
        Sequence[PathLike], Flag("masks named after the cases; twice to compare two", "DIR", Path, repeated=True)
    ] = ()
    models: Annotated[
        Sequence[PathLike],
        Flag("a model to run; twice to compare two", "NAME_OR_FOLDER", name="--model", repeated=True),
    ] = ()
    download: Download = False
    split: Annotated[str | None, Flag("only the table's rows of this split", choices=SPLITS)] = None
    title: str = "Cohort comparison"


@dataclass(frozen=True)
class BatchAgreeOptions(BatchOptions, MetricOptions):
    """Agreement among two or more readers over a cohort, and whether the AI is within it"""

    command = "batch agree"
    function = "batch_agree"
    writes_workbook = True
    uses_networks = False

    cohort: Annotated[  # type: ignore[assignment]
        PathLike | Sequence[PathLike],
        Flag("a review, or a folder of masks for each reader", "REVIEW_OR_FOLDERS", Path, positional=True, nargs="+"),
    ]
    _: KW_ONLY
    ai: Annotated[PathLike | None, reads("the AI's masks, named after the cases (default: the review's)", "DIR")] = None
    cases: Annotated[PathLike | None, reads("a table that gives the patient of each case in the folders", "TABLE")] = (
        None
    )
    made: Annotated[
        str | None,
        Flag(
            "how the readers' masks without a record were made: by hand, or from the AI's mask",
            choices=("manual", "semi-automatic"),
        ),
    ] = None
    consensus: Annotated[bool, switch("also write the readers' consensus as a cohort, and score the AI on it")] = False
    margin: Annotated[float, Flag("how much lower the AI's Dice may be (default 0.02)", "DICE", float)] = 0.02
    title: str = "Reader agreement"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.margin < 1:
            raise InputError(f"The margin is {self.margin:g}. Give a difference in Dice, such as 0.02.")


@batch_of(ClassifyProstateOptions, ClassifyPancreasOptions)
class BatchClassifyOptions(BatchOptions):
    """Score every case"""

    command = "batch classify"
    function = "batch_classify"
    writes_workbook = True
    repeats_columns = False
    has_contact_sheet = True

    organ: OrganOfScans = None
    model: Annotated[
        PathLike | Sequence[PathLike] | None,
        Flag("a model other than the default; twice to compare two", "NAME_OR_FOLDER", repeated=True),
    ] = None
    outcome: Annotated[
        str | None, Flag("the table's column of 1 and 0, or yes and no (default: outcome)", "COLUMN")
    ] = None


@batch_of(MeasureOptions)
class BatchMeasureOptions(BatchOptions):
    """Measure every case; without masks, outline the organ and its lesions first"""

    command = "batch measure"
    function = "batch_measure"
    writes_workbook = True
    has_contact_sheet = True

    use: Annotated[
        str | None,
        Flag("which masks to measure; default: the first that the cohort has", choices=("mask", "prediction", "ai")),
    ] = None


@batch_of(FollowUpOptions)
class BatchFollowUpOptions(BatchOptions):
    """Follow each patient from exam to exam; the table has a row for each, with patient, image, mask and date"""

    command = "batch follow-up"
    function = "batch_follow_up"
    writes_workbook = True


@batch_of(CorrectBiasOptions)
class BatchCorrectBiasOptions(BatchOptions):
    """Correct every case's bias field"""

    command = "batch correct-bias"
    function = "batch_correct_bias"
    repeats_columns = False
