"""An nnU-Net v2 results folder, run by nnU-Net's own predictor but loaded by us, as weights only."""

import io
import pydoc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..core.errors import InputError
from ..core.files import read_json
from ..models.card import ModelCard
from ..models.unet.folds import joint_checksum
from ..models.unet.plans import misfit, results_folder
from .devices import torch_placement
from .tensor_files import load_tensors

_TRUSTED = ("dynamic_network_architectures.", "torch.nn.")


@contextmanager
def _quiet() -> Iterator[None]:
    """nnU-Net talks on standard output, which belongs to our answer."""
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        yield


def _check_only_layers(configuration: Any, plans: Path) -> None:
    """plans.json names classes, and nnU-Net would import and call whatever it names."""
    arguments = configuration.network_arch_init_kwargs
    imported = [arguments[key] for key in configuration.network_arch_init_kwargs_req_import]
    for name in filter(None, (configuration.network_arch_class_name, *imported)):
        # Early plans name a module that has since been merged into another.
        current = str(name).replace(".residual_unet.", ".unet.")
        found = pydoc.locate(current) if current.startswith(_TRUSTED) else None
        if not (isinstance(found, type) and issubclass(found, torch.nn.Module)):
            raise InputError(f"{plans} asks to run {name}, which is not one of nnU-Net's or torch's own layers.")


class NnunetModel:
    def __init__(self, card: ModelCard) -> None:
        with _quiet():
            from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
            from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

        paths = [Path(path) for path in card.preprocessing["checkpoints"]]
        weights = []
        folder = results_folder(paths[0])
        dataset = read_json(folder / "dataset.json")
        try:
            for path in paths:
                checkpoint = load_tensors(path)
                weights.append(checkpoint["network_weights"])
            with _quiet():
                plans = PlansManager(read_json(folder / "plans.json"))
                configuration = plans.get_configuration(checkpoint["init_args"]["configuration"])
                _check_only_layers(configuration, folder / "plans.json")
                network = get_network_from_plans(
                    configuration.network_arch_class_name,
                    configuration.network_arch_init_kwargs,
                    configuration.network_arch_init_kwargs_req_import,
                    len(card.inputs),
                    plans.get_label_manager(dataset).num_segmentation_heads,
                    allow_init=False,
                    deep_supervision=False,
                )
            for state in weights:
                network.load_state_dict(state)
        except (KeyError, TypeError, RuntimeError, ValueError, AssertionError) as error:
            raise misfit(folder) from error
        mirroring = checkpoint.get("inference_allowed_mirroring_axes")
        self._parts = (network, plans, configuration, weights, dataset, checkpoint.get("trainer_name"), mirroring)
        self.card = replace(card, sha256=joint_checksum(paths))
        self.placement = torch_placement()

    def labels(self, channels: np.ndarray, spacing: list[float]) -> np.ndarray:
        """`channels` is (channels, k, j, i), as nnU-Net's own readers give it."""

        def work(device: str) -> np.ndarray:
            with _quiet():
                from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

                predictor = nnUNetPredictor(device=torch.device(device), allow_tqdm=False)
                predictor.manual_initialization(*self._parts)
                return predictor.predict_single_npy_array(channels, {"spacing": spacing})

        return self.placement.run(work)
