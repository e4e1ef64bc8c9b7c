"""pip, filling a private folder. The folder appears only on success, so an interrupted install can be repeated."""

import shutil
import tempfile
import time
from pathlib import Path

from prostate_pancreas_ai.core.errors import PpaiError

from .job import Job
from .process import ChildProcess

_PIP_OPTIONS = ("--prefer-binary", "--no-input", "--disable-pip-version-check", "--retries", "2")
_NETWORK_SIGNS = ("NewConnectionError", "ConnectTimeout", "ProxyError", "SSLError", "Connection refused")
_ABANDONED_SECONDS = 24 * 3600


class Installation(Job):
    def __init__(self, python: str, rounds: list[list[str]], target: Path) -> None:
        super().__init__("Installing packages")
        target.parent.mkdir(parents=True, exist_ok=True)
        prefix = f"{target.name}-unfinished-"
        for other in target.parent.glob(f"{prefix}*"):
            # A younger one may be another Slicer's, still at work.
            if time.time() - other.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(other, ignore_errors=True)
        self._staging = tempfile.TemporaryDirectory(prefix=prefix, dir=target.parent, ignore_cleanup_errors=True)
        self._target, self._filled = target, Path(self._staging.name, "packages")
        pip = [python, "-m", "pip", "install", *_PIP_OPTIONS, "--target", str(self._filled)]
        self._commands = [[*pip, *arguments] for arguments in rounds]
        self.process = ChildProcess(self._commands.pop(0), self._filled.parent)

    def _advance(self) -> None:
        if self.process.exitCode() == 0 and self._commands:
            self.process.stop()
            self.process = ChildProcess(self._commands.pop(0), self._filled.parent)
        elif self.process.exitCode() is not None:
            self._finishWith(self._moveIntoPlace)

    def _moveIntoPlace(self) -> None:
        if self.process.exitCode():
            cause = _pipCause(self.process.log())
            raise PpaiError(f"The packages were not installed: {cause} Slicer is unchanged; try again.")
        if not self._target.exists():
            self._filled.rename(self._target)

    def _cleanUp(self) -> None:
        self.process.stop()
        self._staging.cleanup()


_latest: dict[Path, Installation] = {}


def install(python: str, rounds: list[list[str]], target: Path) -> Installation:
    """A second tab that needs the same packages waits for the same installation."""
    if target not in _latest or not _latest[target].running:
        _latest[target] = Installation(python, rounds, target)
    return _latest[target]


def _pipCause(log: str) -> str:
    if any(sign in log for sign in _NETWORK_SIGNS):
        return "the package index cannot be reached. Check the network or proxy."
    return next((line.strip() for line in reversed(log.splitlines()) if line.strip()), "pip was interrupted.")
