"""What there is to measure in a mask: its organ, its structures and its lesions."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from ..anatomy.structures import STRUCTURES, Color, counts_towards, plain_name
from ..anatomy.targets import PRESETS, target_of
from ..core.errors import InputError
from ..imaging.authorship import Author, segment_origin
from ..imaging.segments import PIRADS_TAG, PROBABILITY_TAG, PROVENANCE_TAG, Mask, Segment, Segmentation
from ..imaging.volume import Grid
from .anatomy import is_too_small_for, sample_positions
from .lesions import find_lesions
from .meaning import guess_names, indices_of, is_painted_over, is_unnamed, mask_of, organ_of, whole_members, with_keys
from .overlap import shared_voxels
from .reader_lesions import with_lesions

MAX_LESIONS = 100
_PLACEHOLDERS = ("Tumor", "Lesions")
_LESION_WORD = re.compile(r"(target|roi|voi|pi_?rads|nodule|focus|suspicious|l)(_|\d|$)")
# A zone takes about a third of the gland.
_LARGEST_UNNAMED_LESION = {"prostate": 0.3, "pancreas": 1.0}
_PLAUSIBLE_ML = {"prostate": (8, 400), "pancreas": (15, 300)}
_PANCREAS_WIDTH_MM = (60, 230)


@dataclass(frozen=True, eq=False)
class Region:
    name: str
    mask: Mask
    color: Color | None = None
    tags: dict[str, str] = field(default_factory=dict)
    is_draft: bool = False
    """A model drew it, and nobody has edited it."""


@dataclass(frozen=True, eq=False)
class Contents:
    segmentation: Segmentation
    """With the names that were guessed."""
    organ: str | None
    whole: Mask | None
    """The organ with its lesions, where the mask shows all of it."""
    structures: list[Region]
    lesions: list[Region]
    notes: list[str]

    def drawn(self, key: str) -> Mask:
        return self.segmentation.mask(key)

    @property
    def lesion_count(self) -> int | None:
        """Only a mask with a segment for lesions knows it. An empty segment says that there are none."""
        if not indices_of(self.segmentation, "tumor"):
            return None
        return sum(bool(lesion.mask.count) for lesion in self.lesions)


def with_lesion_segment(segmentation: Segmentation) -> Segmentation:
    """For a mask in which lesions were looked for, whether or not it holds any."""
    return with_lesions(segmentation, ())


def _could_be(organ: str, mask: Mask, grid: Grid) -> bool:
    """For when only the scan's modality suggests the organ, and the mask may be of any other."""
    low, high = _PLAUSIBLE_ML[organ]
    if not low <= mask.count * grid.voxel_ml <= high:
        return False
    width_mm, _, height_mm = np.ptp(sample_positions(mask, grid), axis=0)
    if organ == "prostate":
        return bool(max(width_mm, height_mm) < 120)
    is_slender = mask.count < 0.3 * mask.voxels.size
    return bool(is_slender and _PANCREAS_WIDTH_MM[0] < width_mm < _PANCREAS_WIDTH_MM[1] and height_mm < 1.3 * width_mm)


def _as_lesion(segment: Segment, name: str) -> Segment:
    return replace(segment, name=name, terminology=STRUCTURES["tumor"].terminology)


def _guessed(segmentation: Segmentation, organ: str, is_stated: bool) -> tuple[Segmentation, list[str]]:
    """For a mask without names. Values above 2 are left for `_with_unnamed_lesions`."""
    filled, grid = [one for one in segmentation.segments if one.mask.count], segmentation.grid
    if is_stated and all(is_too_small_for(organ, one.mask, grid) for one in filled):
        lesions = tuple(_as_lesion(one, one.name or f"Lesion {one.value}") for one in filled)
        return replace(segmentation, segments=lesions), [f"Too small for a {organ}, the mask was read as lesions."]
    main = filled if len(filled) == 1 else [one for one in filled if one.value in (1, 2)]
    tissue = replace(segmentation, segments=tuple(main))
    # Among further values, 1 and 2 may well be the liver and a kidney.
    is_trusted = is_stated and len(main) == len(filled)
    if main and (is_trusted or _could_be(organ, tissue.mask(), grid)):
        with suppress(InputError):
            named, _ = guess_names(tissue, organ)
            named = with_keys(named, dict.fromkeys(indices_of(named, "organ"), "pancreas"))
            meanings = ", ".join(f"{old.label} = {new.key}" for old, new in zip(main, named.segments, strict=True))
            rest = [one for one in filled if one not in main]
            note = f"The mask names nothing. By their shapes, its values were read as {meanings}."
            return replace(segmentation, segments=(*named.segments, *rest)), [note]
    return segmentation, []


def _shows_whole(segmentation: Segmentation, organ: str) -> bool:
    drawn = {counts_towards(segment.key) for segment in segmentation.segments if segment.mask.count}
    return bool(drawn & {target_of(organ).whole, organ}) or drawn >= set(target_of(organ).parts)


def _whole(segmentation: Segmentation, organ: str) -> Mask | None:
    return mask_of(segmentation, whole_members(segmentation, organ)) if _shows_whole(segmentation, organ) else None


