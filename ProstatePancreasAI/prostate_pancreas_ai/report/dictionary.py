"""What the columns of a batch's results.csv and summary.csv mean."""

from collections.abc import Mapping

from ..core.workbook import Rows
from ..measure.dictionary import column_for
from ..measure.metrics import METRICS

_MEANINGS = {
    "source": "Whose predictions they are: a model, or a folder of masks",
    "name": "The structure",
    "status": "ok, declined or failed; of a structure, missed, spurious or both_empty where a mask lacks it",
    "paired_by": "What showed that the two masks' segments mean the same",
    "aided": "Whether a reader's mask began from the AI's. Empty where that is not known",
    "reference_diameter_mm": "The longest axial diameter in the first's mask",
    "prediction_diameter_mm": "The longest axial diameter in the second's mask",
    "problem": "Why the case or its prediction could not be used",
    "seen": "Whether the model trained on the scan. Empty where that is not known",
    "reference_made": "How the reference mask came to be, by its own record",
    "prediction_made": "How the predicted mask came to be, by its own record",
    "kind": "Whom the row compares: two readers, or a reader, the AI and the readers' consensus",
    "first": "The rater who stands as the reference",
    "second": "The rater who stands as the prediction",
    "surface_dice": "The share of both surfaces within the tolerance that the methods give",
    "hd_percentile_mm": "The Hausdorff distance (mm) at the percentile that the methods give",
    "cases": "The number of cases that were scored",
    "ok": "The number of cases in which both masks hold the structure",
    "missed": "The number of cases in which only the reference holds it",
    "spurious": "The number of cases in which only the prediction holds it",
    "both_empty": "The number of cases in which neither holds it",
    "metric": "A column of the results",
    "statistic": "How the cases' values were pooled",
    "value": "The pooled value",
    "low": "The lower end of its 95% bootstrap interval",
    "high": "The upper end of its 95% bootstrap interval",
    "score": "The model's score for the case, from 0 to 1",
    "model": "The model that gave the score",
    "scored_by": "The models behind the score, with the start of each one's checksum",
    "performance": "The model's measured accuracy",
    "lesion_hits": "The reference's lesions that were found",
    "lesion_misses": "The reference's lesions that were missed",
    "lesion_false_positives": "The predicted lesions that match none",
    "lesions_shared": "The lesions that both drew",
    "lesions_first_only": "The lesions that only the first drew",
    "lesions_second_only": "The lesions that only the second drew",
}


def _meaning(name: str) -> str:
    if name in _MEANINGS:
        return _MEANINGS[name]
    if name in METRICS:
        return METRICS[name].heading()
    column = column_for(name)
    return f"{column.heading}. {column.meaning}" if column else ""


def results_dictionary(tables: Mapping[str, Rows]) -> list[dict[str, str]]:
    return [
        {"table": table.removesuffix(".csv"), "column": name, "meaning": _meaning(name)}
        for table, rows in tables.items()
        for name in dict.fromkeys(name for row in rows for name in row)
    ]
