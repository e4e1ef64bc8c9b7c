from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from ...anatomy.legend_option import Labels
from ...core.files import PathLike
from ...core.task import Flag, Options
from ...imaging.formats.suffixes import WAYS_MADE
from ...tasks.options.common import Model, OrganOfScans, Overwrite, switch, writes

ReviewFolder = Annotated[PathLike, Flag("the folder that the readers work in", "REVIEW", Path, positional=True)]
CohortHere = Annotated[PathLike | None, Flag("where the cohort lies on this machine", "COHORT", Path)]


@dataclass(frozen=True)
class ReviewMasksOptions(Options):
    """Compute the AI masks that a review lacks, ahead of its readers"""

    command = "review-masks"
    function = "review_masks"
    long_running = True

    review: ReviewFolder
    _: KW_ONLY
    cohort: CohortHere = None
    only: Annotated[Sequence[str], Flag("do only this case; may be repeated", "CASE", repeated=True)] = ()


@dataclass(frozen=True)
class StartReviewOptions(Options):
    """Set up a reader study: its own fields, and which patients are read blind"""

    command = "review-start"
    function = "start_review"
    uses_networks = False

    cohort: Annotated[PathLike, Flag("a table, or a folder of scans or studies", "COHORT", Path, positional=True)]
    output: Annotated[PathLike, Flag("a new folder, which the readers share", "REVIEW", Path)]
    _: KW_ONLY
    organ: OrganOfScans = None
    model: Model = None
    labels: Labels = None
    fields: Annotated[
        Sequence[str],
        Flag("Quality=poor,fair,good or NAME=number or NAME=text", "NAME=KIND", name="--field", repeated=True),
    ] = ()
    blind_share: Annotated[
        float | None, Flag("of the patients, drawn by lot, that are read without the AI's mask", "0..1", float)
    ] = None
    seed: Annotated[int, Flag("of that draw (default 0)", "N", int)] = 0
    lesions: Annotated[bool, switch("show only the AI's zones, also where there is diffusion")] = True
    lesion_model: Annotated[PathLike | None, Flag("finds the lesions, instead of the default", "NAME_OR_FOLDER")] = None
    fixed_model: Annotated[bool, switch("never learn a new model; --field and --blind-share imply this")] = False


@dataclass(frozen=True)
class ImportMasksOptions(Options):
    """Take masks that were corrected elsewhere into a review, as one reader's accepted cases"""

    command = "review-import"
    function = "import_masks"
    uses_networks = False
    long_running = True

    review: ReviewFolder
    masks: Annotated[PathLike, Flag("a folder of masks, each named after its case", "FOLDER", Path, positional=True)]
    reader: Annotated[str, Flag("whose masks they are", "NAME")]
    _: KW_ONLY
    labels: Labels = None
    made: Annotated[str | None, Flag("how the segments without a record were made", choices=WAYS_MADE)] = None
    overwrite: Annotated[bool, switch("set aside what this reader has saved of those cases")] = False
    cohort: CohortHere = None


@dataclass(frozen=True)
class ReviewProgressOptions(Options):
    """Count a review's cases and the time left, and plot reading time and the drafts' Dice"""

    command = "review-progress"
    function = "review_progress"
    uses_networks = False

    review: ReviewFolder
    _: KW_ONLY
    figure: Annotated[PathLike | None, writes("draw the plot: .png, .svg or .pdf", "FILE")] = None
    overwrite: Overwrite = False
    cohort: CohortHere = None


@dataclass(frozen=True)
class AdjudicateOptions(Options):
    """List the cases on which a review's readers differ, worst first, or settle them"""

    command = "adjudicate"
    function = "adjudicate"
    uses_networks = False
    long_running = True

    review: ReviewFolder
    _: KW_ONLY
    by: Annotated[str, Flag("the adjudicator's name", "NAME")] = ""
    take: Annotated[PathLike | None, Flag("a reader's name, consensus, or a mask of your own", "WHOSE")] = None
    reject: Annotated[bool, switch("leave the cases out of the reference")] = False
    only: Annotated[Sequence[str], Flag("this case; by default, all that are still open", "CASE", repeated=True)] = ()
    cohort: CohortHere = None
