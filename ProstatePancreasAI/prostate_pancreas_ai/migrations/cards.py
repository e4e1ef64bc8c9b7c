"""The model.json of releases up to 0.2.0."""

import hashlib
from collections.abc import Mapping
from typing import Any

_ID_HASHES = "seen"
"""Where a fine-tuned model listed its patients, before cards had fingerprints of scans."""


def with_parts_listed(stored: dict[str, Any]) -> dict[str, Any]:
    """Other models were named in three ways, where a card now has a cascade and an ensemble."""
    before = stored.pop("preceded_by", "")
    after = stored.pop("followed_by", "")
    if before or after:
        stored.setdefault("cascade", [name for name in (before, ".", after) if name])
    preprocessing = stored.get("preprocessing")
    if isinstance(preprocessing, dict) and (members := preprocessing.pop("members", None)):
        stored.setdefault("ensemble", members)
    return stored


def id_hash(patient: str) -> str:
    return hashlib.sha256(patient.encode()).hexdigest()[:8]


def id_hashes_in(training: Mapping[str, Any]) -> list[str]:
    return list(training.get(_ID_HASHES, ()))


def without_id_hashes(training: Mapping[str, Any]) -> dict[str, Any]:
    """Short ids can be recovered from them, so no new card gets them."""
    return {name: value for name, value in training.items() if name != _ID_HASHES}
