"""The trained copies of one network. Only one is in memory at a time."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.files import content_hash
from ..card import ModelCard
from ..device import CPU, Placement
from ..runner import PlacedGraph, gpu_provider, open_session
from .architectures import MonaiLayout, NnunetLayout
from .checkpoint import Checkpoint
from .plans import misfit, results_folder

Layout = NnunetLayout | MonaiLayout


def joint_checksum(paths: Sequence[Path]) -> str:
    return hashlib.sha256("".join(map(content_hash, paths)).encode()).hexdigest()


def _open(path: Path, layout: Layout, channels: int, window: Sequence[int], device: str) -> Any:
    from .layers import Layers
    from .slabs import SlabLayers

    layers = (SlabLayers if device == CPU else Layers)(channels, window)
    try:
        answer = layout.build(layers, Checkpoint(path).weights(layout.entry))
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        if isinstance(layout, NnunetLayout):
            raise misfit(results_folder(path)) from error
        raise InputError(f"{path} holds the weights of another network.") from error
    # Planned reuse keeps each slab's buffer until a later one of its size is needed, which takes half as much again.
    return open_session(layers.serialised(answer), device, layers.tensors, reuses_buffers=False)


class Folds:
    def __init__(self, card: ModelCard, paths: Sequence[Path]) -> None:
        if missing := [path for path in paths if not path.is_file()]:
            raise InputError(f"{missing[0]} is missing. Copy or download {card.name} again.")
        self.paths = list(paths)
        self.card = replace(card, sha256=joint_checksum(paths))
        self.placement = Placement(gpu_provider)

    def graphs(self, layout: Layout, channels: int, window: Sequence[int]) -> Iterator[PlacedGraph]:
        for path in self.paths:
            graph = PlacedGraph(partial(_open, path, layout, channels, window), self.placement)
            yield graph
            graph.close()
