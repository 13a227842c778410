"""Command-line options that several benchmarks have."""

from __future__ import annotations

import argparse


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def add_count(parser: argparse.ArgumentParser, flag: str, default: int, meaning: str = "") -> None:
    """Adds an option that takes a whole number of at least 1."""
    parser.add_argument(flag, type=positive, default=default, metavar="N", help=f"{meaning} (default: {default})")


def add_rate(parser: argparse.ArgumentParser, flag: str, default: float, meaning: str) -> None:
    parser.add_argument(flag, type=float, default=default, metavar="N", help=f"{meaning} (default: {default})")


def add_node_counts(parser: argparse.ArgumentParser, *defaults: int) -> None:
    """Adds `--nodes` for a benchmark that runs once for each size. Read it with `node_counts`."""
    text = f"may be repeated (default: {', '.join(map(str, defaults))})"
    parser.add_argument("--nodes", type=positive, action="append", metavar="N", help=text)
    parser.set_defaults(default_nodes=list(defaults))


def node_counts(args: argparse.Namespace) -> list[int]:
    counts: list[int] = args.nodes or args.default_nodes
    return counts


def add_selection(parser: argparse.ArgumentParser, name: str, choices: list[str]) -> None:
    """Adds positional arguments that select some of `choices`. Without any, all are selected."""

    def choice(text: str) -> str:
        if text not in choices:
            raise argparse.ArgumentTypeError(f"{text} is not one of {', '.join(choices)}")
        return text

    parser.add_argument(name, nargs="*", type=choice, default=choices, help=f"of {', '.join(choices)} (default: all)")
