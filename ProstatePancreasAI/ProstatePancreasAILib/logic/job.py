"""Work in a child process. It needs no Qt."""

import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import slicer

from prostate_pancreas_ai.core.errors import InputError, NoConfidentResult, PpaiError
from prostate_pancreas_ai.models.hub import DownloadNeeded

from .process import ChildProcess, lastJsonLine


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
    return {2: InputError, 3: NoConfidentResult}.get(answer["exit_code"], PpaiError)(answer["error"])


def stoppedError(process: ChildProcess) -> PpaiError:
    said = [line for line in process.log().splitlines() if line.strip() and not line.startswith("{")]
    cause = said[-1] if said else "the computer may have run out of memory"
    return PpaiError(f"The worker stopped with code {process.exitCode()}: {cause}. Nothing was changed.")


def answerOf(process: ChildProcess) -> dict[str, Any]:
    """What a finished `ppai --json` printed, or its error raised."""
    answer = lastJsonLine(process.output())
    if answer is None:
        raise stoppedError(process)
    if "error" in answer:
        raise errorFrom(answer)
    return answer


def workFolder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="ppai-", dir=slicer.app.temporaryPath, ignore_cleanup_errors=True)


class Pending:
    """Something under way, which a panel's timer or a script's `wait` drives."""

    def __init__(self, message: str) -> None:
        self.fraction, self.message, self.running = 0.0, message, True
        self.result: Any = None
        self.error: Exception | None = None

    def poll(self) -> None:
        raise NotImplementedError

    def _end(self, error: Exception | None) -> None:
        raise NotImplementedError

    def _readProgress(self, process: ChildProcess) -> None:
        if progress := process.newProgress():
            self.fraction, self.message = progress["progress"], progress["message"]

    def cancel(self) -> None:
        if self.running:
            self._end(Cancelled("Cancelled."))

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


class Job(Pending):
    def __init__(
        self,
        prepare: Callable[[Path], list[str]],
        finish: Callable[[ChildProcess, Path], Any],
        inputs: Iterable[Any] = (),
        message: str = "Starting",
        folder: tempfile.TemporaryDirectory[str] | None = None,
    ) -> None:
        """`prepare` fills a scratch folder and returns the command. The job stops if one of `inputs` leaves
        the scene.
        """
        super().__init__(message)
        self._finish, self._inputs = finish, [node for node in inputs if node is not None]
        self._folder = folder or workFolder()
        try:
            self.process = ChildProcess(prepare(Path(self._folder.name)), Path(self._folder.name))
        except BaseException:
            self._folder.cleanup()
            raise

    def poll(self) -> None:
        if not self.running:
            return
        if not all(slicer.mrmlScene.IsNodePresent(node) for node in self._inputs):
            self._end(Cancelled("Stopped, because the input was removed from the scene."))
        elif self.process.exitCode() is not None:
            # Making nodes can spin Slicer's event loop, which would poll again.
            self.running = False
            try:
                self.result = self._finish(self.process, Path(self._folder.name))
                self._end(None)
            except Exception as error:
                self._end(error)
        else:
            self._readProgress(self.process)

    def _end(self, error: Exception | None) -> None:
        self.running, self.error = False, error
        self.process.stop()
        self._folder.cleanup()
