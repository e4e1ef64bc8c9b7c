"""HBR-Net-18 on simulated tissue maps in the anatomy of a cohort of T2 scans with zone masks."""

from dataclasses import replace

from ....cohort.cases import read_cohort
from ...plan import Plan
from ...run_setup import Setup
from . import hbr as prostate_hbr
from .cohort import simulated_glands

ABOUT = replace(
    prostate_hbr.ABOUT,
    data="Simulated tissue maps and lesions, laid into the anatomy of {data}.",
    limits=(
        "Trained on simulated data. Its figures say nothing about real patients: train it on your own cohort first.",
    ),
)
_VERSIONS = 3


def plan(setup: Setup) -> Plan:
    card = replace(prostate_hbr.hbr_card(setup, routine=False), simulated=True)
    cohort = read_cohort(setup.data)
    validation = [case for case in cohort.cases if case.split == "val" and case.image and case.mask]
    glands = simulated_glands(cohort, [*cohort.rows("train"), *validation], _VERSIONS)
    return prostate_hbr.hbr_plan(list(glands), card, setup, {case.person for case in validation})
