"""The whole organ, from a user's own mask."""

from ..core.errors import InputError
from ..core.files import PathLike
from ..core.structures import ORGANS
from ..imaging.segment_files import read_onto
from ..imaging.segments import Mask, Segmentation
from ..imaging.volume import Volume


def given_organ(organ: str, scan: Volume, given: PathLike | Segmentation) -> Mask:
    """On the scan's grid."""
    drawn = read_onto(given, scan.grid)
    keys = (ORGANS[organ].whole, *ORGANS[organ].parts)
    named = any(one.key in keys and one.key != "tumor" for one in drawn.segments)
    if not named and (len(drawn.segments) > 2 or any(one.key not in (None, "tumor") for one in drawn.segments)):
        labels = ", ".join(one.label for one in drawn.segments[:10])
        raise InputError(f"The mask holds {labels}, and none is named {organ}. Name that segment, or give it alone.")
    visible = (drawn.mask(*keys) if named else drawn.mask()).within(scan.grid)
    if not visible.count:
        raise InputError("The mask is empty or lies outside the scan. Check that they belong together.")
    return visible
