"""Times the components that tools/bench-languages has built in this directory, and prints a Markdown table."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
from dataclasses import dataclass

SMALL_FLEET = 50
LARGE_FLEET = 5000
# The languages and sizes take turns, so that a slow spell of the machine falls on all alike.
ROUNDS = 5
HOOKS = ("filter", "score")

IS_SPOT = "node.metadata.labels[?'example.com/capacity'].orValue('') == 'spot'"
CEL_ARGUMENTS = {"filter": IS_SPOT, "score": f"{IS_SPOT} ? 100 : 0"}
ARGUMENTS = {"label": "example.com/capacity", "value": "spot", "required": True}


@dataclass(frozen=True)
class Case:
    language: str
    nodes: int
    hook: str


@dataclass(frozen=True)
class Cost:
    seconds: float
    fuel: int
    memory: int


def bench(wasched: str, language: str, nodes: int) -> dict[Case, Cost]:
    component = "builtin://cel" if language == "cel" else f"{language}/policy.wasm"
    arguments = json.dumps(CEL_ARGUMENTS if language == "cel" else ARGUMENTS)
    command = [wasched, "plugin", "bench", component, "--nodes", str(nodes), "--args", arguments, "--calls", "300"]
    report = json.loads(subprocess.check_output([*command, "-o", "json"]))
    return {
        Case(language, nodes, cost["hook"]): Cost(cost["median_seconds"], cost["fuel"], cost["memory"])
        for cost in report["hooks"]
    }


def main(wasched: str, languages: list[str]) -> None:
    costs: dict[Case, list[Cost]] = {}
    for _ in range(ROUNDS):
        for language in languages:
            for nodes in (SMALL_FLEET, LARGE_FLEET):
                for case, cost in bench(wasched, language, nodes).items():
                    costs.setdefault(case, []).append(cost)
    micros = {case: 1e6 * statistics.median(cost.seconds for cost in rounds) for case, rounds in costs.items()}

    print("| Language | Hook | 50 nodes, µs | 5,000 nodes, µs | Ratio | To Rust, at 50 and 5,000 | Fuel | Memory |")
    print("| --- " * 8 + "|")
    for language in languages:
        for hook in HOOKS:
            small, large = (micros[Case(language, nodes, hook)] for nodes in (SMALL_FLEET, LARGE_FLEET))
            to_rust = "-"
            if "rust" in languages:
                rust_small, rust_large = (micros[Case("rust", nodes, hook)] for nodes in (SMALL_FLEET, LARGE_FLEET))
                to_rust = f"{small / rust_small:.1f}x, {large / rust_large:.1f}x"
            cost = costs[Case(language, LARGE_FLEET, hook)][0]
            times = f"{small:.0f} | {large:.0f} | {large / small:.2f}x | {to_rust}"
            print(f"| {language} | {hook} | {times} | {cost.fuel / 1e6:.2f}M | {cost.memory / 2**20:.1f} MiB |")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
