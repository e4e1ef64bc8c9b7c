"""How a review went: decisions, ratings and time, and what the AI's help did to its readers."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...cohort.case import Case
from ...core.classification import share
from ...core.errors import InputError
from ...core.files import read_json
from ...core.statistics import Estimate, estimate, estimates
from ...imaging.formats.segment_files import read_segmentation
from ...measure.meaning import named_if_clear
from ..stored.protocol import Protocol
from ..stored.reviews import ADJUDICATORS, READERS, places_in, read_settings, review_holding, verdict_files
from ..stored.verdicts import DECISIONS, IMPORTED, UNCHANGED_AI, Verdict, pooled_overlap, read_saved

ALL_READERS = "All readers"
ARMS = ("blind", "assisted")
AFTER_REVEAL = "redrawn after the reveal"
WITHOUT_AI = "no AI mask"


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
        if self.verdict.imported:
            return IMPORTED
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
    known = [reading for reading in readings if of(reading) is not None and reading.arm in ARMS]
    values = np.array([of(reading) for reading in known], float)
    is_blind = np.array([reading.verdict.blind for reading in known], bool)
    if is_blind.all() or not is_blind.any():
        return None

    def figures(rows: np.ndarray) -> dict[str, float]:
        blind = _mean(values[rows][is_blind[rows]])
        assisted = _mean(values[rows][~is_blind[rows]])
        return {"blind": blind, "assisted": assisted, "difference": assisted - blind}

    return estimates(figures, [reading.patient for reading in known], is_blind)


def negated(entry: Estimate) -> Estimate:
    minus = {key: None if number is None else -number for key, number in entry.items()}
    return {"value": minus["value"], "low": minus["high"], "high": minus["low"]}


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
                    name = read_json(path).get("case", path.stem)
                    saved = read_saved(path)
                    case = cases.get(name)
                    blind_mask = place / "blind" / f"{path.stem}.seg.nrrd"
                    if saved.verdict.status in DECISIONS and (case or not only_these):
                        verdict = _with_blind_dice(saved.verdict, blind_mask, case, settings.organ)
                        found.append((saved.saved_at, Reading(name, case.person if case else name, reader, verdict)))
            return [reading for _, reading in sorted(found, key=lambda entry: entry[0])]

        rulings = {ruling.case: ruling for ruling in decided_by(ADJUDICATORS)}
        readings = sorted(decided_by(READERS), key=lambda reading: (reading.reader, reading.case))
        return cls(readings, settings.protocol, list(rulings.values()))

    @cached_property
    def is_timed_whole(self) -> bool:
        """Whether every reading has its reading time. Otherwise editing times are compared."""
        return all(reading.verdict.reading_seconds is not None for reading in self.decided)

    def seconds(self, reading: Reading) -> float | None:
        return reading.verdict.reading_seconds if self.is_timed_whole else reading.verdict.editing_seconds

    def by_reader(self) -> dict[str, list[Reading]]:
        groups: dict[str, list[Reading]] = {}
        for reading in self.decided:
            groups.setdefault(reading.reader, []).append(reading)
        return groups | ({ALL_READERS: self.decided} if len(groups) > 1 else {})

    def _summary_of(self, readings: list[Reading]) -> dict[str, Any]:
        accepted = [reading for reading in readings if reading.verdict.status == "accepted"]
        verdicts = [reading.verdict for reading in accepted]
        patients = [reading.patient for reading in accepted]
        ratings = Counter(str(reading.verdict.rating) for reading in readings if reading.verdict.rating)
        summary: dict[str, Any] = {
            "accepted": len(accepted),
            "rejected": len(readings) - len(accepted),
            "blind": sum(verdict.blind for verdict in verdicts),
            "assisted": sum(verdict.is_aided for verdict in verdicts),
            "unchanged": sum(verdict.drawn == UNCHANGED_AI for verdict in verdicts),
            "ratings": dict(sorted(ratings.items())),
            "editing_seconds": estimate([verdict.editing_seconds for verdict in verdicts], patients, np.median),
        }
        if time := _between_arms(accepted, self.seconds):
            summary["seconds"] = {
                "blind": time["blind"],
                "assisted": time["assisted"],
                "saved": negated(time["difference"]),
            }
        if dice := _between_arms(accepted, lambda reading: reading.own_dice_with_ai):
            summary["dice_with_ai"] = {"blind": dice["blind"], "assisted": dice["assisted"], "pull": dice["difference"]}
        moves = [
            (after - before, reading.patient)
            for reading in accepted
            if (before := reading.verdict.blind_dice_with_ai) is not None
            and (after := reading.verdict.dice_with_ai) is not None
        ]
        if moves:
            summary["pull_after_reveal"] = estimate([move for move, _ in moves], [patient for _, patient in moves])
        return summary

    @cached_property
    def summary(self) -> list[dict[str, Any]]:
        return [{"reader": reader} | self._summary_of(readings) for reader, readings in self.by_reader().items()]
