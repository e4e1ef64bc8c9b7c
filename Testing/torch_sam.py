"""SAM as transformers runs it on torch: the reference for our own graphs."""

import numpy as np
import torch
import transformers

from prostate_pancreas_ai.models.device import Placement

_MEAN, _DEVIATION = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


def _tensor(values):
    return torch.tensor(np.array(values), dtype=torch.float32)


class TorchSam:
    size = 512

    def __init__(self, folder, bfloat16=False):
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        config = transformers.Sam2Config.from_pretrained(folder)
        config.prompt_encoder_config.image_size = self.size
        config.vision_config.backbone_feature_sizes = [[self.size // stride] * 2 for stride in (4, 8, 16)]
        self._model = transformers.Sam2Model.from_pretrained(folder, config=config, use_safetensors=True).eval()
        self._bfloat16, self.placement = bfloat16, Placement(lambda: None)

    @torch.inference_mode()
    def embed(self, picture):
        with torch.autocast("cpu", torch.bfloat16, enabled=self._bfloat16):
            return self._model.get_image_embeddings(((_tensor(picture) - _MEAN) / _DEVIATION)[None])

    @torch.inference_mode()
    def decode(self, embedding, box, points, include, prior):
        answer = self._model(
            image_embeddings=[level.float() for level in embedding],
            input_boxes=None if box is None else _tensor(box[:, ::-1]).reshape(1, 1, 4),
            input_points=_tensor(points[:, ::-1])[None, None] if include else None,
            input_labels=_tensor(include).long()[None, None] if include else None,
            input_masks=None if prior is None else _tensor(prior)[None, None],
            multimask_output=box is None and prior is None and len(include) == 1,
        )
        return answer.pred_masks[0, 0, answer.iou_scores.argmax()].numpy()
