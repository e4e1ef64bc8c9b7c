"""Whose scans a model learned from. Public data is known by its content, so no other cohort can get its credit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from ..core.errors import InputError, private
from ..core.files import content_hash, read_json, stamp

CREDIT_NAME = "credit.json"
OPEN_LICENCE = "Apache-2.0"


@dataclass(frozen=True)
class Collection:
    title: str
    licence: str
    citation: str
    weights_licence: str = OPEN_LICENCE
    """What weights that learned from it may be shared under. Empty where nobody has said."""
    limits: tuple[str, ...] = ()
    """Of a model that learned from nothing else."""
    is_third_party_copy: bool = True

    @property
    def credit(self) -> str:
        return f"{self.title} ({'; '.join(filter(None, (self.licence, self.citation)))})"


NCI_ISBI = Collection(
    "NCI-ISBI 2013",
    "CC BY 3.0",
    "Bloch et al. 2015, doi:10.7937/K9/TCIA.2015.zF0vlOPv",
    limits=("Its training scans are from one hospital, at 3 T, with no endorectal coil.",),
)
PROMISE12 = Collection(
    "PROMISE12",
    "for research, with citation",
    "Litjens et al. 2014, doi:10.1016/j.media.2013.12.002",
    weights_licence="Research use with citation of PROMISE12",
)
US_BIOPSY = Collection("Prostate-MRI-US-Biopsy", "CC BY 4.0", "Natarajan et al. 2020")
PROSTATEX = Collection(
    "PROSTATEx",
    "CC BY 3.0",
    "Litjens et al. 2017, doi:10.7937/K9TCIA.2017.MURS5CL",
    limits=("One hospital and one scanner make, where 22% of the findings were significant.",),
)
NIH = Collection("NIH Pancreas-CT", "CC BY 3.0", "Roth et al. 2016, doi:10.7937/K9/TCIA.2016.tNB1kqBU")
DECATHLON = Collection(
    "the Medical Segmentation Decathlon Task07",
    "CC BY-SA 4.0",
    "Simpson et al. 2019, Antonelli et al. 2022",
    weights_licence="CC-BY-SA-4.0",
)
HCC_TACE = Collection("HCC-TACE-Seg", "CC BY 4.0", "Moawad et al. 2021")
LIVER_METASTASES = Collection("Colorectal-Liver-Metastases", "CC BY 4.0", "Simpson et al. 2023, doi:10.7937/QXK2-QG03")
KITS = Collection("C4KC-KiTS", "CC BY 3.0", "Heller et al. 2019, doi:10.7937/TCIA.2019.IX49E8NX")
DECATHLON_MAPS = replace(
    DECATHLON,
    title="the label maps of the Medical Segmentation Decathlon Task07 and FLARE22",
    citation=f"{DECATHLON.citation}, Ma et al., zenodo 7860267",
)
TOTALSEG_MAPS = Collection("the label maps of TotalSegmentator's data set", "CC BY 4.0", "Wasserthal et al. 2023")
CBCT_SEG = Collection("Pancreatic-CT-CBCT-SEG", "CC BY 4.0", "Hong et al. 2021, doi:10.7937/TCIA.ESHQ-4D90")


@dataclass(frozen=True)
class PublicTable:
    place: str
    """Inside the data folder."""
    checksum_start: str
    by_file_prefix: Mapping[str, Collection]


_TABLES = (
    PublicTable("prostate_t2/cases.csv", "79fac0cc143a0778", {"": NCI_ISBI}),
    PublicTable("prostate_sites/cases.csv", "90900db5c4c17ad5", {"ucla": US_BIOPSY, "": PROMISE12}),
    PublicTable("prostate_dicom/findings.csv", "8c2032b3ebafae6e", {"": PROSTATEX}),
    PublicTable("prostate_bpmri/findings.csv", "1d22f4e75c084a1c", {"": PROSTATEX}),
    PublicTable("prostate_findings/findings.csv", "3913e7fb2dff28f5", {"": PROSTATEX}),
    PublicTable("pancreas_slices/slices.csv", "5d548a1fbc6de554", {"": NIH}),
    PublicTable("pancreas_crops/crops.csv", "5acb6f1902a8b292", {"nih": NIH, "": DECATHLON}),
    PublicTable("abdomen_whole/cases.csv", "2d2970b608ec61a5", {"nih": NIH, "hcc": HCC_TACE, "": LIVER_METASTASES}),
    PublicTable("abdomen_kits/cases.csv", "0834870cec724a9c", {"": KITS}),
    PublicTable("abdomen_labels/maps.csv", "416fee172cdca2ba", {"msd": DECATHLON_MAPS, "": TOTALSEG_MAPS}),
)
_SCANS_WITHOUT_A_TABLE = {"8b720c6b00754867": PROSTATEX, "8dd51db9737b008d": PROSTATEX, "a38bdcacf580c057": CBCT_SEG}


@lru_cache(maxsize=16)
def _checksum(table: Path, version: str) -> str:
    """Each scan asks after the table beside it."""
    return content_hash(table)


def public_table(source: Path) -> PublicTable | None:
    """The public table that `source` is, or that lies in the folder `source`."""
    for table in _TABLES:
        name = Path(table.place).name
        path = source / name if source.is_dir() else source
        if (
            path.name == name
            and path.is_file()
            and _checksum(path.resolve(), str(stamp(path))).startswith(table.checksum_start)
        ):
            return table
    return None


def _stated(path: Path) -> Collection:
    stored = read_json(path)
    texts = [stored.get(key, "") for key in ("title", "licence", "citation", "weights_licence")]
    if not texts[0] or not all(isinstance(text, str) for text in texts):
        raise InputError(f"{private(path)} needs a title, and may hold licence, citation and weights_licence, as text.")
    title, licence, citation, weights_licence = texts
    return Collection(title, licence or "licence not stated", citation, weights_licence, is_third_party_copy=False)


def collection_of(path: Path, fingerprint: str = "") -> Collection | None:
    """By a public table that lists the file, or a credit.json, in the file's folder or the one above."""
    if fingerprint in _SCANS_WITHOUT_A_TABLE:
        return _SCANS_WITHOUT_A_TABLE[fingerprint]
    path = path.resolve()
    for folder in (path, *path.parents[:2]):
        if table := public_table(folder):
            listing = folder / Path(table.place).name if folder.is_dir() else folder
            if path == listing or f",{path.relative_to(folder).as_posix()}," in listing.read_text().replace("\n", ","):
                return next(
                    collection for start, collection in table.by_file_prefix.items() if path.name.startswith(start)
                )
        if (folder / CREDIT_NAME).is_file():
            return _stated(folder / CREDIT_NAME)
    return None
