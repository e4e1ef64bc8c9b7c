"""The whole organ, from the user's own mask or else from our model."""

from ..core.errors import InputError
from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..imaging.reading import read_volume
from ..imaging.resample import resample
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


def gland_of(scan: Volume, mask: PathLike | Segmentation | None, t2: PathLike | Volume | None) -> Volume:
    """The gland on the scan's grid: from the user's mask, or else from our model on the T2."""
    if mask is None and t2 is None:
        raise InputError("Tissue maps do not show the gland well enough. Give its mask, or a T2. Use --mask or --t2.")
    source = scan if t2 is None or mask is not None else read_volume(t2, "MR")
    found = organ_mask("prostate", source, mask)[0]
    gland = resample(Volume(found.voxels, source.grid.region(found.box).affine), scan.grid)
    if not 3 <= gland.sum() * scan.grid.voxel_ml <= 800:
        raise InputError(
            f"The gland mask covers {gland.sum() * scan.grid.voxel_ml:.1f} ml of the scan. Check that it is "
            "this prostate's."
        )
    return scan.with_array(gland)
