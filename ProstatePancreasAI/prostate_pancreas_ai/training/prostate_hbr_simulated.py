"""HBR-Net-18 on simulated tissue maps in the anatomy of a cohort of T2 scans with zone masks."""

from dataclasses import replace

from ..pipelines.hybrid.patches import Settings
from .hybrid.cohort import simulated_glands
from .prostate_hbr import hbr_card, hbr_plan
from .recipe import Options, Plan

_VERSIONS = 3


def plan(options: Options) -> Plan:
    card = replace(hbr_card(options, routine=False), simulated=True)
    return hbr_plan(list(simulated_glands(options.data, "train", _VERSIONS, card.settings(Settings))), card, options)
