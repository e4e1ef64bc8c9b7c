"""Who read which case: gathered from reviews, readers' folders in them, and plain folders of masks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...batch.options import BatchAgreeOptions
from ...batch.records import MARKER_NAME
from ...cohort.case import Case
from ...cohort.cases import cohort_of_review, image_files, read_cohort
from ...core.errors import InputError, private
from ...core.task import Option
from ...imaging.formats.suffixes import is_mask_name
from ..stored.references import Team
from ..stored.reviews import review_holding
from ..stored.verdicts import Verdict
from .one_case import AI


@dataclass
class ReaderMasks:
    cases: dict[str, Case] = field(default_factory=dict)
    """By file stem. Each has its readers' masks in `others`, and the AI's as its prediction."""
    verdicts: dict[tuple[str, str], Verdict] = field(default_factory=dict)
    """By case and reader, where a review knows them."""
    readers: list[str] = field(default_factory=list)
    teams: list[Team] = field(default_factory=list)

    def new_reader(self, name: str) -> str:
        """One who read twice, in two reviews, is compared with themselves."""
        self.readers.append(f"{name} ({len(self.readers) + 1})" if name in (AI, *self.readers) else name)
        return self.readers[-1]

    def add(self, case: Case, reader: str, mask: Path) -> Case:
        known = self.cases.get(case.file_stem) or replace(case, mask=None, others={}, prediction=None)
        merged = replace(known, others=known.others | {reader: mask}, prediction=known.prediction or case.prediction)
        self.cases[case.file_stem] = merged
        return merged

    def add_review(self, source: Path) -> None:
        self.teams.append(team := Team(source, cohort_of_review(source)))
        names = {reading.reader: self.new_reader(reading.reader) for reading in team.readers}
        for read in team.cases():
            for by, saved in read.accepted:
                by.check_scan(read.case)
                reference = by.as_reference(read.case, saved.verdict)
                case = self.add(reference, names[by.reader], read.mask_paths[by.reader])
                self.verdicts[case.id, names[by.reader]] = saved.verdict

    def add_folder(self, folder: Path, listed: Mapping[str, Case]) -> None:
        reader = self.new_reader(folder.name)
        for stem, mask in _masks_in(folder).items():
            self.add(replace(listed.get(stem, Case(stem)), prediction=None), reader, mask)

    def add_ai(self, folder: Path) -> None:
        masks = _masks_in(folder)
        found = {stem: masks.get(stem) or masks.get(case.id) for stem, case in self.cases.items()}
        if self.cases and not any(found.values()):
            raise InputError(f"{private(folder)} holds no file named after a case, such as {min(found)}.nii.gz.")
        self.cases = {stem: replace(case, prediction=found[stem]) for stem, case in self.cases.items()}


def _masks_in(folder: Path) -> dict[str, Path]:
    if not (masks := image_files(folder, is_mask_name)):
        raise InputError(f"{private(folder)} is neither a review nor a folder of masks named after their cases.")
    return masks


def reader_masks(options: BatchAgreeOptions) -> ReaderMasks:
    """A folder that `batch segment` wrote is the AI's, wherever it is given."""
    sources = [Path(source).absolute() for source in Option.values(options.cohort)]
    if len({source.resolve() for source in sources}) < len(sources):
        raise InputError("The same folder is given twice, and would agree with itself. Give each reader's once.")
    automatic = [source for source in sources if (source / MARKER_NAME).is_file()]
    automatic += [Path(options.ai).absolute()] if options.ai else []
    if automatic[1:]:
        raise InputError(f"{private(automatic[0])} and {private(automatic[1])} both hold an AI's masks. Give one.")
    listed = read_cohort(options.cases).cases if options.cases else []
    by_name = {name: case for case in listed for name in (case.id, case.file_stem)}
    gathered = ReaderMasks()
    for source in filter(review_holding, sources):
        gathered.add_review(source)
    for source in (path for path in sources if not review_holding(path) and path not in automatic):
        gathered.add_folder(source, by_name | gathered.cases)
    for folder in automatic:
        gathered.add_ai(folder)
    return gathered
