"""The tissue autoencoder, on simulated signals. It needs no cohort."""

import torch
from numpy.random import Generator
from torch import Tensor

from ....models.card import ModelCard
from ....models.tissue_ranges import PUBLISHED_PROTOCOL
from ....networks.tissue_autoencoder import TissueAutoencoder
from ....pipelines.hybrid.signal import simulate
from ...loop import Batch, TrainingSpec
from ...plan import Plan
from ...run_setup import About, Setup

CARD = ModelCard(
    name="",
    description="Tissue fractions, diffusivities and T2 from hybrid multidimensional MRI",
    task="tissue maps",
    organ="prostate",
    pipeline="tissue-signals",
    inputs=["multi-b, multi-echo MRI"],
    labels=[
        f"{part}_{what}" for what in ("fraction", "diffusivity", "t2") for part in ("epithelium", "stroma", "lumen")
    ],
    preprocessing={"protocol": PUBLISHED_PROTOCOL.tolist()},
    threshold=0.0,
    simulated=True,
)
ABOUT = About(
    data="Simulated signals of the three-compartment model of Gundogdu et al., doi:10.1148/ryai.240167.",
    limits=(
        "Only for b = 0, 150, 1000, 1500 at echoes 0, 13, 93, 143 ms after the shortest.",
        "Never run on real hybrid MRI. Its test signals come from the same simulation as its training.",
    ),
    thresholds="It has no threshold.",
)
_BATCH = 512


def plan(setup: Setup) -> Plan:
    setup.allow()
    network = TissueAutoencoder()

    def batch(random: Generator) -> Batch:
        return tuple(
            torch.from_numpy(part).float() for part in simulate(random, _BATCH, 0.06 * random.random((_BATCH, 1)))
        )

    def loss(found: Tensor, truth: Tensor) -> Tensor:
        """Many parameter sets fit one noisy signal; the simulated truth picks the likeliest among them."""
        physics = (network.decode(found) - network.decode(truth)).square().mean()
        return (
            10 * physics
            + (found - truth)[:, :3].abs().mean()
            + 0.3 * ((found - truth)[:, 3:] / network.span).square().mean()
        )

    return Plan(TrainingSpec(network, batch, loss, 3e-3, weight_decay=0.0), CARD, [], {0: "voxels"}, quantise=False)
