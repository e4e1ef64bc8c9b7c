"""Child processes that stay alive between requests, so that only the first pays for starting Python."""

import json
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .job import Job, stoppedError, workFolder
from .process import ChildProcess, childEnvironment

IDLE_SECONDS = 300.0


class Worker:
    """It answers each JSON line with one that carries the same `request` number."""

    def __init__(self, command: list[str]) -> None:
        self._startedWith, self._folder = (command, childEnvironment()), workFolder()
        self.folder = Path(self._folder.name)
        self.process = ChildProcess(command, self.folder, listens=True)
        self.requests = 0

    def suits(self, command: list[str]) -> bool:
        return self.process.exitCode() is None and self._startedWith == (command, childEnvironment())

    def ask(self, request: dict[str, Any]) -> None:
        self.requests += 1
        self.process.newProgress()
        self.process.send(json.dumps({"request": self.requests, **request}, default=str))

    def answer(self) -> dict[str, Any] | None:
        answer = self.process.newAnswer()
        return answer if answer and answer.get("request") == self.requests else None

    def stop(self) -> None:
        self.process.stop()
        self._folder.cleanup()


class WarmWorker:
    """Keeps one worker between jobs. A job that finds it taken gets another."""

    def __init__(self) -> None:
        self._idle: Worker | None = None
        self._idleSince = 0.0

    def take(self, command: list[str]) -> Worker:
        # The worker ends itself after IDLE_SECONDS, so one that is about to is not asked.
        fresh = time.monotonic() - self._idleSince < 0.9 * IDLE_SECONDS
        if self._idle and fresh and self._idle.suits(command):
            worker, self._idle = self._idle, None
            return worker
        self.stop()
        return Worker(command)

    def keep(self, worker: Worker) -> None:
        if worker.process.exitCode() is None:
            self.stop()
            self._idle, self._idleSince = worker, time.monotonic()

    def stop(self) -> None:
        if self._idle:
            self._idle.stop()
        self._idle = None


WARM = WarmWorker()


class Request(Job):
    def __init__(
        self,
        worker: Worker,
        request: dict[str, Any],
        finish: Callable[[dict[str, Any]], Any],
        inputs: Iterable[Any] = (),
        release: Callable[[], None] = lambda: None,
    ) -> None:
        """Cancelling stops the worker. `release` is called however the request ends."""
        super().__init__("Working", inputs)
        self.process, self._worker, self._finish, self._release = worker.process, worker, finish, release
        worker.ask(request)

    def _advance(self) -> None:
        stopped = self.process.exitCode() is not None
        if answer := self._worker.answer():
            self._finishWith(lambda: self._finish(answer))
        elif stopped:
            self._abort(stoppedError(self.process))
        else:
            self._readProgress(self.process)

    def _abort(self, error: Exception) -> None:
        self._worker.stop()
        super()._abort(error)

    def _cleanUp(self) -> None:
        self._release()
