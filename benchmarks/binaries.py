"""Builds or finds the programs that the benchmarks run."""

from __future__ import annotations

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from testcluster import control_plane
from testcluster.control_plane import ROOT
from testcluster.manifests import Json

PROFILE = "release"
PACKAGES = ("wasched", "wasched-bench")


@dataclass(frozen=True)
class Binaries:
    directory: Path

    @property
    def wasched(self) -> str:
        return self._find("wasched")

    @property
    def timer(self) -> str:
        return self._find("wasched-bench")

    def ask(self, *words: str | Path) -> Json:
        """Runs a command of wasched, and parses its output."""
        result: Json = json.loads(subprocess.check_output([self.wasched, *words, "-o", "json"]))
        return result

    def run_example(self) -> None:
        """Runs the README's example, which leaves the compiled built-in plugins in the cache."""
        command = [self.wasched, "schedule", "-f", "examples/clusters/shop"]
        subprocess.run(command, cwd=ROOT, check=True, capture_output=True)

    def prefer_own_control_plane(self) -> None:
        """Spares a build of the control plane's program, if the directory has one."""
        program = self.directory / control_plane.PROGRAM
        if program.is_file():
            os.environ.setdefault(control_plane.PROGRAM_VARIABLE, str(program))

    def _find(self, name: str) -> str:
        if not (self.directory / name).is_file():
            raise SystemExit(f"there is no {name} in {self.directory}")
        return str(self.directory / name)


def tuned_binaries(build: bool) -> Binaries:
    """The optimised build in Cargo's target directory."""
    if build:
        packages = [f"--package={package}" for package in PACKAGES]
        subprocess.run(["cargo", "build", "--locked", f"--profile={PROFILE}", *packages], cwd=ROOT, check=True)
    metadata = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=ROOT)
    return Binaries(Path(json.loads(metadata)["target_directory"], PROFILE))


def install_toolchains() -> None:
    """Puts the toolchains for Python, JavaScript, Go and C on PATH, and installs them if they are missing."""
    directory = subprocess.check_output([ROOT / "tools/install-languages"], text=True).strip()
    os.environ["PATH"] = f"{directory}{os.pathsep}{os.environ['PATH']}"
