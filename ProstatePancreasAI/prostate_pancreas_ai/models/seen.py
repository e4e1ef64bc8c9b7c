"""Whether a model saw a scan while it was made, in training or in validation."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..imaging.fingerprint import fingerprint
from ..imaging.volume import Volume
from ..migrations.cards import id_hash, id_hashes_in
from .card import ITSELF, ModelCard
from .catalogue import Entry, companion, shipped_models

FINGERPRINTS = "fingerprints"
"""The entry of a card's `training` that lists the scans."""
PREDECESSOR = "predecessor"
"""The entry that holds the checksum and the fingerprints of the model that went by the same name before."""


@dataclass(frozen=True)
class SeenScans:
    fingerprints: frozenset[str] = frozenset()
    id_hashes: frozenset[str] = frozenset()
    complete: bool = True
    """False where a card does not list its scans, as with other projects' models. A no then means "not known"."""

    @classmethod
    def by(cls, *cards: ModelCard) -> "SeenScans":
        """Give every model that has a part in the result."""
        origins = _shipped_origins(cards)
        # The very weights of a shipped model saw what its card lists, and no more.
        listed = {card.sha256 for card in origins}
        cards = (*(card for card in cards if FINGERPRINTS in card.training or card.sha256 not in listed), *origins)
        return cls(
            frozenset(code for card in cards for code in card.training.get(FINGERPRINTS, ())),
            frozenset(code for card in cards for code in id_hashes_in(card.training)),
            all(FINGERPRINTS in card.training and not card.training.get("unlisted_scans") for card in cards),
        )

    @classmethod
    def of(cls, model: Entry) -> "SeenScans":
        return cls.by(*(entry.card for entry in models_in(model)))

    def include(self, scan: Volume | str, patient: str = "") -> bool:
        """`scan` may be given as its fingerprint. `patient` matters only for a card that lists its patients by id."""
        code = scan if isinstance(scan, str) else fingerprint(scan)
        return code in self.fingerprints or id_hash(patient) in self.id_hashes


def models_in(model: Entry) -> list[Entry]:
    """The model, and every other that its cascade or ensemble runs."""
    found = [model]
    for entry in found:
        parts = [companion(entry, name) for name in (*entry.card.cascade, *entry.card.ensemble) if name != ITSELF]
        found += [part for part in parts if part.folder not in [known.folder for known in found]]
    return found


def with_predecessors(cards: Iterable[ModelCard]) -> list[ModelCard]:
    """Users' masks and models may stem from weights that are no longer shipped."""
    known = list(cards)
    earlier = [(card, card.training[PREDECESSOR]) for card in known if PREDECESSOR in card.training]
    return known + [replace(card, sha256=record["sha256"], training=record) for card, record in earlier]


def _shipped_origins(cards: tuple[ModelCard, ...]) -> list[ModelCard]:
    """A card without fingerprints may still be a copy of a shipped model, or name one as its starting point."""
    unlisted = [card for card in cards if FINGERPRINTS not in card.training]
    if not unlisted:
        return []
    checksums = {card.sha256 for card in unlisted} | {card.training.get("from", {}).get("sha256") for card in unlisted}
    shipped = with_predecessors(entry.card for entry in shipped_models())
    return [card for card in shipped if card.sha256 and card.sha256 in checksums]
