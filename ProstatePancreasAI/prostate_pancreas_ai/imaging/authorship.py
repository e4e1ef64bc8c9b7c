"""Who made a segment, as far as its own record shows: a model, a model and then a person, a person, or unknown."""

import json
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from .segments import ASSISTED_TAG, DRAWN_TAG, PROVENANCE_TAG, Segment, Segmentation
from .volume import Grid


class Author(StrEnum):
    MODEL = "model"
    EDITED = "model, then edited"
    PERSON = "person"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Maker:
    name: str
    sha256: str = ""

    def __str__(self) -> str:
        return f"{self.name} (SHA-256 {self.sha256[:12]})" if self.sha256 else self.name


@dataclass(frozen=True)
class SegmentOrigin:
    author: Author = Author.UNKNOWN
    makers: tuple[Maker, ...] = ()
    """The model that was chosen comes first, then those that it ran."""
    software: str = ""
    guided: bool = False
    """A person gave the model a region, a point or a mask."""
    assisted: bool = False
    """A person began it, with a box or clicks."""
    seen: bool | None = None
    """Whether the makers trained on this very scan, where they said so."""

    @property
    def way_made(self) -> str | None:
        """One of WAYS_MADE, which are DICOM's. It has no word for unknown."""
        if self.author is Author.UNKNOWN:
            return None
        if self.author is Author.PERSON:
            return "manual"
        return "automatic" if self.author is Author.MODEL and not self.guided else "semi-automatic"


def _record(segment: Segment, tag: str) -> dict[str, Any]:
    """A tag that another program has mangled says nothing."""
    try:
        record = json.loads(segment.tags.get(tag, "{}"))
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}


def segment_origin(segment: Segment, grid: Grid) -> SegmentOrigin:
    made = _record(segment, PROVENANCE_TAG)
    assisted = _record(segment, ASSISTED_TAG)
    record = made or assisted
    if not record:
        return SegmentOrigin(Author.PERSON if segment.tags.get(DRAWN_TAG) else Author.UNKNOWN)
    software = str(record.get("software") or "")
    makers = tuple(Maker(str(model["name"]), str(model.get("sha256", ""))) for model in record.get("models", []))
    given = record.get("parameters", {})
    return SegmentOrigin(
        Author.MODEL if not assisted and segment.is_as_made(grid) else Author.EDITED,
        makers or (Maker(software or "an unnamed program"),),
        software,
        guided=bool(given.get("roi") or given.get("mask") or given.get("tumor_at")),
        assisted=not made,
        seen=record.get("seen_in_training"),
    )


def of_unknown_origin(segmentation: Segmentation) -> list[Segment]:
    """Empty segments hold nobody's work."""
    filled = (segment for segment in segmentation.segments if segment.mask.count)
    return [segment for segment in filled if segment_origin(segment, segmentation.grid).author is Author.UNKNOWN]


def declared(segment: Segment, grid: Grid, way_made: str, software: str = "") -> Segment:
    """Record what a user or a DICOM header says, as one of WAYS_MADE. A segment's own record stands."""
    if segment_origin(segment, grid).author is not Author.UNKNOWN:
        return segment
    if way_made == "manual":
        return replace(segment, tags={**segment.tags, DRAWN_TAG: "by hand"})
    tagged = replace(segment, tags={**segment.tags, PROVENANCE_TAG: json.dumps({"software": software})})
    return tagged.marked_as_made(grid) if way_made == "automatic" else tagged


def declared_by_dicom(segment: Segment, grid: Grid, algorithm_type: Any, algorithm_name: Any) -> Segment:
    """A SEG and an RTSTRUCT use the same three words, and an RTSTRUCT may leave them out."""
    ways = {"AUTOMATIC": "automatic", "SEMIAUTOMATIC": "semi-automatic", "MANUAL": "manual"}
    way_made = ways.get(str(algorithm_type))
    return declared(segment, grid, way_made, str(algorithm_name or "")) if way_made else segment
