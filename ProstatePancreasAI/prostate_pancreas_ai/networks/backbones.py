"""Pretrained ViT and Swin, as feature extractors whose last blocks can be trained through low-rank adapters."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from ..core.errors import InputError, private
from ..core.files import read_json
from .devices import fast_precision, torch_placement

_PIXELS_PER_RUN = 4 * 224**2
_RANK = 4
_BLOCKS = ("ViTLayer", "SwinLayer")


class Pictured(Protocol):
    @property
    def pictures(self) -> tuple[np.ndarray, ...]: ...


def as_pictures(patches: Sequence[Pictured], pixels: int) -> Tensor:
    """T2, ADC and high b as the three colours."""
    planes = [
        torch.from_numpy(np.array(pictures, np.float32))[:, None]
        for pictures in zip(*(patch.pictures for patch in patches), strict=True)
    ]
    resized = [
        functional.interpolate(plane, pixels, mode="bilinear", antialias=plane.shape[2] > pixels) for plane in planes
    ]
    return torch.cat(resized, 1)


def _linear_layers(blocks: Sequence[nn.Module]) -> list[nn.Linear]:
    return [module for block in blocks for module in block.modules() if isinstance(module, nn.Linear)]


class Adapters(nn.Module):
    """A low-rank change to each linear layer of the last blocks. They are numbered, since layers' names vary."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ParameterList()
        self.up = nn.ParameterList()

    def extend_to(self, blocks: Sequence[nn.Module]) -> None:
        """The blocks come last first. A new adapter starts by changing nothing."""
        for layer in _linear_layers(blocks)[len(self.down) :]:
            self.down.append(nn.Parameter(torch.randn(_RANK, layer.in_features) / layer.in_features**0.5))
            self.up.append(nn.Parameter(torch.zeros(layer.out_features, _RANK)))

    def _adapt(self, index: int, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output + functional.linear(functional.linear(inputs[0], self.down[index]), self.up[index])

    @contextmanager
    def attached(self, blocks: Sequence[nn.Module]) -> Iterator[None]:
        with ExitStack() as hooks:
            for index, layer in enumerate(_linear_layers(blocks)[: len(self.down)]):
                hooks.enter_context(layer.register_forward_hook(partial(self._adapt, index)))
            yield


def _narrow_window(block: nn.Module, side: int) -> None:
    """Where a Swin stage has fewer tokens than its window, keep the position biases of the window's corner."""
    owner: Any = next(module for module in block.modules() if hasattr(module, "relative_position_index"))
    if side < (width := owner.window_size[0]):
        index = owner.relative_position_index
        corner = index.view(4 * [width])[:side, :side, :side, :side].reshape(side**2, side**2)
        owner.relative_position_index = corner if index.ndim == 2 else corner.flatten()
        owner.window_size = (side, side)
        owner.window_area = side**2


class Backbone(nn.Module):
    """Maps pictures from 0 to 1 to ViT's class token or Swin's pooled last stage."""

    def __init__(self, folder: Path, pixels: int, tuned: Path | None = None) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._is_vit = read_json(folder / "config.json")["model_type"] == "vit"
        self._pixels = pixels
        self.model = transformers.AutoModel.from_pretrained(folder, use_safetensors=True, add_pooling_layer=False)
        kinds = (*_BLOCKS, "SwinPatchMerging")
        self._stages = [module for module in self.model.modules() if type(module).__name__ in kinds]
        self.blocks = [stage for stage in self._stages if type(stage).__name__ in _BLOCKS][::-1]
        """Last first."""
        side = math.ceil(pixels / self.model.config.patch_size)
        for stage in () if self._is_vit else self._stages:
            if stage in self.blocks:
                _narrow_window(stage, side)
            else:
                side = math.ceil(side / 2)
        self.adapters = Adapters()
        if tuned:
            self._load(tuned)
        mean, deviation = ([0.5] * 3, [0.5] * 3) if self._is_vit else ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(deviation).view(3, 1, 1))
        self.requires_grad_(False).eval()
        self.placement = torch_placement()

    def _load(self, tuned: Path) -> None:
        """The file may hold any of the weights: adapters, or whole blocks."""
        weights = load_file(tuned)
        adapted = sum(name.startswith("adapters.up.") for name in weights)
        self.adapters.extend_to(self.blocks[: adapted // len(_linear_layers(self.blocks[:1]))])
        if self.load_state_dict(weights, strict=False).unexpected_keys:
            raise InputError(
                f"{private(tuned)} was trained with another version of transformers. "
                "Install that version, or train again."
            )

    def _through(self, stages: Sequence[nn.Module], tokens: Tensor) -> Tensor:
        for stage in stages:
            answer = stage(tokens) if self._is_vit else stage(tokens, (math.isqrt(tokens.shape[1]),) * 2)
            tokens = answer[0] if isinstance(answer, tuple) else answer
        return tokens

    def _start_of(self, depth: int) -> int:
        return self._stages.index(self.blocks[depth - 1]) if depth else len(self._stages)

    def advanced(self, tokens: Tensor, depth: int, until: int) -> Tensor:
        """From what enters the last `depth` blocks to what enters the last `until`."""
        return self._through(self._stages[self._start_of(depth) : self._start_of(until)], tokens)

    def tokens(self, pictures: Tensor, depth: int) -> Tensor:
        """What enters the last `depth` blocks. ViT's positions are interpolated to the pictures' size."""
        embedded = self.model.embeddings((pictures - self.mean) / self.deviation, interpolate_pos_encoding=True)
        return self.advanced(embedded if self._is_vit else embedded[0], len(self.blocks), depth)

    def summary(self, tokens: Tensor) -> Tensor:
        """The features, from what leaves the last block."""
        tokens = self.model.layernorm(tokens.float())
        return tokens[:, 0] if self._is_vit else tokens.mean(1)

    def forward(self, tokens: Tensor, depth: int, adapters: Adapters) -> Tensor:
        with adapters.attached(self.blocks):
            return self.summary(self.advanced(tokens, depth, 0))

    def in_runs(self, patches: Sequence[Pictured], device: str) -> Iterator[Tensor]:
        count = max(_PIXELS_PER_RUN // self._pixels**2, 1)
        for start in range(0, len(patches), count):
            yield as_pictures(patches[start : start + count], self._pixels).to(device)

    def features(self, patches: Sequence[Pictured]) -> np.ndarray:
        def work(device: str) -> np.ndarray:
            self.to(device)
            depth = len(self.blocks)
            with torch.no_grad(), fast_precision(device):
                runs = [self(self.tokens(run, depth), depth, self.adapters) for run in self.in_runs(patches, device)]
            return torch.cat(runs).cpu().numpy()

        return self.placement.run(work)
