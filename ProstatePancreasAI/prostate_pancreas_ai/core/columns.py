"""What a table's headings mean: the spellings that people use, and those too close to ignore."""

import difflib
import re
from collections.abc import Sequence
from functools import lru_cache

SPLITS = ("train", "val", "test", "check")
_SPLIT_SPELLINGS = {
    "train": "train|training|tr",
    "val": "val|valid|validation|validate|dev|tune|tuning",
    "test": "test|testing|ts|holdout|heldout",
    "check": "check",
}
_ID = "(id|ids|no|nr|num|number|code|key|identifier)"
_FILE = "s?(path|file|filename|filepath|folder|dir)?s?"
_MANUAL = "(manual|reference|ref|gt|groundtruth)"
_MASK = "(mask|label|labelmap|seg|segmentation|annotation)"
# Headings are matched in lower case, without spaces or punctuation.
_SPELLINGS = {
    "case": f"case(s|name|{_ID})?|id",
    "patient": f"(anon|pseudo)?(patient|patienten|pat|subject|subj|participant|person)s?{_ID}?|pid",
    "image": f"(image|img|scan|ct){_FILE}",
    "mask": f"({_MANUAL}|{_MANUAL}?{_MASK}){_FILE}",
    "prediction": f"((prediction|predicted|pred){_MASK}?|(ai|auto|automatic){_MASK}){_FILE}",
    "t2": f"t2w?(image)?{_FILE}",
    "study": f"(study|dicom){_FILE}",
    "adc": f"adc(map|image)?{_FILE}",
    "high_b": f"(highb|highbvalue|hbv)(image|dwi)?{_FILE}",
    "findings": f"findings{_FILE}",
    "lesions": f"{_MANUAL}?lesions?({_MASK}|point)?{_FILE}",
    "series": "series(no|nr|num|number|id|uid|instanceuid|description)?",
    "split": "splits?",
    "psa": "(total|serum|t|i)?psa(level|value|total)?(in)?(ngml|ngperml|ugl|μgl)?",
}
KNOWN_COLUMNS = tuple(_SPELLINGS)
FILE_COLUMNS = ("image", "mask", "prediction", "t2", "study", "adc", "high_b", "findings", "lesions")
CHANNEL = "channel_"
"""The start of a column, and of a model's input, that is a further scan of any kind."""
_MISSING = ("", "na", "n/a", "#n/a", "nan", "none", "null", "-", "?")
_NOT_A_FILE = re.compile(r"[-+]?[\d.,]+|yes|no|true|false", re.IGNORECASE)
_HAS_SUFFIX = re.compile(r"\.[a-z]{2,4}$", re.IGNORECASE)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def is_missing(text: str) -> bool:
    """Empty, or what R, pandas, Excel and people write for nothing."""
    return text.lower() in _MISSING


@lru_cache(maxsize=64)
def split_named(text: str) -> str | None:
    word = "".join(_words(text)).removesuffix("set")
    return next((split for split, pattern in _SPLIT_SPELLINGS.items() if re.fullmatch(pattern, word)), None)


def _meaning(heading: str, values: Sequence[str]) -> str | None:
    word = "".join(_words(heading))
    meaning = next((name for name, pattern in _SPELLINGS.items() if re.fullmatch(pattern, word)), None)
    filled = [value for value in values if not is_missing(value)]
    if not filled:
        return meaning
    if meaning is None:
        return "split" if all(map(split_named, filled)) else None
    # A `label` of 0 and 1 is an outcome, and an `ADC` of 812 a measurement. Only a scan's folder may be a number.
    may_be_number = meaning in ("image", "study") and word != "ct"
    if meaning in FILE_COLUMNS and not may_be_number and all(map(_NOT_A_FILE.fullmatch, filled)):
        return None
    # Many tables describe their lesions in words, or give a diagnosis as the `label`.
    if meaning == "lesions" and not any(map(_HAS_SUFFIX.search, filled)):
        return None
    if word in ("label", "labels") and not any(
        _HAS_SUFFIX.search(value) or "/" in value or "\\" in value for value in filled
    ):
        return None
    return meaning


def column_names(headings: Sequence[str], rows: Sequence[Sequence[str]] = ()) -> list[str]:
    """Our name for each column, or else its heading in plain form. `rows` settle what a heading leaves open."""
    plain = ["_".join(_words(heading)) for heading in headings]
    names = []
    for index, (heading, own) in enumerate(zip(headings, plain, strict=True)):
        meaning = _meaning(heading, [row[index] for row in rows if index < len(row)]) if own else None
        if meaning is None:
            names.append(f"{own}_value" if own in KNOWN_COLUMNS else own)
        else:
            # A series may be given by its number, UID and description at once, and any of them will do.
            is_taken = meaning in plain or (meaning == "series" and meaning in names)
            names.append(own if is_taken else meaning)
    return names


def _is_slip_for(typed: str, meant: str) -> bool:
    if len(meant) < 5 or abs(len(typed) - len(meant)) > 1:
        return sorted(typed) == sorted(meant)
    return difflib.SequenceMatcher(None, typed, meant).ratio() >= 0.8


def nearly(name: str, lacking: Sequence[str], holds_files: bool, has_repeats: bool) -> str | None:
    """The column of `lacking` that an unknown column may have been meant as."""
    words = name.split("_")
    for known in lacking:
        if (known in FILE_COLUMNS) != holds_files:
            continue
        spellings = (known, f"{known}_id") if known in ("case", "patient") else (known,)
        is_misspelt = any(_is_slip_for(name, spelling) for spelling in spellings)
        if is_misspelt or (holds_files and any(re.fullmatch(_SPELLINGS[known], word) for word in words)):
            return known
    # Rows of one person that are not known as such end up on both sides of a split.
    identifies = re.search(f"^(mrn|nhs)|(patient|subject|record|hospital).*(name|{_ID}$)", "".join(words))
    return "patient" if identifies and has_repeats and "patient" in lacking else None
