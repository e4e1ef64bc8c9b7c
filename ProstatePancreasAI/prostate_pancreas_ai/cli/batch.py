"""ppai batch."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.progress import Progress
from .arguments import BIAS_METHODS, ORGAN_NAMES, Answer, Options, Parser, command, pick
from .compare import add_metric_options, metric_options
from .console import table

if TYPE_CHECKING:
    from ..batch.run import BatchResult

_SHARED = ("jobs", "scheduler", "overwrite")


def _answer(result: "BatchResult", lines: list[str]) -> Answer:
    summary = result.summary()
    lines += [
        f"{case['case']}: {case['status']}. {case['message']}" for case in summary["cases"] if case["status"] != "ok"
    ]
    lines.append(
        f"{summary['ok']} done ({summary['reused']} from an earlier run), {summary['declined']} declined, "
        f"{summary['failed']} failed. Wrote {summary.get('report', result.folder)}"
    )
    problem = ""
    if result.failures:
        first = result.failures[0]
        problem = (
            f"{len(result.failures)} of {len(result.records)} cases failed. The first is {first['case']}: "
            f"{first['message']}"
        )
    return Answer(summary, lines, problem)


def _segment(options: Options, progress: Progress) -> Answer:
    from ..batch.segment import batch_segment

    settings = pick(options, *_SHARED, "organ", "model", "only", "download")
    return _answer(
        batch_segment(options.cohort, options.output, suffix=f".{options.format}", progress=progress, **settings), []
    )


def _compare(options: Options, progress: Progress) -> Answer:
    from ..batch.compare import batch_compare
    from ..core.statistics import format_estimate

    settings = pick(options, *_SHARED, "predictions", "download") | metric_options(options)
    result = batch_compare(options.cohort, options.output, models=options.model, progress=progress, **settings)
    columns = ("name", "source", "cases", "missed", "spurious")
    rows = [
        [*(one[key] for key in columns), format_estimate(one["metrics"]["dice"])]
        for one in result.details["structures"]
        if one["cases"]
    ]
    return _answer(result, table([(*columns, "mean dice (95% interval)"), *rows]))


def _classify(options: Options, progress: Progress) -> Answer:
    from ..batch.classify import batch_classify

    return _answer(
        batch_classify(options.cohort, options.output, progress=progress, **pick(options, *_SHARED, "organ", "model")),
        [],
    )


def _correct_bias(options: Options, progress: Progress) -> Answer:
    from ..batch.correct_bias import batch_correct_bias

    return _answer(
        batch_correct_bias(options.cohort, options.output, progress=progress, **pick(options, *_SHARED, "method")), []
    )


def _task(tasks: Any, name: str, description: str, handler: Any) -> Parser:
    parser = command(tasks, name, description, handler, long_running=True)
    parser.add_argument(
        "cohort", metavar="COHORT", type=Path, help="a CSV table, a folder of scans or studies, a data set or a review"
    )
    parser.add_output("DIR", "a folder for the results; running again resumes")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="worker processes on this machine")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers see the same files")
    return parser


def register(commands: Any) -> None:
    tasks = commands.add_parser("batch", help="Run a task on a whole cohort").add_subparsers(
        metavar="TASK", required=True
    )
    segment = _task(tasks, "segment", "Segment every case", _segment)
    segment.add_argument("--organ", choices=ORGAN_NAMES, help="default: prostate for MRI, pancreas for CT")
    segment.add_model()
    segment.add_download()
    segment.add_argument("--format", choices=("seg.nrrd", "nii.gz", "nrrd", "mha", "dcm"), default="seg.nrrd")
    segment.add_argument(
        "--only", action="append", default=[], metavar="CASE", help="do only this case; may be repeated"
    )

    compare = _task(tasks, "compare", "Compare every case with its manual mask, and write a report", _compare)
    compare.add_argument(
        "--predictions",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="masks named after the cases; twice to compare two",
    )
    compare.add_model(action="append", default=[])
    compare.add_download()
    add_metric_options(compare)

    classify = _task(tasks, "classify", "Score every case", _classify)
    classify.add_argument("--organ", choices=ORGAN_NAMES, help="default: prostate for MRI, pancreas for CT")
    classify.add_model()
    _task(tasks, "correct-bias", "Correct every case's bias field", _correct_bias).add_argument(
        "--method", choices=BIAS_METHODS, default="n4"
    )
