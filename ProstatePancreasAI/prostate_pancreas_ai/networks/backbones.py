"""Pretrained ViT and Swin, as feature extractors whose last blocks can be trained."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from ..core.errors import InputError
from ..core.files import read_json
from .devices import fast_precision, torch_placement

_PIXELS, _PER_RUN = 224, 8


class Pictured(Protocol):
    @property
    def pictures(self) -> tuple[np.ndarray, ...]: ...


def as_pictures(patches: Sequence[Pictured]) -> Tensor:
    """T2, ADC and high b as the three colours."""
    planes = [
        torch.from_numpy(np.array(one, np.float32))[:, None]
        for one in zip(*(patch.pictures for patch in patches), strict=True)
    ]
    return torch.cat([functional.interpolate(plane, _PIXELS, mode="bilinear") for plane in planes], 1)


class Backbone(nn.Module):
    """Maps pictures from 0 to 1 to ViT's class token or Swin's pooled last stage."""

    def __init__(self, folder: Path, tuned: Path | None = None) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._is_vit = read_json(folder / "config.json")["model_type"] == "vit"
        self.model = transformers.AutoModel.from_pretrained(
            folder, use_safetensors=True, add_pooling_layer=not self._is_vit
        )
        if tuned:
            unknown = self.load_state_dict(load_file(tuned), strict=False).unexpected_keys
            if unknown:
                raise InputError(
                    f"{tuned} was trained with another version of transformers. Install that version, or train again."
                )
        mean, deviation = ([0.5] * 3, [0.5] * 3) if self._is_vit else ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(deviation).view(3, 1, 1))
        self.requires_grad_(False).eval()
        self.placement = torch_placement()

    def blocks(self) -> list[nn.Module]:
        """The transformer blocks, last first."""
        return [module for module in self.model.modules() if type(module).__name__ in ("ViTLayer", "SwinLayer")][::-1]

    def forward(self, pictures: Tensor) -> Tensor:
        answer = self.model((pictures - self.mean) / self.deviation)
        return (answer.last_hidden_state[:, 0] if self._is_vit else answer.pooler_output).float()

    def features(self, patches: Sequence[Pictured]) -> np.ndarray:
        def work(device: str) -> np.ndarray:
            self.to(device)
            with torch.no_grad(), fast_precision(device):
                runs = (patches[at : at + _PER_RUN] for at in range(0, len(patches), _PER_RUN))
                return torch.cat([self(as_pictures(some).to(device)) for some in runs]).cpu().numpy()

        return self.placement.run(work)
