import errno
import os
from pathlib import Path

import filelock
import pytest

from prostate_pancreas_ai.core.files import write_text
from prostate_pancreas_ai.core.locks import FolderInUse, locked
from prostate_pancreas_ai.core.ownership import own_folder


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS])
def test_a_share_without_locks_takes_one_run_at_a_time(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    for text in ("first", "second"):
        with own_folder(tmp_path):
            write_text(tmp_path / "result.txt", text)
            with pytest.raises(FolderInUse), locked(tmp_path / ".ppai/lock"):
                pass
    assert (tmp_path / "result.txt").read_text() == "second"
    assert [path.name for path in (tmp_path / ".ppai").iterdir()] == ["written"]


def test_where_a_held_file_cannot_be_deleted_an_idle_run_leaves_nothing(tmp_path, monkeypatch):
    """Windows' lock deletes its own file on release, as this stand-in does."""
    deleted_while_held = []

    class WindowsLock(filelock.SoftFileLock):
        def release(self, force=False):
            if self.is_locked and not Path(self.lock_file).exists():
                deleted_while_held.append(self.lock_file)
            super().release(force)

    monkeypatch.setattr(filelock, "FileLock", WindowsLock)
    with own_folder(tmp_path / "new/out"):
        pass
    assert not deleted_while_held
    assert not list(tmp_path.iterdir())
