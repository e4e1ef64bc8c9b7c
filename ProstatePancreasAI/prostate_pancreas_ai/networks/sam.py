"""SAM 2.1 on small crops: embed a picture once, then answer any number of prompts."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from ..errors import InputError
from .devices import best_device, fast_precision

_MEAN, _DEVIATION = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


class Sam:
    # Half the published size is four times quicker; at a quarter, pancreas Dice fell by 0.08.
    size = 512

    def __init__(self, folder: Path) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            config = transformers.Sam2Config.from_pretrained(folder)
            config.prompt_encoder_config.image_size = self.size
            config.vision_config.backbone_feature_sizes = [[self.size // stride] * 2 for stride in (4, 8, 16)]
            model, report = transformers.Sam2Model.from_pretrained(
                folder, config=config, use_safetensors=True, output_loading_info=True
            )
        except Exception as error:  # transformers and safetensors raise many kinds
            raise InputError(
                f"{folder} does not hold a readable SAM 2 model ({type(error).__name__}). Copy it again."
            ) from error
        if report["missing_keys"]:
            raise InputError(f"{folder} holds another model than SAM 2. Give the folder of facebook/sam2.1-hiera-tiny.")
        self._model, self._device = model.eval(), best_device()
        self.device = "GPU" if self._device.type == "cuda" else "CPU"

    def _on_device(self, work: Any) -> Any:
        try:
            with torch.inference_mode():
                return work(self._model if self._model.device == self._device else self._model.to(self._device))
        except RuntimeError:
            if self._device.type == "cpu":
                raise
            self._device, self.device = torch.device("cpu"), "CPU, because the GPU failed"
            return self._on_device(work)

    def embed(self, picture: np.ndarray) -> list[torch.Tensor]:
        """`picture` is (size, size), from 0 to 1."""

        def work(model: Any) -> list[torch.Tensor]:
            with fast_precision(self._device):
                return model.get_image_embeddings(
                    ((torch.from_numpy(picture) - _MEAN) / _DEVIATION)[None].to(self._device)
                )

        return self._on_device(work)

    def decode(
        self,
        embedding: list[torch.Tensor],
        box: np.ndarray | None,
        points: np.ndarray,
        include: list[bool],
        prior: np.ndarray | None,
    ) -> np.ndarray:
        """Logits at a quarter of the size. Positions are (row, column) in the picture."""

        def tensor(values: Any) -> torch.Tensor:
            return torch.tensor(np.array(values), dtype=torch.float32, device=self._device)

        def work(model: Any) -> np.ndarray:
            answer = model(
                image_embeddings=[level.to(self._device, torch.float32) for level in embedding],
                input_boxes=None if box is None else tensor(box[:, ::-1]).reshape(1, 1, 4),
                input_points=tensor(points[:, ::-1])[None, None] if include else None,
                input_labels=tensor(include).long()[None, None] if include else None,
                input_masks=None if prior is None else tensor(prior)[None, None],
                # A lone click can mean a part or the whole; let the model offer three and take its best.
                multimask_output=box is None and prior is None and len(include) == 1,
            )
            return answer.pred_masks[0, 0, answer.iou_scores.argmax()].cpu().numpy()

        return self._on_device(work)
