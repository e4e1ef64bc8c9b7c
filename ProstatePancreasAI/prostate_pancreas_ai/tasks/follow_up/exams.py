"""Each of a follow-up's two exams, measured on its own grid, and the checks that they belong together."""

import datetime
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import InputError
from ...core.progress import Progress
from ...imaging.alignment import on_lattice
from ...imaging.formats.suffixes import is_label_map, is_study
from ...imaging.rigid import Exam, RigidFit
from ...imaging.segments import Mask, Segmentation
from ...imaging.volume import Grid, Volume
from ...measure.lesions import Lesion
from ..measure import measure
from ..measure_inputs import suggested_organ
from ..measure_result import MeasureResult
from ..options.follow_up import FollowUpOptions

LEAST_DICE = 0.65
# Between the lowest for one patient's scans and the highest for two patients'. Prostates look more alike.
LEAST_CORRELATION = {True: 0.3, False: 0.45}
"""By whether the scans are CT."""
_WORDS = {"before": "earlier", "after": "later"}


@dataclass(frozen=True, eq=False)
class Visit:
    measured: MeasureResult
    organ: Mask
    outlined: Segmentation | None
    """Our model's organ, where the mask holds only lesions."""
    date: datetime.date | None
    is_label_map: bool
    """It cannot hold an empty segment. A value that the other exam's has, and it lacks, is absent."""

    @property
    def grid(self) -> Grid:
        return self.measured.measurements.grid

    @property
    def is_ct(self) -> bool:
        return "hu" in self.measured.scans

    @property
    def scan(self) -> Volume:
        return next(
            self.measured.scans[name] for name in ("hu", "image", "adc", "high_b") if name in self.measured.scans
        )

    @property
    def exam(self) -> Exam:
        return Exam(self.scan, Volume(self.organ.voxels, self.grid.region(self.organ.box).affine))

    @property
    def knows_lesions(self) -> bool:
        return self.measured.measurements.contents.lesion_count is not None

    @property
    def lesions(self) -> list[Lesion]:
        regions = self.measured.measurements.contents.lesions
        return [Lesion(region.mask, self.grid, name=region.name) for region in regions if region.mask.count]


def _study_date(image: object, modality: str | None, series: str | int | None) -> datetime.date | None:
    if not isinstance(image, str | Path) or not is_study(Path(image)):
        return None
    from ...imaging.dicom.series import choose_series

    with suppress(ValueError, InputError):
        file = choose_series(Path(image), modality, series).slices[0].file
        header = file.read(stop_before_pixels=True, specific_tags=["StudyDate"])
        return datetime.date.fromisoformat(str(header.get("StudyDate")))
    return None


def _outlined(measured: MeasureResult) -> Segmentation:
    from ..segment import segment  # loads the models' runtime

    if not measured.segmentation.filled:
        raise InputError("Its mask is empty. Give one that holds the organ, even if no lesion is left.")
    scan = measured.scans.get("image") or measured.scans.get("hu")
    if scan is None or not measured.measurements.contents.lesions:
        raise InputError("Its mask shows no whole organ to register on. Name it with --organ or --labels.")
    return segment(suggested_organ({"image": scan}) or "", scan).segmentation


def read_visit(options: FollowUpOptions, side: str, progress: Progress) -> Visit:
    """`side` is before or after."""
    image, mask = getattr(options, side)
    adc, lesions, series = (getattr(options, f"{side}_{name}") for name in ("adc", "lesions", "series"))
    try:
        measured = measure(
            mask,
            image=image,
            adc=adc,
            lesions=lesions,
            series=series,
            organ=options.organ,
            labels=options.labels,
            progress=progress,
        )
        contents = measured.measurements.contents
        if contents.doubt:
            raise contents.doubt
        has_organ = contents.whole is not None and contents.whole.count and contents.organ != "tumor"
        outlined = None if has_organ else _outlined(measured)
    except InputError as error:
        advice = error.wording.replace("--series", f"--{side}-series")
        raise InputError(f"The {_WORDS[side]} exam: {advice}") from error
    organ = on_lattice(outlined, measured.measurements.grid).mask() if outlined else contents.whole
    assert organ is not None
    modality = "CT" if "hu" in measured.scans else "MR"
    date = None if options.days else _study_date(image, modality, series)
    return Visit(measured, organ, outlined, date, isinstance(mask, str | Path) and is_label_map(Path(mask)))


def check_comparable(before: Visit, after: Visit, options: FollowUpOptions) -> None:
    if before.is_ct != after.is_ct:
        raise InputError("One exam is a CT and the other an MRI, so their sizes do not compare. Give two of one kind.")
    if before.scan.acquisition.differs_from(after.scan.acquisition) == "patient" and not options.same_patient:
        raise InputError(
            "By their headers, the exams are of two patients. Check them. If only the ids differ, use --same-patient."
        )
    for word, visit, other in (("earlier", before, after), ("later", after, before)):
        shares_values = (
            visit.is_label_map and other.is_label_map and not (options.before_lesions or options.after_lesions)
        )
        if other.lesions and not (visit.knows_lesions or shares_values or options.all_drawn):
            raise InputError(
                f"The {word} mask has no segment for lesions, so nothing shows that they were looked for. "
                "If there are none, add an empty segment named Lesion. Or use --all-drawn."
            )


def days_between(before: Visit, after: Visit) -> float | None:
    if before.date is None or after.date is None:
        return None
    if after.date < before.date:
        raise InputError("By their headers, the later exam is the earlier one. Swap them. Or give --days.")
    # Anonymisers often give every exam one date.
    return float((after.date - before.date).days) or None


def fault_of(fit: RigidFit, is_ct: bool) -> str:
    """Empty for a good registration."""
    if fit.dice < LEAST_DICE:
        return f"the organ's outlines overlap with a Dice of {fit.dice:.2f}, under {LEAST_DICE}"
    if fit.correlation < LEAST_CORRELATION[is_ct]:
        return f"the scans' detail correlates at {fit.correlation:.2f}, under {LEAST_CORRELATION[is_ct]}"
    return ""
