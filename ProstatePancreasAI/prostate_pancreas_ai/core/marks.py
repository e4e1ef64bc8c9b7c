"""Whether a file or folder still holds what it held, wherever it has been copied to."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .files import content_hash

_COMPANIONS = {".mhd": (".raw", ".zraw"), ".nhdr": (".raw", ".raw.gz"), ".nii": (".bval",), ".nii.gz": (".bval",)}


def _parts(path: Path) -> list[Path]:
    """Some formats keep the voxels, or the b-values, in a second file."""
    ending = next((ending for ending in _COMPANIONS if path.name.lower().endswith(ending)), "")
    beside = [path.with_name(path.name[: -len(ending)] + other) for other in _COMPANIONS.get(ending, ())]
    return [file for file in (path, *beside) if file.exists()]


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class FileMark:
    content: str
    state: str
    """Of these very files on this disk. While it holds, they need not be read again."""

    @classmethod
    def of(cls, path: Path, *known: "FileMark | None") -> "FileMark":
        parts = _parts(path)
        files = [file for part in parts for file in (sorted(part.rglob("*")) if part.is_dir() else [part])]
        states = [file.stat() for file in files if file.is_file()]
        state = _digest([(state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states])
        same = next((mark for mark in known if mark and mark.state == state), None)
        return same or cls(_digest([content_hash(part) for part in parts]), state)

    @classmethod
    def stored(cls, value: Any) -> "FileMark":
        return cls(str(value["content"]), str(value["state"]))
