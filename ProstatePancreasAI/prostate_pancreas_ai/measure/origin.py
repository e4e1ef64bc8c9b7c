"""How a mask came to be, as far as its own record shows."""

import json
from dataclasses import dataclass
from typing import Any

from ..imaging.segments import ASSISTED_TAG, PROVENANCE_TAG, Segment, Segmentation
from ..imaging.volume import Grid


@dataclass(frozen=True)
class Maker:
    name: str
    sha256: str = ""

    def __str__(self) -> str:
        return f"{self.name} (SHA-256 {self.sha256[:12]})" if self.sha256 else self.name


@dataclass(frozen=True)
class Origin:
    kind: str = "unrecorded"
    """automatic, guided (by a region or a mask), edited (by a person, afterwards), assisted or unrecorded."""
    makers: tuple[Maker, ...] = ()
    seen: bool | None = None
    """Whether they trained on this very scan, where they said so."""


def _record(segment: Segment, tag: str) -> dict[str, Any]:
    """A tag that another program has mangled says nothing."""
    try:
        record = json.loads(segment.tags.get(tag, "{}"))
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}


def _makers(records: list[dict[str, Any]]) -> tuple[Maker, ...]:
    makers = []
    for record in records:
        models = [Maker(str(one["name"]), str(one.get("sha256", ""))) for one in record.get("models", [])]
        makers += models or [Maker(str(record.get("software") or "an unnamed program"))]
    return tuple(dict.fromkeys(makers))


def _is_as_made(segment: Segment, grid: Grid) -> bool:
    if PROVENANCE_TAG not in segment.tags:
        return not segment.mask.count
    return segment.is_as_made(grid)


def origin_of(segmentation: Segmentation) -> Origin:
    """Ask before resampling, which changes the voxels."""
    made = [record for one in segmentation.segments if (record := _record(one, PROVENANCE_TAG))]
    assisted = [record for one in segmentation.segments if (record := _record(one, ASSISTED_TAG))]
    if not made:
        return Origin("assisted", _makers(assisted)) if assisted else Origin()
    makers, seen = _makers(made), made[0].get("seen_in_training")
    if not all(_is_as_made(one, segmentation.grid) for one in segmentation.segments):
        return Origin("edited", makers, seen)
    given = [record.get("parameters", {}) for record in made]
    return Origin("guided" if any(one.get("roi") or one.get("mask") for one in given) else "automatic", makers, seen)
