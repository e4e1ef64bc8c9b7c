"""One case of a batch: reuse its result, redo it, or leave it as it is."""

import shutil
from contextlib import suppress
from dataclasses import replace

from ..cohort.case import Case
from ..cohort.case_rows import public_message
from ..core.errors import InputError, NoConfidentResult, private
from ..core.files import stamp, whole_file
from ..core.marks import FileMark
from ..core.ownership import check_replaceable, own_folder, remove_ours
from ..migrations.batches import adopt_output, answers_for, had_other_options
from ..models.device import on_device
from .contact_sheet import preview_path
from .records import EARLIER, Record, defaults_of, key_of, read_record, write_record
from .stale_masks import check_masks_are_current
from .work import Work

_REDO = "Pass --refresh to redo such cases, or --overwrite to redo every case."
_OUTDATED = f"Its result is from other input or settings. {_REDO}"
_HELD_BACK = f"It was not begun, since other cases' results are from other settings. {_REDO}"
_NOT_FINISHED = "Its run was interrupted. Run it again."


def starting_record(work: Work, case: Case, earlier: Record | None) -> Record:
    known = (earlier.inputs if earlier else None) or {}
    inputs = {role: FileMark.of(path, known.get(role)) for role, path in work.inputs(case).items()}
    settings = work.settings(case)
    key = key_of(work.name, sorted(settings.items()), sorted((role, mark.content) for role, mark in inputs.items()))
    return Record(case.id, "started", key=key, settings=settings, inputs=inputs)


def _has_result(work: Work, case: Case, record: Record) -> bool:
    output = work.output(case)
    return record.status == "ok" and (output is None or output.exists())


def has_result_of_other_options(work: Work, case: Case) -> bool:
    with suppress(InputError):
        if work.output(case) and (earlier := read_record(work.folder, case)):
            return _has_result(work, case, earlier) and had_other_options(work, case, earlier)
    return False


def _is_done(work: Work, case: Case, earlier: Record, start: Record) -> bool:
    if had_other_options(work, case, earlier):
        return False
    if earlier.inputs is None:
        return _has_result(work, case, earlier) and answers_for(work, case, earlier)
    is_settled = _has_result(work, case, earlier) or earlier.status == "declined"
    return is_settled and not earlier.is_of_other_input(start)


def _check_may_redo(work: Work, case: Case, earlier: Record | None) -> None:
    output = work.output(case)
    if output is None or not output.exists():
        return
    if missing := next((path for path in work.inputs(case).values() if not path.exists()), None):
        raise InputError(f"{private(missing)} does not exist. Check its path; the earlier result is kept.")
    # A case with a folder of its own is checked by its task.
    if output.parent == work.folder:
        check_replaceable(output)
    was_unfinished = earlier is not None and earlier.status in ("started", "failed")
    if not (work.batch.overwrite or work.batch.refresh or was_unfinished):
        raise InputError(_OUTDATED)


def _copy_other_models_result(work: Work, case: Case, earlier: Record, start: Record) -> None:
    """That model may be gone, as after an update, and then nobody can make its result again."""
    output = work.output(case)
    if output is None or output.parent != work.folder or not output.is_file():
        return
    if earlier.settings.get("models") != start.settings.get("models"):
        with whole_file(work.folder / EARLIER / earlier.key[:8] / output.name) as draft:
            shutil.copyfile(output, draft)


def _failure(work: Work, case: Case, error: Exception) -> Record:
    return Record(case.id, "failed", work.batch.fit_advice(public_message(error, case)))


def _run(work: Work, case: Case, earlier: Record | None, start: Record) -> Record:
    """A failure, as from a mistyped option, costs no earlier result, unless that was made from other files."""
    preview = preview_path(work.folder, case)
    target_before = stamp(work.target(case))
    preview_before = stamp(preview)
    write_record(work.folder, case, start)
    try:
        outcome = work.run(case)
    except NoConfidentResult as error:
        outcome = replace(_failure(work, case, error), status="declined")
        work.clear(case)
    except Exception as error:
        is_intact = stamp(work.target(case)) == target_before
        if earlier and earlier.is_settled and is_intact and not earlier.is_of_other_files(start):
            write_record(work.folder, case, earlier)
            raise
        outcome = _failure(work, case, error)
        work.clear(case)
    if stamp(preview) == preview_before:
        remove_ours(preview)
    record = replace(start, status=outcome.status, message=outcome.message, result=outcome.result)
    write_record(work.folder, case, record)
    return record


def _run_or_reuse(work: Work, case: Case, may_begin: bool) -> Record:
    check_masks_are_current(case, work.inputs(case).values())
    earlier = read_record(work.folder, case)
    start = starting_record(work, case, earlier)
    if earlier:
        adopt_output(work, case, earlier)
    if earlier and not work.batch.overwrites(case.id) and _is_done(work, case, earlier, start):
        record = replace(start, status=earlier.status, message=earlier.message, result=earlier.result)
        if may_begin and (earlier.inputs != start.inputs or earlier.key != start.key):
            write_record(work.folder, case, record)
        return replace(record, reused=True)
    _check_may_redo(work, case, earlier)
    if not may_begin:
        raise InputError(_HELD_BACK)
    if earlier:
        _copy_other_models_result(work, case, earlier, start)
    return _run(work, case, earlier, start)


def _has_settled_record(work: Work, case: Case) -> bool:
    with suppress(InputError):
        stored = read_record(work.folder, case)
        return stored is not None and stored.is_settled
    return False


def run_case(work: Work, device: str | None, case: Case, may_begin: bool = True) -> Record:
    """The caller holds the lock."""
    try:
        with (
            on_device(device),
            defaults_of(work.folder),
            own_folder(work.folder, work.inputs(case).values(), lock=False),
        ):
            return _run_or_reuse(work, case, may_begin)
    except Exception as error:  # whatever is wrong with one case, the others go on
        return replace(_failure(work, case, error), kept_earlier=_has_settled_record(work, case))


def _checked_record(work: Work, case: Case) -> Record | None:
    stored = read_record(work.folder, case)
    if stored is None:
        return None
    if stored.status == "started":
        raise InputError(_NOT_FINISHED)
    files = list(work.inputs(case).values())
    check_masks_are_current(case, files)
    # A scan that is out of reach, as on an unplugged disk, is not taken for a changed one.
    if all(path.exists() for path in files) and stored.is_of_other_input(starting_record(work, case, stored)):
        raise InputError(_OUTDATED)
    if stored.status != "ok":
        return stored
    if not _has_result(work.as_recorded(stored), case, stored):
        raise InputError("Its result has been moved or deleted. Run it again.")
    return replace(stored, other_options=had_other_options(work, case, stored))


def standing_record(work: Work, case: Case) -> Record | None:
    """What the folder holds of a case that this run has not done. None if it was never begun."""
    try:
        return _checked_record(work, case)
    except InputError as error:
        return _failure(work, case, error)
