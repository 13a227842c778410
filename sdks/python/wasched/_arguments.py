"""Makes a policy from its arguments."""

import dataclasses
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Union

from ._errors import PolicyError

# What each annotation accepts from JSON.
PLAIN: dict[type, tuple[type, ...]] = {
    bool: (bool,),
    int: (int,),
    float: (int, float),
    str: (str,),
    types.NoneType: (types.NoneType,),
    list: (list,),
    Sequence: (list,),
    dict: (dict,),
    Mapping: (dict,),
}
_WORDS: dict[object, str] = {bool: "true or false", int: "a whole number", float: "a number", str: "a string"}


def _checker(hint: object) -> Callable[[Any], bool]:
    """Returns what tells whether JSON is of a type. Annotations that JSON has no counterpart for accept anything."""
    origin = typing.get_origin(hint) or hint
    parts = typing.get_args(hint)
    if origin in (Union, types.UnionType):
        alternatives = [_checker(part) for part in parts]
        return lambda value: any(fits(value) for fits in alternatives)
    if origin is Literal:
        return lambda value: value in parts
    if not isinstance(origin, type) or origin not in PLAIN:
        return lambda _: True
    accepted = PLAIN[origin]
    if not parts:
        return lambda value: type(value) in accepted
    fits = _checker(parts[-1])
    return lambda value: type(value) in accepted and all(map(fits, value.values() if type(value) is dict else value))


def is_required(field: dataclasses.Field[Any]) -> bool:
    """Whether a field lacks a default."""
    return field.default is field.default_factory is dataclasses.MISSING


def constructor(policy: type[Any]) -> Callable[[dict[str, Any]], Any]:
    """Returns what makes a `policy`. The arguments of a dataclass are checked against its fields."""
    if not dataclasses.is_dataclass(policy):
        return lambda arguments: policy(**arguments)

    fields = [field for field in dataclasses.fields(policy) if field.init]
    hints = typing.get_type_hints(policy)
    checkers = {field.name: _checker(hints[field.name]) for field in fields}
    required = [field.name for field in fields if is_required(field)]

    def construct(arguments: dict[str, Any]) -> Any:
        for name, value in arguments.items():
            if name not in checkers:
                raise PolicyError(f"unknown argument `{name}`")
            if not checkers[name](value):
                raise PolicyError(f"argument `{name}` must be {_WORDS.get(hints[name]) or f'of type {hints[name]}'}")
        for name in required:
            if name not in arguments:
                raise PolicyError(f"missing argument `{name}`")
        return policy(**arguments)

    return construct
