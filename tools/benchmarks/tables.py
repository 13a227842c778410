"""Prints Markdown tables a row at a time, since a row can take minutes to measure."""

from __future__ import annotations


class Table:
    def __init__(self, caption: str) -> None:
        print(f"{caption}\n", flush=True)
        self._has_header = False

    def add(self, row: dict[str, object]) -> None:
        """The keys of the first row head the columns."""
        if not self._has_header:
            print(f"| {' | '.join(row)} |")
            print("| --- " * len(row) + "|")
            self._has_header = True
        print(f"| {' | '.join(str(cell) for cell in row.values())} |", flush=True)


def percentile(ordered: list[float], percent: int) -> str:
    """The cell for a percentile of sorted values. 100 gives the greatest."""
    if not ordered:
        return "none"
    return f"{ordered[min(len(ordered) * percent // 100, len(ordered) - 1)]:.1f}"
