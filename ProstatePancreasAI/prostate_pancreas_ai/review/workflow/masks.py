"""A review's AI masks. Its readers' computers share the work, so each locks one case at a time."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from ...anatomy.targets import target_with
from ...batch.one_case import run_case
from ...batch.options import BatchSegmentOptions
from ...batch.records import Record, mark_folder, read_record, record_path
from ...batch.run import BatchResult
from ...batch.segment import SegmentWork, segment_work
from ...cohort.case import Case
from ...cohort.case_rows import public_message
from ...core.errors import InputError, PpaiError
from ...core.hybrid_names import DEFAULT_FINDINGS_MODEL
from ...core.locks import locked
from ...core.ownership import BOOKKEEPING, own_folder
from ...core.progress import Progress
from ...core.task import task
from ...imaging.formats.segment_files import write_segmentation
from ...imaging.formats.suffixes import is_study
from ...imaging.segments import Segmentation
from ...measure.reader_lesions import with_lesions
from ...migrations.batches import recognise_copied_scan
from ...pipelines.masks import expected_dice
from ...pipelines.prediction import Prediction
from ...pipelines.registry import open_segmenter
from ...tasks.classify.prostate import classify_prostate
from .options import ReviewMasksOptions
from .sequences import has_diffusion
from .store import Review, set_aside

_LONGEST_WAIT_SECONDS = 3600


@dataclass(frozen=True)
class Drafts(SegmentWork):
    """The record also holds how sure the probabilities are, by which the cases can be ranked."""

    def run(self, case: Case) -> Record:
        keywords: dict[str, Any] = self.arguments(case) | {"output": self.target(case), "overwrite": True}
        result = self.task(**keywords).run()
        return Record(case.id, "ok", result=result.summary() | {"certainty": _certainty(result.prediction)})


def _certainty(prediction: Prediction) -> float | None:
    scores = [
        expected_dice(own, prediction.masks[name])
        for name, own in prediction.probabilities.items()
        if name in prediction.masks
    ]
    return sum(scores) / len(scores) if scores else None


@dataclass(frozen=True)
class ZonesAndLesions(Drafts):
    """Both go into one file, so that no reader can open the zones before the lesions are there."""

    lesion_model: str = ""

    def inputs(self, case: Case) -> dict[str, Path]:
        return case.others | super().inputs(case)

    def _lesions(self, case: Case, zones: Segmentation) -> tuple[Segmentation, dict[str, Any]]:
        """Only those that pass the model's threshold: they are what it calls a lesion."""
        scans: dict[str, Any] = {"study" if is_study(case.image or Path()) else "t2": case.image}
        scans |= {name: case.others.get(name) for name in ("adc", "high_b")}
        scores = classify_prostate(**scans, series=case.series, mask=zones, model=self.lesion_model)
        candidates = scores.candidates.segments if scores.candidates else ()
        rows = scores.summary().get("candidates", [])
        called = [candidate for candidate, row in zip(candidates, rows, strict=True) if row["above_threshold"]]
        named = tuple(replace(lesion, name=f"Lesion {rank}", value=None) for rank, lesion in enumerate(called, 1))
        lesions = Segmentation(zones.grid, named)
        return with_lesions(zones, lesions.segments), {"lesions_ml": lesions.mask().count * zones.grid.voxel_ml}

    def run(self, case: Case) -> Record:
        if not has_diffusion(case):
            return super().run(case)
        zones = self.task(**self.arguments(case)).run()
        try:
            mask, about_lesions = self._lesions(case, zones.segmentation)
        except PpaiError as error:
            mask = zones.segmentation
            about_lesions = {"lesions_problem": public_message(error, case)}
        write_segmentation(mask, self.target(case))
        return Record(case.id, "ok", result=zones.summary() | about_lesions)


def _drawn_by_ai(review: Review) -> str:
    """The readers draw the target's other structures."""
    drawn = open_segmenter(review.organ, review.ai_model).structures
    return target_with([review.target.organ, *(key for key in review.target.others if key in drawn)]).name


@task(ReviewMasksOptions)
def review_masks(options: ReviewMasksOptions, progress: Progress) -> BatchResult:
    """A mask that is there stays, even if the model has changed: readers are compared with the one that they saw.

    Only a model that the review has learned replaces drafts, and only those that nobody has seen.
    """
    review = Review(options.review, "AI", options.cohort)
    if not review.ai_model:
        raise InputError(f"This review has no model for the {review.target.title}, so its readers draw every case.")
    folder = review.ai_folder
    cases = review.cohort.named(options.only)
    batch = BatchSegmentOptions(review.cohort.source, folder, model=review.ai_model)
    work = segment_work(batch, _drawn_by_ai(review), progress)
    settings = {entry.name: getattr(work, entry.name) for entry in fields(work)}
    lesion_model = review.protocol.lesion_model or DEFAULT_FINDINGS_MODEL
    work = ZonesAndLesions(**settings, lesion_model=lesion_model) if review.protocol.lesions else Drafts(**settings)

    replaced: list[str] = []

    def see_to(case: Case) -> Record:
        with locked(folder / BOOKKEEPING / f"{case.file_stem}.lock", _LONGEST_WAIT_SECONDS):
            if review.ai_is_stale(case):
                recognise_copied_scan(work, case)
            if not review.needs_ai(case):
                return replace(read_record(folder, case) or Record(case.id, "ok"), reused=True)
            if review.ai_is_stale(case):
                replaced.extend([] if review.is_outdated(case) else [case.id])
                set_aside(folder, review.ai_path(case), record_path(folder, case))
            return run_case(work, None, case)

    with own_folder(folder, lock=False):
        mark_folder(folder, work.name)
    records = []
    for index, case in enumerate(cases):
        progress(index / len(cases), f"{index} of {len(cases)} cases")
        record = see_to(case)
        records.append(replace(record, message=options.fit_advice(record.message)))
    note = f"Cases with a new AI mask, since their scan has changed: {', '.join(replaced)}. The old are in ai/earlier."
    return BatchResult(records, folder, {"notes": [note] if replaced else []})
