"""Correct an MRI's bias field."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from .. import __version__
from ..anatomy.targets import PROSTATE
from ..core.errors import InputError, NoConfidentResult
from ..core.files import check_output
from ..core.progress import Progress
from ..core.task import task
from ..imaging.checks.suitability import check_looks_like_t2, check_scan, check_values, has_hounsfield_units
from ..imaging.formats.image_files import write_image_file
from ..imaging.formats.suffixes import check_image_output
from ..imaging.reading import read_volume
from ..imaging.volume import AxialView, Volume, to_axial
from ..pipelines.base import Request
from ..pipelines.hadamard import tissue_mask
from ..pipelines.n4 import N4Settings, n4_log_field
from ..pipelines.registry import open_for, open_segmenter
from .given_mask import given_anything
from .options.prepare import CorrectBiasOptions

DEFAULT_MODEL = "hadamard-bias"
_LARGEST_LOG_FIELD = 3.0


class BiasProvenance(TypedDict, total=False):
    """N4 has parameters, and a network has models and a device."""

    software: str
    method: str
    parameters: dict[str, object]
    models: list[dict[str, str]]
    device: str
    field_range: list[float]
    notes: list[str]


@dataclass(frozen=True)
class BiasResult:
    corrected: Volume
    field: Volume
    """The input is the corrected image times this."""
    uncertainty: Volume | None
    provenance: BiasProvenance

    def summary(self) -> dict[str, Any]:
        return dict(self.provenance)


def _check_options(options: CorrectBiasOptions) -> None:
    if len(options.implied_methods) > 1:
        raise InputError("A mask and N4's parameters go with the method n4; a model and an uncertainty with hadamard.")
    paths = [Path(path).resolve() for path in (options.output, options.field, options.uncertainty) if path]
    if len(set(paths)) < len(paths):
        raise InputError("The corrected image, the field and the uncertainty each need a file of their own.")
    for path in paths:
        check_image_output(path)
        check_output(path, options.overwrite)


def method_for(options: CorrectBiasOptions, volume: Volume) -> str:
    """The network is as good as N4 on the scans that it knows: those in which a prostate can be segmented."""
    if options.implied_methods:
        return min(options.implied_methods)
    try:
        check_scan(volume, PROSTATE.name)
        scan = to_axial(volume)
        check_looks_like_t2(scan, open_segmenter(PROSTATE.name).run(Request([scan])).mask())
    except (InputError, NoConfidentResult):
        return "n4"
    return "hadamard"


@task(CorrectBiasOptions)
def correct_bias(options: CorrectBiasOptions, progress: Progress) -> BiasResult:
    """The mean over tissue is kept."""
    _check_options(options)
    settings = N4Settings(**options.n4)
    volume = read_volume(options.image, "MR", options.series)
    values = np.nan_to_num(volume.array.astype(np.float32), copy=False, nan=0, posinf=0, neginf=0)
    check_values(volume.with_array(values))
    if volume.modality == "CT" or has_hounsfield_units(values):
        raise InputError("The scan is a CT, which has no bias field. Give an MRI.")
    view = AxialView(volume.grid)
    axial = view.apply(values)
    spacing = view.grid.spacing
    tissue = tissue_mask(axial)
    if options.mask is not None:
        tissue = given_anything(options.mask, view.grid) & (axial > 0)
    if not tissue.any():
        raise InputError("The scan has no positive values, or none inside the mask, so it shows no field.")

    progress(0.0, "Estimating the field")
    method = method_for(options, volume)
    provenance: BiasProvenance = {"software": f"ProstatePancreasAI {__version__}", "method": method}
    deviation = None
    if method == "n4":
        log_field = n4_log_field(np.maximum(axial, 0), tissue, spacing, settings)
        provenance["parameters"] = asdict(settings) | {"mask": options.mask is not None}
    elif spacing[1:].max() > 1.5 * spacing[0]:
        raise InputError("The scan is sagittal or coronal, and the network knows only axial ones. Use the method n4.")
    else:
        pipeline = open_for("bias", options.model or DEFAULT_MODEL)
        maps = pipeline.run(Request([Volume(axial, view.grid.affine)])).maps
        log_field = maps["log_field"].array
        deviation = maps["log_field_deviation"].array
        provenance |= {"models": pipeline.identities, "device": pipeline.device}
    gain = np.exp(np.clip(log_field - log_field[tissue].mean(), -_LARGEST_LOG_FIELD, _LARGEST_LOG_FIELD))
    gain *= (axial[tissue] / gain[tissue]).mean() / axial[tissue].mean()
    provenance["field_range"] = np.percentile(gain[tissue][::7], [1, 99]).tolist()
    provenance["notes"] = list(volume.notes)
    result = BiasResult(
        volume.with_array(view.undo(axial / gain)),
        volume.with_array(view.undo(gain)),
        None if deviation is None else volume.with_array(view.undo(deviation)),
        provenance,
    )
    files = (options.field, options.uncertainty, options.output)
    for target, made in zip(files, (result.field, result.uncertainty, result.corrected), strict=True):
        if target and made:
            write_image_file(made, Path(target))
    return result
