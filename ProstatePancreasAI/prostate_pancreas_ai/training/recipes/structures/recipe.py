"""Whatever structures a cohort's masks name, on CT or MRI, with a plan that follows from the data."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ....anatomy.structures import structure_of
from ....anatomy.targets import PANCREAS, target_of
from ....cohort.case_rows import public_message
from ....cohort.channels import further_scans
from ....core.errors import InputError, NoConfidentResult
from ....core.progress import Notice, part_of
from ....core.wording import counted, listed
from ....models.card import ModelCard
from ....models.catalogue import Entry, find_model
from ....pipelines.base import Request
from ....pipelines.registry import open_pipeline
from ....pipelines.structures import Settings
from ...plan import Plan
from ...run_setup import About, Member, NothingToLearn, Setup, people
from ...scans import Scan
from ...volumes.patches import Deformation
from ...volumes.recipe import FREE_AXES, Batches, training_spec
from .augmentation import Augmented
from .cases import members_of
from .checks import Problem, notes_on, problems_in, refusal
from .loss import ambiguous_label_loss, label_names, training_labels
from .outlines import Outlines, read_outlines
from .planner import continued_card, planned_card, structures_in
from .start import start_from
from .stored import StoredCase, StoredScans, grids_of
from .survey import Surveyed, survey

ABOUT = About(
    thresholds="Its threshold is 0.5, and was not tuned.",
    limits=(
        "It knows only scans like those that it learned from, and does not say how sure it is.",
        "Its structures do not overlap: the smaller one takes the voxels that two share.",
    ),
)
_MOST_STRUCTURES = 32
_COARSE_SHARE = 0.25
_STEPS, _MOST_STEPS, _USUAL_PATIENTS = 2000, 10000, 8
_RATE_AWAY_FROM_CT = 8e-3
"""The starting weights know only CT, so they have further to go."""


def _channels(setup: Setup, members: Sequence[Member]) -> list[str]:
    """Those of the starting model, or else the further scans that every case has."""
    if setup.base:
        setup.allow(also=True)
        return setup.base.card.inputs[1:]
    offered = {member.case.id: further_scans(member.case) for member in members}
    names = list(dict.fromkeys(name for scans in offered.values() for name in scans))
    setup.allow(also=True, without=tuple(names))
    channels = []
    for name in (name for name in names if name not in setup.without):
        if lacking := [case for case, scans in offered.items() if name not in scans]:
            setup.progress(0.0, Notice(f"The model will not use {name}, which these cases lack: {listed(lacking)}."))
        else:
            channels.append(name)
    return channels


def _asked_for(setup: Setup) -> list[str]:
    if not setup.organ:
        return []
    target = target_of(setup.organ)
    return [*target.members, *target.others]


def _surveyed(setup: Setup, members: Sequence[Member], channels: Sequence[str]) -> list[Surveyed]:
    """Refuses with the faults of all the cases at once."""
    cases = []
    problems: list[Problem] = []
    for index, member in enumerate(members):
        setup.progress(0.5 * index / len(members), f"Checking case {index + 1} of {len(members)}")
        try:
            cases.append(survey(member, channels, setup.organ))
        except InputError as error:
            problems.append((member.case.id, public_message(error, member.case)))
    problems += problems_in(cases, channels, _asked_for(setup))
    if problems:
        raise refusal(problems)
    return cases


def _structures(setup: Setup, cases: Sequence[Surveyed]) -> list[str]:
    asked = _asked_for(setup)
    structures = [name for name in structures_in(cases) if not asked or name in asked]
    if setup.organ:
        target = target_of(setup.organ)
        lacking = [name for name in target.others if name not in structures]
        lacking += [] if set(target.members) & set(structures) else [target.organ]
        sentence = f"No mask outlines {listed(lacking)}. They hold {listed(structures_in(cases)) or 'nothing'}."
        # A review's structures are spelt right, and a rare one may not have come up yet.
        if lacking and not (structures and setup.cohort and setup.cohort.organ == setup.organ):
            raise NothingToLearn(sentence)
        if lacking:
            setup.progress(0.5, Notice(sentence))
    if not structures:
        raise NothingToLearn("Every mask is empty, so there is nothing to learn. Outline some cases.")
    if len(structures) > _MOST_STRUCTURES:
        raise InputError(
            f"The masks name {len(structures)} structures, and a model learns at most {_MOST_STRUCTURES}. "
            "Choose some with --organ."
        )
    return structures


def _with_drafts(outlines: Outlines, base: Entry, names: Sequence[str]) -> Outlines:
    """So that a model does not forget what the new masks leave out, it keeps learning that from its own drafts."""
    with suppress(NoConfidentResult):
        prediction = open_pipeline(base).run(Request(outlines.scans))
        drafts = {name: mask for name in names if (mask := prediction.mask(name)).count}
        return replace(outlines, masks=drafts | outlines.masks)
    return outlines


def _stored(setup: Setup, cases: Sequence[Surveyed], card: ModelCard, drafted: Sequence[str]) -> list[StoredCase]:
    assert setup.cache
    nested = {pair for case in cases for pair in case.nested}
    progress = part_of(setup.progress, 0.5, 1)
    stored = []
    for index, case in enumerate(cases):
        progress(index / len(cases), f"Preparing case {index + 1} of {len(cases)}")
        outlines = read_outlines(case.member, card.inputs[1:], setup.organ)
        if setup.base and drafted:
            outlines = _with_drafts(outlines, setup.base, drafted)
        labels, meaning = training_labels(outlines, card.labels, nested)
        stored.append(StoredCase(case.member.case.person, setup.cache / "cases" / str(index), case.size_mm, meaning))
        stored[-1].write(outlines.scans, labels, card.settings(Settings), bool(outlines.sparse))
    return stored


def _scan(case: Surveyed) -> Scan:
    own = case.member.case
    return Scan(own.person, own.split, own.image or Path(), lambda: case.fingerprint, own.mask)


def _check_same_kind(base: ModelCard, cases: Sequence[Surveyed]) -> None:
    if (base.inputs[0] == "CT") != (cases[0].modalities[0] == "CT"):
        raise InputError(f"{base.name} is for {base.inputs[0]}, and these scans are not. Train anew, without --from.")


def _titles(names: Sequence[str]) -> str:
    return listed((structure_of(name).title for name in names), _MOST_STRUCTURES)


def plan(setup: Setup) -> Plan:
    training, held_out = members_of(setup)
    channels = _channels(setup, [*training, *held_out])
    cases = _surveyed(setup, [*training, *held_out], channels)[: len(training)]
    structures = _structures(setup, cases)
    reviewed = target_of(setup.cohort.organ).members if setup.cohort and setup.cohort.organ else ()
    notes = list(notes_on(cases, structures, [*label_names(structures), *reviewed]))
    if setup.base:
        _check_same_kind(setup.base.card, cases)
        card = continued_card(setup.base.card, cases, structures)
    else:
        card = planned_card(cases, structures, channels)
    cases = [case for case in cases if case.names & set(label_names(card.labels))]
    outlined = {name for case in cases for name in case.shapes}
    drafted = [name for name in card.labels[1:] if name not in outlined]
    if drafted:
        notes.append(f"No mask outlines {_titles(drafted)}. The model keeps that, by learning from its own drafts.")
    patients = people(case.member for case in cases)
    for note in (f"Learning {_titles(structures)} from {counted(len(patients), 'patient')}.", *notes):
        setup.progress(0.5, Notice(note))

    settings = card.settings(Settings)
    grids = grids_of(settings)
    scans = StoredScans(_stored(setup, cases, card, drafted), grids, Deformation(bend_mm=2 * settings.spacing_mm[1]))
    shares = list(zip(grids, (1 - _COARSE_SHARE, _COARSE_SHARE), strict=False))
    batches = Batches([(Augmented(scans, settings), 1)], shares, np.asarray)
    spec = replace(training_spec(batches, len(card.inputs), len(card.labels)), loss=ambiguous_label_loss)
    start = setup.base or (find_model(PANCREAS.default_model) if setup.pretrained else None)
    if start:
        start_from(start, spec.network, card.labels, batches)
        spec = spec if settings.hu_windows[0] else replace(spec, learning_rate=_RATE_AWAY_FROM_CT)
    steps = int(np.clip(round(_STEPS * (len(patients) / _USUAL_PATIENTS) ** 0.5, -2), _STEPS, _MOST_STEPS))
    details = {"structures": card.labels[1:], "without": list(setup.without), "organ": setup.organ}
    details = {key: value for key, value in details.items() if value}
    return Plan(
        spec, card, patients, FREE_AXES, details=details, steps=steps, start=start, scans=list(map(_scan, cases))
    )
