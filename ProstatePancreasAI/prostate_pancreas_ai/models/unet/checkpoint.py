"""torch's checkpoints, read without torch. Nothing that a file names is imported or called."""

import pickle
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError

_NUMBERS = {"FloatStorage": "<f4", "HalfStorage": "<f2", "DoubleStorage": "<f8"}
_DAMAGE = (zipfile.BadZipFile, pickle.UnpicklingError, EOFError, OSError, LookupError, StopIteration)


class _Ignored:
    """Stands in for every class and function that is not needed to find the weights."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    __setstate__ = __setitem__ = append = extend = __init__


@dataclass
class _Tensor:
    storage: tuple[Any, ...]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *parts: _Tensor(*parts[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name in _NUMBERS:
            return _NUMBERS[name]
        # A class of its own each time, since a file may set attributes on what it is handed.
        return type("Ignored", (_Ignored,), {})

    def persistent_load(self, storage: Any) -> Any:
        return storage


def _array(archive: zipfile.ZipFile, root: str, tensor: _Tensor) -> np.ndarray:
    _, number, key, *_ = tensor.storage
    size = np.dtype(number).itemsize
    strides = [size * stride for stride in tensor.strides]
    # NumPy refuses a shape that reaches past the buffer.
    values: np.ndarray = np.ndarray(
        tensor.shape, number, archive.read(f"{root}data/{key}"), size * tensor.offset, strides
    )
    return values.astype(np.float32, copy=False)


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                name = next(name for name in archive.namelist() if name.endswith("data.pkl"))
                self._root = name.removesuffix("data.pkl")
                self.entries: dict[str, Any] = dict(_Reader(archive.open(name)).load())
        except (*_DAMAGE, TypeError, ValueError, AttributeError) as error:
            raise self._damaged() from error

    def _damaged(self) -> InputError:
        return InputError(f"{self.path} is incomplete or damaged. Copy it again, or delete it.")

    def weights(self, entry: str) -> "Weights":
        """A network that was compiled, or spread over GPUs, has a prefix on each name."""
        tensors = {
            name.removeprefix("module.").removeprefix("_orig_mod."): tensor
            for name, tensor in self.entries[entry].items()
        }
        return Weights({name: partial(self._read, tensor) for name, tensor in tensors.items()})

    def _read(self, tensor: _Tensor) -> np.ndarray:
        try:
            with zipfile.ZipFile(self.path) as archive:
                return _array(archive, self._root, tensor)
        except _DAMAGE as error:
            raise self._damaged() from error


class Weights:
    """Each tensor is read when it is asked for."""

    def __init__(self, readers: dict[str, Any]) -> None:
        self._readers = readers
        self.unread = set(readers)

    def __getitem__(self, name: str) -> np.ndarray:
        self.unread.discard(name)
        return self._readers[name]()

    def get(self, name: str) -> np.ndarray | None:
        return self[name] if name in self._readers else None
