"""What a policy says of itself."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from wit_world.imports.describer_types import Description


class Describer:
    """The base class of a policy that says what it needs. In any other class `KINDS` and `describe` mean nothing.

    Every policy is described by the name and version in its `pyproject.toml`, and by the fields of its dataclass.
    """

    KINDS: ClassVar[Sequence[str]] = ()
    """The kinds that it reads, such as `ConfigMap`. A policy that is not granted one is refused when it is loaded."""

    def describe(self, description: Description) -> None:
        """Says what depends on the arguments, such as a hook that does not apply. Bad arguments skip this."""


def read_project(source: str) -> dict[str, str]:
    """The `name` and `version` in the `pyproject.toml` beside a file, if it has them. Only a build can read files."""
    try:
        project = tomllib.loads(Path(source).with_name("pyproject.toml").read_text("utf-8")).get("project", {})
    except (OSError, ValueError):
        return {}
    return {key: project[key] for key in ("name", "version") if isinstance(project.get(key), str)}
