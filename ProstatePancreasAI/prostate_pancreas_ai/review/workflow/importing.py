"""Masks that were corrected elsewhere enter a review as one reader's."""

from dataclasses import replace
from pathlib import Path

from ...anatomy.legend import Legend
from ...anatomy.legend_option import legend_of_cohort
from ...anatomy.structures import structure_of
from ...anatomy.targets import Target
from ...batch.records import Record
from ...batch.run import BatchResult
from ...cohort.case import Case
from ...cohort.case_rows import public_message
from ...cohort.cases import masks_in
from ...core.errors import InputError, private
from ...core.progress import Progress
from ...core.task import task
from ...core.wording import listed
from ...imaging.alignment import on_lattice, on_own_region
from ...imaging.authorship import declared
from ...imaging.formats.segment_files import read_segmentation
from ...imaging.reading import read_volume
from ...imaging.segments import Segmentation
from ...measure.legend_doubts import Setting
from ...measure.legends import with_meaning
from ...measure.meaning import check_fully_labelled
from ...measure.placement import check_belongs_to
from ..stored.reviews import SETTINGS_NAME
from ..stored.verdicts import Verdict, pooled_overlap
from .options import ImportMasksOptions
from .store import Review


def _check_names(mask: Segmentation, target: Target) -> None:
    if not mask.filled and not target.may_be_absent:
        raise InputError("The mask is empty, and would count as the truth. Outline the case, or leave the file out.")
    if unnamed := [segment.label for segment in mask.filled if segment.is_unnamed]:
        raise InputError(f"The mask holds {listed(unnamed)} without a name. Say what the values mean with --labels.")
    drawn = {segment.structure for segment in mask.filled}
    strangers = [key for key in drawn if not target.covers(key) and key not in (*target.others, "tumor")]
    lacking = [key for key in target.others if key not in drawn]
    lacking += [] if any(map(target.covers, drawn)) else [target.undivided]
    if strangers and lacking:
        names = [listed(sorted(structure_of(key).title for key in keys)) for keys in (strangers, lacking)]
        raise InputError(f"The mask names {names[0]}, and not the review's {names[1]}. Rename or delete that segment.")


def _import(review: Review, case: Case, path: Path, legend: Legend | None, options: ImportMasksOptions) -> Record:
    scan = read_volume(case.image or "", review.target.modality, case.series)
    mask = read_segmentation(path, scan.grid, legend)
    check_belongs_to(mask, scan.grid)
    mask = with_meaning(mask, Setting(review.target))
    check_fully_labelled(mask)
    _check_names(mask, review.target)
    mask = on_own_region(on_lattice(mask, scan.grid)).coded()
    if options.made:
        mask = replace(mask, segments=tuple(declared(segment, mask.grid, options.made) for segment in mask.segments))
    replaced = review.begin(case, scan)
    if earlier := review.own_mask(case):
        if review.verdict(case).status == "accepted" and pooled_overlap(earlier, mask).dice in (1, None):
            return Record(case.id, "ok", reused=True)
        if not options.overwrite:
            raise InputError(f"{review.reader} has saved another mask of it. Pass --overwrite to set that one aside.")
        review.start_anew(case)
    review.save(case, mask, Verdict("accepted", imported=True))
    return Record(case.id, "ok", " ".join(filter(None, [replaced, *mask.notes])))


@task(ImportMasksOptions)
def import_masks(options: ImportMasksOptions, progress: Progress) -> BatchResult:
    """Each file is named after its case, and counts as accepted. One that cannot be used stops no other."""
    if not Path(options.review, SETTINGS_NAME).exists():
        raise InputError(f"{private(options.review)} holds no review. Start one with: ppai review-start")
    review = Review(options.review, options.reader, options.cohort)
    folder = Path(options.masks)
    files = masks_in(folder, review.cohort.cases)
    cases = [case for case in review.cohort.cases if case.id in files]
    if not cases:
        example = review.cohort.cases[0].file_stem
        raise InputError(f"{private(folder)} holds no mask named after a case, such as {example}.seg.nrrd.")
    legend = legend_of_cohort(options.labels, review.organ)
    records = []
    for index, case in enumerate(cases):
        progress(index / len(cases), f"{index} of {len(cases)} cases")
        try:
            records.append(_import(review, case, files[case.id], legend, options))
        except InputError as error:
            message = public_message(error, replace(case, mask=files[case.id]))
            records.append(Record(case.id, "failed", options.fit_advice(message)))
    review.write_table()
    strays = sorted(files.keys() - {case.id for case in cases})
    notes = [f"Case {record.case}: {record.message}" for record in records if record.status == "ok" and record.message]
    notes += [f"Not imported, since no case has their name: {listed(strays)}."] if strays else []
    return BatchResult(records, review.own_folder, {"notes": notes})
