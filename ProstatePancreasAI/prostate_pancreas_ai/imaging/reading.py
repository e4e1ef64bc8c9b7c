"""One way in for every kind of scan."""

from pathlib import Path

from ..core.errors import InputError, private
from ..core.files import PathLike
from .formats.data_sets import channel_names, read_channel
from .formats.image_files import read_image_file
from .formats.suffixes import is_study, is_zip_name
from .volume import Volume


def read_volume(source: PathLike | Volume, modality: str | None = None, series: str | int | None = None) -> Volume:
    """Read a file or a DICOM study. In a study, `series` or else `modality` ("MR" or "CT") picks the series."""
    if isinstance(source, Volume):
        return source
    path = Path(source)
    if not is_study(path):
        return read_channel(path, series) if len(channel_names(path)) > 1 else read_image_file(path)[0]
    from .dicom.series import choose_series, read_series  # pydicom is slow to import

    chosen = choose_series(path, modality, series)
    if path.is_file() and not is_zip_name(path) and len(chosen.volumes[0]) == 1:
        raise InputError(f"{private(path)} is one slice of a DICOM series. Give the series' folder.")
    return read_series(chosen)
