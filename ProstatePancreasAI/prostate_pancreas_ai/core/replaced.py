"""A file that the user names is replaced on request. If it may be a person's work, a copy is kept first."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .files import content_hash, draft_folder, guarded_folders
from .ownership import BOOKKEEPING, OwnFolder

_FIGURES_AND_REPORTS = (".png", ".svg", ".pdf", ".html")


def _is_figure_or_report(path: Path) -> bool:
    return path.suffix.lower() in _FIGURES_AND_REPORTS


@dataclass(frozen=True)
class _NamedFile:
    path: Path
    can_be_made_again: Callable[[Path], bool]
    notes: list[str] = field(default_factory=list)

    def holds(self, path: Path) -> bool:
        return path.absolute() == self.path.absolute()

    def put(self, draft: Path, path: Path) -> None:
        if path.is_file() and not self.can_be_made_again(path):
            self._keep_unless_equal(path, draft)
        draft.replace(path)

    def _keep_unless_equal(self, path: Path, draft: Path) -> None:
        checksum = content_hash(path)
        if checksum == content_hash(draft):
            return
        place = Path(BOOKKEEPING, "replaced", checksum[:12])
        with draft_folder(path.parent) as folder:
            shutil.copy2(path, folder / path.name)
            (path.parent / place).mkdir(parents=True, exist_ok=True)
            (folder / path.name).replace(path.parent / place / path.name)
        self.notes.append(f"The file that was replaced is kept beside the new one, in {place.as_posix()}.")


@contextmanager
def keeping_what_is_replaced(
    path: Path, can_be_made_again: Callable[[Path], bool] = _is_figure_or_report
) -> Iterator[list[str]]:
    """Around the writing of `path`. Afterwards the list holds a note, if a copy was kept."""
    guards = guarded_folders.get()
    named = _NamedFile(path, can_be_made_again)
    # An output folder lets only our own files be replaced.
    is_in_own_folder = any(isinstance(guard, OwnFolder) and guard.holds(path) for guard in guards)
    token = guarded_folders.set(guards if is_in_own_folder else (*guards, named))
    try:
        yield named.notes
    finally:
        guarded_folders.reset(token)
