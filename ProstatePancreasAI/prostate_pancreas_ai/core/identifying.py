"""Whether a table's column identifies a person, by its heading or by the form of its values."""

import re
import unicodedata
from collections.abc import Sequence

_PERSON = "(patients?|patienten|paciente|paziente|pat|pt|subject|participant|person)"
_NUMBER = "(id|no|nr|num|number|nummer|numero|code|key|identifier)"
_NAME = "(names?|nom|nombre|nome|naam|namn|navn)"
_OWN = f"({_PERSON}|first|last|given|family|middle|maiden|birth|full|real|other|of|the|de|del|du|des|complet[oa]?|[fl])"
# Headings are matched in lower case and without accents: these as a whole, without spaces or punctuation.
_WHOLE_HEADINGS = re.compile(
    f"{_OWN}*{_NAME}({_OWN}|{_NAME})*|.*{_PERSON}s?({_NAME}|{_NUMBER})s?\\d*|{_PERSON}"
    f"|.*(record|hospital|chart|admission|encounter|visit|insurance|account|national|personal|fall|pacs|study|exam)"
    f"{_NUMBER}"
)
# These anywhere in it.
_PARTS = re.compile(
    "surname|forename|firstname|lastname|vorname|nachname|familienname|geburt|prenom|apellido|cognome|achternaam"
    "|voornaam|initials|birthd|ofbirth|naissance|nacimiento|nascita|accession|instanceuid|address|adresse|postcode"
    "|postalcode|zipcode|phone|telefon|email|socialsecurity|passport|personnummer|codicefiscale|datum"
    "|姓名|氏名|名前|患者名|이름|성명|生年月日|出生日期|身份证|住院号"
)
# And these as a word of it.
_WORDS = {"mrn", "nhs", "ssn", "bsn", "ipp", "dob", "uid", "zip", "street", "tel", "date", "fecha"}
_DAY = r"(19|20)\d\d([-/.]\d\d?[-/.]\d\d?|(0\d|1[0-2])[0-3]\d)|\d\d?[-/. ](\d\d?|[^\W\d]{3,9})[-/. ](19|20)?\d\d"
_DICOM_NAME = r"[^\W\d][\w '-]*\^[^\W\d][\w '^-]*"
_VALUES = re.compile(rf"({_DAY})([ T]\d\d?:.*)?|{_DICOM_NAME}|[\w.+-]+@[\w-]+\.[\w.-]+|\d(\.\d+){{5,}}")


def _words(heading: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(letter))
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", plain).casefold())


def identifies(heading: str, values: Sequence[str]) -> bool:
    """Names, numbers of records, addresses and dates do. Free text is not searched."""
    words = _words(re.sub(r"\(.*\)", "", heading))
    joined = "".join(words)
    if _WHOLE_HEADINGS.fullmatch(joined) or _PARTS.search(joined) or _WORDS.intersection(words):
        return True
    return any(_VALUES.fullmatch(value) for value in values)
