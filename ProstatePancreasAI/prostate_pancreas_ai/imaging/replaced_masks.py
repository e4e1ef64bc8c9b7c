"""A file that the user names is replaced on request. If it may be a person's work, a copy is kept first."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..core.errors import InputError
from ..core.files import content_hash, draft_folder, guarded_folders
from ..core.ownership import BOOKKEEPING
from .reading import read_volume
from .segment_files import read_segmentation


def _may_be_a_persons_work(path: Path) -> bool:
    """Only a .seg.nrrd can show that it is still as a model made it."""
    with suppress(InputError):
        mask = read_segmentation(path)
        return not all(one.is_as_made(mask.grid) for one in mask.segments)
    with suppress(InputError):
        read_volume(path)
        return True
    return False


@contextmanager
def keeping_what_is_replaced(path: Path) -> Iterator[list[str]]:
    """Around the writing of `path`. Afterwards the list holds a note, if a copy was kept."""
    notes: list[str] = []
    # An output folder lets only our own files be replaced.
    is_guarded = any(guard.holds(path) for guard in guarded_folders.get())
    if is_guarded or not path.is_file() or not _may_be_a_persons_work(path):
        yield notes
        return
    before = content_hash(path)
    kept = Path(BOOKKEEPING, "replaced", before[:12], path.name)
    is_new = not (path.parent / kept).exists()
    if is_new:
        with draft_folder(path.parent) as draft:
            shutil.copy2(path, draft / path.name)
            (path.parent / kept).parent.mkdir(parents=True, exist_ok=True)
            (draft / path.name).replace(path.parent / kept)
    try:
        yield notes
    finally:
        if content_hash(path) != before:
            notes.append(f"The file that was replaced is kept beside the new one, in {kept.parent.as_posix()}.")
        elif is_new:
            (path.parent / kept).unlink()
            with suppress(OSError):
                for folder in kept.parents[:-1]:
                    (path.parent / folder).rmdir()
