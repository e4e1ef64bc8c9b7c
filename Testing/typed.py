"""Check a value against its annotation. Some rows are filled from tables of names, which mypy cannot follow."""

from types import UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints, is_typeddict


def mismatches(value, kind, place="result"):
    """Each entry that is missing, undeclared or of another type."""
    origin = get_origin(kind)
    arguments = get_args(kind)
    if origin in (Union, UnionType):
        return min((mismatches(value, choice, place) for choice in arguments), key=len)
    if origin is Literal:
        return [] if value in arguments else [f"{place} is {value!r}"]
    if not isinstance(value, dict if is_typeddict(kind) else origin or kind):
        return [f"{place} is a {type(value).__name__}"]
    if origin is list:
        return [fault for item in value for fault in mismatches(item, arguments[0], f"{place}[]")]
    if origin is dict:
        return [fault for key, item in value.items() for fault in mismatches(item, arguments[1], f"{place}.{key}")]
    if not is_typeddict(kind):
        return []
    declared = get_type_hints(kind)
    faults = [f"{place}.{key} is missing" for key in kind.__required_keys__ - value.keys()]
    for key, item in value.items():
        faults += mismatches(item, declared[key], f"{place}.{key}") if key in declared else [f"{place}.{key} is new"]
    return faults
