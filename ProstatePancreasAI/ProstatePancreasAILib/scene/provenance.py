"""What made a node, kept with it in the scene."""

import json
from typing import Any

from prostate_pancreas_ai.imaging.segments import PROVENANCE_TAG


def recordProvenance(node: Any, provenance: dict[str, Any]) -> None:
    node.SetAttribute(PROVENANCE_TAG, json.dumps({"format_version": 1, **provenance}))


def provenanceOf(node: Any) -> dict[str, Any]:
    return json.loads(node.GetAttribute(PROVENANCE_TAG) or "{}")
