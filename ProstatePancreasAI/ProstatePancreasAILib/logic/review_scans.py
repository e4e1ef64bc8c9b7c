"""A review case's scans, read and registered while the reader is still on the case before."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from prostate_pancreas_ai.cohort.case import Case
from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.core.files import stamp
from prostate_pancreas_ai.imaging.alignment import on_grid
from prostate_pancreas_ai.imaging.checks.one_exam import register_diffusion
from prostate_pancreas_ai.imaging.reading import read_volume
from prostate_pancreas_ai.imaging.volume import Volume, to_axial
from prostate_pancreas_ai.review.workflow.sequences import further_sequences
from prostate_pancreas_ai.review.workflow.store import Review

_TURN_SECONDS = 0.015


class CaseScans(NamedTuple):
    scan: Volume
    further: dict[str, Volume]
    notes: list[str]


def _registered(review: Review, case: Case, scans: CaseScans) -> CaseScans:
    """As the AI saw them. Its gland is used for every reader, blind or not, so that all see the same."""
    t2, further = to_axial(scans.scan), scans.further
    try:
        zones = review.ai_mask(case, scans.scan.grid)
        if zones is None:
            raise InputError("That takes the AI's gland.")
        gland = t2.with_array(on_grid(zones, t2.grid).mask().on(t2.grid))
        moved = register_diffusion(t2, further["adc"], further.get("high_b"), gland)
    except InputError as error:
        return scans._replace(notes=[*scans.notes, f"The diffusion is shown where its header places it. {error}"])
    further = {"adc": moved.adc} | ({"high_b": moved.high_b} if moved.high_b else {})
    return CaseScans(scans.scan, further, [*scans.notes, *moved.notes])


def readScans(review: Review, case: Case) -> CaseScans:
    if case.image is None:
        raise InputError(f"Case {case.id} has no image.")
    scan = read_volume(case.image, review.target.modality, case.series)
    further, lacking = further_sequences(case, scan) if review.target.has_zones else ({}, [])
    scans = CaseScans(scan, further, [*scan.notes, *lacking])
    return _registered(review, case, scans) if "adc" in further else scans


def _state(review: Review, case: Case) -> object:
    files = (case.image, *case.others.values(), review.ai_path(case))
    return review, case.id, [stamp(path) for path in files if path]


class ScansAhead:
    """It holds one case. No node is touched outside the main thread."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(1)
        self.forget()

    def forget(self) -> None:
        self._case: Case | None = None
        self._state: object = None
        self.reading: Future[CaseScans] | None = None

    def prepare(self, review: Review, case: Case) -> None:
        """Call it again and again. Slicer's idle event loop gives other threads no turn, so this does."""
        if case is not self._case:
            if self.reading:
                self.reading.cancel()
            self._case, self._state = case, _state(review, case)
            self.reading = self._threads.submit(readScans, review, case)
        if self.reading and not self.reading.done():
            time.sleep(_TURN_SECONDS)

    def take(self, review: Review, case: Case) -> CaseScans:
        reading = self.reading if self._state == _state(review, case) else None
        self.forget()
        return reading.result() if reading else readScans(review, case)
