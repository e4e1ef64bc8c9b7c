"""Checkpoints up to release 0.3.0 had no format version."""

from typing import Any

_ENTRIES = {"run", "curve", "network", "average", "optimiser"}


def with_format_version(stored: dict[str, Any]) -> dict[str, Any]:
    """Nor did they name their release, and those of 0.1.0 named no device."""
    if stored.keys() != _ENTRIES:
        return stored
    curve = [point | {"device": point.get("device")} for point in stored["curve"]]
    return stored | {"format_version": 1, "release": None, "curve": curve}
