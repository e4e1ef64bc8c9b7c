"""Work in a child process. It needs no Qt."""

import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import slicer

from prostate_pancreas_ai.core.errors import InputError, NoConfidentResult, PpaiError
from prostate_pancreas_ai.models.hub import DownloadNeeded

from .process import ChildProcess


class Cancelled(PpaiError):
    pass


@dataclass(frozen=True)
class Result:
    node: Any
    """The main new node, if the task makes one."""
    summary: dict[str, Any]
    """What the command prints with --json."""
    nodes: dict[str, Any] = field(default_factory=dict)


def errorFrom(answer: dict[str, Any]) -> PpaiError:
    if answer.get("kind") == DownloadNeeded.__name__:
        return DownloadNeeded(answer["error"])
    error = {2: InputError, 3: NoConfidentResult}.get(answer["exit_code"], PpaiError)(answer["error"])
    error.details = answer
    return error


def stoppedError(process: ChildProcess) -> PpaiError:
    said = [line for line in process.log().splitlines() if line.strip() and not line.startswith("{")]
    cause = said[-1] if said else "the computer may have run out of memory"
    return PpaiError(f"The worker stopped with code {process.exitCode()}: {cause}. Nothing was changed.")


def workFolder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="ppai-", dir=slicer.app.temporaryPath, ignore_cleanup_errors=True)


class Job:
    """Something under way, which a panel's timer or a script's `wait` drives."""

    def __init__(self, message: str, inputs: Iterable[Any] = ()) -> None:
        """It stops if one of `inputs` leaves the scene."""
        self.fraction, self.message, self.running = 0.0, message, True
        self.result: Any = None
        self.error: Exception | None = None
        self._inputs = [node for node in inputs if node is not None]

    def poll(self) -> None:
        if not self.running:
            return
        if all(map(slicer.mrmlScene.IsNodePresent, self._inputs)):
            self._advance()
        else:
            self._abort(Cancelled("Stopped, because the input was removed from the scene."))

    def cancel(self) -> None:
        if self.running:
            self._abort(Cancelled("Cancelled."))

    def wait(self) -> Any:
        """Block until the job ends, and return its result or raise its error."""
        try:
            while self.running:
                time.sleep(0.02)
                self.poll()
        finally:
            self.cancel()
        if self.error:
            raise self.error
        return self.result

    def _advance(self) -> None:
        raise NotImplementedError

    def _cleanUp(self) -> None:
        raise NotImplementedError

    def _readProgress(self, process: ChildProcess) -> None:
        if progress := process.newProgress():
            self.fraction, self.message = progress["progress"], progress["message"]

    def _finishWith(self, makeResult: Callable[[], Any]) -> None:
        self.running = False
        try:
            self.result = makeResult()
        except Exception as error:
            self.error = error
        self._cleanUp()

    def _abort(self, error: Exception) -> None:
        self.running, self.error = False, error
        self._cleanUp()
