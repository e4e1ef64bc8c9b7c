"""The whole workflow on synthetic phantoms, with no data and no download."""

from pathlib import Path
from typing import Any

from ..batch.compare import batch_compare
from ..core.errors import InputError, private
from ..core.files import write_bytes
from ..core.ownership import check_replaceable
from ..core.progress import Progress, part_of
from ..core.task import task
from ..figures.overlay import overlay
from ..imaging.formats.image_files import write_image_file
from ..imaging.formats.segment_files import write_segmentation
from ..migrations.receipts import adopt_demo
from ..tasks.segment import segment
from .options import DemoOptions
from .phantom import prostate_phantom

_PHANTOMS = 4


@task(DemoOptions)
def run_demo(options: DemoOptions, progress: Progress) -> dict[str, Any]:
    folder = Path(options.output)
    mask = folder / "synthetic-mask.seg.nrrd"
    picture = folder / "synthetic-overlay.png"
    cohort = folder / "synthetic-cohort"
    adopt_demo(folder)
    check_replaceable(mask, picture, cohort)
    if not options.overwrite and any(path.exists() for path in (mask, picture, cohort, folder / "report")):
        raise InputError(f"{private(folder)} already holds a demo. Choose another folder with -o, or pass --overwrite.")
    for seed in range(_PHANTOMS):
        progress(0.4 * seed / _PHANTOMS, "Drawing synthetic phantoms")
        scan, drawn = prostate_phantom(seed)
        write_image_file(scan, cohort / "images" / f"synthetic-{seed + 1}.nii.gz")
        write_segmentation(drawn, cohort / "masks" / f"synthetic-{seed + 1}.seg.nrrd")
    result = segment("prostate", scan, mask, overwrite=True)
    outlines = [(part.mask, part.color) for part in result.segmentation.segments]
    write_bytes(picture, overlay(scan, scan.grid, outlines, caption="Synthetic phantom"))
    title = "Demo on synthetic phantoms, not patients"
    report = batch_compare(cohort, folder / "report", overwrite=True, title=title, progress=part_of(progress, 0.5, 1))
    return {
        "synthetic": True,
        "mask": str(mask),
        "picture": str(picture),
        "report": report.details["report"],
        **result.summary(),
    }
