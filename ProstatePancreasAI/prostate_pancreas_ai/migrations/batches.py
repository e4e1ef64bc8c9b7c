"""The batches of earlier releases, and a review's AI masks, which are a batch.

Up to 0.2.0, a record had neither `inputs` nor `settings`. Its key was a hash of the models, and of the inputs' sizes
and times.
"""

import math
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..batch.records import EARLIER, SUPPORTING_MODELS, Record, key_of, read_record, record_path, write_record
from ..batch.work import TaskWork, Work
from ..cohort.case import Case
from ..core.errors import InputError, PpaiError
from ..core.files import read_json, stamp
from ..core.marks import FileMark
from ..core.ownership import adopt, has_receipts, own_folder
from ..imaging.formats.segment_files import read_segmentation
from ..measure.overlap import Overlap
from ..models.catalogue import find_model
from .receipts import adopt_unless_newer

# Less than one voxel of any organ.
_SAME_VOLUME = 1e-6
_SAME_SCAN_DICE = 0.8
_OPTIONS_THEN = {"segment": {"organ"}, "classify": set(), "correct-bias": {"method"}}
"""The batches that left files, and the options that their keys stood for."""
_NOT_OPTIONS = {"models", "format", "series", SUPPORTING_MODELS}


def adopt_tables(folder: Path, tables: Sequence[Path]) -> list[str]:
    """Without receipts, nothing tells whether a table has been edited, so a copy of each is kept. Returns a note."""
    present = [table for table in tables if table.is_file()]
    if has_receipts(folder) or not present:
        return []
    (folder / EARLIER).mkdir(parents=True, exist_ok=True)
    for table in present:
        shutil.copy2(table, folder / EARLIER)
    adopt(*present)
    return [f"The earlier release's tables are kept in {EARLIER}."]


def _scoring_model(work: TaskWork, case: Case) -> dict[str, str]:
    """From the case's result, since the key holds the model's performance as it was worded then."""
    identity: dict[str, str] = read_json(work.output(case)).get("models", [{}])[0]
    return identity


def _had_same_options(work: Work, case: Case, record: Record) -> bool:
    if not isinstance(work, TaskWork) or work.name not in _OPTIONS_THEN:
        return False
    settings = work.settings(case)
    if settings.keys() - _NOT_OPTIONS - _OPTIONS_THEN[work.name]:
        return False
    if work.name == "segment":
        return record.checksums in ([], list(work.checksums))
    if work.name == "classify":
        checksum = find_model(work.fixed["model"]).card.sha256
        return work.output(case).exists() and _scoring_model(work, case).get("sha256") == checksum
    return bool(record.result.get("method", settings["method"]) == settings["method"])


def had_other_options(work: Work, case: Case, record: Record) -> bool:
    """For a record of any release."""
    if record.inputs is None:
        return not _had_same_options(work, case, record)
    settings = work.settings(case)
    if SUPPORTING_MODELS not in record.settings:  # release 0.3.0 did not record them
        settings.pop(SUPPORTING_MODELS, None)
    return record.has_other_options(settings)


def _same_volumes(first: Sequence[float], second: Sequence[float]) -> bool:
    if len(first) != len(second):
        return False
    return all(math.isclose(*pair, rel_tol=_SAME_VOLUME) for pair in zip(first, second, strict=True))


def was_segmented_from(record: Record, case: Case, checksums: Sequence[str]) -> bool:
    """By the scan's size and time, so False also for a scan that has only been copied."""
    return record.key == key_of("segment", [checksums, stamp(case.image), case.series])


def _segments_the_same(work: TaskWork, case: Case, record: Record) -> bool:
    recorded = record.result.get("volumes_ml", {})
    with suppress(PpaiError):
        fresh = work.task(**work.arguments(case)).run().volumes_ml
        if fresh.keys() == recorded.keys():
            return _same_volumes([fresh[name] for name in recorded], list(recorded.values()))
    return False


def answers_for(work: Work, case: Case, record: Record) -> bool:
    """Whether a record without inputs, which had this batch's options, is of the case's files as they are now."""
    assert isinstance(work, TaskWork)
    if work.name == "segment":
        # Once the scan's time has changed, only the model can say whether the scan has.
        return was_segmented_from(record, case, work.checksums) or _segments_the_same(work, case, record)
    if work.name == "classify":
        files = (case.image, case.mask, case.findings, *case.others.values())
        return record.key == key_of(work.name, [_scoring_model(work, case), case.series, *map(stamp, files)])
    return record.key == key_of(work.name, [work.settings(case)["method"], stamp(case.image), case.series])


def _adopt_unedited_mask(path: Path, volumes_ml: Mapping[str, Any]) -> None:
    recorded = list(volumes_ml.values())
    # The whole organ comes first in a record, and is its only entry where a model draws no parts.
    parts = sorted(volume for volume in recorded[1:] or recorded if volume)
    with suppress(InputError):
        mask = read_segmentation(path)
        counts = sorted(segment.mask.count for segment in mask.segments if segment.mask.count)
        if parts and _same_volumes([count * mask.grid.voxel_ml for count in counts], parts):
            adopt(path)


def adopt_output(work: Work, case: Case, record: Record) -> None:
    """Sign the output of a record without inputs, if the record shows it to be as it was written."""
    if record.inputs is not None or not isinstance(work, TaskWork):
        return
    if work.name == "segment":
        _adopt_unedited_mask(work.output(case), record.result.get("volumes_ml", {}))
    elif work.name == "correct-bias" and record.status == "ok":
        adopt_unless_newer(record_path(work.folder, case), work.output(case))


def _mask_fits_scan(work: TaskWork, case: Case) -> bool:
    """Whether the mask that is there lies on the scan's grid, and where today's model sees the organ."""
    with suppress(PpaiError):
        stored = read_segmentation(work.output(case))
        fresh = work.task(**work.arguments(case)).run().segmentation
        if stored.grid.matches(fresh.grid):
            return (Overlap.of_masks(stored.mask(), fresh.mask()).dice or 0) >= _SAME_SCAN_DICE
    return False


def recognise_copied_scan(work: TaskWork, case: Case) -> None:
    """In a review, whose masks outlive their model. If the mask fits, its record learns the scan's content."""
    record = read_record(work.folder, case)
    if record is None or record.inputs is not None or not _mask_fits_scan(work, case):
        return
    inputs = {"image": FileMark.of(case.image or Path())}
    with own_folder(work.folder, lock=False):
        write_record(work.folder, case, replace(record, settings={"series": case.series}, inputs=inputs))


def unchecked_masks_note(name: str, records: Sequence[Record | None]) -> list[str]:
    count = sum(record is not None and record.inputs is None for record in records)
    return [f"{name}: masks from before release 0.3.0, whose scans cannot be checked: {count}."] if count else []
