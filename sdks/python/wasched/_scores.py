"""A scorer's answer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from wit_world.imports import cluster

from ._errors import PolicyError, wrong_answer
from ._parts import Parts

_MAX_SCORE = 100


class Scores:
    """What `Nodes.scores` returns. They may be of any size at first, and must end up from 0 to 100.

    Iterating gives the score of each node, for a way to rescale them that is not here.
    """

    def __init__(self, parts: Parts, by_part: list[int]) -> None:
        for score in by_part:
            if not isinstance(score, int) or isinstance(score, bool):
                raise wrong_answer(score, "a whole number")
        self._parts = parts
        self._by_part = by_part

    def normalize(self) -> Scores:
        """Scaled so that the greatest is 100, rounding towards 0. If none is positive they stay as they are.

        Do not promise independent rows with this.
        """
        greatest = max(self._by_part, default=0)
        if greatest <= 0:
            return self
        scaled = [abs(score) * _MAX_SCORE // greatest * (-1 if score < 0 else 1) for score in self._by_part]
        return Scores(self._parts, scaled)

    def normalize_reversed(self) -> Scores:
        """Scaled so that the greatest is 0, and 0 is 100. Do not promise independent rows with this."""
        if max(self._by_part, default=0) <= 0:
            return Scores(self._parts, [_MAX_SCORE] * len(self._by_part))
        return Scores(self._parts, [_MAX_SCORE - score for score in self.normalize()._by_part])

    def __iter__(self) -> Iterator[int]:
        return map(self._by_part.__getitem__, self._parts.index())

    def _spread(self, batch: cluster.Nodes) -> bytes:
        parts = self._parts
        if parts.raw is not batch:
            raise PolicyError("only scores of the nodes that `score` was given can be returned")
        for part, score in enumerate(self._by_part):
            if not 0 <= score <= _MAX_SCORE:
                row = parts.index().index(part)
                raise PolicyError(f"score {score} for row {row} is not from 0 to 100; normalize it")
        scores = bytes(self._by_part)
        return parts.partition.spread(scores) if parts.partition else scores


def pack(scores: Iterable[int] | None, batch: cluster.Nodes) -> bytes | None:
    """Turns what `score` has returned into a byte for each row."""
    if scores is None:
        return None
    if isinstance(scores, Scores):
        return scores._spread(batch)
    scores = list(scores)
    try:
        return bytes(scores)
    except (TypeError, ValueError):
        row = next(row for row, score in enumerate(scores) if not isinstance(score, int) or not 0 <= score <= 100)
        raise PolicyError(f"score {scores[row]!r} for row {row} is not a whole number from 0 to 100") from None
