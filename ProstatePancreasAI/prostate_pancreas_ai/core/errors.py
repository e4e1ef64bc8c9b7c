"""The two ways a task ends without a result. Each carries one line for the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class PpaiError(Exception):
    exit_code = 1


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
        text = f"{type(error).__name__}: {error}"
    return " ".join(text.split())


def as_json(error: BaseException) -> dict[str, str | int]:
    exit_code = getattr(error, "exit_code", 2 if isinstance(error, OSError) else 1)
    return {"error": describe(error), "exit_code": exit_code, "kind": type(error).__name__}
