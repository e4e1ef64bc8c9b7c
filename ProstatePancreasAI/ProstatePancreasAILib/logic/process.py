"""A child process that writes to files, so that no pipe can fill up and no read can block."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import slicer


def childEnvironment() -> dict[str, str]:
    return {**slicer.util.startupEnvironment(), "PYTHONUTF8": "1", "PPAI_PROGRESS": "json"}


class ChildProcess:
    def __init__(self, command: list[str], folder: Path, listens: bool = False) -> None:
        self._paths = (folder / "stdout.txt", folder / "stderr.txt")
        self._read = dict.fromkeys(self._paths, 0)
        with self._paths[0].open("wb") as output, self._paths[1].open("wb") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE if listens else subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                env=childEnvironment(),
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        self.pid, self._stopped = self._process.pid, False

    def send(self, line: str) -> None:
        assert self._process.stdin
        # A child that has died is noticed, with its cause, by whoever waits for the answer.
        with suppress(OSError):
            self._process.stdin.write(f"{line}\n".encode())
            self._process.stdin.flush()

    def exitCode(self) -> int | None:
        return self._process.poll()

    def log(self) -> str:
        return self._paths[1].read_text(encoding="utf-8", errors="replace")

    def newAnswer(self) -> dict[str, Any] | None:
        return self._newJsonLine(self._paths[0])

    def newProgress(self) -> dict[str, Any] | None:
        line = self._newJsonLine(self._paths[1])
        return line if line and "progress" in line else None

    def _newJsonLine(self, path: Path) -> dict[str, Any] | None:
        with path.open("rb") as stream:
            stream.seek(self._read[path])
            complete = stream.read().rpartition(b"\n")[0]
        self._read[path] += len(complete)
        return lastJsonLine(complete.decode("utf-8", "replace"))

    def stop(self) -> None:
        """End the whole tree, since PythonSlicer is only a launcher of the real interpreter."""
        if self._stopped:
            return
        self._stopped = True
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        elif self.exitCode() is None:
            command = ["taskkill", "/T", "/F", "/PID", str(self.pid)]
            subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)
        self._process.communicate()


def lastJsonLine(text: str) -> dict[str, Any] | None:
    for line in reversed(text.splitlines()):
        if line.startswith("{"):
            with suppress(ValueError):
                return json.loads(line)
    return None
