"""Agreement among two or more readers on one case, their consensus, and the AI beside them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

import numpy as np

from ...anatomy.legend_option import legends_by_source
from ...anatomy.structures import title_of
from ...core.errors import InputError, private
from ...core.progress import Progress
from ...core.task import task
from ...imaging.formats.segment_files import read_segmentation, write_segmentation
from ...imaging.segments import Segmentation
from ...measure.comparison import check_layered_output, compare_segmentations
from ...measure.legends import each_with_meaning, organ_of
from ...measure.meaning import check_fully_labelled, mask_of
from ...measure.metrics import METRICS
from ...measure.options import MetricOptions
from ...measure.pairs import PairingInDoubt
from ...measure.reader_lesions import LesionFigures, lesions_in, shared_lesions
from ...measure.rows import PairMetrics
from ...measure.shapes import Shapes
from ...tasks.options.compare import AgreeOptions
from ..stored.consensus import DroppedRow, consensus_of

AI = "AI"
AMONG_READERS, AI_WITH_READER = "reader with reader", "AI with reader"


class SharedLesions(TypedDict):
    shared: list[list[LesionFigures]]
    """Of each lesion that both drew, the first's and the second's."""
    first_only: int
    second_only: int


class RaterPair(PairMetrics):
    """One structure, as two raters drew it. `first` has the reference's part in the figures."""

    name: str
    kind: str
    first: str
    second: str
    status: str
    reference_diameter_mm: float | None
    prediction_diameter_mm: float | None
    lesions: NotRequired[SharedLesions]


class Reader(NamedTuple):
    name: str
    drawn: Segmentation


@dataclass(frozen=True)
class Agreement:
    rows: list[RaterPair]
    consensus: Segmentation
    dropped: list[DroppedRow]
    """What some readers drew and the consensus lacks."""
    method: str = "majority"

    @property
    def notes(self) -> list[str]:
        return [
            f"Left out of the consensus, for want of a majority: {title_of(piece['name']).lower()} of "
            f"{piece['volume_ml']:.2f} ml, drawn by {', '.join(piece['readers'])}."
            for piece in self.dropped
        ]

    def summary(self) -> dict[str, Any]:
        scores: dict[str, dict[str, list[float]]] = {}
        for row in self.rows:
            if row["dice"] is not None:
                scores.setdefault(row["name"], {}).setdefault(row["kind"], []).append(row["dice"])
        means = {name: {kind: float(np.mean(dice)) for kind, dice in kinds.items()} for name, kinds in scores.items()}
        differences = {
            name: kinds[AI_WITH_READER] - kinds[AMONG_READERS]
            for name, kinds in means.items()
            if kinds.keys() >= {AI_WITH_READER, AMONG_READERS}
        }
        return {
            "mean_dice": means,
            "ai_minus_readers": differences,
            "consensus": self.method,
            "dropped": self.dropped,
            "notes": self.notes,
            "pairs": self.rows,
        }


@contextmanager
def _naming(first: Reader, second: Reader) -> Iterator[None]:
    both = f"{private(first.name, 'one reader')} and {private(second.name, 'another')}"
    try:
        yield
    except PairingInDoubt as error:
        # One pairing cannot serve every two readers.
        raise InputError(
            f"The labels of {both} overlap in another way than their names and values say. "
            "Say what each reader's values mean with --labels READER:LEGEND. Or name the segments alike in every mask."
        ) from error
    except InputError as error:
        raise InputError(f"With {both} as reference and prediction: {error.wording}") from error


def pair_rows(kind: str, first: Reader, second: Reader, options: MetricOptions, shapes: Shapes) -> Iterator[RaterPair]:
    with _naming(first, second):
        comparison = compare_segmentations(first.drawn, second.drawn, options, shapes=shapes)
    for pair, entry in zip(comparison.pairs, comparison.structures, strict=True):
        reference = mask_of(comparison.reference, pair.reference)
        prediction = mask_of(comparison.prediction, pair.prediction)
        metrics = cast(PairMetrics, {key: value for key, value in entry.items() if key in METRICS})
        row: RaterPair = {
            "name": pair.name,
            "kind": kind,
            "first": first.name,
            "second": second.name,
            "status": entry["status"],
            **metrics,
            "reference_diameter_mm": shapes.diameter_mm(reference, comparison.reference.grid),
            "prediction_diameter_mm": shapes.diameter_mm(prediction, comparison.prediction.grid),
        }
        if pair.name in ("tumor", *options.lesions):
            own = lesions_in(comparison.reference, pair.reference)
            others = lesions_in(comparison.prediction, pair.prediction)
            shared = [[lesion.figures() for lesion in pair] for pair in shared_lesions(own, others)]
            row["lesions"] = {
                "shared": shared,
                "first_only": len(own) - len(shared),
                "second_only": len(others) - len(shared),
            }
        yield row


def check_unpaired(options: MetricOptions) -> None:
    if options.pairs:
        raise InputError(
            "One pairing cannot serve every two readers. Say what each one's values mean with --labels READER:LEGEND."
        )


def named_raters(raters: Sequence[Reader], organ: str | None) -> list[Reader]:
    """Each by its own legend, so that every pair of them has the same structures."""
    named = each_with_meaning(dict(raters), organ)
    for mask in named.values():
        check_fully_labelled(mask)
    return [Reader(name, mask) for name, mask in named.items()]


def rater_rows(readers: Sequence[Reader], ai: Reader | None, options: MetricOptions, shapes: Shapes) -> list[RaterPair]:
    """Every two readers, and the AI with each."""
    matches = [(AMONG_READERS, *two) for two in combinations(readers, 2)]
    matches += [(AI_WITH_READER, reader, ai) for reader in readers if ai]
    return [row for match in matches for row in pair_rows(*match, options, shapes)]


@task(AgreeOptions)
def agreement(options: AgreeOptions, progress: Progress) -> Agreement:
    """The AI takes no part in the consensus."""
    sources = options.readers if isinstance(options.readers, Mapping) else {str(path): path for path in options.readers}
    if len(sources) < 2:
        raise InputError(f"Agreement needs the masks of two or more readers, not {len(sources)}.")
    if AI in sources and options.ai is not None:
        raise InputError(f"A reader is named {AI}, as the AI's mask is. Give the reader another name.")
    check_layered_output(options.output, options.overwrite)
    progress(0.0, "Comparing the readers")
    masks = {**sources, AI: options.ai} if options.ai is not None else sources
    legends = legends_by_source(options.labels, list(masks), options.organ)
    raters = [Reader(name, read_segmentation(mask, None, legends.get(name))) for name, mask in masks.items()]
    check_unpaired(options)
    options = replace(options, organ=options.organ or organ_of(*(rater.drawn for rater in raters)))
    readers = named_raters(raters, options.organ)
    ai = None if options.ai is None else readers.pop()
    shapes = Shapes()
    rows = rater_rows(readers, ai, options, shapes)
    with _naming(readers[0], readers[-1]):
        voted = consensus_of([reader.drawn for reader in readers], options.organ)
    consensus = Reader("consensus", voted.segmentation)
    for reader in readers:
        rows += pair_rows("reader with consensus", consensus, reader, options, shapes)
    if ai:
        rows += pair_rows("AI with consensus", consensus, ai, options, shapes)
    if options.output:
        write_segmentation(consensus.drawn, Path(options.output))
    return Agreement(rows, consensus.drawn, [piece.entry(list(sources)) for piece in voted.dropped])
