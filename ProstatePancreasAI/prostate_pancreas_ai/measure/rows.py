"""The rows that `compare` and `measure` return, as they go into JSON. What is undefined is None."""

from typing import NotRequired, TypedDict


class PairMetrics(TypedDict):
    """An entry for each line of METRICS."""

    dice: float | None
    iou: float | None
    precision: float | None
    recall: float | None
    surface_dice: float | None
    hd_mm: float | None
    hd95_mm: float | None
    hd_percentile_mm: float | None
    assd_mm: float | None
    added_path_length_mm: float
    reference_ml: float
    prediction_ml: float
    volume_difference_ml: float
    volume_difference_percent: float | None
    dice_apex: NotRequired[float | None]
    dice_middle: NotRequired[float | None]
    dice_base: NotRequired[float | None]


class SliceDice(TypedDict):
    superior_mm: float
    dice: float


class MatchedLesions(TypedDict):
    hits: int
    misses: int
    false_positives: int
    hit_confidences: list[float]
    false_confidences: list[float]


class ComparedStructure(PairMetrics):
    name: str
    status: str
    """ok, missed, spurious or both_empty."""
    worst_position_lps: list[float] | None
    slices: list[SliceDice]
    reference_segments: list[str]
    prediction_segments: list[str]
    paired_by: str
    lesions: NotRequired[MatchedLesions]


class _Intensities(TypedDict, total=False):
    """Of each image that was given."""

    image_mean: float | None
    image_median: float | None
    image_sd: float | None
    image_p10: float | None
    image_coverage: float | None
    hu_mean: float | None
    hu_median: float | None
    hu_sd: float | None
    hu_p10: float | None
    hu_coverage: float | None
    adc_mean: float | None
    adc_median: float | None
    adc_sd: float | None
    adc_p10: float | None
    adc_coverage: float | None
    high_b_mean: float | None
    high_b_median: float | None
    high_b_sd: float | None
    high_b_p10: float | None
    high_b_coverage: float | None


class MeasuredStructure(_Intensities):
    """`dictionary.py` says what each entry means."""

    name: str
    volume_ml: float
    longest_axial_mm: float | None
    short_axis_mm: float | None
    longest_3d_mm: float | None
    lines_lps: dict[str, list[list[float]]]
    """The two ends of each diameter."""


class _InProstate(TypedDict, total=False):
    side: str | None
    zone: str | None
    level: str | None
    sector: str | None
    sectors: str | None
    capsule_contact_mm: float | None
    adc_opposite_mean: float | None
    adc_ratio: float | None


class _InPancreas(TypedDict, total=False):
    part: str | None
    t_size_class: str | None
    hu_contrast: float | None
    aorta_contact_degrees: float | None
    celiac_trunk_contact_degrees: float | None
    superior_mesenteric_artery_contact_degrees: float | None
    hepatic_artery_contact_degrees: float | None
    splenic_artery_contact_degrees: float | None
    inferior_vena_cava_contact_degrees: float | None
    portal_vein_contact_degrees: float | None
    splenic_vein_contact_degrees: float | None
    portal_vein_and_splenic_vein_contact_degrees: float | None
    superior_mesenteric_vein_contact_degrees: float | None


class MeasuredLesion(MeasuredStructure, _InProstate, _InPancreas):
    l_mm: float | None
    p_mm: float | None
    s_mm: float | None
    probability: NotRequired[float]
    pi_rads: NotRequired[str]
