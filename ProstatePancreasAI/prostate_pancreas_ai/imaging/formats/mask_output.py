"""Where a mask is to go: checked before the work, and written after it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.files import PathLike, check_output
from ...core.replaced import keeping_what_is_replaced
from ...core.wording import listed
from ..authorship import Author, segment_origin
from ..segments import Segmentation
from ..volume import Volume
from .segment_files import read_segmentation, write_segmentation
from .stl import stl_files, write_stl
from .suffixes import NOT_DICOM, RTSTRUCT, check_image_output, is_dicom_name, is_rtstruct_name, is_stl_name, is_study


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
        self.path = path
        self._overwrite = overwrite
        if not is_dicom_name(path) and not is_stl_name(path):
            check_image_output(path, also=(".dcm", RTSTRUCT, ".stl"))
        check_output(path, overwrite, (image, *other_inputs))
        if not is_dicom_name(path):
            return
        kind = "an RTSTRUCT" if is_rtstruct_name(path) else "a DICOM SEG"
        if image is None or isinstance(image, Volume) or not is_study(Path(image)):
            cause = (
                "no scan is given. Name its folder with --image" if image is None else "the scan is not a DICOM folder"
            )
            raise InputError(f"A{kind[1:]} must refer to a DICOM series, and {cause}. {NOT_DICOM}")
        from ..dicom.masks import check_same_patient
        from ..dicom.series import choose_series
        from ..dicom.source import source_headers

        self._series = choose_series(Path(image), modality, series)
        self._headers = source_headers(self._series, kind)
        for source in other_inputs:
            if isinstance(source, str | Path) and is_study(Path(source)):
                check_same_patient(Path(source), self._headers[0])

    def write(self, segmentation: Segmentation) -> list[str]:
        """Returns what the user should know about the file."""
        with keeping_what_is_replaced(self.path, _is_our_models_own) as kept:
            notes = self._write(segmentation)
        return notes + kept

    def _write(self, segmentation: Segmentation) -> list[str]:
        if is_stl_name(self.path):
            return self._write_surfaces(segmentation)
        if not is_dicom_name(self.path):
            write_segmentation(segmentation, self.path)
            return []
        if is_rtstruct_name(self.path):
            from ..dicom.rtstruct import write_rtstruct

            return write_rtstruct(segmentation, self._series, self._headers, self.path)
        from ..dicom.seg import write_dicom_seg

        return write_dicom_seg(segmentation, self._series, self._headers, self.path)

    def _write_surfaces(self, segmentation: Segmentation) -> list[str]:
        files = stl_files(segmentation, self.path)
        parts = list(files)[1:]
        for path in parts:
            check_output(path, self._overwrite)
        for path in parts:
            with keeping_what_is_replaced(path):
                write_stl(files[path], segmentation.grid, path)
        write_stl(files[self.path], segmentation.grid, self.path)
        note = (
            f"It holds all the segments as one surface. Each is also beside it: {listed(path.name for path in parts)}."
        )
        return [note] if parts else []
