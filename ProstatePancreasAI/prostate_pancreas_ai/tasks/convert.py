"""A mask from one format to another."""

from dataclasses import replace
from pathlib import Path

from ..anatomy.legend_option import legend_of_mask
from ..anatomy.targets import target_of
from ..core.errors import InputError
from ..core.progress import Progress
from ..core.task import task
from ..imaging.alignment import on_lattice
from ..imaging.authorship import declared
from ..imaging.formats.mask_output import MaskOutput
from ..imaging.formats.segment_files import read_segmentation
from ..imaging.reading import read_volume
from ..imaging.segments import Segmentation
from ..imaging.volume import Grid
from ..measure.legend_doubts import Setting
from ..measure.legends import with_meaning
from .label_map import as_file
from .options.exchange import ConvertOptions


def _cut_to(segmentation: Segmentation, grid: Grid) -> Segmentation:
    """A planning system's body and bowel often reach beyond an MRI. With nothing inside, it is another scan's mask."""
    moved = on_lattice(segmentation, grid).segments
    inside = [replace(segment, mask=segment.mask.within(grid)) for segment in moved]
    shares = {at: inside[at].mask.count / segment.mask.count for at, segment in enumerate(moved) if segment.mask.count}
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
    path = Path(options.output)
    image = options.image
    organ = options.organ
    modality = target_of(organ).modality if organ else "any"
    target = MaskOutput(path, options.overwrite, image, modality, options.series, (options.mask,))
    scan = None if image is None else read_volume(image, modality, options.series)
    segmentation = read_segmentation(options.mask, scan.grid if scan else None, legend_of_mask(options.labels, organ))
    if options.made:
        segments = (declared(segment, segmentation.grid, options.made) for segment in segmentation.segments)
        segmentation = replace(segmentation, segments=tuple(segments))
    segmentation = with_meaning(segmentation, Setting(target_of(organ)) if organ else None)
    if organ or options.labels:
        segmentation = segmentation.coded()
    if scan:
        segmentation = _cut_to(segmentation, scan.grid)
    notes = [*(scan.notes if scan else ()), *segmentation.notes]
    segmentation, remarks = as_file(path, segmentation, options.mask, bool(options.labels), organ)
    return notes + remarks + target.write(segmentation)
