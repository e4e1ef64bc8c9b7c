"""A MONAI bundle's network, built from our card. Nothing of the bundle but its weights is read."""

import io
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from monai.networks import nets
from torch import nn

from ..core.errors import InputError
from ..core.files import content_hash
from ..models.card import ModelCard
from .devices import torch_placement
from .tensor_files import load_tensors


def build_network(card: ModelCard, folder: Path) -> nn.Module:
    architecture = card.network["architecture"]
    arguments = card.network["arguments"]
    if architecture != "DiNTS":
        return {"UNet": nets.UNet, "SegResNet": nets.SegResNet}[architecture](**arguments)
    code = load_tensors(folder / card.network["search_code"])
    paths = [np.asarray(code[name]) for name in ("arch_code_a", "arch_code_c")]
    # It prints as it builds, and standard output belongs to our answer.
    with redirect_stdout(io.StringIO()):
        space = nets.TopologyInstance(arch_code=paths, device="cpu", **card.network["topology"])
    return nets.DiNTS(space, node_a=torch.as_tensor(code["node_a"]), **arguments)


class BundleModel:
    def __init__(self, card: ModelCard, folder: Path) -> None:
        weights = folder / card.weights
        try:
            self._network = build_network(card, folder).eval()
            stored = load_tensors(weights)
            self._network.load_state_dict(stored.get("model", stored))
        except (RuntimeError, KeyError, TypeError, AttributeError, IndexError, ValueError) as error:
            raise InputError(
                f"{weights} does not fit the network of {card.name}. Copy the whole bundle again."
            ) from error
        self.card = replace(card, sha256=content_hash(weights))
        self.placement = torch_placement()

    def run(self, inputs: np.ndarray) -> list[np.ndarray]:
        def work(device: str) -> list[np.ndarray]:
            network = self._network.to(
                device, memory_format=torch.channels_last_3d if device == "cpu" else torch.contiguous_format
            )
            with torch.no_grad():
                return [network(torch.from_numpy(np.ascontiguousarray(inputs)).to(device)).cpu().numpy()]

        return self.placement.run(work)
