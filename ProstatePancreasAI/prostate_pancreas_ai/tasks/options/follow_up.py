from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any

from ...anatomy.legend_option import Labels
from ...core.errors import InputError
from ...core.files import PathLike
from ...core.task import Flag, Options
from .common import ImageSource, MaskSource, Overwrite, reads, switch, writes

_LONGEST_DAYS = 36_500


def _exam(help: str) -> Flag:
    return Flag(help, ("IMAGE", "MASK"), Path, nargs=2, per_case=True)


@dataclass(frozen=True)
class FollowUpOptions(Options):
    """Match the lesions of one patient's two exams, and measure their change"""

    command = "follow-up"
    function = "follow_up"
    writes_workbook = True

    before: Annotated[Sequence[Any], _exam("the earlier T2 or CT, and its mask of the organ and the lesions")]
    after: Annotated[Sequence[Any], _exam("the later ones")]
    output: Annotated[
        PathLike | None, writes("a folder for the tables and the report, or a .xlsx", "DIR", "folder")
    ] = None
    _: KW_ONLY
    days: Annotated[float | None, Flag("between the exams (default: by DICOM's dates)", "N", float, per_case=True)] = (
        None
    )
    match: Annotated[
        Sequence[str],
        Flag(
            "correct a match, by the lesions' names; leave one side empty for gone or new",
            "BEFORE=AFTER",
            repeated=True,
            per_case=True,
        ),
    ] = ()
    before_adc: Annotated[ImageSource | None, reads("an ADC map; a DICOM study gives its own", "ADC")] = None
    after_adc: Annotated[ImageSource | None, reads("the later one", "ADC")] = None
    before_lesions: Annotated[MaskSource | None, reads("lesions in a file of their own", "MASK")] = None
    after_lesions: Annotated[MaskSource | None, reads("the later ones", "MASK")] = None
    before_series: Annotated[str | int | None, Flag("which series of a DICOM study", "NUMBER", per_case=True)] = None
    after_series: Annotated[str | int | None, Flag("the later one", "NUMBER", per_case=True)] = None
    organ: Annotated[str | None, Flag("default: by the masks' names, or else the scans")] = None
    labels: Labels = None
    all_drawn: Annotated[bool, switch("a mask without a segment for lesions has none")] = False
    same_patient: Annotated[bool, switch("you have checked that they are: go on despite a poor fit or other ids")] = (
        False
    )
    overwrite: Overwrite = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(isinstance(exam, str | Path) or len(exam) != 2 for exam in (self.before, self.after)):
            raise InputError("An exam is a scan and its mask. Give both, in that order.")
        if self.days is not None and not 0 < self.days < _LONGEST_DAYS:
            raise InputError(f"The later exam cannot be {self.days:g} days after the earlier. Check their order.")
        if isinstance(self.match, str):
            object.__setattr__(self, "match", [self.match])
