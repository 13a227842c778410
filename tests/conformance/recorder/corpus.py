"""Files of recorded cases: JSON Lines, plain or packed."""

from __future__ import annotations

import gzip
import json
import re
from collections.abc import Iterable
from pathlib import Path

from testcluster.manifests import Json

UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# These times say only when a case was recorded. Like uids, they sway no decision and compress badly.
RECORDED_AT = re.compile(r'("(?:creationTimestamp|deletionTimestamp|lastPhaseTransitionTime)":)"[^"]*"')
FIXED_TIME = "2025-06-01T00:00:00Z"


def read(path: Path) -> list[Json]:
    data = path.read_bytes()
    return [json.loads(line) for line in (gzip.decompress(data) if path.suffix == ".gz" else data).splitlines()]


def write_packed(path: Path, cases: Iterable[Json]) -> None:
    """Numbers the uids and fixes the times, so that recording the same decisions again gives the same bytes."""
    lines = "".join(f"{_without_noise(json.dumps(case, separators=(',', ':'), sort_keys=True))}\n" for case in cases)
    path.write_bytes(gzip.compress(lines.encode(), mtime=0))


def _without_noise(line: str) -> str:
    numbers: dict[str, int] = {}
    line = UID.sub(lambda match: f"uid-{numbers.setdefault(match[0], len(numbers))}", line)
    return RECORDED_AT.sub(rf'\1"{FIXED_TIME}"', line)
