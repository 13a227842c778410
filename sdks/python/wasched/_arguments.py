"""Makes a policy from its arguments."""

import dataclasses
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Union

# What each annotation accepts from JSON.
_PLAIN: dict[object, tuple[type, ...]] = {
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


class PolicyError(Exception):
    """Fails the call with this message alone, where any other exception is reported with its traceback."""


def _fits(value: Any, hint: object) -> bool:
    """Whether JSON is of a type. Annotations that JSON has no counterpart for accept anything."""
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (Union, types.UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin not in _PLAIN:
        return True
    if type(value) not in _PLAIN[origin]:
        return False
    return not parts or all(_fits(item, parts[-1]) for item in (value.values() if type(value) is dict else value))


def constructor(policy: type[Any]) -> Callable[[dict[str, Any]], Any]:
    """Returns what makes a `policy`. The arguments of a dataclass are checked against its fields."""
    if not dataclasses.is_dataclass(policy):
        return lambda arguments: policy(**arguments)

    fields = {field.name: field for field in dataclasses.fields(policy) if field.init}
    hints = typing.get_type_hints(policy)

    def construct(arguments: dict[str, Any]) -> Any:
        for name, value in arguments.items():
            if name not in fields:
                raise PolicyError(f"unknown argument `{name}`")
            if not _fits(value, hints[name]):
                raise PolicyError(f"argument `{name}` must be {_WORDS.get(hints[name]) or f'of type {hints[name]}'}")
        for name, field in fields.items():
            if name not in arguments and field.default is field.default_factory is dataclasses.MISSING:
                raise PolicyError(f"missing argument `{name}`")
        return policy(**arguments)

    return construct
