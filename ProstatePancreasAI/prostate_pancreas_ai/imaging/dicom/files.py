"""The files of a DICOM study, in a folder or a zip, and their data sets."""

import io
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pydicom

from ...core.errors import InputError, private
from ..formats.suffixes import is_zip_name

MAX_FILES = 50_000
MAX_UNPACKED_BYTES = 20_000_000_000
_USUAL_HEADER_BYTES = 131_072
# A file without the preamble starts with a tag of group 2 or 8.
_BARE_STARTS = (b"\x02\x00", b"\x08\x00")


@lru_cache(maxsize=1)
def _archive(path: Path, stamp: tuple[int, int]) -> zipfile.ZipFile:
    """Kept open, since reading its index again for each member takes time in the square of their number."""
    return zipfile.ZipFile(path)


@dataclass(frozen=True)
class StudyFile:
    path: Path
    stamp: tuple[int, int]
    """Time and size, so that a changed file is another file."""
    member: str = ""
    """Its name in the zip at `path`."""

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name or self.path.name

    def __str__(self) -> str:
        return private(self.path / self.member.lstrip("/"))

    def open(self) -> IO[bytes]:
        return _archive(self.path, self.stamp).open(self.member) if self.member else self.path.open("rb")

    def read(self, stop_before_pixels: bool = False, specific_tags: list[Any] | None = None) -> Any:
        """The data set, or None if this is not DICOM."""
        parse = partial(pydicom.dcmread, force=True, stop_before_pixels=stop_before_pixels, specific_tags=specific_tags)
        with self.open() as stream:
            start = stream.read(_USUAL_HEADER_BYTES)
            if len(start) < 132 or (start[128:132] != b"DICM" and not start.startswith(_BARE_STARTS)):
                return None
            if stop_before_pixels:
                # From memory a header is parsed in about half the time. One that is longer or broken is read again.
                with suppress(Exception):
                    dataset = parse(memory := io.BytesIO(start))
                    if memory.tell() < len(start):
                        return dataset
            stream.seek(0)
            return parse(stream)


def file_at(path: Path) -> StudyFile:
    state = path.stat()
    return StudyFile(path, (state.st_mtime_ns, state.st_size))


def _is_hidden(parts: tuple[str, ...]) -> bool:
    return any(part.startswith(".") for part in parts)


def _members(path: Path) -> list[StudyFile]:
    stamp = file_at(path).stamp
    try:
        entries = _archive(path, stamp).infolist()
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise InputError(f"{private(path)} is incomplete, or is not a zip. Copy it again.") from error
    if any(entry.flag_bits & 1 for entry in entries):
        raise InputError(f"{private(path)} has a password. Unpack it, and give the folder.")
    if any(entry.compress_type not in (0, 8, 12, 14) for entry in entries):
        raise InputError(f"{private(path)} is packed by a method such as Deflate64. Unpack it, and give the folder.")
    if sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
        raise InputError(f"{private(path)} unpacks to more than {MAX_UNPACKED_BYTES // 10**9} GB, the limit for a zip.")
    names = [entry.filename for entry in entries if not entry.is_dir()]
    return [StudyFile(path, stamp, name) for name in names if not _is_hidden(PurePosixPath(name).parts)]


def files_in(source: Path, limit: int | None = None) -> tuple[StudyFile, ...]:
    limit = limit or MAX_FILES
    if source.is_dir():
        depth = len(source.parts)
        paths = (path for path in source.rglob("*") if not _is_hidden(path.parts[depth:]) and path.is_file())
        files = list(map(file_at, islice(paths, limit + 1)))
    else:
        files = _members(source) if is_zip_name(source) else [file_at(source)]
    if len(files) > limit:
        raise InputError(f"{private(source, 'the folder')} holds more than {limit:,} files. Give one study's folder.")
    return tuple(sorted(files, key=lambda file: (str(file.path), file.member)))


def is_cut_short(dataset: pydicom.Dataset) -> bool:
    """pydicom takes whatever is there of the last element without complaint."""
    last = dataset.get_item(max(dataset.keys()))
    return isinstance(last.value, bytes) and len(last.value) < getattr(last, "length", 0) < 0xFFFFFFFF
