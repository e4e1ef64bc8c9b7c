"""One self-contained page with every case's mask on its scan, the doubtful ones first."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy.structures import STRUCTURES
from ..anatomy.targets import PRESETS
from ..cohort.case import Case
from ..core.files import whole_file
from .records import Record

SHEET_NAME = "contact_sheet.html"
# About 30 MB, which a browser still opens at once.
MOST_PICTURES = 1000
_FEWEST_TO_COMPARE = 8
# In robust standard deviations, and at least this far in absolute terms.
_OUTLYING = 3.0
_LEAST_VOLUME_RATIO = 1.5
_LEAST_CONFIDENCE_DROP = 0.03
_KEY = dict.fromkeys(name for preset in PRESETS.values() for name in (preset.undivided, *preset.parts))


def preview_path(folder: Path, case: Case) -> Path:
    return folder / "previews" / f"{case.file_stem}.jpg"


def _organ_ml(result: Mapping[str, Any]) -> float | None:
    measured = {structure["name"]: structure["volume_ml"] for structure in result.get("structures", ())}
    volumes = result.get("volumes_ml") or measured
    return next((volumes[organ.whole] for organ in PRESETS.values() if organ.whole in volumes), None)


def _distances_from_usual(values: Sequence[float | None], least: float) -> list[float]:
    """From the median, where that is far for this cohort, and otherwise 0."""
    known = np.array([value for value in values if value is not None])
    if len(known) < _FEWEST_TO_COMPARE:
        return [0.0] * len(values)
    median = float(np.median(known))
    limit = max(least, _OUTLYING * 1.4826 * float(np.median(np.abs(known - median))))
    return [0.0 if value is None or abs(value - median) <= limit else value - median for value in values]


def _own_doubts(record: Record) -> list[str]:
    if record.status != "ok":
        return [record.status]
    result = record.result
    entries = [*result.get("structures", ()), *result.get("lesions", ())]
    shares = [share for entry in entries for name, share in entry.items() if name.endswith("_coverage")]
    drawn = [lesion for lesion in result.get("lesions", ()) if lesion["volume_ml"]]
    is_placed = [lesion.get("side") or lesion.get("part") for lesion in drawn]
    doubts = {
        "the models disagree": result.get("models_disagree"),
        f"cut off ({', '.join(result.get('cut_off') or ())})": result.get("cut_off"),
        "no whole organ": "structures" in result and not _organ_ml(result),
        "not covered by an image": any(share is not None and share < 0.9 for share in shares),
        "lesion outside the organ": _organ_ml(result) and not all(is_placed),
        "speck of a lesion": any((lesion["longest_3d_mm"] or 0) < 3 for lesion in drawn),
    }
    return [doubt for doubt, holds in doubts.items() if holds]


def doubts_of(records: Sequence[Record]) -> list[list[str]]:
    """For each case, the reasons to look at it first: its own, and how it stands out from the others."""
    volumes = [np.log(ml) if (ml := _organ_ml(record.result)) else None for record in records]
    sizes = _distances_from_usual(volumes, np.log(_LEAST_VOLUME_RATIO))
    drops = _distances_from_usual([record.result.get("confidence") for record in records], _LEAST_CONFIDENCE_DROP)
    doubts = []
    for record, size, drop in zip(records, sizes, drops, strict=True):
        unusual = {"unusually large": size > 0, "unusually small": size < 0, "low confidence": drop < 0}
        doubts.append([*_own_doubts(record), *(doubt for doubt, holds in unusual.items() if holds)])
    return doubts


@dataclass(frozen=True)
class _Card:
    case: str
    doubts: list[str]
    facts: list[str]
    remarks: str
    picture: str
    """A JPEG in base 64."""


def _facts(result: Mapping[str, Any]) -> list[str]:
    figures = {
        "{:.1f} ml": _organ_ml(result),
        "confidence {:.2f}": result.get("confidence"),
        "lesions: {}": result.get("lesion_count"),
        "score {:.2f}": result.get("patient_score", result.get("score")),
        "threshold {:.2f}": result.get("threshold"),
    }
    return [text.format(value) for text, value in figures.items() if value is not None]


def _cards(folder: Path, cases: Sequence[Case], records: Sequence[Record], doubts: list[list[str]]) -> Iterator[_Card]:
    def urgency(index: int) -> tuple[bool, bool, int, float]:
        record = records[index]
        is_agreed = not record.result.get("models_disagree")
        return record.status == "ok", is_agreed, -len(doubts[index]), record.result.get("confidence") or 1

    for rank, index in enumerate(sorted(range(len(cases)), key=urgency)):
        record = records[index]
        path = preview_path(folder, cases[index])
        has_picture = record.status == "ok" and rank < MOST_PICTURES and path.is_file()
        picture = base64.b64encode(path.read_bytes()).decode() if has_picture else ""
        yield _Card(record.case, doubts[index], _facts(record.result), record.remarks, picture)


def write_contact_sheet(folder: Path, cases: Sequence[Case], records: Sequence[Record]) -> None:
    """The pictures pass through one at a time."""
    import jinja2

    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    doubts = doubts_of(records)
    names = {name for record in records for name in record.result.get("volumes_ml", ())}
    names |= {entry["name"] for record in records for entry in record.result.get("structures", ())}
    names -= {"gland"} if "peripheral_zone" in names else set()
    identities = [model for record in records for model in record.result.get("models", ())]
    models = {model["name"]: model.get("performance", "") for model in identities}
    page = environment.get_template(SHEET_NAME).stream(
        cards=_cards(folder, cases, records, doubts),
        count=len(cases),
        doubtful=sum(map(bool, doubts)),
        most_pictures=MOST_PICTURES,
        key=[STRUCTURES[name] for name in _KEY if name in names or name == "tumor"],
        models=models,
    )
    with whole_file(folder / SHEET_NAME) as draft:
        page.dump(str(draft), encoding="utf-8")
