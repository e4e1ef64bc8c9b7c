"""A mask from one format to another."""

from dataclasses import replace
from pathlib import Path

from ..anatomy.targets import target_of
from ..core.errors import InputError
from ..core.progress import Progress
from ..core.task import task
from ..imaging.alignment import on_lattice
from ..imaging.authorship import declared
from ..imaging.formats.mask_output import MaskOutput
from ..imaging.formats.segment_files import read_segmentation
from ..imaging.formats.suffixes import image_suffix, is_dicom_name
from ..imaging.reading import read_volume
from ..imaging.segments import Segmentation
from ..imaging.volume import Grid
from ..measure.meaning import named_if_clear
from .options.exchange import ConvertOptions


def _label_values(segmentation: Segmentation) -> list[str]:
    values = [f"{one.value or at} = {one.label}" for at, one in enumerate(segmentation.segments, 1) if one.name]
    if segmentation.mask().count < sum(one.mask.count for one in segmentation.segments):
        raise InputError("The segments overlap, which a label map cannot hold. Write .seg.nrrd instead.")
    return [f"Label values: {', '.join(values)}."] if values else []


def _cut_to(segmentation: Segmentation, grid: Grid) -> Segmentation:
    """A planning system's body and bowel often reach beyond an MRI. With nothing inside, it is another scan's mask."""
    moved = on_lattice(segmentation, grid).segments
    inside = [replace(one, mask=one.mask.within(grid)) for one in moved]
    shares = {at: inside[at].mask.count / one.mask.count for at, one in enumerate(moved) if one.mask.count}
    if max(shares.values(), default=1) < 0.9:
        raise InputError("The mask reaches outside the scan. Check that they belong together. Or leave out --image.")
    cut = [
        f"{moved[at].label} reaches beyond the scan, and was cut to it: {max(1 - share, 0.001):.1%} lay outside."
        for at, share in shares.items()
        if share < 1
    ]
    return Segmentation(grid, tuple(inside), (*segmentation.notes, *cut))


@task(ConvertOptions)
def convert(options: ConvertOptions, progress: Progress) -> list[str]:
    """Write a mask in another format, on the grid of `image` if that is given. Returns notes on what was written."""
    path, image, organ = Path(options.output), options.image, options.organ
    modality = target_of(organ).modality if organ else "any"
    target = MaskOutput(path, options.overwrite, image, modality, options.series, (options.mask,))
    scan = None if image is None else read_volume(image, modality, options.series)
    segmentation = read_segmentation(options.mask, scan.grid if scan else None)
    if options.made:
        segments = (declared(segment, segmentation.grid, options.made) for segment in segmentation.segments)
        segmentation = replace(segmentation, segments=tuple(segments))
    if organ:
        segmentation = named_if_clear(segmentation, organ).coded()
    if scan:
        segmentation = _cut_to(segmentation, scan.grid)
    notes = [*(scan.notes if scan else ()), *segmentation.notes]
    if not is_dicom_name(path) and image_suffix(path) != ".seg.nrrd":
        notes += _label_values(segmentation)
    return notes + target.write(segmentation)
