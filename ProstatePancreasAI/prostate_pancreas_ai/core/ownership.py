"""In an output folder, we replace or delete only what we can prove that we wrote.

The proof is a receipt: an empty file under .ppai, named by a hash of the file's place in the folder and its content.
It is written before the file, so it holds after a kill, in any process, and in a copy of the folder.
A file that a person has edited no longer matches its receipt, and is theirs.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError, private
from .files import DRAFT_PREFIX, PathLike, check_folder_writable, content_hash, guarded_folders, remove_stale_drafts
from .locks import locked

BOOKKEEPING = ".ppai"
# A copy of a folder dates its files in any order, and some disks round times to two seconds.
_COPY_SECONDS = 2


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
        return any(one in self.inputs for one in (place, *place.parents) if self.root in one.parents)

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

    def sign(self, path: Path, content: Path) -> Path:
        receipt = self.receipt(path, content)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()
        return receipt

    def put(self, draft: Path, path: Path) -> None:
        if any(part.startswith(DRAFT_PREFIX) for part in _place(path).relative_to(self.root).parts):
            draft.replace(path)  # `move_in` signs it later, if it is kept
            return
        old, new = self.check(path), self.sign(path, draft)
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
    root, outer = Path(folder).resolve(), [one for one in guarded_folders.get() if isinstance(one, OwnFolder)]
    if root.is_file():
        raise InputError(f"{private(folder)} is a file. Give a folder for the results.")
    check_folder_writable(Path(folder))
    kept = frozenset(Path(one).resolve() for one in inputs if one).union(*(one.inputs for one in outer))
    with ExitStack() as stack:
        if lock and all(one.root != root for one in outer):
            new_folders = [one for one in (root, *root.parents) if not one.exists()]
            stack.callback(_leave_no_trace, root, new_folders)
            stack.enter_context(locked(root / BOOKKEEPING / "lock"))
            remove_stale_drafts(root)
        token = guarded_folders.set((*guarded_folders.get(), OwnFolder(root, kept)))
        stack.callback(guarded_folders.reset, token)
        yield


def _files(path: Path) -> list[Path]:
    if not path.is_dir() or path.is_symlink():
        return [path]
    inside = (one for one in path.rglob("*") if BOOKKEEPING not in one.relative_to(path).parts)
    return [one for one in inside if one.is_symlink() or not one.is_dir()]


def is_ours(path: Path) -> bool:
    """Whether this file is exactly as we wrote it, and not an input."""
    try:
        return _holder(path).check(path) is not None
    except InputError:
        return False


def check_replaceable(*paths: Path) -> None:
    """Refuse, before any work, unless each file is absent or ours. Of a folder, every file in it must be ours."""
    for path in paths:
        for one in _files(path):
            _holder(one).check(one)


def remove_ours(path: Path) -> None:
    """Delete a file, or a folder's files, as far as they are ours. Everything else stays."""
    for one in _files(path):
        with suppress(InputError):
            if receipt := _holder(one).check(one):
                one.unlink()
                receipt.unlink(missing_ok=True)
    if path.is_dir() and not path.is_symlink():
        for folder in (*sorted(path.rglob("*"), reverse=True), path):
            with suppress(OSError):
                folder.rmdir()


def move_in(source: Path, target: Path) -> None:
    """Move a file or a folder's files, just made by us, into place. What they replace must be ours."""
    moves = {one: target / one.relative_to(source) for one in _files(source)}
    check_replaceable(*moves.values())
    for one, place in moves.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        _holder(place).put(one, place)


def adopt(*paths: Path) -> None:
    """Sign files that are ours by other evidence, such as the checksum in a card from a release without receipts."""
    for path in paths:
        if path.is_file():
            _holder(path).sign(path, path)


def adopt_unless_newer(witness: Path, *paths: Path) -> None:
    """Sign the files that such a release wrote before `witness`, unless they have been changed since."""
    written = witness.stat().st_mtime + _COPY_SECONDS
    adopt(*(path for path in paths if path.is_file() and path.stat().st_mtime <= written))


def has_receipts(folder: Path) -> bool:
    """False for a folder from release 0.2.0 or earlier."""
    return (folder / BOOKKEEPING / "written").is_dir()
