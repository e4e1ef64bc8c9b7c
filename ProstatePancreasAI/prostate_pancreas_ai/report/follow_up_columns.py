"""What the columns of a follow-up's tables mean."""

from collections.abc import Mapping

from ..core.workbook import Rows
from ..measure.change import QUANTITIES

_SUM = "of the long axes of the earlier exam's lesions (mm)"
_MEANINGS = {
    "case": "The later exam's id",
    "before_case": "The earlier exam's id",
    "patient": "The patient's id in the cohort",
    "status": "Of a lesion: matched, new, gone, or not_covered by the other scan. Of a pair of exams: ok or failed",
    "message": "Why there is no result, or what to know about it",
    "before_name": "The lesion's name in the earlier mask",
    "after_name": "The lesion's name in the later mask",
    "matched_by": "overlap, distance, or user for a correction",
    "distance_mm": "Between the lesion's two centres, after registration",
    "change_percent": "The change in volume, as a percentage of the earlier volume",
    "exceeds_one_voxel": "Whether the change in volume is larger than one_voxel_ml",
    "doubling_days": "The days in which the volume would double at this rate. If negative, in which it would halve",
    "days": "Between the exams",
    "matched": "The number of lesions that both exams have",
    "new": "The number of lesions that only the later exam has",
    "gone": "The number of lesions that only the earlier exam has",
    "before_sum_mm": f"The sum {_SUM}",
    "after_sum_mm": "That sum in the later exam. A lesion that is gone adds 0, and a new one nothing",
    "change_sum_mm": f"The change in the sum {_SUM}",
    "one_voxel_sum_mm": "The sum of the matched lesions' one_voxel_mm",
    "change_sum_percent": "The change in the sum, as a percentage of the earlier sum",
    "new_sum_mm": "The sum of the new lesions' long axes (mm)",
    "fit_dice": "The overlap of the organ's two outlines, after registration",
    "fit_correlation": "The correlation of the two scans' detail in and around the organ, after registration",
    "fit_degrees": "How far the organ was turned",
}
for _key, (_title, _unit, _) in QUANTITIES.items():
    _MEANINGS |= {
        f"before_{_key}": f"{_title} ({_unit}) in the earlier exam",
        f"after_{_key}": f"{_title} ({_unit}) in the later exam",
        f"change_{_key}": f"{_title} ({_unit}): the later minus the earlier",
        f"one_voxel_{_key}": f"{_title} ({_unit}): the larger of the two exams' changes when the outline moves out "
        "by one voxel within its slices",
    }


def _meaning(name: str) -> str:
    if name.startswith("organ_") and name.removeprefix("organ_") in _MEANINGS:
        return f"Of the whole organ. {_MEANINGS[name.removeprefix('organ_')]}"
    return _MEANINGS.get(name, "Copied from the later exam's row in the cohort's table")


def follow_up_dictionary(tables: Mapping[str, Rows]) -> list[dict[str, str]]:
    return [
        {"table": table, "column": name, "meaning": _meaning(name)}
        for table, rows in tables.items()
        for name in dict.fromkeys(name for row in rows for name in row)
    ]


def is_follow_up_column(name: str) -> bool:
    return name.removeprefix("organ_") in _MEANINGS
