"""Running a model's ONNX file, on a GPU where that works and on the CPU otherwise."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnxruntime

from ..errors import InputError
from ..files import PathLike
from .card import CARD_NAME, ModelCard, sha256_of
from .catalogue import model_folder

_CPU = "CPUExecutionProvider"
_GPUS = ("CUDAExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")


class Model(Protocol):
    card: ModelCard

    def run(self, inputs: np.ndarray) -> list[np.ndarray]: ...


def class_probabilities(model: Model, stack: np.ndarray) -> np.ndarray:
    """Softmax over a segmentation network's answer to one stack, as (classes, slices, height, width)."""
    logits = model.run(stack[None])[0]
    exponents = np.exp(logits - logits.max(1, keepdims=True))
    return (exponents / exponents.sum(1, keepdims=True)).swapaxes(0, 1)


class OnnxModel:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.card = ModelCard.read(folder)
        self._weights = folder / self.card.weights
        if not self._weights.is_file() or sha256_of(self._weights) != self.card.sha256:
            raise InputError(f"{self._weights} is missing or differs from its checksum. Copy or install it again.")
        self._provider = next((name for name in _GPUS if name in onnxruntime.get_available_providers()), _CPU)
        self._session: Any = None
        self.device = "CPU" if self._provider == _CPU else "GPU"

    def run(self, inputs: np.ndarray) -> list[np.ndarray]:
        try:
            self._session = self._session or self._open()
            return self._session.run(None, {self._session.get_inputs()[0].name: np.ascontiguousarray(inputs)})
        except Exception as error:  # onnxruntime's errors share no base class
            if self._provider == _CPU:
                raise InputError(f"The model {self.card.name} cannot run: {error}") from error
            self._provider, self._session, self.device = _CPU, None, "CPU, because the GPU failed"
            return self.run(inputs)

    def _open(self) -> Any:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)
        # Spinning threads starve NumPy between runs, and an arena doubles the peak memory.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False
        session = onnxruntime.InferenceSession(
            self._weights.read_bytes(), options, providers=[self._provider], enable_fallback=False
        )
        if self._provider not in session.get_providers():
            raise RuntimeError(f"{self._provider} did not start")
        return session


@lru_cache(maxsize=4)
def _cached(folder: Path, card_text: bytes) -> OnnxModel:
    return OnnxModel(folder)


def load_model(name_or_folder: PathLike, pipeline: str | None = None) -> OnnxModel:
    """Each process loads a model once, and again only if its card changes."""
    folder = model_folder(name_or_folder)
    model = _cached(folder, (folder / CARD_NAME).read_bytes())
    if pipeline not in (None, model.card.pipeline):
        raise InputError(f"{model.card.name} ({model.card.description}) is not a model for this task. See: ppai models")
    return model
