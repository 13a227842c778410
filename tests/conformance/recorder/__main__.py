"""Generates scheduling cases, and records what kube-scheduler decides in them."""

from __future__ import annotations

import argparse
import json
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from recorder import corpus, decisions, device_decisions, scenarios
from testcluster.api_client import ApiError
from testcluster.control_plane import ControlPlane
from testcluster.manifests import Json


def generate(args: argparse.Namespace) -> None:
    """Print seeded cases, one on each line, for `record` to read."""
    for family in args.family or scenarios.FAMILIES:
        for index in range(args.count):
            print(_one_line(scenarios.generate(family, args.seed, index)))


def record(args: argparse.Namespace) -> None:
    """Record the cases on standard input into DIRECTORY/<family>.jsonl, replacing those files."""
    args.directory.mkdir(parents=True, exist_ok=True)
    left_out = 0
    with decisions.recording_plane(args.device_gates) as plane, ExitStack() as stack:
        outputs: dict[str, TextIO] = {}
        for case in map(json.loads, sys.stdin):
            family = case["family"]
            if family not in outputs:
                outputs[family] = stack.enter_context((args.directory / f"{family}.jsonl").open("w"))
            try:
                recorded = _record_repeatedly(plane, case, args.repeat, args.device_gates)
            except (ApiError, RuntimeError) as error:
                print(f"left out {case['name']}: {error}", file=sys.stderr)
                left_out += 1
            else:
                print(_one_line(recorded), file=outputs[family], flush=True)
    if left_out:
        sys.exit(1)


def pack(args: argparse.Namespace) -> None:
    """Pack recorded files into DIRECTORY/<family>.jsonl.gz, replacing those. Files of one name are joined."""
    families: defaultdict[str, list[Json]] = defaultdict(list)
    for path in args.files:
        families[path.name.partition(".")[0]] += corpus.read(path)
    args.directory.mkdir(parents=True, exist_ok=True)
    for family, cases in families.items():
        corpus.write_packed(args.directory / f"{family}.jsonl.gz", cases)


def ask(args: argparse.Namespace) -> None:
    """Print what kube-scheduler decides about the last pending pod in a List, in JSON or YAML."""
    with decisions.recording_plane() as plane:
        config = _read_objects(plane, args.config)[0] if args.config else None
        case = decisions.record(plane, args.objects.stem, _read_objects(plane, args.objects), config)
    print(_one_line(case) if args.line else json.dumps(case["expect"], indent=2))


def _record_repeatedly(plane: ControlPlane, case: Json, repeat: int, device_gates: bool) -> Json:
    """Records a case `repeat` times, and fails unless all recordings agree."""
    first = decisions.record(plane, case["name"], case["objects"], case["config"], device_gates)
    for _ in range(repeat - 1):
        again = decisions.record(plane, case["name"], case["objects"], case["config"], device_gates)
        if not device_decisions.agree(first["expect"], again["expect"]):
            raise RuntimeError(f"recordings differ:\n{first['expect']}\n{again['expect']}")
    return first


def _read_objects(plane: ControlPlane, path: Path) -> list[Json]:
    """An empty local patch makes kubectl turn YAML into JSON, and a List into its items."""
    patch = ["patch", "--local", f"--filename={path}", "--type=merge", "--patch={}"]
    output = subprocess.check_output([*plane.kubectl(), *patch, r'--output=jsonpath={@}{"\n"}'])
    return [json.loads(line) for line in output.splitlines()]


def _one_line(case: Json) -> str:
    return json.dumps(case, separators=(",", ":"))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tests/conformance/recorder/run", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(function: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        command = commands.add_parser(function.__name__, help=function.__doc__, description=function.__doc__)
        command.set_defaults(function=function)
        return command

    command = add_command(generate)
    command.add_argument("--seed", type=int, required=True)
    command.add_argument("--count", type=int, default=40, help="cases per family (default: %(default)s)")
    command.add_argument("--family", action="append", choices=scenarios.FAMILIES, help="may be repeated (default: all)")

    command = add_command(record)
    command.epilog = "A case that fails, or whose recordings differ, is left out, and the exit status is then 1."
    command.add_argument("directory", type=Path, metavar="DIRECTORY")
    command.add_argument("--repeat", type=int, default=2, help="recordings that must agree (default: %(default)s)")
    command.add_argument("--device-gates", action="store_true", help="turn on the feature gates of 1.34 for devices")

    command = add_command(pack)
    command.add_argument("directory", type=Path, metavar="DIRECTORY")
    command.add_argument("files", nargs="+", type=Path, metavar="FILE")

    command = add_command(ask)
    command.add_argument("objects", type=Path, help="a cluster; pending pods before the last must be nominated")
    command.add_argument("--config", type=Path, help="a KubeSchedulerConfiguration")
    command.add_argument("--line", action="store_true", help="print a whole corpus line, not only its `expect`")
    return parser


def main() -> None:
    args = _parser().parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind, so that kube-scheduler is stopped.
    try:
        args.function(args)
    except (ApiError, LookupError, OSError, RuntimeError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"{args.function.__name__}: {error}")


if __name__ == "__main__":
    main()
