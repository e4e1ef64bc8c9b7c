"""The options of `train` and `evaluate`. This file needs no torch."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated

from ..anatomy.legend_option import GivenLabels, Labels
from ..core.files import PathLike
from ..core.task import Flag, Options
from ..review.workflow.options import CohortHere, ReviewFolder
from ..tasks.options.common import Download, Overwrite, switch, writes
from .recipes.registry import RECIPES


@dataclass(frozen=True)
class TrainOptions(Options):
    """Train a model on a cohort's train rows; running again resumes"""

    command = "train"
    function = "train"
    long_running = True

    recipe: Annotated[str | None, Flag(", ".join(RECIPES), "RECIPE", positional=True, nargs="?")]
    data: Annotated[PathLike | None, Flag("a cohort or a review; tissue-autoencoder needs none", "COHORT", Path)]
    output: Annotated[PathLike, writes("where the model goes", "MODEL_FOLDER", "folder")]
    _: KW_ONLY
    from_model: Annotated[
        PathLike | None, Flag("fine-tune this model, and judge the new one against it", "MODEL", name="--from")
    ] = None
    labels: Annotated[
        GivenLabels,
        Flag("what the values of --data's masks mean; COHORT: is for one in --also", "[COHORT:]LEGEND", repeated=True),
    ] = None
    organ: Annotated[str | None, Flag("structures: learn only these, as in liver,spleen", "TARGET")] = None
    steps: Annotated[int | None, Flag("default: as for the shipped model", parse=int)] = None
    networks: Annotated[int, Flag("prostate-zones: train this many and average them", "N", int)] = 1
    seed: Annotated[int, Flag(parse=int)] = 0
    validation_fraction: Annotated[
        float | None, Flag("of the train patients (default 0.15, or 0 with --from)", "SHARE", float)
    ] = None
    pretrained: Annotated[bool, switch("start from random weights; needs no download")] = True
    also: Annotated[Sequence[PathLike], Flag("extra data that the recipe accepts", "DATA", repeated=True)] = ()
    without: Annotated[Sequence[str], Flag("leave out a part of the method", "PART", repeated=True)] = ()
    enhance: Annotated[Sequence[str], Flag("finding and gland recipes: see ppai enhance", "STEP", nargs="+")] = ()
    unfreeze: Annotated[
        int | None, Flag("ViT and Swin: train up to this many last blocks (default 3)", "BLOCKS", int)
    ] = None
    pixels: Annotated[int | None, Flag("ViT and Swin: the side of their input, from 32 to 448", "N", int)] = None
    grid: Annotated[
        Sequence[int] | None, Flag("prostate-vit: slices, rows, columns (default 24 64 64)", "N", int, nargs=3)
    ] = None
    overwrite: Overwrite = False
    restart: Annotated[bool, switch("discard an unfinished run instead of resuming it")] = False
    card_only: Annotated[bool, switch("keep the folder's weights and results, and write its card and README anew")] = (
        False
    )


@dataclass(frozen=True)
class LearnOptions(Options):
    """Learn from a review's accepted cases, and draft its unread ones again if the new model is better"""

    command = "review-learn"
    function = "learn_from_review"
    long_running = True

    review: ReviewFolder
    _: KW_ONLY
    cohort: CohortHere = None
    steps: Annotated[int | None, Flag("default: as for train", parse=int)] = None
    blind: Annotated[
        int | None, Flag("learn nothing yet, but have so many unread cases drawn blind, to judge models on", "N", int)
    ] = None
    anyway: Annotated[bool, switch("draft with the new model, whatever the verdict")] = False


@dataclass(frozen=True)
class EvaluateOptions(Options):
    """Score a model on a cohort's test rows"""

    command = "evaluate"
    function = "evaluate"
    long_running = True

    model: Annotated[PathLike, Flag(metavar="MODEL", positional=True)]
    data: Annotated[PathLike | None, Flag("every model but tissue-autoencoder needs one", "COHORT", Path)] = None
    _: KW_ONLY
    split: Annotated[
        str | None,
        Flag("default: test, or all in a cohort without splits", choices=("test", "val", "train", "check", "all")),
    ] = None
    labels: Labels = None
    record: Annotated[bool, switch("write the figures into the model's card")] = False
    curves: Annotated[
        PathLike | None, writes("draw a classifier's ROC, PR and calibration curves", "FILE.png|svg|pdf")
    ] = None
    download: Download = False
    overwrite: Overwrite = False
