"""What `classify_prostate` and `classify_pancreas` return, as it goes into JSON."""

from typing import NotRequired, TypedDict


class SliceScore(TypedDict):
    superior_mm: float
    score: float
    area_mm2: float


class ScoredLesion(TypedDict):
    """With several models, it also holds each one's probability under that model's name."""

    label: str
    probability: float | None
    volume_ml: float
    presence: NotRequired[float]
    l_mm: float
    p_mm: float
    s_mm: float
    threshold: float
    above_threshold: bool
    anterior: NotRequired[bool]


class PatientVerdict(TypedDict):
    positive: bool
    largest_region_ml: float


class Scores(TypedDict, total=False):
    """Which of these there are depends on the model, and on whether findings were marked."""

    candidates: list[ScoredLesion]
    findings: list[ScoredLesion]
    patient_score: float
    patient: PatientVerdict
    min_region_ml: float
    simple_rule: PatientVerdict
    finder: dict[str, str]


class _Details(TypedDict):
    threshold: float
    device: str
    cut_off: list[str]
    notes: list[str]


class ProstateDetails(Scores, _Details):
    models: list[dict[str, str | float]]
    """Each one's name, sha256, performance and threshold."""
    volumes_ml: dict[str, float]
    models_disagree: NotRequired[bool]
    psa_density: NotRequired[float]
    diffusion_shift_mm: NotRequired[list[float]]


class PancreasDetails(_Details):
    models: list[dict[str, str]]
    mask: str
    """Where the pancreas's outline came from."""
