"""One process at a time in a folder."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import InputError, private

if TYPE_CHECKING:
    from filelock import BaseFileLock

# How network shares say that they have no locks.
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL}


class FolderInUse(InputError):
    pass


def _acquire(path: Path, wait_seconds: float) -> "BaseFileLock":
    from filelock import FileLock, SoftFileLock

    try:
        system_lock = FileLock(path)
        system_lock.acquire(timeout=wait_seconds)
        return system_lock
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    path.unlink(missing_ok=True)
    # This file's existence is the lock, so it needs a name that no attempt like the one above creates.
    marker = SoftFileLock(path.with_name(f"{path.name}.held"))
    marker.acquire(timeout=wait_seconds)
    return marker


@contextmanager
def locked(path: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Hold the lock file `path`, which lies in a hidden folder of what it guards. It is gone afterwards.

    A negative `wait_seconds` waits for ever.
    """
    from filelock import Timeout, UnixFileLock

    guarded = private(path.parent.parent)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = _acquire(path, wait_seconds)
    except Timeout as error:
        message = f"Another run is writing into {guarded}. Wait for it to end, or choose another folder."
        if error.lock_file.endswith(".held"):
            message += f" If that run was killed, delete {private(error.lock_file)}."
        raise FolderInUse(message) from None
    except OSError as error:
        raise InputError(f"Cannot write into {guarded}: {error.strerror}. Choose another location.") from error
    try:
        yield
    finally:
        # Only Unix lets a held file be deleted. The other kinds of lock delete their own, once it is free.
        if isinstance(lock, UnixFileLock):
            with suppress(OSError):
                path.unlink()
        lock.release()
