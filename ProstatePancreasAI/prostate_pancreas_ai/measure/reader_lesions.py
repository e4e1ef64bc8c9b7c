"""The lesions that a reader drew and scored, and which of them two readers share."""

from dataclasses import dataclass, replace
from typing import TypedDict

from ..imaging.segments import PIRADS_TAG, Mask, Segment, Segmentation
from .lesions import Lesion, find_lesions, pair_lesions
from .meaning import Indices, indices_of

PIRADS_SCORES = (1, 2, 3, 4, 5)
LOWEST_SUSPICIOUS = 3
SPECK_SHARE = 1 / 20


class LesionFigures(TypedDict):
    volume_ml: float
    longest_axial_mm: float | None
    pirads: int | None


@dataclass(frozen=True)
class ReadLesion:
    lesion: Lesion
    pirads: int | None

    def figures(self) -> LesionFigures:
        lesion = self.lesion
        return {"volume_ml": lesion.volume_ml, "longest_axial_mm": lesion.longest_axial_mm, "pirads": self.pirads}


def pirads_in(tag: str) -> int | None:
    return next((score for score in PIRADS_SCORES if tag == str(score)), None)


def lesions_in(mask: Segmentation, indices: Indices | None = None) -> list[ReadLesion]:
    """Each separate piece of each lesion segment, without the specks that a brush leaves."""
    found = []
    for index in indices_of(mask, "tumor") if indices is None else indices:
        segment = mask.segments[index]
        pieces, score = find_lesions(segment.mask, mask.grid), pirads_in(segment.tags.get(PIRADS_TAG, ""))
        found += [
            ReadLesion(piece, score) for piece in pieces if piece.mask.count >= SPECK_SHARE * pieces[0].mask.count
        ]
    return found


def shared_lesions(first: list[ReadLesion], second: list[ReadLesion]) -> list[tuple[ReadLesion, ReadLesion]]:
    """Both lists are on one lattice."""
    pairs = pair_lesions([read.lesion for read in first], [read.lesion for read in second])
    return [(first[left], second[right]) for left, right in pairs]


def highest_pirads(mask: Segmentation) -> int | None:
    """A case without lesions is 1. One with an unscored lesion, or that was not read for lesions, has none."""
    segments = [mask.segments[index] for index in indices_of(mask, "tumor")]
    scores = [pirads_in(segment.tags.get(PIRADS_TAG, "")) for segment in segments if segment.mask.count]
    return None if not segments or None in scores else max(filter(None, scores), default=1)


def lesion_segment(number: int, mask: Mask, pirads: int | None = None) -> Segment:
    tags = {PIRADS_TAG: str(pirads)} if pirads else {}
    return replace(Segment.known("tumor", mask), name=f"Lesion {number}", tags=tags)


def split_off_lesions(mask: Segmentation) -> tuple[Segmentation, Segmentation]:
    """The anatomy, and the lesions that hold something."""
    anatomy = tuple(segment for segment in mask.segments if segment.key != "tumor")
    lesions = tuple(segment for segment in mask.segments if segment.key == "tumor" and segment.mask.count)
    return replace(mask, segments=anatomy), replace(mask, segments=lesions)


def with_lesions(anatomy: Segmentation, lesions: tuple[Segment, ...]) -> Segmentation:
    """Where there is none, an empty segment records that they were looked for."""
    drawn = tuple(segment for segment in lesions if segment.mask.count)
    if not drawn and not indices_of(anatomy, "tumor"):
        drawn = (replace(Segment.known("tumor", Mask.union([])), name="Lesions"),)
    return replace(anatomy, segments=(*anatomy.segments, *drawn))
