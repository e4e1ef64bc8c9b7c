"""torch's files, read as weights only: a file that would run code on loading is refused."""

import io
import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..core.errors import InputError
from ..core.files import write_bytes


def _plain_numpy() -> list[Any]:
    """nnU-Net's logs and DiNTS's search code hold NumPy numbers. Arrays of objects stay out."""
    builders: tuple[Any, ...] = (np.zeros(1).__reduce__()[0], np.float64(0).__reduce__()[0])
    # NumPy 2 renamed the module, and files of both ages are about.
    modules = ("numpy.core.multiarray", "numpy._core.multiarray")
    named = [(builder, f"{module}.{builder.__name__}") for builder in builders for module in modules]
    return [*named, np.ndarray, np.dtype, *{type(np.dtype(code)) for code in "?bBhHiIlLqQefd"}]


def load_tensors(path: Path) -> Any:
    try:
        with torch.serialization.safe_globals(_plain_numpy()), warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} holds more than weights, and loading the rest could run code. Save the weights alone."
        ) from error
    except (RuntimeError, OSError, EOFError, KeyError, IndexError, ValueError) as error:
        raise InputError(f"{path} is incomplete or damaged. Copy it again, or delete it.") from error


def save_tensors(value: Any, path: Path) -> None:
    # torch's own writer reports a full disk as an internal error.
    buffer = io.BytesIO()
    torch.save(value, buffer)
    write_bytes(path, buffer.getvalue())
