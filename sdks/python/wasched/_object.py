"""One object of any kind."""

from __future__ import annotations

import json
from typing import Any

from wit_world.imports.cluster import Objects
from wit_world.imports.types import ObjectName


def escape_key(key: str) -> str:
    """Makes one segment of a JSON Pointer from a key that may hold `/` or `~`."""
    return key.replace("~", "~0").replace("/", "~1")


class Object:
    """A ConfigMap, a class, a custom resource or any other one object. If it does not exist, its fields are None.

    For example, ``Object.get("ConfigMap", "ops", "prices").data("currency")``.
    """

    def __init__(self, row: Objects) -> None:
        self._row = row

    @classmethod
    def get(cls, kind: str, namespace: str, name: str) -> Object:
        """`kind` carries its API group, as in `StorageClass.storage.k8s.io`. `namespace` is empty if it has none."""
        return cls(Objects.get(kind, [ObjectName(namespace, name)]))

    def exists(self) -> bool:
        """Whether there is such an object."""
        return self._row.exists()[0]

    def field(self, pointer: str) -> str | None:
        """Any field, by JSON Pointer: a string as itself, other values as JSON."""
        return self._row.text(pointer).values[0]

    def json(self, pointer: str) -> Any:
        """Any field, as `json.loads` gives it."""
        return json.loads(self._row.field_json(pointer).values[0] or "null")

    def quantity(self, pointer: str) -> int | None:
        """A field read as a quantity, rounded up. None if it is absent or not a quantity."""
        return self._row.quantity(pointer)[0]

    def label(self, key: str) -> str | None:
        """The value of a label."""
        return self.field(f"/metadata/labels/{escape_key(key)}")

    def annotation(self, key: str) -> str | None:
        """The value of an annotation."""
        return self.field(f"/metadata/annotations/{escape_key(key)}")

    def data(self, key: str) -> str | None:
        """The value of one key of a ConfigMap."""
        return self.field(f"/data/{escape_key(key)}")
