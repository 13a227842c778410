"""Makes a policy from its arguments."""

import dataclasses
import typing
from collections.abc import Callable
from typing import Any

# What each annotation accepts from JSON, and how a message speaks of it. Other annotations are not checked.
_SCALARS: dict[object, tuple[tuple[type, ...], str]] = {
    bool: ((bool,), "true or false"),
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
    str: ((str,), "a string"),
}


class PolicyError(Exception):
    """Fails the call with this message alone, where any other exception is reported with its traceback."""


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
            scalar = _SCALARS.get(hints[name])
            if scalar and type(value) not in scalar[0]:
                raise PolicyError(f"argument `{name}` must be {scalar[1]}")
        for name, field in fields.items():
            if name not in arguments and field.default is field.default_factory is dataclasses.MISSING:
                raise PolicyError(f"missing argument `{name}`")
        return policy(**arguments)

    return construct
