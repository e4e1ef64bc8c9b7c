"""What there is to measure in a mask: its organ, its structures and its lesions."""

from dataclasses import dataclass, field, replace

from ..anatomy.structures import STRUCTURES, Color, counts_towards
from ..anatomy.targets import PRESETS, target_of
from ..core.errors import InputError
from ..imaging.authorship import Author, segment_origin
from ..imaging.segments import PIRADS_TAG, PROBABILITY_TAG, PROVENANCE_TAG, Mask, Segment, Segmentation
from .legend_doubts import LegendNeeded, Setting
from .legends import names_nothing, organ_of, with_meaning
from .lesions import find_lesions
from .meaning import check_fully_labelled, indices_of, mask_of, shows_whole, whole_members
from .reader_lesions import with_lesions

MAX_LESIONS = 100
_PLACEHOLDERS = ("Tumor", "Lesions")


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
    organ: str | None
    whole: Mask | None
    """The organ with its lesions, where the mask shows all of it."""
    structures: list[Region]
    lesions: list[Region]
    notes: list[str]
    doubt: LegendNeeded | None = None
    """Why its values stayed numbers."""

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


def _structures(segmentation: Segmentation, organ: str | None, whole: Mask | None) -> list[Region]:
    """Segments of one meaning are one structure. The central zone, say, also counts towards the central gland."""
    target = target_of(organ) if organ else None
    members: dict[str, list[Segment]] = {}
    for segment in segmentation.segments:
        is_ours = segment.key or (target and segment.structure in target.structures)
        own_name = segment.structure if is_ours else segment.label
        for name in dict.fromkeys((counts_towards(segment.key) or own_name, own_name)):
            members.setdefault(name, []).append(segment)
    masks = {name: Mask.union(segment.mask for segment in segments) for name, segments in members.items()}
    if target and whole:
        masks = {target.whole: whole} | masks | {target.whole: whole}
        if "tumor" in target.parts and masks.keys() >= set(target.parts):
            # A tumor on a layer of its own would otherwise be averaged into the gland.
            masks[target.undivided] = masks[target.undivided].without(masks["tumor"])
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
    names = [lesion.name for lesion in lesions]
    return [
        replace(lesion, name=f"{lesion.name} ({names[:at].count(lesion.name) + 1})")
        if names.count(lesion.name) > 1
        else lesion
        for at, lesion in enumerate(lesions)
    ]


def _organ(segmentation: Segmentation, suggested: str | None) -> str | None:
    """The one that the mask shows. Between two, only the scan decides."""
    drawn = [organ for organ in PRESETS if shows_whole(segmentation, organ)]
    if suggested in drawn:
        return suggested
    if len(drawn) > 1:
        raise InputError(f"The mask holds both the {' and the '.join(drawn)}. Choose one with --organ.")
    return next(iter(drawn), None) or organ_of(segmentation) or suggested


def _unnamed_notes(segmentation: Segmentation, organ: str | None) -> list[str]:
    unnamed = [segment.label for segment in segmentation.filled if segment.is_unnamed]
    advice = "Say what it is with --labels." + ("" if organ else " Or pass --organ.")
    return (
        [f"Nothing shows what {', '.join(unnamed[:10])} stands for, so it has no anatomy. {advice}"] if unnamed else []
    )


def contents_of(segmentation: Segmentation, stated: str | None, suggested: str | None = None) -> Contents:
    """`suggested` is the organ that suits the scan. Where only that speaks for it, values in doubt stay numbers."""
    organ = stated or _organ(segmentation, suggested)
    try:
        named = with_meaning(segmentation, Setting(target_of(organ), is_guessed=not stated) if organ else None)
    except LegendNeeded as doubt:
        if stated or not names_nothing(segmentation):
            raise
        notes = [f"Only sizes and intensities were measured. {doubt}"]
        return Contents(segmentation, None, None, _structures(segmentation, None, None), [], notes, doubt)
    check_fully_labelled(named)
    notes = [note for note in named.notes if note not in segmentation.notes] + _unnamed_notes(named, organ)
    if not stated and not any(segment.key for segment in named.filled or named.segments):
        organ = None
    whole = mask_of(named, whole_members(named, organ)) if organ and shows_whole(named, organ) else None
    return Contents(named, organ, whole, _structures(named, organ, whole), _lesions(named), notes)
