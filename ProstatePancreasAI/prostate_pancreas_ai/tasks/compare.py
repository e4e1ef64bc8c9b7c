"""The compare task: one pair of masks, with its differences and its report."""

from pathlib import Path

from ..anatomy.legend_option import legends_by_source
from ..cohort.case import Case
from ..core.errors import InputError, private
from ..core.files import check_output
from ..core.progress import Progress
from ..core.task import task
from ..imaging.formats.segment_files import read_segmentation, write_segmentation
from ..imaging.formats.suffixes import is_study
from ..imaging.reading import read_volume
from ..measure.comparison import SIDES, Comparison, check_layered_output, compare_segmentations
from ..measure.placement import check_on_scan
from .options.compare import CompareOptions


def _check_image(image: Path, comparison: Comparison) -> None:
    """Outlines on another scan would mislead. Of a study, the report picks the series."""
    if not is_study(image):
        check_on_scan(comparison.reference, read_volume(image).grid, "The reference")


def _write_report(path: Path, comparison: Comparison, options: CompareOptions) -> None:
    from ..report.document import write_page
    from ..report.outcome import outcome_of
    from ..report.page import Results, comparison_document  # slow to import

    mask = Path(options.reference) if isinstance(options.reference, str | Path) else None
    case = Case("1", Path(options.image) if options.image else None, mask)
    if case.image:
        _check_image(case.image, comparison)
    results = Results([case], [{"sources": {"prediction": outcome_of(case, comparison)}}])
    write_page(comparison_document("Comparison of two masks", results, options, lambda *_: comparison), path)


@task(CompareOptions)
def compare(options: CompareOptions, progress: Progress) -> Comparison:
    """Compare two masks in patient space."""
    check_layered_output(options.differences, options.overwrite)
    if options.report:
        check_output(Path(options.report), options.overwrite)
    if options.image and not Path(options.image).exists():
        raise InputError(f"{private(options.image)} does not exist. Check the path.")
    progress(0.0, "Comparing")
    legends = legends_by_source(options.labels, SIDES, options.organ)
    prediction = read_segmentation(options.prediction, None, legends.get("prediction"))
    reference = read_segmentation(options.reference, prediction.grid, legends.get("reference"))
    comparison = compare_segmentations(reference, prediction, options)
    if options.report:
        _write_report(Path(options.report), comparison, options)
    if options.differences:
        write_segmentation(comparison.differences(), Path(options.differences))
    return comparison
