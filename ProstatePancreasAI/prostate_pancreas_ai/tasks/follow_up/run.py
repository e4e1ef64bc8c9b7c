"""Follow one patient's lesions from one exam to the next."""

from collections.abc import Iterator
from pathlib import Path

from ...core.errors import InputError
from ...core.progress import Progress, part_of
from ...core.task import task
from ...imaging.rigid import register_exams
from ..options.follow_up import FollowUpOptions
from ..outputs import check_folder, finish_folder
from .exams import check_comparable, days_between, fault_of, read_visit
from .files import FILES, figure_of, write_report
from .result import FollowUpResult

_OTHER_PHASE_HU = 20


def _touching(result: FollowUpResult) -> Iterator[str]:
    """Lesions that overlap, although one of them has another partner or none."""
    for link in (link for link in result.links if link.by is None):
        own = result.after.lesions[link.after] if link.before is None and link.after is not None else None
        others = result.moved_lesions if own else result.after.lesions
        own = own or result.moved_lesions[link.before or 0]
        if other := next((one for one in others if one.mask.over(own.mask.box)[own.mask.voxels].any()), None):
            status, word, fate = ("new", "earlier", "split") if link.before is None else ("gone", "later", "merged")
            yield f"{own.name} counts as {status}, but overlaps the {word} {other.name}. They may have {fate}."


def _notes(result: FollowUpResult, fault: str) -> Iterator[str]:
    if fault:
        yield f"The registration is poor: {fault}. Check every match."
    for word, visit in (("earlier", result.before), ("later", result.after)):
        found = visit.measured.measurements
        left_out = set(found.notes) - set(found.contents.notes)
        if result.lesions and not visit.knows_lesions:
            left_out |= {note for note in visit.measured.notes if note.startswith("No lesions were looked for")}
            yield f"The {word} mask holds no lesion, which was taken to mean that there is none."
        yield from (f"The {word} exam: {note}" for note in visit.measured.notes if note not in left_out)
        if visit.outlined:
            yield f"The {word} mask shows no whole organ, so the AI outlined it."
    yield from _touching(result)
    if uncovered := sum(row["status"] == "not_covered" for row in result.lesions):
        yield f"Lesions that the other scan does not cover, which count as neither new nor gone: {uncovered}."
    if abs(shift := result.patient.get("organ_change_hu") or 0) > _OTHER_PHASE_HU:
        yield f"The whole organ changed by {shift:+.0f} HU, so the contrast phases differ, and HU do not compare."
    if result.days is None and result.patient["matched"]:
        yield "There is no doubling time, since the days between the exams are not known."


@task(FollowUpOptions)
def follow_up(options: FollowUpOptions, progress: Progress) -> FollowUpResult:
    """Each lesion as matched, new or gone, with its change. Each exam is measured on its own grid."""
    check_folder(options.output, FILES, options.overwrite, tuple(options.paths()))
    before = read_visit(options, "before", part_of(progress, 0, 0.3))
    after = read_visit(options, "after", part_of(progress, 0.3, 0.6))
    check_comparable(before, after, options)
    days = options.days or days_between(before, after)
    progress(0.6, "Registering the exams")
    fit = register_exams(before.exam, after.exam, before.is_ct)
    if (fault := fault_of(fit, before.is_ct)) and not options.same_patient:
        raise InputError(
            f"The exams do not register: {fault}. Check that they are one patient's, and that each mask fits its scan. "
            "If so, use --same-patient."
        )
    result = FollowUpResult(before, after, fit, days, tuple(options.match))
    result.notes.extend(_notes(result, fault))
    if options.output is not None:
        progress(0.8, "Writing the report")
        summary = result.summary()
        write_report(Path(options.output), [({}, summary)], figure_of(result))
        finish_folder(Path(options.output), summary, (), ())
    return result
