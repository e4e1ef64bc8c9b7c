"""The report of a follow-up, for one pair of exams or a cohort's."""

from collections.abc import Mapping, Sequence
from typing import Any

import SimpleITK as sitk

from .. import __version__
from ..core.wording import counted
from ..figures.charts import COLORS, Chart
from ..measure.change_words import KEY, lesion_cells, patient_cells
from ..measure.lesions import MIN_IOU
from ..measure.tracking import REACH_MM
from .document import Column, Document, Figure, Part, Picture, Section, Table
from .methods import account_of

Followed = tuple[Mapping[str, Any], Mapping[str, Any]]
"""A pair of exams: its columns in a cohort, and its summary."""


def _table(name: str, caption: str, rows: Sequence[Mapping[str, str]], note: str = "") -> Table:
    headings = dict.fromkeys(heading for row in rows for heading in row if any(other.get(heading) for other in rows))
    filled = [dict.fromkeys(headings, "") | dict(row) for row in rows]
    return Table(name, caption, [Column(heading, heading) for heading in headings], filled, note, is_folded=True)


def _exams(who: Mapping[str, Any]) -> dict[str, str]:
    return {"Exams": f"{who['before_case']} \N{RIGHTWARDS ARROW} {who['case']}"} if who else {}


def _waterfall(summaries: Sequence[Mapping[str, Any]]) -> Part:
    ranked = sorted((one for one in summaries if one["before_sum_mm"]), key=lambda one: -one["change_sum_percent"])
    if len(ranked) < 2:
        return ""
    chart = Chart("", "Pairs of exams, ranked", "Change in the sum of diameters (%)", categories=[""] * len(ranked))
    for has_new, color, label in ((False, COLORS[0], "No new lesion"), (True, COLORS[1], "A new lesion")):
        points = [(at, one["change_sum_percent"]) for at, one in enumerate(ranked) if bool(one["new"]) == has_new]
        chart.add("bars", points, color, label)
    chart.level(0, color="black", kind="line")
    return Figure("waterfall", "Change in the sum of the earlier exam's lesions' long axes.", [chart])


def _methods(summaries: Sequence[Mapping[str, Any]]) -> str:
    lesions = [row for summary in summaries for row in summary["lesions"]]
    outlined = [made for summary in summaries for made in summary["outlined_organs"]]
    sentences = [
        f"Exams were compared with ProstatePancreasAI {__version__}.",
        account_of("earlier {mask}", (summary["masks"][0] for summary in summaries)),
        account_of("later {mask}", (summary["masks"][1] for summary in summaries)),
        account_of("added {mask} of the organ", outlined) if outlined else "",
        f"The exams were registered rigidly with SimpleITK {sitk.Version.VersionString()}, on the organ's outline and "
        "then on the correlation of the tissue in and around it. Each exam was measured on its own voxels.",
    ]
    if lesions:
        corrected = sum(row["matched_by"] == "user" for row in lesions)
        sentences += [
            f"Lesions were matched one to one at an IoU of at least {MIN_IOU:.2f}, or else where their centres lay "
            f"within {REACH_MM:g} mm plus the larger one's equivalent radius.",
            f"The user decided {counted(corrected, 'lesion')}." if corrected else "",
            "A diameter is the longest on one axial slice. Their sum is over all of the earlier exam's lesions, and is "
            "no RECIST response.",
        ]
    if any(row["doubling_days"] for row in lesions):
        sentences.append("The doubling time is the days between the exams over log2 of the ratio of the volumes.")
    sentences.append(
        "Beside each change stands the larger of the two exams' changes when the outline is moved out by one voxel "
        "within its slices. It is no confidence interval."
    )
    return " ".join(filter(None, sentences))


def follow_up_document(followed: Sequence[Followed], figure: Picture | None) -> Document:
    done = [(who, summary) for who, summary in followed if summary]
    summaries = [summary for _, summary in done]
    lesions = [_exams(who) | lesion_cells(row) for who, summary in done for row in summary["lesions"]]
    exams = [_exams(who) | patient_cells(summary) for who, summary in done]
    remarks = [
        _exams(who) | {"Status": who["status"], "Remark": who["message"]} for who, _ in followed if who.get("message")
    ]
    parts = [
        _table("changes", "Each lesion, before and after.", lesions, KEY),
        _table("exams", "The exams as a whole.", exams, KEY),
        _table("remarks", "Failures and remarks.", remarks),
        figure or _waterfall(summaries),
    ]
    lead = "Two exams of one patient."
    if not figure:
        patients = counted(len({who["patient"] for who, _ in followed}), "patient")
        lead = f"{counted(len(followed), 'pair')} of exams of {patients}; {len(followed) - len(done)} without a result."
    methods = [_methods(summaries)] if summaries else []
    return Document("Follow-up", lead, [Section("Results", parts)], methods, summaries[0]["notes"] if figure else [])
