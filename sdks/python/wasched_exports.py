"""The module that is made into a component. It runs once, during the build, and its state is where each call starts."""

import json
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import policy
from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import cluster, context, predicate_types, reserver_types

from wasched._arguments import PolicyError, constructor
from wasched._nodes import Nodes
from wasched._verdicts import Verdicts

_T = TypeVar("_T")

_INTERFACES = {"filter": "Predicate", "score": "Scorer", "reserve": "Reserver"}
_implemented = [hook for hook in _INTERFACES if hasattr(policy.Policy, hook)]
if _implemented != [hook for hook, interface in _INTERFACES.items() if hasattr(exports, interface)]:
    # `wasched plugin build` reads this, and builds again for the right world.
    raise RuntimeError(f"wasched-hooks=[{','.join(_implemented)}]")

_construct = constructor(policy.Policy)


def _run(hook: Callable[[Any], _T]) -> _T:
    try:
        return hook(_construct(json.loads(context.args())))
    except PolicyError as error:
        raise Err(str(error)) from None
    except Exception as error:
        # The usual traceback reads source files, and the sandbox has none.
        for frame, line in traceback.walk_tb(error.__traceback__):
            if frame.f_globals is not globals():
                context.log(f"{os.path.basename(frame.f_code.co_filename)}:{line}, in {frame.f_code.co_name}")
        raise Err(f"{type(error).__name__}: {error}") from None
    finally:
        sys.stdout.flush()
        sys.stderr.flush()


def _pack(scores: Iterable[int] | None) -> bytes | None:
    if scores is None:
        return None
    scores = list(scores)
    try:
        return bytes(scores)
    except (TypeError, ValueError):
        row = next(row for row, score in enumerate(scores) if not isinstance(score, int) or not 0 <= score <= 100)
        raise PolicyError(f"score {scores[row]!r} for row {row} is not a whole number from 0 to 100") from None


class Predicate:
    def filter(self, pod: cluster.Pod, batch: cluster.Nodes, out: predicate_types.Verdicts) -> None:
        def hook(instance: Any) -> None:
            nodes = Nodes(batch)
            verdicts = Verdicts(out, nodes)
            # A generator or coroutine has not run, and a list of nodes is not a verdict: either would pass every node.
            if instance.filter(pod, nodes, verdicts) is not None:
                raise PolicyError("`filter` must return None, and answer through `verdicts`")
            verdicts._send()

        _run(hook)


class Scorer:
    def score(self, pod: cluster.Pod, feasible: cluster.Nodes) -> bytes | None:
        return _run(lambda instance: _pack(instance.score(pod, Nodes(feasible))))


class Reserver:
    def reserve(self, pod: cluster.Pod, chosen: cluster.Nodes, out: reserver_types.Effects) -> None:
        def hook(instance: Any) -> None:
            if instance.reserve(pod, Nodes(chosen)[0], out) is not None:
                raise PolicyError("`reserve` must return None, and answer through `effects`")

        _run(hook)


class Validator:
    def validate(self) -> None:
        def hook(instance: Any) -> None:
            if hasattr(instance, "validate") and instance.validate() is not None:
                raise PolicyError("`validate` must return None, and raise an exception to refuse the arguments")

        _run(hook)