def _is_lesion_of(organ: str, segment: Segment, whole: Mask) -> bool:
    mask = segment.mask
    if segment.key or not (is_unnamed(segment) or _LESION_WORD.match(plain_name(segment.name))):
        return False
    is_inside = shared_voxels(mask, whole) >= mask.count / 2 or is_painted_over(mask, whole, organ)
    # The urethra and the duct are thin, and run the organ's length.
    is_long = np.max(np.array(mask.voxels.shape) / whole.voxels.shape) > 0.75 and mask.count < 0.08 * whole.count
    return bool(0 < mask.count <= _LARGEST_UNNAMED_LESION[organ] * whole.count and is_inside and not is_long)


def _with_unnamed_lesions(segmentation: Segmentation, organ: str, whole: Mask) -> tuple[Segmentation, list[str]]:
    found = [one for one in segmentation.segments if _is_lesion_of(organ, one, whole)]
    segments = (
        _as_lesion(one, one.name or f"Lesion {one.value}") if one in found else one for one in segmentation.segments
    )
    notes = [f"{one.name or f'The value {one.value}'} lies in the {organ}, and was read as a lesion." for one in found]
    return replace(segmentation, segments=tuple(segments)), notes


def _structures(segmentation: Segmentation, organ: str | None, whole: Mask | None) -> list[Region]:
    """Segments of one meaning are one structure. The central zone, say, also counts towards the central gland."""
    members: dict[str, list[Segment]] = {}
    for one in segmentation.segments:
        for name in dict.fromkeys((counts_towards(one.key) or one.label, one.key or one.label)):
            members.setdefault(name, []).append(one)
    masks = {name: Mask.union(one.mask for one in segments) for name, segments in members.items()}
    if organ and whole:
        masks = {target_of(organ).whole: whole} | masks | {target_of(organ).whole: whole}
    if organ == "pancreas" and whole and {"pancreas", "tumor"} <= masks.keys():
        # A tumor on a layer of its own would otherwise be averaged into the gland.
        gland = masks["pancreas"]
        masks["pancreas"] = Mask.of(gland.voxels & ~masks["tumor"].over(gland.box), gland.box)
    return [
        Region(name, mask, STRUCTURES[name].color if name in STRUCTURES else members[name][0].color)
        for name, mask in masks.items()
    ]


def _lesions(segmentation: Segmentation) -> list[Region]:
    """Each separate piece is one, unless a model ranked the segment or a reader scored it as a whole."""
    lesions = []
    for segment in (segment for segment in segmentation.segments if segment.key == "tumor"):
        if not segment.mask.count and (PROVENANCE_TAG in segment.tags or segment.name in _PLACEHOLDERS):
            continue  # how a model or a review says that there is none
        is_draft = segment_origin(segment, segmentation.grid).author is Author.MODEL
        lesion = Region(segment.label, segment.mask, tags=dict(segment.tags), is_draft=is_draft)
        is_scored_whole = segment.tags.keys() & {PROBABILITY_TAG, PIRADS_TAG}
        pieces = [] if is_scored_whole else find_lesions(segment.mask, segmentation.grid)
        if len(pieces) < 2:
            lesions.append(lesion)
            continue
        for number, piece in enumerate(pieces, 1):
            lesions.append(replace(lesion, name=f"{lesion.name} ({number})", mask=piece.mask))
    if len(lesions) > MAX_LESIONS:
        raise InputError(
            f"The mask holds {len(lesions)} separate lesions, and the limit is {MAX_LESIONS}. Remove its specks."
        )
    names = [one.name for one in lesions]
    return [
        replace(one, name=f"{one.name} ({names[:at].count(one.name) + 1})") if names.count(one.name) > 1 else one
        for at, one in enumerate(lesions)
    ]


def _organ(segmentation: Segmentation, suggested: str | None) -> str | None:
    """The one that the mask shows. Between two, only the scan decides."""
    drawn = [organ for organ in PRESETS if _shows_whole(segmentation, organ)]
    if suggested in drawn:
        return suggested
    if len(drawn) > 1:
        raise InputError(f"The mask holds both the {' and the '.join(drawn)}. Choose one with --organ.")
    return next(iter(drawn), None) or organ_of(segmentation) or suggested


def contents_of(segmentation: Segmentation, stated: str | None, suggested: str | None = None) -> Contents:
    """`suggested` is the organ that suits the scan. What stays in doubt is measured under its own name or value."""
    filled = [one for one in segmentation.segments if one.mask.count]
    organ = stated or _organ(segmentation, suggested)
    notes: list[str] = []
    if organ and filled and all(map(is_unnamed, filled)):
        segmentation, notes = _guessed(segmentation, organ, is_stated=stated is not None)
    whole = _whole(segmentation, organ) if organ else None
    if organ and whole:
        segmentation, more = _with_unnamed_lesions(segmentation, organ, whole)
        whole, notes = _whole(segmentation, organ), notes + more
    if unnamed := [one.label for one in segmentation.segments if one.mask.count and is_unnamed(one)]:
        advice = "Name the segments in a .seg.nrrd" + ("." if stated else ". Or pass --organ.")
        notes.append(f"Nothing shows what {', '.join(unnamed[:10])} stands for, so it has no anatomy. {advice}")
    if not stated and not any(one.key for one in segmentation.segments):
        organ = None
    return Contents(segmentation, organ, whole, _structures(segmentation, organ, whole), _lesions(segmentation), notes)
