"""Measures the example prefer-label in each language, and the same rule in CEL: building, compiling, and one call.

A call has a fresh instance, and nothing is reused. Missing toolchains are installed by tools/install-languages.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import options
from benchmarks.binaries import Binaries, install_toolchains
from benchmarks.tables import Table
from testcluster.control_plane import ROOT
from testcluster.manifests import Json

LANGUAGES = ["rust", "cel", "c", "go", "python", "js"]
# For the toolchains that cache their work: a source file, and a line whose addition makes them build again.
EDITS = {"rust": ("src/lib.rs", "\n"), "go": ("policy.go", "var _ = 0\n"), "c": ("policy.c", "\n")}
SMALL_FLEET = 50
HOOKS = ("filter", "score")

IS_SPOT = "node.metadata.labels[?'example.com/capacity'].orValue('') == 'spot'"
CEL_ARGUMENTS = {"filter": IS_SPOT, "score": f"{IS_SPOT} ? 100 : 0"}
ARGUMENTS = {"label": "example.com/capacity", "value": "spot", "required": True}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "languages", LANGUAGES)
    options.add_count(parser, "--nodes", 5000, f"of the large fleet; the small one has {SMALL_FLEET}")
    options.add_count(parser, "--rounds", 5, "of which the median counts")
    options.add_count(parser, "--calls", 300, "of each hook in each round")


def run(binaries: Binaries, args: argparse.Namespace) -> None:
    if set(args.languages) - {"rust", "cel"}:
        install_toolchains()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        shutil.copy(ROOT / "rust-toolchain.toml", directory)
        with _empty_cache(directory / "cache"):
            table = Table("Building after an edit, and compiling at the first load")
            components = {language: _prepare(binaries, directory, language, table) for language in args.languages}
            _time_calls(binaries, components, args)


@contextmanager
def _empty_cache(directory: Path) -> Iterator[None]:
    """Gives wasched another cache of compiled code for the length of the block."""
    before = dict(os.environ)
    os.environ["WASCHED_CACHE_DIR"] = str(directory)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _prepare(binaries: Binaries, directory: Path, language: str, table: Table) -> str:
    """Builds and compiles a language's component, adds its row to `table`, and returns the component's path."""
    row: dict[str, object] = {"Language": language, "Build, s": "", "Build, CPU s": ""}
    component = "builtin://cel"
    if language != "cel":
        component = str(directory / language / "policy.wasm")

        def plugin(*words: str) -> None:
            subprocess.run([binaries.wasched, "plugin", *words], cwd=directory, check=True, stdout=subprocess.DEVNULL)

        plugin("new", language, f"--lang={language}")
        if language in EDITS:
            # The first build also fills the toolchain's caches, so the build after an edit is the one to time.
            plugin("build", language)
            source, line = EDITS[language]
            with (directory / language / source).open("a") as file:
                file.write(line)
        with _timed(row, "Build"):
            plugin("build", language)
    with _timed(row, "Compile"):
        size = binaries.ask("plugin", "inspect", component)["size"]
    table.add(row | {"Size, KiB": size >> 10})
    return component


@contextmanager
def _timed(row: dict[str, object], step: str) -> Iterator[None]:
    """Adds to `row` the block's duration, and the user CPU time of the child processes that it ran."""
    started = time.monotonic()
    cpu_before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    yield
    row[f"{step}, s"] = f"{time.monotonic() - started:.1f}"
    row[f"{step}, CPU s"] = f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - cpu_before:.1f}"


def _time_calls(binaries: Binaries, components: dict[str, str], args: argparse.Namespace) -> None:
    fleets = (SMALL_FLEET, args.nodes)
    # The cost in each round, by language, hook and number of nodes.
    costs: defaultdict[tuple[str, str, int], list[Json]] = defaultdict(list)
    # The languages and sizes take turns, so that a slow spell of the machine falls on all alike.
    for _ in range(args.rounds):
        for language, component in components.items():
            arguments = json.dumps(CEL_ARGUMENTS if language == "cel" else ARGUMENTS)
            for nodes in fleets:
                flags = [f"--nodes={nodes}", f"--args={arguments}", f"--calls={args.calls}"]
                for cost in binaries.ask("plugin", "bench", component, *flags)["hooks"]:
                    costs[language, cost["hook"], nodes].append(cost)

    def micros(language: str, hook: str) -> list[float]:
        """The time of a call on each fleet."""
        rounds = ([cost["median_seconds"] for cost in costs[language, hook, nodes]] for nodes in fleets)
        return [1e6 * statistics.median(seconds) for seconds in rounds]

    table = Table(f"One call, as the median of {args.rounds} rounds")
    for language in components:
        for hook in HOOKS:
            small, large = micros(language, hook)
            to_rust = "-"
            if "rust" in components:
                rust_small, rust_large = micros("rust", hook)
                to_rust = f"{small / rust_small:.1f}x, {large / rust_large:.1f}x"
            cost = costs[language, hook, args.nodes][0]
            table.add(
                {
                    "Language": language,
                    "Hook": hook,
                    f"{SMALL_FLEET} nodes, µs": round(small),
                    f"{args.nodes:,} nodes, µs": round(large),
                    "Ratio": f"{large / small:.2f}x",
                    "To Rust, on each fleet": to_rust,
                    "Fuel": f"{cost['fuel'] / 1e6:.2f}M",
                    "Memory": f"{cost['memory'] / 2**20:.1f} MiB",
                }
            )
