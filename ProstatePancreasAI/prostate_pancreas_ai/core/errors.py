"""The two ways a task ends without a result. Each carries one line for the user."""

import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Unicode keeps these three for use inside a program, so no real text holds them.
_OPEN = "\ufdd0"
_OR = "\ufdd1"
_CLOSE = "\ufdd2"
_LONGEST_FOREIGN_MESSAGE = 1000
_PRIVATE = re.compile(f"{_OPEN}(.*?){_OR}(.*?){_CLOSE}", re.DOTALL)


def private(value: object, stand_in: str = "a file") -> str:
    """For an error's message: a path, file name or header text, which may name a patient.

    The user sees the value. Tables, records and reports get `stand_in`.
    """
    text = _PRIVATE.sub(r"\1", str(value))
    return f"{_OPEN}{text}{_OR}{stand_in}{_CLOSE}"


class PpaiError(Exception):
    exit_code = 1

    def __init__(self, wording: str = "") -> None:
        super().__init__(_PRIVATE.sub(r"\1", wording))
        self.wording = wording
        """With its private parts marked: quote this, not the error, in another error's message."""
        self.details: dict[str, Any] = {}
        """What a program needs to offer the remedy."""


class InputError(PpaiError):
    """The input is refused; the message names the cause and the remedy."""

    exit_code = 2


class NoConfidentResult(PpaiError):
    """The input is valid, but the model found nothing that it can stand behind."""

    exit_code = 3


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports of an optional set of packages."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f'{purpose} needs {error.name}. In the project folder, run: pip install ".[{extra}]"'
        ) from error


def describe(error: BaseException) -> str:
    """One line for the user, whatever went wrong."""
    if isinstance(error, PpaiError):
        text = str(error)
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    elif isinstance(error, MemoryError):
        text = "The computer ran out of memory. Close other programs or crop the scan."
    else:
        # Some libraries put a whole network's graph into their message.
        text = textwrap.shorten(f"{type(error).__name__}: {error}", _LONGEST_FOREIGN_MESSAGE)
    return " ".join(text.split())


def describe_publicly(error: BaseException, role_of: Callable[[str], str | None] = lambda value: None) -> str:
    """As `describe`, with nothing private. `role_of` may know a better stand-in, such as "the scan"."""
    if isinstance(error, PpaiError):
        text = _PRIVATE.sub(lambda part: role_of(part[1]) or part[2], error.wording)
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.strerror}: {role_of(str(error.filename)) or 'a file'}" if error.filename else error.strerror
    elif isinstance(error, MemoryError):
        text = describe(error)
    else:
        # Nothing is known about what a library's message holds.
        text = f"An unexpected {type(error).__name__}. Run this case on its own to see the details."
    text = " ".join(text.split())
    return text[:1].upper() + text[1:]


def as_json(error: BaseException) -> dict[str, Any]:
    exit_code = getattr(error, "exit_code", 2 if isinstance(error, OSError) else 1)
    details = error.details if isinstance(error, PpaiError) else {}
    return {"error": describe(error), "exit_code": exit_code, "kind": type(error).__name__, **details}
