"""What a user who waits minutes for a job wants to see: its notices, and the time left."""

import time

from prostate_pancreas_ai.core.wording import in_minutes

from .job import Job
from .process import lastJsonLine

_LOOK_SECONDS = 0.5
_STEADY_AFTER = 0.06
"""The share of a training run that goes to reading, and says nothing of its pace."""
_LEAST_TIMED_SHARE = 0.02


class LongJob:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.notices: list[str] = []
        self.timeLeft = ""
        self._due = 0.0
        self._timedFrom: tuple[float, float] | None = None

    def update(self) -> bool:
        """Whether it is time to show them anew."""
        now = time.monotonic()
        process = getattr(self.job, "process", None)
        if now < self._due or not self.job.running or process is None:
            return False
        self._due = now + _LOOK_SECONDS
        marked = (lastJsonLine(line) for line in process.log().splitlines() if '"notice": true' in line)
        self.notices = [line["message"] for line in marked if line]
        fraction = self.job.fraction
        if fraction > _STEADY_AFTER:
            since, before = self._timedFrom = self._timedFrom or (now, fraction)
            if fraction - before >= _LEAST_TIMED_SHARE:
                self.timeLeft = f"About {in_minutes((now - since) * (1 - fraction) / (fraction - before) / 60)} left."
        return True
