"""The scores of patients who were left out of training, and the threshold that they suggest."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ....anatomy.targets import PANCREAS
from ....core.errors import InputError, NoConfidentResult
from ....pipelines.base import Request
from ....pipelines.registry import open_pipeline
from .degraded import noisy, thickened
from .sources import CtDataset
from .stacks import CtStack, by_patient

_FEWEST_OF_EACH = 3
_SPARED = 0.975


@dataclass(frozen=True)
class PatientScores:
    with_tumor: list[float]
    tumor_free: list[float]

    @property
    def are_enough(self) -> bool:
        return min(len(self.with_tumor), len(self.tumor_free)) >= _FEWEST_OF_EACH

    @property
    def threshold(self) -> float:
        """Halfway from a high quantile of the tumor-free patients' scores to the next tumor's."""
        # Among few patients, a value between the highest two would spare far fewer than this share of new ones.
        spared = float(np.quantile(self.tumor_free, _SPARED, method="higher"))
        return (spared + min((score for score in self.with_tumor if score > spared), default=1.0)) / 2

    def sentence(self, threshold: float) -> str:
        found, false = (sum(score >= threshold for score in kind) for kind in (self.with_tumor, self.tumor_free))
        return (
            f"The scan's threshold was set on patients who were left out of training. There it finds {found} of "
            f"{len(self.with_tumor)} tumors, and flags {false} of {len(self.tumor_free)} patients without one."
        )


def _as_users_have_it(random: Generator, stack: CtStack) -> Iterator[CtStack]:
    """A tumor-free scan must also be spared under the default model's outline, and with thicker, noisier slices."""
    yield stack
    if stack.has_tumor or len(stack.hu) == 1:
        return
    network = open_pipeline(PANCREAS.default_model).main
    for version in (stack, noisy(random, thickened(stack, 5), 10)):
        scan = version.as_scan()
        with suppress(InputError, NoConfidentResult):
            outline = network.run(Request([scan])).mask().on(scan.grid)
            yield replace(version, labels=outline.astype(np.uint8))


def patient_scores(dataset: CtDataset, score: Callable[[CtStack], float]) -> PatientScores:
    """A patient has the highest score of their scans. Lone slices count by their best two, as neighbours would."""
    scores, random = PatientScores([], []), np.random.default_rng(0)
    for stacks in by_patient(dataset.everything):
        lone = [score(stack) for stack in stacks if len(stack.hu) == 1]
        whole = [score(view) for stack in stacks if len(stack.hu) > 1 for view in _as_users_have_it(random, stack)]
        highest = max([*whole, *([float(np.mean(sorted(lone)[-2:]))] if lone else [])])
        (scores.with_tumor if any(stack.has_tumor for stack in stacks) else scores.tumor_free).append(highest)
    return scores
