"""Correct the bias of a whole cohort."""

from ..cohort.case_rows import case_columns
from ..cohort.cases import Case
from ..core.files import stamp
from ..core.ownership import adopt_unless_newer
from ..core.progress import Progress
from ..core.table import write_table
from ..core.task import task
from ..models.catalogue import find_model
from ..tasks.correct_bias import DEFAULT_MODEL
from ..tasks.options.prepare import CorrectBiasOptions
from .options import BatchCorrectBiasOptions
from .records import Record, record_path
from .run import BatchResult, open_batch, run_batch
from .work import TaskWork, behaviour_of


class BiasWork(TaskWork):
    def confirms(self, case: Case, released: Record) -> bool:
        old_settings = [self.settings(case).get("method", "n4"), stamp(case.image), case.series]
        return self.has_only(case, "method") and released.has_released_key(self.name, old_settings)

    def adopt_output(self, case: Case, released: Record) -> None:
        if released.status == "ok":
            adopt_unless_newer(record_path(self.folder, case), self.output(case))


@task(BatchCorrectBiasOptions)
def batch_correct_bias(options: BatchCorrectBiasOptions, progress: Progress) -> BatchResult:
    """Write each corrected image, and cases.csv: the same cohort on those images."""
    cohort, shared = open_batch(options, "cases.csv"), options.shared_with(CorrectBiasOptions)
    cases = cohort.named(options.only)
    cards = [find_model(shared["model"] or DEFAULT_MODEL).card] if shared["method"] == "hadamard" else []
    # The cohort's mask outlines an organ, and N4's says where to fit the field.
    work = BiasWork(options, CorrectBiasOptions, ".nii.gz", {"mask": None}, behaviour_of(cards))
    records = run_batch(work, cases, progress)
    if len(cases) == len(cohort.cases):
        done = [case for case, record in zip(cases, records, strict=True) if record.status == "ok"]
        rows = [case_columns(case, work.folder) | {"image": work.output(case).name, "series": ""} for case in done]
        write_table(work.folder / "cases.csv", rows)
    return BatchResult(records, work.folder, {"notes": list(cohort.notes)})
