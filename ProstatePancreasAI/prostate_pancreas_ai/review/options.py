from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from ..core.files import PathLike
from ..core.task import Flag, Options


@dataclass(frozen=True)
class ReviewMasksOptions(Options):
    """Compute the AI masks that a review lacks, ahead of its readers"""

    command = "review-masks"
    function = "review_masks"
    long_running = True

    review: Annotated[PathLike, Flag("a folder that the Review tab made", "REVIEW", Path, positional=True)]
    _: KW_ONLY
    cohort: Annotated[PathLike | None, Flag("where the cohort lies on this machine", "COHORT", Path)] = None
    only: Annotated[Sequence[str], Flag("do only this case; may be repeated", "CASE", repeated=True)] = ()
