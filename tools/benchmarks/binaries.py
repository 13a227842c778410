"""The release build that benchmarks run."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def release_binaries(build: bool) -> Path:
    if build:
        subprocess.run(["cargo", "build", "--release", "-p", "wasched", "-p", "wasched-bench"], cwd=ROOT, check=True)
    metadata = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=ROOT)
    return Path(json.loads(metadata)["target_directory"], "release")
