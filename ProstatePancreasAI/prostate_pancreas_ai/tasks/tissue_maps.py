"""The six tissue maps: fitted to a multi-b, multi-echo series, or read from a folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np

from ..anatomy.structures import plain_name
from ..core.errors import InputError, private
from ..core.files import PathLike
from ..core.progress import Progress
from ..core.table import read_table
from ..core.task import task
from ..imaging.checks.suitability import has_hounsfield_units
from ..imaging.formats.image_files import read_frames, write_image_file
from ..imaging.formats.suffixes import image_stem, image_suffix
from ..imaging.reading import read_volume
from ..imaging.resample import resample
from ..imaging.segments import Segmentation
from ..imaging.volume import Volume
from ..pipelines.base import Request
from ..pipelines.hybrid.signal import MAPS, fit_least_squares
from ..pipelines.hybrid.tissue import as_maps, voxel_signals
from ..pipelines.registry import open_for
from .given_mask import given_anything
from .options.prepare import TissueMapsOptions
from .outputs import check_folder, finish_folder

DEFAULT_MODEL = "tissue-autoencoder"
MAX_LEAST_SQUARES_VOXELS = 100_000
ROUTINE_EXAM = (
    "Tissue maps need at least 3 b-values at each of at least 3 echo times. A routine exam has one echo time, "
    "which cannot tell the compartments apart."
)
_B_COLUMNS = ("b", "b_value", "bvalue", "bval", "b_s_mm2")
_ECHO_COLUMNS = ("te", "te_ms", "echo", "echo_ms", "echo_time", "echo_time_ms")
_FILES = tuple(f"{name}.nii.gz" for name in MAPS)


class FitDetails(TypedDict):
    method: str
    voxels: int
    notes: list[str]
    models: NotRequired[list[dict[str, str]]]


@dataclass(frozen=True)
class TissueMaps:
    maps: dict[str, Volume]
    details: FitDetails

    def summary(self) -> dict[str, Any]:
        return {"maps": list(self.maps), **self.details}


def _read_series(series: Path, table: Path) -> tuple[list[Volume], np.ndarray]:
    """One volume for each distinct (b, echo), in sorted order; repeats are averaged."""
    rows = read_table(table, _B_COLUMNS)
    b_column, echo_column = (
        next((name for name in names if name in rows[0].cells), "") for names in (_B_COLUMNS, _ECHO_COLUMNS)
    )
    if not echo_column:
        raise InputError(f"{private(table, 'The table')} has no column te with echo times. {ROUTINE_EXAM}")
    protocol = np.array([[row.number(column, np.nan) for column in (b_column, echo_column)] for row in rows])
    for row, (b_value, echo) in zip(rows, protocol, strict=True):
        # 1,000 and 1.000 both read as 1, and nobody scans at b = 1.
        if not (b_value == 0 or 5 <= b_value <= 10_000) or not (echo == 0 or 1 <= echo <= 1000):
            raise row.refuse("give b in s/mm2 and te in ms, as plain numbers without thousands separators.")
    distinct, owner = np.unique(protocol - [0, protocol[:, 1].min()], axis=0, return_inverse=True)
    if min(len(np.unique(column)) for column in distinct.T) < 3 or len(distinct) < 9:
        raise InputError(ROUTINE_EXAM)
    if series.is_dir() and not all(row.text("image") for row in rows):
        raise InputError(
            f"For a folder, {private(table, 'the table')} needs a column image that names each row's volume in it."
        )
    frames = [read_volume(series / row.text("image")) for row in rows] if series.is_dir() else read_frames(series)
    if len(frames) != len(rows):
        raise InputError(
            f"The series holds {len(frames)} volumes and the table has {len(rows)} rows. Give one row for each."
        )
    arrays = np.nan_to_num(
        np.array([resample(frame, frames[0].grid) for frame in frames], np.float32), nan=0, posinf=0, neginf=0
    )
    return [frames[0].with_array(arrays[owner.ravel() == at].mean(0)) for at in range(len(distinct))], distinct


def _with_signal(frames: list[Volume], mask: PathLike | Segmentation | None) -> Volume:
    """The voxels to fit."""
    first = frames[0]
    if has_hounsfield_units(first.array):
        raise InputError("The series is a CT. Give a multi-b, multi-echo MRI.")
    inside = first.array > max(0.05 * np.percentile(first.array, 99), 0)
    if mask is not None:
        inside &= given_anything(mask, first.grid)
    if not inside.any():
        raise InputError("The series has no signal, or none inside the mask.")
    return first.with_array(inside)


@task(TissueMapsOptions)
def tissue_maps(options: TissueMapsOptions, progress: Progress) -> TissueMaps:
    """By default the autoencoder, where the protocol is the one it learned, and otherwise least squares."""
    check_folder(options.output, _FILES, options.overwrite, (options.series, options.mask))
    frames, protocol = _read_series(Path(options.series), Path(options.table))
    region = _with_signal(frames, options.mask)
    signals = voxel_signals(frames, region.array)
    usual = np.median(signals, 0)
    if usual.max() > 1.05 or usual[-1] > np.median(usual):
        raise InputError(
            "The signal does not fall as b and the echo time rise. List the table's rows in the series' order."
        )
    pipeline = open_for("tissue maps", options.model or DEFAULT_MODEL)
    learned = np.array(pipeline.card.preprocessing["protocol"])
    suits = learned.shape == protocol.shape and np.allclose(learned, protocol, rtol=0, atol=1)
    method = options.method or ("autoencoder" if suits else "least-squares")
    details: FitDetails = {"method": method, "voxels": len(signals), "notes": list(frames[0].notes)}
    if method == "autoencoder":
        if not suits:
            raise InputError(f"{pipeline.card.name} learned another protocol. Use the method least-squares.")
        prediction = pipeline.run(Request(frames, region))
        details["models"] = pipeline.identities
    elif len(signals) > MAX_LEAST_SQUARES_VOXELS:
        advice = "Give a gland mask." if options.mask is None else "Give a smaller mask."
        raise InputError(
            f"Least squares takes up to {MAX_LEAST_SQUARES_VOXELS:,} voxels, not {len(signals):,}. {advice}"
        )
    else:
        prediction = as_maps(fit_least_squares(signals, protocol, progress), region)
    result = TissueMaps(dict(prediction.maps), details)
    if options.output is not None:
        for name, volume in result.maps.items():
            write_image_file(volume, Path(options.output, f"{name}.nii.gz"))
        finish_folder(Path(options.output), result.summary(), _FILES, _FILES)
    return result


def _files_by_name(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in filter(image_suffix, sorted(folder.glob("[!.]*"))):
        name = plain_name(image_stem(path))
        if name in files and name in MAPS:
            raise InputError(f"The folder holds two files for the map {name}. Keep one.")
        files[name] = path
    return files


def read_maps(source: PathLike | dict[str, Volume]) -> list[Volume]:
    """The six maps in our order, on the first one's grid."""
    found: dict[str, Any] = source if isinstance(source, dict) else _files_by_name(Path(source))
    if missing := [name for name in MAPS if name not in found]:
        raise InputError(
            f"The tissue maps lack {', '.join(missing)}. Give a folder with a file of each name. {ROUTINE_EXAM}"
        )
    volumes = [read_volume(found[name]) for name in MAPS]
    arrays = [
        np.nan_to_num(resample(volume, volumes[0].grid).astype(np.float32), nan=0, posinf=0, neginf=0).clip(0)
        for volume in volumes
    ]
    usual_ranges = [(0.01, 1)] * 2 + [(0.1, 3)] * 2 + [(10, 200)] * 2
    for name, array, (low, high) in zip(MAPS, arrays, usual_ranges, strict=True):
        if not low <= (usual := np.median(array[array > 0]) if array.any() else 0) <= high:
            raise InputError(
                f"The map {name} is typically {usual:.3g}. Give fractions from 0 to 1, diffusivity in 1e-3 "
                "mm2/s, T2 in ms."
            )
    return [volumes[0].with_array(array) for array in arrays]
