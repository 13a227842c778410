"""The JSON Schema of a dataclass's arguments. It allows all that `constructor` accepts."""

import ast
import dataclasses
import inspect
import json
import textwrap
import types
import typing
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Literal, Union

from ._arguments import PLAIN, is_required

# The host's limit.
_MAX_SCHEMA_BYTES = 64 << 10
# A longer default is no help to a reader, and a few would use up the schema's room.
_MAX_DEFAULT_BYTES = 1 << 10

_TYPES: dict[type, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    types.NoneType: "null",
    list: "array",
    dict: "object",
}


def schema_writer(policy: type[Any]) -> Callable[[], str | None]:
    """Returns what writes the schema, if there is one. Call this during the build, as it reads the policy's source."""
    if not dataclasses.is_dataclass(policy):
        return lambda: None

    fields = [field for field in dataclasses.fields(policy) if field.init]
    hints = typing.get_type_hints(policy)
    docstrings = {name: text for base in reversed(policy.__mro__) for name, text in _docstrings(base).items()}

    def write() -> str | None:
        properties = {field.name: _of_type(hints[field.name]) | _default(field) for field in fields}
        for name in properties.keys() & docstrings.keys():
            properties[name]["description"] = docstrings[name]
        required = [field.name for field in fields if is_required(field)]
        schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        text = json.dumps(schema)
        return text if len(text) <= _MAX_SCHEMA_BYTES else None

    return write


def _of_type(hint: object) -> dict[str, Any]:
    origin = typing.get_origin(hint) or hint
    parts = typing.get_args(hint)
    if origin in (Union, types.UnionType):
        return {"anyOf": [_of_type(part) for part in parts]}
    if origin is Literal:
        return _of_literal(parts)
    if not isinstance(origin, type) or origin not in PLAIN:
        return {}
    name = _TYPES[PLAIN[origin][-1]]
    if not parts:
        return {"type": name}
    return {"type": name, "items" if name == "array" else "additionalProperties": _of_type(parts[-1])}


def _of_literal(choices: tuple[Any, ...]) -> dict[str, Any]:
    if not all(isinstance(choice, str | int | None) for choice in choices):
        return {}
    # To Python, and so to `constructor`, 1 is True and 0 is False.
    twins = [int(choice) if isinstance(choice, bool) else bool(choice) for choice in choices if choice in (0, 1)]
    return {"enum": [*choices, *twins]}


def _default(field: dataclasses.Field[Any]) -> dict[str, Any]:
    """Nothing for a field that has no default, or one that JSON cannot show."""
    try:
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        text = json.dumps(default, allow_nan=False, ensure_ascii=False).encode()
    except Exception:
        return {}
    return {"default": default} if len(text) <= _MAX_DEFAULT_BYTES else {}


def _docstrings(cls: type) -> dict[str, str]:
    """The strings that stand right below a class's fields."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
    except (OSError, SyntaxError, TypeError):
        return {}
    found = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = inspect.cleandoc(text)
    return found
