"""SAM 2.1 on small crops: embed a picture once, then answer any number of prompts."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from ..core.errors import InputError
from .devices import fast_precision, torch_placement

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
        self._model, self.placement = model.eval(), torch_placement()

    def _on_device(self, work: Callable[[Any, str], Any]) -> Any:
        def placed(device: str) -> Any:
            model = self._model if self._model.device.type == device else self._model.to(device)
            with torch.inference_mode():
                return work(model, device)

        return self.placement.run(placed)

    def embed(self, picture: np.ndarray) -> list[torch.Tensor]:
        """`picture` is (size, size), from 0 to 1."""

        def work(model: Any, device: str) -> list[torch.Tensor]:
            with fast_precision(device):
                return model.get_image_embeddings(((torch.from_numpy(picture) - _MEAN) / _DEVIATION)[None].to(device))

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

        def work(model: Any, device: str) -> np.ndarray:
            def tensor(values: Any) -> torch.Tensor:
                return torch.tensor(np.array(values), dtype=torch.float32, device=device)

            answer = model(
                image_embeddings=[level.to(device, torch.float32) for level in embedding],
                input_boxes=None if box is None else tensor(box[:, ::-1]).reshape(1, 1, 4),
                input_points=tensor(points[:, ::-1])[None, None] if include else None,
                input_labels=tensor(include).long()[None, None] if include else None,
                input_masks=None if prior is None else tensor(prior)[None, None],
                # A lone click can mean a part or the whole; let the model offer three and take its best.
                multimask_output=box is None and prior is None and len(include) == 1,
            )
            return answer.pred_masks[0, 0, answer.iou_scores.argmax()].cpu().numpy()

        return self._on_device(work)
