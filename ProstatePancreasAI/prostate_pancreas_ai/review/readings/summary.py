"""How a review went: decisions, ratings and time, and what the AI's help did to its readers."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...cohort.cases import Case
from ...core.classification import share
from ...core.errors import InputError
from ...core.files import read_json
from ...core.statistics import Estimate, estimate, estimates
from ...imaging.formats.segment_files import read_segmentation
from ...measure.meaning import named_if_clear
from ..stored.protocol import Protocol
from ..stored.reviews import ADJUDICATORS, READERS, places_in, read_settings, review_holding, verdict_files
from ..stored.verdicts import DECISIONS, UNCHANGED_AI, Verdict, pooled_overlap, read_saved

ALL_READERS = "All readers"
ARMS = ("blind", "assisted")
AFTER_REVEAL, WITHOUT_AI = "redrawn after the reveal", "no AI mask"


@dataclass(frozen=True)
class Reading:
    case: str
    patient: str
    reader: str
    verdict: Verdict

    @property
    def arm(self) -> str:
        if self.verdict.left_blind_arm:
            return AFTER_REVEAL
        return "blind" if self.verdict.blind else "assisted" if self.verdict.is_aided else WITHOUT_AI

    @property
    def own_dice_with_ai(self) -> float | None:
        return self.verdict.blind_dice_with_ai if self.verdict.blind else self.verdict.dice_with_ai


def _with_blind_dice(verdict: Verdict, blind_mask: Path, case: Case | None, organ: str) -> Verdict:
    """Worked out from the masks, where the verdict lacks it."""
    if verdict.blind and verdict.blind_dice_with_ai is None and case and case.prediction:
        with suppress(InputError):
            drawn = read_segmentation(blind_mask)
            ai = named_if_clear(read_segmentation(case.prediction, drawn.grid), organ)
            return replace(verdict, blind_dice_with_ai=pooled_overlap(ai, drawn).dice)
    return verdict


def _mean(values: np.ndarray) -> float:
    return share(values.sum(), len(values))


def _between_arms(readings: Sequence[Reading], of: Callable[[Reading], float | None]) -> dict[str, Estimate] | None:
    known = [one for one in readings if of(one) is not None and one.arm in ARMS]
    values, is_blind = np.array([of(one) for one in known], float), np.array([one.verdict.blind for one in known], bool)
    if is_blind.all() or not is_blind.any():
        return None

    def figures(rows: np.ndarray) -> dict[str, float]:
        blind, assisted = _mean(values[rows][is_blind[rows]]), _mean(values[rows][~is_blind[rows]])
        return {"blind": blind, "assisted": assisted, "difference": assisted - blind}

    return estimates(figures, [one.patient for one in known], is_blind)


def negated(entry: Estimate) -> Estimate:
    value, high, low = (None if (end := entry[key]) is None else -end for key in ("value", "low", "high"))
    return {"value": value, "low": low, "high": high}


@dataclass(frozen=True)
class Readings:
    decided: list[Reading]
    protocol: Protocol
    rulings: Sequence[Reading] = ()
    """The adjudicators' decisions that stand."""

    @classmethod
    def of(cls, source: Path, cases: Mapping[str, Case], only_these: bool = False) -> "Readings | None":
        """`source` is a review, or a reader's folder in it. `cases` give the patients and the AI's masks."""
        if (review := review_holding(source)) is None:
            return None
        settings = read_settings(review)

        def decided_by(role: str) -> list[Reading]:
            """In the order in which they were saved."""
            found = []
            for reader, place in places_in(source, role).items():
                for path in verdict_files(place):
                    name, saved = read_json(path).get("case", path.stem), read_saved(path)
                    case, blind_mask = cases.get(name), place / "blind" / f"{path.stem}.seg.nrrd"
                    if saved.verdict.status in DECISIONS and (case or not only_these):
                        verdict = _with_blind_dice(saved.verdict, blind_mask, case, settings.organ)
                        found.append((saved.saved_at, Reading(name, case.person if case else name, reader, verdict)))
            return [reading for _, reading in sorted(found, key=lambda entry: entry[0])]

        rulings = {one.case: one for one in decided_by(ADJUDICATORS)}
        readings = sorted(decided_by(READERS), key=lambda one: (one.reader, one.case))
        return cls(readings, settings.protocol, list(rulings.values()))

    @cached_property
    def is_timed_whole(self) -> bool:
        """Whether every reading has its reading time. Otherwise editing times are compared."""
        return all(one.verdict.reading_seconds is not None for one in self.decided)

    def seconds(self, reading: Reading) -> float | None:
        return reading.verdict.reading_seconds if self.is_timed_whole else reading.verdict.editing_seconds

    def by_reader(self) -> dict[str, list[Reading]]:
        groups: dict[str, list[Reading]] = {}
        for reading in self.decided:
            groups.setdefault(reading.reader, []).append(reading)
        return groups | ({ALL_READERS: self.decided} if len(groups) > 1 else {})

    def _summary_of(self, readings: list[Reading]) -> dict[str, Any]:
        accepted = [one for one in readings if one.verdict.status == "accepted"]
        verdicts, patients = [one.verdict for one in accepted], [one.patient for one in accepted]
        summary: dict[str, Any] = {
            "accepted": len(accepted),
            "rejected": len(readings) - len(accepted),
            "blind": sum(one.blind for one in verdicts),
            "assisted": sum(one.is_aided for one in verdicts),
            "unchanged": sum(one.drawn == UNCHANGED_AI for one in verdicts),
            "ratings": dict(sorted(Counter(str(one.verdict.rating) for one in readings if one.verdict.rating).items())),
            "editing_seconds": estimate([one.editing_seconds for one in verdicts], patients, np.median),
        }
        if time := _between_arms(accepted, self.seconds):
            summary["seconds"] = {
                "blind": time["blind"],
                "assisted": time["assisted"],
                "saved": negated(time["difference"]),
            }
        if dice := _between_arms(accepted, lambda one: one.own_dice_with_ai):
            summary["dice_with_ai"] = {"blind": dice["blind"], "assisted": dice["assisted"], "pull": dice["difference"]}
        moves = [
            (after - before, one.patient)
            for one in accepted
            if (before := one.verdict.blind_dice_with_ai) is not None
            and (after := one.verdict.dice_with_ai) is not None
        ]
        if moves:
            summary["pull_after_reveal"] = estimate([move for move, _ in moves], [patient for _, patient in moves])
        return summary

    @cached_property
    def summary(self) -> list[dict[str, Any]]:
        return [{"reader": reader} | self._summary_of(readings) for reader, readings in self.by_reader().items()]
