"""Pipelines made of pipelines. A card lists their models under `cascade` or `ensemble`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ..anatomy.targets import Target, target_with
from ..core.errors import InputError, NoConfidentResult
from ..core.progress import part_of
from ..models.card import ModelCard
from ..models.meanings import declared_target
from .base import Pipeline, Request
from .prediction import Prediction


class _Joined(Pipeline):
    def __init__(self, card: ModelCard, parts: Sequence[Pipeline]) -> None:
        super().__init__(card)
        self.parts = list(parts)
        self.cost = sum(part.cost for part in parts)

    @property
    def leaves(self) -> list[Pipeline]:
        return [leaf for part in self.parts for leaf in part.leaves]

    @property
    def extra(self) -> str:
        extras = {leaf.extra for leaf in self.leaves}
        # The nnunet extra includes the torch one.
        return "nnunet" if "nnunet" in extras else max(extras)

    @property
    def identities(self) -> list[dict[str, str]]:
        """A card without weights of its own comes first, since it holds the results of the whole."""
        of_parts = [identity for part in self.parts for identity in part.identities]
        is_a_part = any(identity["name"] == self.card.name for identity in of_parts)
        return of_parts if is_a_part else [self.card.identity, *of_parts]

    def check_labels(self) -> None:
        for part in self.parts:
            part.check_labels()

    def _share(self, request: Request, index: int) -> Request:
        start = sum(part.cost for part in self.parts[:index]) / self.cost
        return replace(request, progress=part_of(request.progress, start, start + self.parts[index].cost / self.cost))


class Cascade(_Joined):
    """Each stage gets the decided Prediction of the one before, as `Request.earlier`.

    The last stage whose task is segmentation outlines the organ. Those before it locate, and those after it refine.
    """

    def __init__(self, card: ModelCard, parts: Sequence[Pipeline]) -> None:
        super().__init__(card, parts)
        outlining = [index for index, part in enumerate(parts) if part.card.task == "segmentation"]
        main = outlining[-1] if outlining else 0
        self.finders = self.parts[:main]
        self.outliner = self.parts[main]
        self.refiners = self.parts[main + 1 :]
        self.follows = parts[0].follows
        self.on_request = all(part.on_request for part in parts)
        self.has_threshold = self.main.has_threshold
        self.is_ours = self.main.is_ours

    @property
    def main(self) -> Pipeline:
        return self.outliner.main

    @cached_property
    def target(self) -> Target:
        """With the structures that later stages add."""
        own = declared_target(self.card)
        added = [key for stage in self.refiners for key in stage.structures if not own.covers(key)]
        return target_with([*own.name.split(","), *added]) if added else own

    def predict(self, request: Request) -> Prediction:
        for index, stage in enumerate(self.parts[:-1]):
            request = replace(request, earlier=stage.run(self._for_stage(request, index)))
        last = self._for_stage(request, len(self.parts) - 1)
        # The last stage decides here too, as only here is the stage before it at hand.
        return self.parts[-1].run(last)

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        return prediction

    def _for_stage(self, request: Request, index: int) -> Request:
        request = self._share(request, index)
        return request if index == len(self.finders) else replace(request, scans=request.scans[:1], threshold=None)


class Ensemble(_Joined):
    """The mean of the members' probabilities. `judge`, the pipeline of the ensemble's own card, decides on it."""

    def __init__(self, judge: Pipeline, members: Sequence[Pipeline]) -> None:
        super().__init__(judge.card, members)
        self.judge = judge
        self.has_threshold = judge.has_threshold
        self.is_ours = judge.is_ours
        self.follows = any(member.follows for member in members)
        self.on_request = judge.on_request

    def aim_at(self, target: Target) -> None:
        for pipeline in (self.judge, *self.parts):
            pipeline.aim_at(target)
        self.target = self.judge.target

    def predict(self, request: Request) -> Prediction:
        answers = []
        declined = []
        for index, member in enumerate(self.parts):
            try:
                answers.append(member.predict(self._share(request, index)))
            except NoConfidentResult as error:
                declined.append(error)
        if len(declined) >= len(answers):
            raise declined[0]
        mean = Prediction.mean(answers)
        if declined:
            return mean.noting(f"{len(declined)} of the {len(self.parts)} models found nothing, and were left out.")
        return mean

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        return self.judge.decide(prediction, request)


def chosen_stages(
    pipeline: Pipeline, located: bool = False, outlined: bool = False, candidate: bool = False, refine: bool = True
) -> Pipeline:
    """A `located` organ need not be found, and an `outlined` one is only refined. Only a `candidate` runs the stages
    that work on request."""
    if outlined and not (isinstance(pipeline, Cascade) and pipeline.refiners):
        raise InputError(f"{pipeline.card.name} has no step that looks for a tumor inside a mask. Leave out the mask.")
    if not isinstance(pipeline, Cascade):
        return pipeline
    if outlined:
        return Cascade(pipeline.card, pipeline.refiners)
    finders = [] if located and not pipeline.main.follows else pipeline.finders
    refiners = [stage for stage in pipeline.refiners if refine and (candidate or not stage.on_request)]
    return Cascade(pipeline.card, [*finders, pipeline.outliner, *refiners])
