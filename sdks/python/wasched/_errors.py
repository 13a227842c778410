"""Errors that reach the operator."""

from types import CoroutineType


class PolicyError(Exception):
    """Fails the call with this message alone, where any other exception is reported with its traceback."""


def wrong_answer(answer: object, expected: str) -> PolicyError:
    """The error for a rule that has returned something else than is `expected`."""
    if isinstance(answer, CoroutineType):
        # Otherwise Python also warns that it was never awaited.
        answer.close()
        return PolicyError("a rule cannot be async")
    shown = repr(answer) if isinstance(answer, int | float | str | None) else f"a {type(answer).__name__}"
    return PolicyError(f"a rule returned {shown}, and must return {expected}")
