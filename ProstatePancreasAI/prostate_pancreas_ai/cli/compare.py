"""ppai compare and ppai agree."""

from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import check_output
from .arguments import Answer
from .console import table

_SHOWN = ("name", "status", "dice", "hd_percentile_mm", "assd_mm", "surface_dice", "reference_ml", "prediction_ml")


def metric_options(options: Any) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("tolerance_mm", "percentile", "organ", "pairs", "lesions")}


def _check_outputs(options: Any, inputs: tuple[Path, ...], report: Path | None, mask: Path | None) -> None:
    if mask and not mask.name.endswith(".seg.nrrd"):
        raise InputError(f"{mask.name} must end in .seg.nrrd, since its segments may overlap.")
    for path in filter(None, (report, mask)):
        check_output(path, options.overwrite, inputs)


def compare(options: Any) -> Answer:
    from ..imaging.segment_files import write_segmentation
    from ..tasks.compare import compare

    _check_outputs(options, (options.reference, options.prediction, options.image), options.report, options.differences)
    if options.image and not options.image.exists():
        raise InputError(f"{options.image} does not exist. Check the path.")
    options.progress(0.0, "Comparing")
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


def agree(options: Any) -> Answer:
    from ..imaging.segment_files import write_segmentation
    from ..tasks.agree import agreement

    _check_outputs(options, (*options.readers, options.ai), None, options.output)
    options.progress(0.0, "Comparing the readers")
    result = agreement({str(path): path for path in options.readers}, options.ai, **metric_options(options))
    if options.output:
        write_segmentation(result.consensus, options.output)
    summary = result.summary()
    rows = [(name, kind, dice) for name, kinds in summary["mean_dice"].items() for kind, dice in kinds.items()]
    return Answer(summary, table([("name", "comparison", "mean dice"), *rows]))
