"""An ensemble's members each leave out patients of their own, on whom its thresholds are then fitted."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from numpy.random import Generator

from ...models.card import ModelCard
from ..loop import Batch
from ..run_setup import NothingToLearn, Setup
from .sources import Material
from .stacks import CtStack

MEMBERS = ("fold-1", "fold-2")
Folds = dict[str, set[str]]


def draw_folds(material: Material, setup: Setup, groups: Iterable[list[CtStack]]) -> Folds:
    """Patients of val rows are left out of both. Else each group gives a share, or those that a column `fold` names."""
    if material.named_validation:
        return dict.fromkeys(MEMBERS, material.named_validation)
    folds: Folds = {name: set() for name in MEMBERS}
    placed: set[str] = set()
    for stacks in groups:
        patients = {one.patient for one in stacks if one.labels.any()} - placed
        drawn = sorted(setup.validation_patients(patients))
        for index, name in enumerate(MEMBERS):
            if any(one.fold for one in stacks) and setup.validation_fraction:
                folds[name] |= {one.patient for one in stacks if f"fold-{one.fold}" == name}
            else:
                folds[name] |= set(drawn[index :: len(MEMBERS)])
        placed |= patients
    return folds


def own_draws(batches: Callable[[Generator], Batch], member: str) -> Callable[[Generator], Batch]:
    """Each member sees other views, or both would learn the same mistakes."""
    return lambda random: batches(random.spawn(len(MEMBERS))[MEMBERS.index(member)])


def joined(card: ModelCard) -> ModelCard:
    return replace(card, weights="", ensemble=list(MEMBERS))


def check_same_design(setup: Setup, card: ModelCard) -> None:
    if setup.base and (setup.base.card.pipeline != card.pipeline or not setup.base.card.ensemble):
        raise NothingToLearn(
            f"{setup.base.card.name} still runs, but its network is not the one that this release trains. "
            "Start from the shipped model, with the same cohort."
        )
