"""One way in for every kind of scan."""

from pathlib import Path

from ..core.files import PathLike
from .image_files import read_image_file
from .volume import Volume


def read_volume(source: PathLike | Volume, modality: str | None = None, series: str | int | None = None) -> Volume:
    """Read a file or a DICOM folder. In a study, `series` or else `modality` ("MR" or "CT") picks the series."""
    if isinstance(source, Volume):
        return source
    path = Path(source)
    if not path.is_dir():
        return read_image_file(path)[0]
    from .dicom import choose_series, read_series  # pydicom is slow to import

    return read_series(choose_series(path, modality, series))
