"""What a review stores beside each mask: the verdict, and the scan that it was reached on."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from ...anatomy.structures import counts_towards
from ...anatomy.targets import PROSTATE
from ...cohort.case import Case
from ...core.errors import InputError, private
from ...core.files import content_hash, read_versioned
from ...core.marks import FileMark
from ...imaging.alignment import on_lattice
from ...imaging.fingerprint import fingerprint
from ...imaging.segments import Mask, Segment, Segmentation
from ...imaging.volume import AxialView, Volume
from ...measure.overlap import Overlap
from .protocol import Answers

FORMAT_VERSION = 1
DECISIONS = ("accepted", "rejected")
RATINGS = {1: "unusable", 2: "major edits", 3: "some edits", 4: "minor edits", 5: "usable as it is"}
CONSENSUS = "consensus"
DRAWN_COLUMN = "reference_drawn"
EDITED_FROM_AI = "from the AI's mask"
IMPORTED = "imported"
WITHOUT_AI = ("blind", "unaided")
UNCHANGED_AI = "the AI's mask, unchanged"


@dataclass(frozen=True)
class Verdict:
    status: str = "new"
    """new, started, accepted or rejected."""
    rating: int | None = None
    comment: str = ""
    editing_seconds: float = 0.0
    dice_with_ai: float | None = None
    added_ml: float | None = None
    removed_ml: float | None = None
    blind: bool = False
    reading_seconds: float | None = None
    """From opening the case to the first decision, looking included. None where it was not timed."""
    answers: Answers = field(default_factory=dict)
    """To the study's own fields."""
    blind_answers: Answers | None = None
    blind_dice_with_ai: float | None = None
    """As `blind_answers`, from before a blind reader saw the AI's mask."""
    organ_ml: float | None = None
    lesions_ml: float | None = None
    taken_from: str = ""
    """An adjudicator's starting point: a reader's name, or "consensus"."""
    lesions: Sequence[dict[str, Any]] = field(default_factory=list)
    """The size, place and score of each."""
    blind_lesions: Sequence[dict[str, Any]] | None = None
    blind_status: str = ""
    """The decision on the mask that was drawn blind."""
    imported: bool = False
    """The mask was made elsewhere, so only its own record can say how."""

    @property
    def left_blind_arm(self) -> bool:
        """Rejected blind, and then drawn with the AI's mask in view."""
        return bool(self.blind_status) and not self.blind

    @property
    def is_aided(self) -> bool:
        return not self.blind and not self.imported and self.added_ml is not None

    @property
    def drawn(self) -> str:
        """How the reader's mask came to be, for a report's methods."""
        if self.imported:
            return IMPORTED
        if self.is_aided:
            return EDITED_FROM_AI if self.added_ml or self.removed_ml else UNCHANGED_AI
        return "blind" if self.blind else "unaided"

    @property
    def own_answers(self) -> Answers:
        """Those that the AI's mask had no part in, if there are such."""
        return self.answers if self.blind_answers is None else self.blind_answers

    @property
    def own_lesions(self) -> Sequence[dict[str, Any]]:
        return self.lesions if self.blind_lesions is None else self.blind_lesions


def pooled_overlap(original: Segmentation, edited: Segmentation) -> Overlap:
    """Summed over the structures, so that moving a border between two zones counts, unless one mask has no zones."""
    versions = (on_lattice(original, edited.grid), edited)
    zones = set(PROSTATE.parts)
    keys = [{counts_towards(segment.key) for segment in version.segments if segment.mask.count} for version in versions]
    is_whole_only = any("gland" in own and not own & zones for own in keys)

    def name_of(segment: Segment) -> str:
        key = counts_towards(segment.key)
        return "gland" if is_whole_only and key in zones else key or segment.structure or segment.label

    overlap = Overlap()
    for name in {name_of(segment) for version in versions for segment in version.segments}:
        before, after = (
            Mask.union(segment.mask for segment in version.segments if name_of(segment) == name) for version in versions
        )
        overlap += Overlap.of_masks(before, after)
    return overlap


@dataclass(frozen=True)
class ScanMark:
    """The scan that a reader drew on. Its file answers quickly; its voxels answer for a file that was saved again."""

    file: FileMark
    series: str | None
    voxels: str
    affine: list[list[float]]

    @classmethod
    def of(cls, case: Case, scan: Volume) -> "ScanMark":
        affine = AxialView(scan.grid).grid.affine.tolist()
        return cls(FileMark.of(case.image or Path()), case.series, fingerprint(scan), affine)

    def is_same_scan(self, other: "ScanMark") -> bool:
        return self.voxels == other.voxels and np.allclose(self.affine, other.affine, atol=0.05)


@dataclass(frozen=True)
class Saved:
    """A case's .json. All but the verdict may be absent."""

    verdict: Verdict
    scan: ScanMark | None = None
    saved_at: float = 0.0

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Saved":
        verdict = Verdict(**{entry.name: stored[entry.name] for entry in fields(Verdict) if entry.name in stored})
        scan = stored.get("scan")
        mark = ScanMark(**scan | {"file": FileMark.stored(scan["file"])}) if scan else None
        return cls(verdict, mark, stored.get("saved_at", 0.0))

    def to_json(self) -> dict[str, Any]:
        return asdict(self.verdict) | {"scan": asdict(self.scan) if self.scan else None, "saved_at": self.saved_at}


def read_saved(path: Path) -> Saved:
    """A save announces itself under `next`, and counts from the moment that its mask is in place."""
    stored = read_versioned(path, FORMAT_VERSION, "status")
    mask = path.with_suffix(".seg.nrrd")
    try:
        announced = stored.get("next")
        has_landed = announced and mask.exists() and content_hash(mask) == announced["mask"]
        return Saved.from_json(stored["next"] if has_landed else stored)
    except (KeyError, TypeError):
        raise InputError(f"{private(path)} is damaged. Restore it, or delete it.") from None
