"""A review's AI masks. Its readers' computers share the work, so each locks one case at a time."""

from dataclasses import replace

from ..batch.options import BatchSegmentOptions
from ..batch.records import Record, read_record, record_path
from ..batch.run import BatchResult, mark_folder, run_case
from ..batch.segment import segment_work
from ..cohort.cases import Case
from ..core.ownership import BOOKKEEPING, locked, own_folder
from ..core.progress import Progress
from ..core.task import task
from .options import ReviewMasksOptions
from .store import Review, set_aside

_LONGEST_WAIT_SECONDS = 3600


@task(ReviewMasksOptions)
def review_masks(options: ReviewMasksOptions, progress: Progress) -> BatchResult:
    """A mask that is there stays, even if the model has changed: readers are compared with the one that they saw."""
    review = Review(options.review, "AI", options.cohort)
    folder, cases = review.ai_folder, review.cohort.named(options.only)
    batch = BatchSegmentOptions(review.cohort.source, folder, model=review.model or None)
    work = segment_work(batch, review.organ, progress)

    def see_to(case: Case) -> Record:
        with locked(folder / BOOKKEEPING / f"{case.file_stem}.lock", _LONGEST_WAIT_SECONDS):
            if not review.needs_ai(case):
                return replace(read_record(folder, case) or Record(case.id, "ok"), reused=True)
            if review.ai_is_stale(case):
                set_aside(folder, review.ai_path(case), record_path(folder, case))
            return run_case(work, None, case)

    with own_folder(folder, lock=False):
        mark_folder(folder, work.name)
    records = []
    for index, case in enumerate(cases):
        progress(index / len(cases), f"{index} of {len(cases)} cases")
        record = see_to(case)
        records.append(replace(record, message=options.fit_advice(record.message)))
    return BatchResult(records, folder)
