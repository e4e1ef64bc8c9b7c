"""The words of a model's card and README. They name no patient, and no path on the trainer's computer."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Collection as Container
from dataclasses import replace
from pathlib import Path

from ..core.wording import counted
from ..migrations.cards import without_id_hashes
from ..models.card import ModelCard
from ..models.catalogue import Entry
from ..models.seen import FINGERPRINTS, SeenScans
from .credit import CREDIT_NAME, OPEN_LICENCE, Collection, collection_of, public_table
from .options import TrainOptions
from .recipes.registry import RECIPES, recipe_name
from .run_setup import About, Setup
from .scans import Scan

_THIRD_PARTY = "The scans were a third party's copy, and the collection's licence was read from secondary sources."
_DATA_FOLDER = "$PPAI_DATA"
_USUAL_VALIDATION_FRACTION = 0.15


def usual_validation_fraction(fine_tuning: bool) -> float:
    return 0 if fine_tuning else _USUAL_VALIDATION_FRACTION


def _patients_by_collection(scans: list[Scan]) -> dict[Collection | None, set[str]]:
    """None stands for the trainer's own data."""
    groups: dict[Collection | None, set[str]] = {}
    for scan in scans:
        groups.setdefault(collection_of(scan.path, scan.fingerprint), set()).add(scan.patient)
    return groups


def _data_sentences(about: About, groups: dict[Collection | None, set[str]], validation: Container[str]) -> list[str]:
    sources = [
        f"{counted(len(patients - set(validation)), 'patient')} of {source.credit if source else 'a private cohort'}"
        for source, patients in groups.items()
        if patients - set(validation)
    ]
    sentences = [about.data.format(data=", and ".join(sources))]
    if validation:
        sentences.append(f"{counted(len(validation), 'more patient')} served for validation only.")
    if any(source and source.is_third_party_copy for source in groups):
        sentences.append(_THIRD_PARTY)
    return sentences


def _mask_sentences(scans: list[Scan]) -> list[str]:
    """For masks that have a credit of their own, apart from their scans'."""
    credits = [(scan.mask and collection_of(scan.mask), collection_of(scan.path, scan.fingerprint)) for scan in scans]
    counts = Counter(of_mask for of_mask, of_scan in credits if of_mask and of_mask != of_scan)
    own = [source for source in counts if not source.is_third_party_copy]
    return [f"It learned from {counts[source]} of {source.credit}." for source in own]


def _licence(collections: Container[Collection | None], base: ModelCard | None) -> str:
    """Terms that the data or the starting model passes on. With private data, the rest is for its holder to set."""
    terms = {source.weights_licence if source else "" for source in collections} | ({base.licence} if base else set())
    if binding := sorted(terms - {OPEN_LICENCE, ""}):
        return "; ".join(binding)
    return "" if "" in terms else OPEN_LICENCE


def _public_name(source: str | Path) -> str:
    if table := public_table(Path(source)):
        return f"{_DATA_FOLDER}/{table.place}"
    path = Path(source)
    is_published = not path.is_absolute() and ((path.parent if path.is_file() else path) / CREDIT_NAME).is_file()
    return path.as_posix() if is_published else "COHORT"


def _command(card: ModelCard, setup: Setup) -> str:
    """The command that makes this model again."""
    record = card.training.get("run", card.training)
    recipe = RECIPES[recipe_name(card)]
    origin = setup.base.folder.name if setup.base else None
    usual_steps = recipe.fine_tuning.steps if origin and recipe.fine_tuning else recipe.steps
    fraction = record.get("validation_fraction")
    options = TrainOptions(
        None if origin else recipe_name(card),
        _public_name(setup.data) if recipe.needs_data else None,
        card.name,
        from_model=origin,
        organ=record.get("organ"),
        steps=None if record["steps"] == usual_steps else record["steps"],
        networks=record.get("networks", 1),
        seed=record["seed"],
        validation_fraction=None if fraction == usual_validation_fraction(bool(origin)) else fraction,
        pretrained=bool(origin) or record.get("pretrained", True),
        also=tuple(record.get("members") or map(_public_name, setup.also)),
        without=tuple(record.get("without", ())),
        enhance=tuple(record.get("enhance", ())),
        unfreeze=record["unfreeze"] if recipe.patches and record["unfreeze"] != recipe.patches.unfreeze else None,
        pixels=record.get("pixels") if recipe.patches else None,
        grid=record.get("grid"),
    )
    return " ".join(word if _DATA_FOLDER in word else shlex.quote(word) for word in ("ppai", *options.words()))


def described(
    card: ModelCard,
    about: About,
    setup: Setup,
    scans: list[Scan],
    validation: Container[str],
    start: Entry | None = None,
) -> ModelCard:
    """The card with its licence, credit, limits and command, and the fingerprints of `scans`, which the run used.

    `start` is a model whose weights a recipe begins with by itself.
    """
    origin = setup.base or start
    base = origin.card if origin else None
    groups = _patients_by_collection(scans)
    sentences = _data_sentences(about, groups, validation) + _mask_sentences(scans)
    if about.pretrained and card.training.get("pretrained", True):
        sentences.append(about.pretrained)
    earlier = SeenScans.by(base) if base else SeenScans()
    record = {
        "command": _command(card, setup),
        "thresholds": card.training.get("thresholds")
        or (f"Its thresholds are those of {setup.base.card.name}." if setup.base else about.thresholds),
        "validation_patients": len(validation),
        "validation_fingerprints": sorted({scan.fingerprint for scan in scans if scan.patient in validation}),
        FINGERPRINTS: sorted({scan.fingerprint for scan in scans} | earlier.fingerprints),
    }
    if origin:
        terms = origin.card.licence or "no licence stated"
        sentences.append(f"It started from {origin.folder.name} ({terms}), which learned from this:")
        sentences.append(origin.card.training_data)
        record |= {} if earlier.complete else {"unlisted_scans": True}
    lone_source = next(iter(groups)) if len(groups) == 1 and not base else None
    return replace(
        card,
        licence=_licence(groups.keys(), base),
        training_data=" ".join(sentences),
        limits=[*(lone_source.limits if lone_source else ()), *about.limits],
        training=without_id_hashes(card.training) | record,
    )


def _paragraph(text: str, first_indent: str = "") -> str:
    indent = " " * len(first_indent)
    return textwrap.fill(
        text, 120, initial_indent=first_indent, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def readme(card: ModelCard) -> str:
    licence = card.licence or "not set. That is for whoever holds the training data to decide"
    blocks = [
        f"# {card.name}",
        _paragraph(f"{card.description}. For research only. Licence of the weights: {licence}."),
        "## Results",
        _paragraph(f"{card.performance} {card.training.get('thresholds', '')}"),
        "## Training data",
        _paragraph(card.training_data),
    ]
    if command := card.training.get("command"):
        blocks += ["This command writes the whole folder, with this page:", f"```sh\n{command}\n```"]
    if card.limits:
        blocks += ["## Limits", "\n".join(_paragraph(limit, "- ") for limit in card.limits)]
    return "\n\n".join(blocks) + "\n"
