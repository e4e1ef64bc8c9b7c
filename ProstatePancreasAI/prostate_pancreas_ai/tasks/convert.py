"""A mask from one format to another."""

from pathlib import Path

from ..core.errors import InputError
from ..core.files import PathLike
from ..core.structures import ORGANS
from ..imaging.alignment import on_lattice, on_own_region
from ..imaging.mask_output import MaskOutput
from ..imaging.reading import read_volume
from ..imaging.segment_files import read_segmentation
from ..imaging.segments import Segmentation
from ..imaging.suffixes import WAYS_MADE, image_suffix, is_dicom_name


def _label_values(segmentation: Segmentation) -> list[str]:
    values = [f"{one.value or at} = {one.label}" for at, one in enumerate(segmentation.segments, 1) if one.name]
    if segmentation.mask().count < sum(one.mask.count for one in segmentation.segments):
        raise InputError("The segments overlap, which a label map cannot hold. Write .seg.nrrd instead.")
    return [f"Label values: {', '.join(values)}."] if values else []


def convert(
    mask: PathLike | Segmentation,
    output: PathLike,
    *,
    image: PathLike | None = None,
    organ: str | None = None,
    made: str | None = None,
    series: str | int | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write a mask in another format, on the grid of `image` if that is given. Returns notes on what was written."""
    if made not in (None, *WAYS_MADE) or organ not in (None, *ORGANS):
        raise InputError(f"A mask is made {' or '.join(WAYS_MADE)}, and its organ is {' or '.join(ORGANS)}.")
    path, modality = Path(output), ORGANS[organ].modality if organ else "any"
    target = MaskOutput(path, overwrite, image, modality, series, (mask,))
    grid = None if image is None else read_volume(image, modality, series).grid
    segmentation = read_segmentation(mask, grid)
    is_plain = not any(one.name for one in segmentation.segments)
    if organ:
        segmentation = segmentation.named(dict(enumerate(ORGANS[organ].parts, 1))).coded()
    if is_dicom_name(path):
        if is_plain and segmentation.segments and made is None:
            raise InputError(
                f"A label map does not say how it was made. Give --made, as one of {', '.join(WAYS_MADE)}."
            )
        return target.write(segmentation, made or "manual")
    if grid is not None:
        segmentation = on_own_region(on_lattice(segmentation, grid))
        if segmentation.grid.shape != grid.shape:
            raise InputError(
                "The mask reaches outside the scan. Check that they belong together, or leave out --image."
            )
    notes = [] if image_suffix(path) == ".seg.nrrd" else _label_values(segmentation)
    return notes + target.write(segmentation)
