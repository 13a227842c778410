"""Prints Markdown tables a row at a time, since a row can take minutes to measure."""

from __future__ import annotations

from collections.abc import Mapping


class TargetMissed(Exception):
    """A benchmark has printed all its tables, and one of them shows a target that was missed."""


class Table:
    def __init__(self, caption: str) -> None:
        print(f"\n{caption}\n", flush=True)
        self._has_header = False

    def add(self, row: Mapping[str, object]) -> None:
        """The keys of the first row head the columns."""
        if not self._has_header:
            print(f"| {' | '.join(row)} |")
            print("| --- " * len(row) + "|")
            self._has_header = True
        cells = (f"{cell:,}" if type(cell) is int else str(cell) for cell in row.values())
        print(f"| {' | '.join(cells)} |", flush=True)


def percentile(ordered: list[float], percent: int) -> str:
    """The cell for a percentile of sorted values. 100 gives the greatest."""
    if not ordered:
        return "none"
    return f"{ordered[min(len(ordered) * percent // 100, len(ordered) - 1)]:.1f}"
