"""The whole organ, from the user's own mask or else from our model."""

from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..imaging.segments import Mask, Segmentation
from ..imaging.volume import Volume
from .given_mask import given_organ
from .segment import segment


def organ_mask(
    organ: str, scan: Volume, given: PathLike | Segmentation | None, progress: Progress = silent
) -> tuple[Mask, str]:
    """The mask on the scan's grid, and where it came from."""
    if given is None:
        result = segment(organ, scan, progress=progress)
        return result.segmentation.mask(), result.provenance["models"][0]["name"]
    return given_organ(organ, scan, given), "given by the user"
