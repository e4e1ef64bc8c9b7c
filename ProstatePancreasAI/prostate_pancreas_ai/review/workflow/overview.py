"""A case's line in a reader's table of cases."""

from typing import NamedTuple

from ...cohort.case import Case
from ..stored.verdicts import DECISIONS
from .store import Review


class CaseRow(NamedTuple):
    status: str
    is_blind: bool
    confidence: float | None
    organ_ml: float | None
    lesions_ml: float | None
    rating: int | None


def case_row(review: Review, case: Case, wishes_blind: bool) -> CaseRow:
    """The volumes are the reader's once they have saved, and else the AI's. A blind case tells nothing of the AI."""
    saved = review.saved(case)
    verdict = saved.verdict
    status = verdict.status
    if status in DECISIONS and review.scan_was_replaced(case, saved):
        status = "scan replaced"
    is_blind = review.starts_blind(case, wishes_blind) if status == "new" else verdict.blind
    record = None if is_blind and status not in DECISIONS else review.ai_record(case)
    result = record.result if record else {}
    volumes = verdict.organ_ml, verdict.lesions_ml
    if status == "new":
        by_ai = result.get("volumes_ml", {})
        volumes = by_ai.get(review.target.whole), result.get("lesions_ml", by_ai.get("tumor"))
    return CaseRow(status, is_blind, result.get("confidence"), *volumes, verdict.rating)
