"""Where a mask is to go: checked before the work, and written after it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.files import PathLike, check_output
from ...core.replaced import keeping_what_is_replaced
from ..authorship import Author, segment_origin
from ..segments import Segmentation
from ..volume import Volume
from .segment_files import read_segmentation, write_segmentation
from .suffixes import NOT_DICOM, check_image_output, is_dicom_name, is_study


def _is_our_models_own(path: Path) -> bool:
    with suppress(InputError):
        mask = read_segmentation(path)
        origins = [segment_origin(segment, mask.grid) for segment in mask.segments]
        return all(
            origin.author is Author.MODEL and origin.software.startswith("ProstatePancreasAI") for origin in origins
        )
    return False


class MaskOutput:
    def __init__(
        self,
        path: Path,
        overwrite: bool,
        image: PathLike | Volume | None,
        modality: str | None = None,
        series: str | int | None = None,
        other_inputs: tuple[Any, ...] = (),
    ) -> None:
        self._path = path
        if not is_dicom_name(path):
            check_image_output(path, also=(".dcm",))
        check_output(path, overwrite, (image, *other_inputs))
        if not is_dicom_name(path):
            return
        if image is None or isinstance(image, Volume) or not is_study(Path(image)):
            raise InputError(
                f"A DICOM SEG must refer to a DICOM series, and the scan is not a DICOM folder. {NOT_DICOM}"
            )
        from ..dicom.seg import source_headers
        from ..dicom.series import choose_series

        self._series = choose_series(Path(image), modality, series)
        self._headers = source_headers(self._series)

    def write(self, segmentation: Segmentation) -> list[str]:
        """Returns what the user should know about the file."""
        with keeping_what_is_replaced(self._path, _is_our_models_own) as kept:
            notes = self._write(segmentation)
        return notes + kept

    def _write(self, segmentation: Segmentation) -> list[str]:
        if not is_dicom_name(self._path):
            write_segmentation(segmentation, self._path)
            return []
        from ..dicom.seg import write_dicom_seg

        return write_dicom_seg(segmentation, self._series, self._headers, self._path)
