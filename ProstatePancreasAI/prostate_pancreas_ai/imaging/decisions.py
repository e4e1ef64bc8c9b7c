"""Whether a reader has kept a lesion. One that is left out stays in its node, and in the files that Slicer saves."""

from dataclasses import replace

from ..anatomy.targets import PRESETS
from .segments import Mask, Segment, Segmentation

DECISION_TAG = "ProstatePancreasAI.Decision"
KEPT, DISCARDED, UNDER_THRESHOLD = "kept", "discarded", "under the threshold"


def is_left_out(decision: str) -> bool:
    return decision in (DISCARDED, UNDER_THRESHOLD)


def only_kept(drawn: Segmentation) -> Segmentation:
    """Where a lesion was a part of its organ, that gets the voxels back."""
    left_out = [segment for segment in drawn.segments if is_left_out(segment.tags.get(DECISION_TAG, ""))]
    hosts = [preset.undivided for preset in PRESETS.values() if "tumor" in preset.parts]
    kept = []
    for segment in (segment for segment in drawn.segments if segment not in left_out):
        mask = segment.mask
        if left_out and segment.key in hosts:
            mask = Mask.union([mask, *(lesion.mask for lesion in left_out)])
        tags = {name: value for name, value in segment.tags.items() if name != DECISION_TAG}
        kept.append(replace(segment, mask=mask, tags=tags))
    if left_out and not any(segment.key == "tumor" for segment in kept):
        # They were looked for.
        kept.append(replace(Segment.known("tumor", Mask.union([])), name="Lesions"))
    return replace(drawn, segments=tuple(kept))
