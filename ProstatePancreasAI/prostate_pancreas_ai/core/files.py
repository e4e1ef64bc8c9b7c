"""Files are written whole or not at all."""

import hashlib
import json
import os
import platform
import re
import shutil
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol

from .errors import InputError, private

DRAFT_PREFIX = ".ppai-draft-"
_MACHINE = hashlib.sha256(platform.node().encode()).hexdigest()[:6]
_STALE_SECONDS = 120
MAX_JSON_BYTES = 100_000_000
PathLike = str | os.PathLike[str]


class Guard(Protocol):
    def holds(self, path: Path) -> bool: ...

    def put(self, draft: Path, path: Path) -> None: ...


guarded_folders: ContextVar[tuple[Guard, ...]] = ContextVar("guarded_folders", default=())
"""Set by `own_folder` and `keeping_what_is_replaced`, innermost last."""


def check_folder_writable(folder: Path) -> None:
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        cause = "is read-only" if existing.is_dir() else "is a file, not a folder"
        raise InputError(f"Cannot write into {private(folder)}: {private(existing)} {cause}. Choose another location.")


def check_not_input(path: Path, inputs: Iterable[Any]) -> None:
    sources = [Path(source) for source in inputs if isinstance(source, str | os.PathLike)]
    if path.is_file() and any(source.exists() and path.samefile(source) for source in sources):
        raise InputError(f"{private(path)} is also an input. Choose another name for the output.")


def _is_dicom_image(path: Path) -> bool:
    """Whatever DICOM is not a mask. Some exports have no preamble, and many no suffix."""
    with path.open("rb") as stream:
        has_preamble = stream.read(132).endswith(b"DICM")
    if not has_preamble and path.suffix.lower() not in (".dcm", ".ima", ""):
        return False
    import pydicom  # slow to import

    with warnings.catch_warnings(action="ignore"), suppress(Exception):  # pydicom raises many kinds on other files
        header = pydicom.dcmread(path, force=True, stop_before_pixels=True, specific_tags=["Modality"])
        return header.get("Modality") not in (None, "SEG", "RTSTRUCT")
    return False


def check_output(path: Path, overwrite: bool, inputs: Iterable[Any] = ()) -> None:
    """Refuse an unusable output before any time is spent on the work."""
    if path.is_dir():
        raise InputError(f"{private(path)} is a folder. Give a file name for the output.")
    check_folder_writable(path.parent)
    check_not_input(path, inputs)
    if path.is_file() and os.access(path, os.R_OK) and _is_dicom_image(path):
        raise InputError(f"{private(path)} is an image of a DICOM scan, and is never replaced. Choose another name.")
    if path.exists() and not overwrite:
        raise InputError(f"{private(path)} already exists. Choose another name or pass --overwrite.")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a draft with the same name, which replaces `path` only if the block succeeds."""
    try:
        with draft_folder(path.parent) as folder:
            draft = folder / path.name
            yield draft
            with draft.open("rb+") as stream:
                os.fsync(stream.fileno())
            if guards := [guard for guard in guarded_folders.get() if guard.holds(path)]:
                guards[-1].put(draft, path)
            else:
                draft.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {private(path)}: {error.strerror or error}. Choose another location."
        ) from error


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Not from tempfile, whose folders are their owner's alone: on Windows a file keeps that when it is moved out."""
    folder = parent / f"{DRAFT_PREFIX}{_MACHINE}-{os.getpid()}-{os.urandom(4).hex()}"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _is_abandoned(draft: Path) -> bool:
    """On this machine its process can be asked after. Another machine's draft gets time to finish."""
    if (own := re.match(rf"{DRAFT_PREFIX}{_MACHINE}-(\d+)-", draft.name)) and os.name == "posix":
        try:
            os.kill(int(own[1]), 0)
        except ProcessLookupError:
            return True
        return False
    return time.time() - max(entry.stat().st_mtime for entry in (draft, *draft.rglob("*"))) > _STALE_SECONDS


def remove_stale_drafts(folder: Path) -> None:
    """Clear what a killed process left."""
    for draft in folder.glob(f"{DRAFT_PREFIX}*"):
        with suppress(OSError):
            if _is_abandoned(draft):
                shutil.rmtree(draft)


def stamp(path: Path | None) -> list[int] | None:
    """Tells whether a file or folder has changed, without reading it."""
    if path is None or not path.exists():
        return None
    states = [entry.stat() for entry in (path.rglob("*") if path.is_dir() else [path]) if entry.is_file()]
    return [sum(state.st_size for state in states), max((state.st_mtime_ns for state in states), default=0)]


def content_hash(path: Path) -> str:
    """Of a file, or of a folder's visible files and their names. A copy has the same hash."""
    if not path.is_dir():
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    names = sorted(entry.relative_to(path).as_posix() for entry in path.rglob("*") if entry.is_file())
    listing = [(name, content_hash(path / name)) for name in names if "/." not in f"/{name}"]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()


def safe_name(text: str) -> str:
    """The text where it is a safe file name on every system, or else a unique stand-in."""
    safe = re.sub(r"[^\w.-]", "_", text).strip(".")[:60]
    if safe == text and not re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?|-.*", safe):
        return safe
    return f"_{safe}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def write_bytes(path: Path, content: bytes) -> None:
    with whole_file(path) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise InputError(f"{private(path)} is larger than {MAX_JSON_BYTES // 10**6} MB, the limit for a JSON file.")
        value = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {private(path)}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{private(path)} is not valid JSON: {error}.") from error
    if not isinstance(value, dict):
        raise InputError(f"{private(path)} must hold one JSON object.")
    return value


def check_format_version(path: Path, stored: dict[str, Any], version: int) -> None:
    if stored.get("format_version") not in (version, str(version)):
        raise InputError(
            f"{private(path)} has format_version {stored.get('format_version')!r}, and this release reads {version}. "
            "Update ProstatePancreasAI if the file came from a newer release."
        )


def read_versioned(path: Path, version: int, *texts: str) -> dict[str, Any]:
    """Read one of our stored formats, refusing one that this release does not know, or that lacks one of `texts`."""
    value = read_json(path)
    check_format_version(path, value, version)
    if lacking := [name for name in texts if not isinstance(value.get(name), str)]:
        raise InputError(f"{private(path)} lacks the entry {lacking[0]!r}, so it is damaged. Restore it, or delete it.")
    return value
