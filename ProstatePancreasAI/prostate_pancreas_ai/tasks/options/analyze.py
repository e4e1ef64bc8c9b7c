from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from ...core.errors import InputError
from ...core.files import PathLike
from ...core.task import Flag, Options
from .common import Overwrite, reads, switch, writes


def _several(help: str, metavar: str = "COLUMN") -> Flag:
    return Flag(help, metavar, repeated=True, nargs="+")


@dataclass(frozen=True)
class AnalyzeOptions(Options):
    """Set a table's markers against an outcome: Table 1, ROC curves and DeLong's test"""

    command = function = "analyze"
    uses_networks = False
    writes_workbook = True

    table: Annotated[PathLike, reads("a CSV or .xlsx table, ours or your own", "TABLE", positional=True)]
    output: Annotated[PathLike | None, writes("a folder for the report, or a .xlsx", "DIR", "folder")] = None
    _: KW_ONLY
    outcomes: Annotated[PathLike | None, reads("a second table, joined to the first by case", "TABLE")] = None
    outcome: Annotated[str | None, Flag("the column of 1 and 0, or yes and no (default: outcome)", "COLUMN")] = None
    positive: Annotated[Sequence[str], _several("the outcome's positive values, if it has others", "VALUE")] = ()
    negative: Annotated[Sequence[str], _several("its negative values; rows with neither are left out", "VALUE")] = ()
    markers: Annotated[Sequence[str], _several("such as psa_density or 'cm_*' (default: every numeric one)")] = ()
    lower: Annotated[Sequence[str], _several("markers whose low values are the suspicious ones")] = ()
    higher: Annotated[Sequence[str], _several("and those whose high values are (default: as the data show)")] = ()
    combine: Annotated[bool, switch("also join the markers in a logistic model, cross-validated by patient")] = False
    select: Annotated[int | None, Flag("combine only the best N markers, chosen inside each fold", "N", int)] = None
    describe: Annotated[Sequence[str], _several("for Table 1, beside the markers (default: your own columns)")] = ()
    where: Annotated[Sequence[str], _several("use only these rows, such as image=adc", "COLUMN=VALUE")] = ()
    patient: Annotated[str | None, Flag("the column that says whose each row is (default: patient)", "COLUMN")] = None
    sheet: Annotated[str | None, Flag("of a workbook with several tables", "NAME")] = None
    overwrite: Overwrite = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for option in (option for option in self.declared() if option.flag.is_list):
            object.__setattr__(self, option.name, tuple(map(str, option.values(getattr(self, option.name)))))
        if self.select is not None and self.select < 1:
            raise InputError(f"A model cannot have {self.select} markers. Give --select 1 or more.")
