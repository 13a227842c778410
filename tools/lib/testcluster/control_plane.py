"""Runs `wasched-control-plane`, which starts etcd and kube-apiserver, and runs programs against it.

    with control_plane() as plane:
        plane.api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}})
        subprocess.run([*plane.kubectl(), "get", "nodes"])

The program is in tests/control-plane. Cargo builds it, unless $WASCHED_CONTROL_PLANE gives its path.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

from testcluster.api_client import ApiClient
from testcluster.manifests import Json, scheduler_config

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = "wasched-control-plane"
PROGRAM_VARIABLE = "WASCHED_CONTROL_PLANE"


class ControlPlane:
    """How to reach a running control plane."""

    def __init__(self, access: Json) -> None:
        self._access = access
        # This directory is removed when the control plane stops.
        self.directory = Path(access["directory"])
        self.kubeconfig: str = access["kubeconfig"]
        # This kubeconfig has only the rights of the user system:kube-scheduler.
        self.scheduler_kubeconfig: str = access["scheduler_kubeconfig"]

    @cached_property
    def api(self) -> ApiClient:
        """A shared client with every right."""
        return self.connect()

    def connect(self) -> ApiClient:
        """A new client with every right."""
        return ApiClient(self._access["url"], self._access["token"], Path(self._access["certificate_file"]))

    def kubectl(self) -> list[str]:
        """The start of a kubectl command with every right."""
        return [find_program("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.directory}"]

    def kube_scheduler(self, config: Json) -> list[str]:
        """The command for a kube-scheduler that holds no election and opens no port."""
        path = self.directory / "scheduler.json"
        path.write_text(json.dumps(scheduler_config() | config | {"leaderElection": {"leaderElect": False}}))
        return [find_program("kube-scheduler"), f"--config={path}", "--secure-port=0"]


@contextmanager
def control_plane(apiserver_flags: Sequence[str] = ()) -> Iterator[ControlPlane]:
    """Runs a control plane for the length of the block."""
    if program := os.environ.get(PROGRAM_VARIABLE):
        command = [program]
    else:
        command = ["cargo", "run", "--locked", f"--manifest-path={ROOT}/Cargo.toml", f"--package={PROGRAM}", "--"]
    # The program stops the servers and removes their files once its input closes. Its own session keeps Ctrl-C from
    # killing it before that.
    pipe = subprocess.PIPE
    with subprocess.Popen([*command, *apiserver_flags], stdin=pipe, stdout=pipe, start_new_session=True) as process:
        assert process.stdout
        access = process.stdout.readline()
        if not access:
            raise SystemExit("the control plane did not start")
        plane = ControlPlane(json.loads(access))
        with closing(plane.api):
            yield plane


@contextmanager
def running(command: Sequence[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Runs `command` with its output in `log`, and kills that one process when the block ends."""
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def find_program(name: str) -> str:
    path = shutil.which(name, path=os.environ.get("KUBE_BIN")) or shutil.which(name)
    if path is None:
        raise SystemExit(f"{name} is neither in $KUBE_BIN nor on PATH; tools/test fetches it")
    return path
