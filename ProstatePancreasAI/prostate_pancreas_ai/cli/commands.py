"""Every command: its options class, and what runs it and words the result."""

from typing import Any

from ..batch.options import (
    BatchAgreeOptions,
    BatchClassifyOptions,
    BatchCompareOptions,
    BatchCorrectBiasOptions,
    BatchFollowUpOptions,
    BatchMeasureOptions,
    BatchSegmentOptions,
)
from ..core.task import Options
from ..demo.options import DemoOptions
from ..review.workflow.options import (
    AdjudicateOptions,
    ImportMasksOptions,
    ReviewMasksOptions,
    ReviewProgressOptions,
    StartReviewOptions,
)
from ..tasks.options.analyze import AnalyzeOptions
from ..tasks.options.assist import AssistOptions, RefineOptions
from ..tasks.options.classify import ClassifyPancreasOptions, ClassifyProstateOptions
from ..tasks.options.compare import AgreeOptions, CompareOptions
from ..tasks.options.exchange import ConvertOptions, ExportNnunetOptions
from ..tasks.options.follow_up import FollowUpOptions
from ..tasks.options.measure import MeasureOptions
from ..tasks.options.prepare import CorrectBiasOptions, EnhanceOptions, TissueMapsOptions
from ..tasks.options.segment import SegmentOptions
from ..training.options import EvaluateOptions, LearnOptions, TrainOptions
from . import analyze, answers, assist, compare, measure, models, readers
from .arguments import Handler, Parser, add_command

COMMANDS: dict[type[Options], Handler] = {
    DemoOptions: answers.demo,
    SegmentOptions: answers.summary,
    AssistOptions: assist.assist,
    RefineOptions: assist.refine,
    assist.WorkerOptions: assist.serve,
    MeasureOptions: measure.measure,
    FollowUpOptions: measure.follow_up,
    AnalyzeOptions: analyze.analyze,
    CompareOptions: compare.compare,
    AgreeOptions: compare.agree,
    CorrectBiasOptions: answers.summary,
    EnhanceOptions: answers.enhance,
    TissueMapsOptions: answers.summary,
    ClassifyProstateOptions: answers.classify_prostate,
    ClassifyPancreasOptions: answers.summary,
    BatchSegmentOptions: answers.batch,
    BatchMeasureOptions: answers.batch,
    BatchFollowUpOptions: answers.batch,
    BatchCompareOptions: answers.batch_compare,
    BatchAgreeOptions: readers.batch_agree,
    BatchClassifyOptions: readers.batch_classify,
    BatchCorrectBiasOptions: answers.batch,
    StartReviewOptions: answers.summary,
    ReviewMasksOptions: answers.batch,
    ImportMasksOptions: answers.batch,
    LearnOptions: readers.notes,
    ReviewProgressOptions: readers.notes,
    AdjudicateOptions: readers.adjudicate,
    ConvertOptions: answers.convert,
    ExportNnunetOptions: answers.export_nnunet,
    models.ModelsOptions: models.models,
    TrainOptions: models.train,
    EvaluateOptions: models.evaluate,
}
_GROUPS = {"classify": ("Score suspected cancer", "ORGAN"), "batch": ("Run a task on a whole cohort", "TASK")}


def add_commands(parser: Parser) -> None:
    groups: dict[str, Any] = {"": parser.add_subparsers(metavar="COMMAND", required=True)}
    for options, handler in COMMANDS.items():
        group = options.command.rpartition(" ")[0]
        if group not in groups:
            about, metavar = _GROUPS[group]
            groups[group] = groups[""].add_parser(group, help=about).add_subparsers(metavar=metavar, required=True)
        add_command(groups[group], options, handler)
