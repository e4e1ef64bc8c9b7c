"""ppai compare and ppai agree."""

from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import check_output
from ..core.progress import Progress
from .arguments import ORGAN_NAMES, Answer, Options, Parser, command, pick
from .console import table

_SHOWN = ("name", "status", "dice", "hd_percentile_mm", "assd_mm", "surface_dice", "reference_ml", "prediction_ml")


def add_metric_options(parser: Parser) -> None:
    parser.add_argument(
        "--pair", action="append", default=[], metavar="REF=PRED", help="pair by name or value, as in 1=2 or 1+2=1"
    )
    parser.add_argument(
        "--tolerance", dest="tolerance_mm", type=float, default=2.0, metavar="MM", help="for surface Dice (default 2)"
    )
    parser.add_argument("--percentile", type=float, default=95.0, help="of the Hausdorff distance (default 95)")
    parser.add_argument("--organ", choices=ORGAN_NAMES, help="read plain label values as that organ's parts")
    parser.add_argument(
        "--lesions", action="append", default=[], metavar="NAME", help="also match this structure lesion by lesion"
    )


def metric_options(options: Options) -> dict[str, Any]:
    return pick(options, "tolerance_mm", "percentile", "organ") | {
        "pairs": tuple(options.pair),
        "lesions": tuple(options.lesions),
    }


def _check_outputs(options: Options, inputs: tuple[Path, ...], report: Path | None, mask: Path | None) -> None:
    if mask and not mask.name.endswith(".seg.nrrd"):
        raise InputError(f"{mask.name} must end in .seg.nrrd, since its segments may overlap.")
    for path in filter(None, (report, mask)):
        check_output(path, options.overwrite, inputs)


def _compare(options: Options, progress: Progress) -> Answer:
    from ..imaging.segment_files import write_segmentation
    from ..tasks.compare import compare

    _check_outputs(options, (options.reference, options.prediction, options.image), options.report, options.differences)
    if options.image and not options.image.exists():
        raise InputError(f"{options.image} does not exist. Check the path.")
    progress(0.0, "Comparing")
    comparison = compare(options.reference, options.prediction, **metric_options(options))
    if options.differences:
        write_segmentation(comparison.differences(), options.differences)
    if options.report:
        from ..report.page import write_pair_report

        write_pair_report(options.report, comparison, options.image)
    heading = [name.replace("_percentile", f"{options.percentile:g}") for name in _SHOWN]
    return Answer(
        comparison.summary(), table([heading, *([one[key] for key in _SHOWN] for one in comparison.structures)])
    )


def _agree(options: Options, progress: Progress) -> Answer:
    from ..imaging.segment_files import write_segmentation
    from ..tasks.agree import agreement

    _check_outputs(options, (*options.masks, options.ai), None, options.output)
    progress(0.0, "Comparing the readers")
    result = agreement(
        {str(path): path for path in options.masks}, options.ai, **pick(options, "tolerance_mm", "organ")
    )
    if options.output:
        write_segmentation(result.consensus, options.output)
    summary = result.summary()
    rows = [(name, kind, dice) for name, kinds in summary["mean_dice"].items() for kind, dice in kinds.items()]
    return Answer(summary, table([("name", "comparison", "mean dice"), *rows]))


def register(commands: Any) -> None:
    compare = command(
        commands,
        "compare",
        "Compare a predicted mask with a reference, structure by structure",
        _compare,
        networks=False,
    )
    compare.add_argument("reference", metavar="REFERENCE", type=Path)
    compare.add_argument("prediction", metavar="PREDICTION", type=Path)
    compare.add_argument("--report", metavar="FILE.html", type=Path, help="write a report")
    compare.add_argument("--image", type=Path, help="the scan, to show behind the report's outlines")
    compare.add_argument(
        "--differences", metavar="FILE.seg.nrrd", type=Path, help="write agreed, AI-only and manual-only voxels"
    )
    compare.add_argument("--overwrite", action="store_true", help="replace existing output")
    add_metric_options(compare)

    agree = command(
        commands, "agree", "Agreement among three or more readers, and their STAPLE consensus", _agree, networks=False
    )
    agree.add_argument("masks", metavar="MASK", type=Path, nargs="+")
    agree.add_argument("--ai", metavar="MASK", type=Path, help="a mask to set beside the readers")
    agree.add_argument(
        "--tolerance", dest="tolerance_mm", type=float, default=2.0, metavar="MM", help="for surface Dice (default 2)"
    )
    agree.add_argument("--organ", choices=ORGAN_NAMES, help="read plain label values as that organ's parts")
    agree.add_output("FILE.seg.nrrd", "write the consensus", required=False)
