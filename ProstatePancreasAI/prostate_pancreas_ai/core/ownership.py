"""In an output folder, we replace or delete only what we can prove that we wrote.

The proof is a receipt: an empty file under .ppai, named by a hash of the file's place in the folder and its content.
It is written before the file, so it holds after a kill, in any process, and in a copy of the folder.
A file that a person has edited no longer matches its receipt, and is theirs.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError, private
from .files import (
    DRAFT_PREFIX,
    PathLike,
    check_folder_writable,
    content_hash,
    draft_folder,
    guarded_folders,
    read_versioned,
    remove_stale_drafts,
)
from .locks import locked

BOOKKEEPING = ".ppai"
FORMAT_VERSION = 1
_FORMAT_FILE = f"{BOOKKEEPING}/written/format.json"
"""It says how the receipts beside it are named. Without it, they are of version 1."""


def _place(path: Path) -> Path:
    """A link is a thing of its own, not what it points to."""
    return path.parent.resolve() / path.name


@dataclass(frozen=True)
class OwnFolder:
    root: Path
    inputs: frozenset[Path] = frozenset()

    def holds(self, path: Path) -> bool:
        return _place(path).is_relative_to(self.root)

    def receipt(self, path: Path, content: Path) -> Path:
        entry = f"{_place(path).relative_to(self.root).as_posix()}\n{content_hash(content)}"
        return self.root / BOOKKEEPING / "written" / hashlib.sha256(entry.encode()).hexdigest()[:32]

    def is_input(self, path: Path) -> bool:
        place = _place(path)
        return any(outer in self.inputs for outer in (place, *place.parents) if self.root in outer.parents)

    def check(self, path: Path) -> Path | None:
        """Returns the receipt of the file that is there, if one is."""
        if not path.exists() and not path.is_symlink():
            return None
        if self.is_input(path):
            raise InputError(f"{private(path)} is also an input. Choose another folder for the results.")
        if path.is_file() and not path.is_symlink() and (receipt := self.receipt(path, path)).exists():
            return receipt
        raise InputError(
            f"{private(path)} was not written by this program, or has been edited since, so it is kept. "
            "Move it away, or choose another folder."
        )

    def _start_receipts(self) -> None:
        path = self.root / _FORMAT_FILE
        if path.exists():
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        # Not through `whole_file`, which would ask this folder for a receipt.
        with draft_folder(self.root) as folder:
            draft = folder / path.name
            draft.write_text(json.dumps({"format_version": FORMAT_VERSION}))
            draft.replace(path)

    def sign(self, path: Path, content: Path) -> Path:
        self._start_receipts()
        receipt = self.receipt(path, content)
        receipt.touch()
        return receipt

    def put(self, draft: Path, path: Path) -> None:
        if any(part.startswith(DRAFT_PREFIX) for part in _place(path).relative_to(self.root).parts):
            draft.replace(path)  # `move_in` signs it later, if it is kept
            return
        old = self.check(path)
        new = self.sign(path, draft)
        draft.replace(path)
        if old and old != new:
            old.unlink(missing_ok=True)


def _holder(path: Path) -> OwnFolder:
    for folder in reversed(guarded_folders.get()):
        if isinstance(folder, OwnFolder) and folder.holds(path):
            return folder
    raise RuntimeError(f"{path} is outside every own_folder block.")


def _leave_no_trace(root: Path, new_folders: list[Path]) -> None:
    """After a run that wrote nothing. Only empty folders go."""
    with suppress(OSError):
        for folder in (root / BOOKKEEPING, *new_folders):
            folder.rmdir()


@contextmanager
def own_folder(folder: PathLike, inputs: Iterable[PathLike | None] = (), lock: bool = True) -> Iterator[None]:
    """Lock the folder. In this block, `whole_file` signs what it writes there, and refuses to replace anything else.

    `inputs`, files or folders, are kept even if we wrote them. Blocks nest. A worker whose parent holds the lock
    passes `lock=False`.
    """
    root = Path(folder).resolve()
    outer = [guard for guard in guarded_folders.get() if isinstance(guard, OwnFolder)]
    if root.is_file():
        raise InputError(f"{private(folder)} is a file. Give a folder for the results.")
    check_folder_writable(Path(folder))
    if (root / _FORMAT_FILE).exists():
        read_versioned(root / _FORMAT_FILE, FORMAT_VERSION)
    kept = frozenset(Path(path).resolve() for path in inputs if path).union(*(guard.inputs for guard in outer))
    with ExitStack() as stack:
        if lock and all(guard.root != root for guard in outer):
            new_folders = [place for place in (root, *root.parents) if not place.exists()]
            stack.callback(_leave_no_trace, root, new_folders)
            stack.enter_context(locked(root / BOOKKEEPING / "lock"))
            remove_stale_drafts(root)
        token = guarded_folders.set((*guarded_folders.get(), OwnFolder(root, kept)))
        stack.callback(guarded_folders.reset, token)
        yield


def _files(path: Path) -> list[Path]:
    if not path.is_dir() or path.is_symlink():
        return [path]
    inside = (entry for entry in path.rglob("*") if BOOKKEEPING not in entry.relative_to(path).parts)
    return [entry for entry in inside if entry.is_symlink() or not entry.is_dir()]


def is_ours(path: Path) -> bool:
    """Whether this file is exactly as we wrote it, and not an input."""
    try:
        return _holder(path).check(path) is not None
    except InputError:
        return False


def check_replaceable(*paths: Path) -> None:
    """Refuse, before any work, unless each file is absent or ours. Of a folder, every file in it must be ours."""
    for path in paths:
        for file in _files(path):
            _holder(file).check(file)


def remove_ours(path: Path) -> None:
    """Delete a file, or a folder's files, as far as they are ours. Everything else stays."""
    for file in _files(path):
        with suppress(InputError):
            if receipt := _holder(file).check(file):
                file.unlink()
                receipt.unlink(missing_ok=True)
    if path.is_dir() and not path.is_symlink():
        for folder in (*sorted(path.rglob("*"), reverse=True), path):
            with suppress(OSError):
                folder.rmdir()


def move_in(source: Path, target: Path) -> None:
    """Move a file or a folder's files, just made by us, into place. What they replace must be ours."""
    moves = {file: target / file.relative_to(source) for file in _files(source)}
    check_replaceable(*moves.values())
    for file, place in moves.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        _holder(place).put(file, place)


def adopt(*paths: Path) -> None:
    """Sign files that are ours by other evidence, such as the checksum in a model's card."""
    for path in paths:
        if path.is_file():
            _holder(path).sign(path, path)


def has_receipts(folder: Path) -> bool:
    return (folder / BOOKKEEPING / "written").is_dir()
