"""A message is written once and shown at every door, so its advice is fitted to the options that the door has."""

import re
from collections.abc import Collection, Mapping
from types import MappingProxyType

_FLAG = re.compile(r"(?<![\w/\\.-])(--[a-z][a-z0-9-]*)( [A-Z]{3,}\b)?")
_SENTENCE_END = re.compile(r"(?<=[.?])\s+(?=[A-Z-])")
_OTHER_COMMAND = re.compile(r"\b(ppai|pip) [a-z]")


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text)


def flags_in(sentence: str) -> set[str]:
    """Those that it tells the user to give to the command at hand."""
    return set() if _OTHER_COMMAND.search(sentence) else {match[1] for match in _FLAG.finditer(sentence)}


def fit_advice(text: str, flags: Collection[str] = (), instead: Mapping[str, str] = MappingProxyType({})) -> str:
    """Reword the flags that `instead` has words for, and drop each sentence that names another one outside `flags`.

    The first sentence is the cause, and always stays.
    """

    def reword(match: re.Match[str]) -> str:
        return match[0] if match[1] in flags else instead.get(match[1], match[0])

    cause, *advice = sentences(_FLAG.sub(reword, text))
    return " ".join([cause, *(sentence for sentence in advice if flags_in(sentence) <= set(flags))])
