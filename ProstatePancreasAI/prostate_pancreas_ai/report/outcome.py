"""What a report keeps of one comparison. It is stored as JSON in a batch's records."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, TypedDict

from ..anatomy.targets import PRESETS
from ..cohort.case import Case
from ..core.errors import InputError
from ..imaging.authorship import Author
from ..imaging.reading import read_volume
from ..imaging.volume import Volume
from ..measure.comparison import Comparison
from ..measure.origin import Origin
from ..models.catalogue import list_models
from ..models.seen import SeenScans, with_predecessors
from ..review.stored.references import ADJUDICATED, AIDED, MAYBE_AIDED
from ..review.stored.verdicts import CONSENSUS, DRAWN_COLUMN, EDITED_FROM_AI, UNCHANGED_AI


class Made(TypedDict):
    kind: str
    """One of Origin's kinds, or manual; or, for a reference from a review, blind, shown, adjudicated or consensus."""
    by: list[str]


class Outcome(TypedDict):
    structures: list[dict[str, Any]]
    problem: str
    reference: Made
    prediction: Made
    seen: bool | None
    """Whether the model behind the prediction trained on this scan. None where that is not known."""


def scan_for(case: Case, comparison: Comparison) -> Volume | None:
    """A comparison stands without its scan."""
    names = {pair.name for pair in comparison.pairs}
    compared = [preset for preset in PRESETS.values() if preset.whole in names]
    # Other structures have no modality of their own, so each is tried.
    for preset in compared or PRESETS.values():
        with suppress(InputError):
            return read_volume(case.image, preset.modality, case.series) if case.image else None
    return None


def _made(origin: Origin) -> Made:
    if origin.authors == {Author.PERSON}:
        return Made(kind="manual", by=[])
    by = [str(maker) for maker in origin.makers]
    if programs := [name for name in origin.software if name not in by]:
        by[-1] += f" in {' and '.join(programs)}"
    return Made(kind=origin.kind, by=by)


def how_made(origin: Origin, drawn: str = "") -> Made:
    """A review knows what the mask cannot: whether its reader had seen the AI's, or deleted a part of it."""
    if drawn.removesuffix(AIDED).removesuffix(MAYBE_AIDED) in (ADJUDICATED, CONSENSUS):
        return Made(kind=drawn, by=[])
    if drawn in (EDITED_FROM_AI, UNCHANGED_AI) and origin.kind in ("unrecorded", "assisted"):
        return Made(kind="shown", by=[])
    if drawn == EDITED_FROM_AI:
        return Made(kind="edited", by=_made(origin)["by"])
    if drawn in ("blind", "unaided") and origin.kind in ("unrecorded", "assisted"):
        return Made(kind="blind", by=_made(origin)["by"])
    return _made(origin)


def seen_by(checksums: set[str]) -> SeenScans | None:
    """The training scans of the models with these weights, as far as they are installed."""
    cards = [card for card in with_predecessors(list_models()) if card.sha256 in checksums] if checksums else []
    if not cards:
        return None
    seen = SeenScans.by(*cards)
    return replace(seen, complete=seen.complete and checksums <= {card.sha256 for card in cards})


def _was_seen(case: Case, comparison: Comparison, seen: SeenScans | None) -> bool | None:
    origin = comparison.prediction_origin
    if seen is None and origin.seen is not None:
        return origin.seen
    seen = seen or seen_by({maker.sha256 for maker in origin.makers if maker.sha256})
    if seen is None or (scan := scan_for(case, comparison)) is None:
        return None
    if seen.include(scan, case.person):
        return True
    return False if seen.complete else None


def outcome_of(case: Case, comparison: Comparison, problem: str = "", seen: SeenScans | None = None) -> Outcome:
    """Without `seen`, the models that the prediction names are looked up among those installed."""
    return Outcome(
        structures=[
            {key: value for key, value in structure.items() if key != "slices"} for structure in comparison.structures
        ],
        problem=problem,
        reference=how_made(comparison.reference_origin, case.columns.get(DRAWN_COLUMN, "")),
        prediction=_made(comparison.prediction_origin),
        seen=_was_seen(case, comparison, seen),
    )
