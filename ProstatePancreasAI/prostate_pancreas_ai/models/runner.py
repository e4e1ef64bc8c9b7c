"""Running a model's ONNX file, on a GPU where that works and on the CPU otherwise."""

import io
import os
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..core.errors import InputError
from ..core.files import PathLike, content_hash, stamp
from .card import ModelCard
from .catalogue import find_model
from .device import CPU, Placement, wanted_device

_CUDA = "CUDAExecutionProvider"
_GPUS = (_CUDA, "MIGraphXExecutionProvider", "DmlExecutionProvider")


def gpu_provider() -> str | None:
    import onnxruntime

    # Core ML compiles again for each new shape, which costs more than it saves on most scans.
    wanted = (*_GPUS, "CoreMLExecutionProvider") if wanted_device() == "gpu" else _GPUS
    return next((name for name in wanted if name in onnxruntime.get_available_providers()), None)


class Model(Protocol):
    card: ModelCard

    def run(self, inputs: np.ndarray) -> list[np.ndarray]: ...


def class_probabilities(model: Model, stack: np.ndarray) -> np.ndarray:
    """Softmax over a segmentation network's answer to one stack, as (classes, slices, height, width)."""
    logits = model.run(stack[None])[0]
    exponents = np.exp(logits - logits.max(1, keepdims=True))
    return (exponents / exponents.sum(1, keepdims=True)).swapaxes(0, 1)


def open_session(graph: bytes, device: str, weights: dict[str, np.ndarray], reuses_buffers: bool = True) -> Any:
    """`weights` fills the tensors that the graph names but does not hold."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    provider = "CPUExecutionProvider" if device == CPU else device
    if provider == _CUDA:
        # CUDA and cuDNN from pip lie where the system does not look. Standard output belongs to our answer.
        with redirect_stdout(io.StringIO()):
            onnxruntime.preload_dlls()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)
    # Spinning threads starve NumPy between runs, and an arena doubles the peak memory.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False
    options.enable_mem_reuse = reuses_buffers
    if weights:
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(weight) for weight in weights.values()]
        options.add_external_initializers(list(weights), values)
    session = onnxruntime.InferenceSession(graph, options, providers=[provider], enable_fallback=False)
    if provider not in session.get_providers():
        raise RuntimeError(f"{provider} did not start")
    return session


class PlacedGraph:
    """A graph that is opened on first use, and again if it must move to the CPU."""

    def __init__(self, open_on: Callable[[str], Any], placement: Placement) -> None:
        self._open_on = open_on
        self._placement = placement
        self._sessions: dict[str, Any] = {}

    def run(self, *inputs: np.ndarray) -> list[np.ndarray]:
        def work(device: str) -> list[np.ndarray]:
            if device not in self._sessions:
                self._sessions = {device: self._open_on(device)}
            session = self._sessions[device]
            named = zip(session.get_inputs(), inputs, strict=True)
            return session.run(None, {wanted.name: np.ascontiguousarray(given) for wanted, given in named})

        return self._placement.run(work)

    def close(self) -> None:
        self._sessions = {}


class OnnxGraph(PlacedGraph):
    """One ONNX file."""

    def __init__(self, path: Path, placement: Placement, weights: dict[str, np.ndarray] | None = None) -> None:
        super().__init__(lambda device: open_session(path.read_bytes(), device, weights or {}), placement)


class OnnxModel:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        card = ModelCard.read(folder)
        weights = folder / card.weights
        checksum = content_hash(weights) if weights.is_file() else None
        if checksum is None or card.sha256.lower() not in ("", checksum):
            raise InputError(f"{weights} is missing or differs from its checksum. Copy or install it again.")
        self.card = replace(card, sha256=checksum)
        self.placement = Placement(gpu_provider)
        self._graph = OnnxGraph(weights, self.placement)

    def run(self, inputs: np.ndarray) -> list[np.ndarray]:
        try:
            return self._graph.run(inputs)
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"The model {self.card.name} cannot run: {error}") from error


@lru_cache(maxsize=4)
def _cached(folder: Path, *what_it_depends_on: Any) -> OnnxModel:
    return OnnxModel(folder)


def load_network(folder: Path, card: ModelCard) -> OnnxModel:
    """Each process loads a model once, and again only if its files or the device change."""
    return _cached(folder, repr(card), str(stamp(folder / card.weights)), wanted_device())


def load_model(name_or_folder: PathLike) -> OnnxModel:
    entry = find_model(name_or_folder)
    return load_network(entry.folder, entry.card)
