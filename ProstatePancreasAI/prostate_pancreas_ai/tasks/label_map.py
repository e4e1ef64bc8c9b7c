"""Named segments as the values of a plain label map, which has no names and no overlap."""

from dataclasses import replace
from pathlib import Path

from ..anatomy.legend import Legend
from ..anatomy.legend_presets import documented_names
from ..anatomy.targets import Target, target_of
from ..core.errors import InputError
from ..imaging.formats.suffixes import is_label_map
from ..imaging.segments import Mask, Segment, Segmentation
from ..measure.legends import organ_of


def _with_our_values(segments: list[Segment], target: Target) -> list[Segment]:
    """The first segment of each structure gets our value for it. No other takes a value that we document."""
    documented = documented_names(target)
    free = {key: value for value, key in documented.items()}
    if not any(segment.structure in target.healthy_parts for segment in segments):
        free[target.whole] = 1
    next_value = max(documented) + 1
    numbered = []
    for segment in segments:
        value = free.pop(segment.structure, next_value)
        next_value = max(next_value, value + 1)
        numbered.append(replace(segment, value=value))
    return numbered


def _overlap(segments: list[Segment]) -> bool:
    masks = [segment.mask for segment in segments]
    return Mask.union(masks).count < sum(mask.count for mask in masks)


def as_label_map(segmentation: Segmentation, organ: str | None) -> tuple[Segmentation, list[str]]:
    """In the order of painting, with notes. With an organ, the values become ours."""
    segments = [replace(segment, value=segment.value or place) for place, segment in enumerate(segmentation.filled, 1)]
    if organ:
        segments = _with_our_values(segments, target_of(organ))
    wholes = [segment for segment in segments if segment.key in ("gland", "organ")]
    lesions = [segment for segment in segments if segment.key == "tumor"]
    others = [segment for segment in segments if segment not in wholes + lesions]
    if any(map(_overlap, (wholes, others, lesions))):
        raise InputError("The segments overlap, which a label map cannot hold. Write .seg.nrrd instead.")
    notes = []
    if _overlap(segments):
        notes.append("A label map holds no overlap, so parts are painted over their organ, and lesions over both.")
    names = {segment.value or 0: segment.key or segment.name.replace(",", " ") for segment in segments if segment.name}
    if names:
        notes.append(f"Label values: {Legend(names).listing()}")
    return replace(segmentation, segments=(*wholes, *others, *lesions)), notes


def as_file(
    path: Path, segmentation: Segmentation, source: object, relabelled: bool = False, organ: str | None = None
) -> tuple[Segmentation, list[str]]:
    """As `path` can hold it. A `source` that was a label map keeps its values, unless it was `relabelled`."""
    if not is_label_map(path):
        return segmentation, []
    keeps_values = isinstance(source, str | Path) and is_label_map(Path(source)) and not relabelled
    return as_label_map(segmentation, None if keeps_values else organ or organ_of(segmentation))
