"""Candidates that a model found and did not count. The mask remembers their number, for when it is measured again."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..imaging.segments import PROVENANCE_TAG, Segmentation

UNCOUNTED = "uncounted_candidates"


def with_uncounted(lesions: Segmentation, provenance: Mapping[str, Any], count: int) -> Segmentation:
    return lesions.made_by({**provenance, UNCOUNTED: count})


def uncounted_in(segmentation: Segmentation) -> int | None:
    """None where no lesion finder left a record."""
    for segment in segmentation.segments:
        with suppress(KeyError, TypeError, ValueError):
            return int(json.loads(segment.tags[PROVENANCE_TAG])[UNCOUNTED])
    return None
