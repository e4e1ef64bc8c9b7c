"""What a batch returns of each case and of the whole cohort, as it goes into JSON."""

from typing import NotRequired, TypedDict

from ..core.statistics import Estimate
from .records import Status


class CaseRow(TypedDict):
    """Beside these, it holds the entries of the task's own summary."""

    case: str
    status: Status
    reused: bool
    message: NotRequired[str]


class PooledLesions(TypedDict):
    hits: int
    misses: int
    false_positives: int
    average_precision: float | None


class PooledStructure(TypedDict):
    source: str
    name: str
    seen: bool | None
    cases: int
    ok: int
    missed: int
    spurious: int
    both_empty: int
    metrics: dict[str, Estimate]
    lesions: NotRequired[PooledLesions]


class _Two(TypedDict):
    first: str
    second: str


class PairedSources(_Two):
    name: str
    seen: bool
    cases: int
    dice_difference: Estimate
    second_better: int
    second_worse: int
    wilcoxon_p: float | None


class _Ranking(TypedDict):
    cases: int
    auc: Estimate
    average_precision: Estimate
    sensitivity: Estimate
    specificity: Estimate


class PairedModels(_Two, _Ranking):
    """Each estimate is the second's minus the first's."""

    delong_p: float | None


class ModelOutcome(_Ranking):
    model: str
    positive: int
    not_scored: int
    threshold: float
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    brier: Estimate
    ppv: Estimate
    npv: Estimate
    worst_case_auc: float


_Froc = TypedDict("_Froc", {"sensitivity_at_0.5": Estimate, "sensitivity_at_1": Estimate, "sensitivity_at_2": Estimate})


class ModelDetection(_Froc):
    model: str
    cases: int
    lesions: int
    average_precision: Estimate


class PairedDetection(_Two, _Froc):
    cases: int
    average_precision: Estimate


class _TwoRaters(_Two):
    name: str
    aided: bool | None


class RaterOverlap(_TwoRaters):
    cases: int
    drawn_once: int
    dice: Estimate
    surface_dice: Estimate
    hd_percentile_mm: Estimate
    assd_mm: Estimate


class RaterSizes(_TwoRaters):
    quantity: str
    count: int
    icc: Estimate
    bias: NotRequired[Estimate]
    lower_limit: NotRequired[Estimate]
    upper_limit: NotRequired[Estimate]


class RaterLesions(_TwoRaters):
    shared: int
    first_only: int
    second_only: int
    agreement: Estimate


class RaterGrades(_TwoRaters):
    count: int
    same: Estimate
    kappa_unweighted: Estimate
    kappa_linear: Estimate
    kappa_quadratic: Estimate
    table: NotRequired[list[list[int]]]


class AiWithinReaders(TypedDict):
    name: str
    cases: int
    patients: int
    aided: bool | None
    readers_dice: Estimate
    ai_dice: Estimate
    difference_dice: Estimate
    readers_distance_mm: Estimate
    ai_distance_mm: Estimate
    difference_distance_mm: Estimate
    answer: str


class ReaderSummary(TypedDict):
    reader: str
    accepted: int
    rejected: int
    blind: int
    assisted: int
    unchanged: int
    ratings: dict[str, int]
    editing_seconds: Estimate
    seconds: NotRequired[dict[str, Estimate]]
    dice_with_ai: NotRequired[dict[str, Estimate]]
    pull_after_reveal: NotRequired[Estimate]


class BatchDetails(TypedDict, total=False):
    notes: list[str]
    organ: str
    report: str
    readings: list[ReaderSummary]
    paired: list[PairedSources] | list[PairedModels]
    # batch compare
    structures: list[PooledStructure]
    seen_structures: list[PooledStructure]
    not_scored: int
    # batch classify
    outcomes: list[ModelOutcome]
    detection: list[ModelDetection]
    paired_detection: list[PairedDetection]
    # batch agree
    readers: list[str]
    margin: float
    consensus: str
    consensus_report: str
    """The AI against it. `structures` then has those figures."""
    ai_within_readers: list[AiWithinReaders]
    overlap: list[RaterOverlap]
    sizes: list[RaterSizes]
    lesions: list[RaterLesions]
    grades: list[RaterGrades]
