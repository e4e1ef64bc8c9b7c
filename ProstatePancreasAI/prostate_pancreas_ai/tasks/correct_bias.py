"""Correct an MRI's bias field."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..core.errors import InputError
from ..core.files import PathLike, check_output
from ..core.progress import Progress, silent
from ..imaging.image_files import write_image_file
from ..imaging.reading import read_volume
from ..imaging.segment_files import read_onto
from ..imaging.segments import Segmentation
from ..imaging.suffixes import check_image_output
from ..imaging.suitability import check_values, has_hounsfield_units
from ..imaging.volume import AxialView, Volume
from ..models.runner import load_model
from ..pipelines.hadamard import hadamard_log_field, tissue_mask
from ..pipelines.n4 import N4Settings, n4_log_field

METHODS = ("n4", "hadamard")
DEFAULT_MODEL = "hadamard-bias"
_LARGEST_LOG_FIELD = 3.0


@dataclass(frozen=True)
class BiasResult:
    corrected: Volume
    field: Volume
    """The input is the corrected image times this."""
    uncertainty: Volume | None
    provenance: dict[str, Any]

    def summary(self) -> dict[str, Any]:
        return self.provenance


def correct_bias(
    image: PathLike | Volume,
    output: PathLike | None = None,
    *,
    method: str = "n4",
    field: PathLike | None = None,
    uncertainty: PathLike | None = None,
    mask: PathLike | Segmentation | None = None,
    model: PathLike | None = None,
    series: str | int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **n4: Any,
) -> BiasResult:
    """The mean over tissue is kept. Further keywords are the fields of N4Settings."""
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose {' or '.join(METHODS)}.")
    if (method == "n4" and (uncertainty or model)) or (method == "hadamard" and (mask or n4)):
        raise InputError("A mask and N4's parameters go with the method n4; a model and an uncertainty with hadamard.")
    paths = [Path(path).resolve() for path in (output, field, uncertainty) if path]
    if len(set(paths)) < len(paths):
        raise InputError("The corrected image, the field and the uncertainty each need a file of their own.")
    for path in paths:
        check_image_output(path)
        check_output(path, overwrite, (image, mask))
    settings, volume = N4Settings(**n4), read_volume(image, "MR", series)
    values = np.nan_to_num(volume.array.astype(np.float32), copy=False, nan=0, posinf=0, neginf=0)
    check_values(volume.with_array(values))
    if volume.modality == "CT" or has_hounsfield_units(values):
        raise InputError("The scan is a CT, which has no bias field. Give an MRI.")
    view = AxialView(volume.grid)
    axial, spacing = view.apply(values), view.grid.spacing
    tissue = tissue_mask(axial)
    if mask is not None:
        tissue = read_onto(mask, view.grid).mask().on(view.grid) & (axial > 0)
    if not tissue.any():
        raise InputError("The scan has no positive values, or none inside the mask, so it shows no field.")

    progress(0.0, "Estimating the field")
    provenance: dict[str, Any] = {"software": f"ProstatePancreasAI {__version__}", "method": method}
    deviation = None
    if method == "n4":
        log_field = n4_log_field(np.maximum(axial, 0), tissue, spacing, settings)
        provenance["parameters"] = asdict(settings) | {"mask": mask is not None}
    elif spacing[1:].max() > 1.5 * spacing[0]:
        raise InputError("The scan is sagittal or coronal, and the network knows only axial ones. Use the method n4.")
    else:
        network = load_model(model or DEFAULT_MODEL, pipeline="hadamard-field")
        log_field, deviation = hadamard_log_field(np.maximum(axial, 0), spacing[0], network)
        provenance |= {"models": [network.card.identity], "device": network.placement.description}
    gain = np.exp(np.clip(log_field - log_field[tissue].mean(), -_LARGEST_LOG_FIELD, _LARGEST_LOG_FIELD))
    gain *= (axial[tissue] / gain[tissue]).mean() / axial[tissue].mean()
    provenance["field_range"] = np.percentile(gain[tissue][::7], [1, 99]).tolist()
    result = BiasResult(
        volume.with_array(view.undo(axial / gain)),
        volume.with_array(view.undo(gain)),
        None if deviation is None else volume.with_array(view.undo(deviation)),
        provenance,
    )
    for target, made in ((field, result.field), (uncertainty, result.uncertainty), (output, result.corrected)):
        if target and made:
            write_image_file(made, Path(target))
    return result
