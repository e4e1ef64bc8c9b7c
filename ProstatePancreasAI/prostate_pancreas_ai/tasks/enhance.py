"""Preview enhancement steps on a whole volume."""

from pathlib import Path

import numpy as np

from ..core.files import check_output
from ..core.progress import Progress
from ..core.task import task
from ..imaging.enhancement import apply_steps
from ..imaging.formats.image_files import write_image_file
from ..imaging.reading import read_volume
from ..imaging.volume import AxialView, Volume
from .options.prepare import EnhanceOptions


@task(EnhanceOptions)
def enhance(options: EnhanceOptions, progress: Progress) -> Volume:
    """The volume is first scaled from 0 to 1."""
    if options.output is not None:
        check_output(Path(options.output), options.overwrite, (options.image,))
    volume = read_volume(options.image, "MR", options.series)
    values = np.nan_to_num(volume.array.astype(np.float32), nan=0, posinf=0, neginf=0)
    scaled = (values - values.min()) / max(np.ptp(values), 1e-9)
    view = AxialView(volume.grid)
    result = volume.with_array(view.undo(apply_steps(view.apply(scaled), options.steps)))
    if options.output is not None:
        write_image_file(result, Path(options.output))
    return result
