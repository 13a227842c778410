"""The module that is made into a component. It runs once, during the build, and its state is where each call starts."""

import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any, TypeVar, cast

import policy
from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import (
    cluster,
    context,
    describer_types,
    grouper_types,
    predicate_types,
    proposer_types,
    reserver_types,
)

from wasched import Nodes, Pod, PolicyError, Proposals, Verdicts, _describer
from wasched._arguments import constructor
from wasched._schema import schema_writer
from wasched._scores import pack

_T = TypeVar("_T")

# Each optional method of a policy, and the interface that exports it.
_INTERFACES = {
    "filter": "Predicate",
    "score": "Scorer",
    "reserve": "Reserver",
    "derive": "Deriver",
    "assign_group": "Grouper",
    "propose_domains": "Proposer",
}
_implemented = [hook for hook in _INTERFACES if hasattr(policy.Policy, hook)]
if _implemented != [hook for hook, interface in _INTERFACES.items() if hasattr(exports, interface)]:
    # `wasched plugin build` reads this, and builds again for the right world.
    raise RuntimeError(f"wasched-hooks=[{','.join(_implemented)}]")

_construct = constructor(policy.Policy)
_write_schema = schema_writer(policy.Policy)
_project = _describer.read_project(policy.__file__)

_class: type[Any] = policy.Policy
_kinds = _class.KINDS if issubclass(_class, _describer.Describer) else ()
if isinstance(_kinds, str):
    raise TypeError(f'`KINDS` must be a tuple, as in ("{_kinds}",)')


def _instance() -> Any:
    return _construct(json.loads(context.args()))


def _run(hook: Callable[[Any], _T], make: Callable[[], Any] = _instance) -> _T:
    try:
        return hook(make())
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


def _with_methods(pod: cluster.Pod) -> Pod:
    """Changes the class, since a wrapper could not be handed to the contract's reads that take a pod."""
    pod.__class__ = Pod
    return cast(Pod, pod)


class Predicate:
    def filter(self, pod: cluster.Pod, batch: cluster.Nodes, out: predicate_types.Verdicts) -> None:
        def hook(instance: Any) -> None:
            nodes = Nodes(batch)
            verdicts = Verdicts(out, nodes)
            # A generator or coroutine has not run, and a list of nodes is not a verdict: either would pass every node.
            if instance.filter(_with_methods(pod), nodes, verdicts) is not None:
                raise PolicyError("`filter` must return None, and answer through `verdicts`")
            verdicts._send()

        _run(hook)


class Scorer:
    def score(self, pod: cluster.Pod, feasible: cluster.Nodes) -> bytes | None:
        return _run(lambda instance: pack(instance.score(_with_methods(pod), Nodes(feasible)), feasible))


class Reserver:
    def reserve(self, pod: cluster.Pod, chosen: cluster.Nodes, out: reserver_types.Effects) -> None:
        def hook(instance: Any) -> None:
            if instance.reserve(_with_methods(pod), Nodes(chosen)[0], out) is not None:
                raise PolicyError("`reserve` must return None, and answer through `effects`")

        _run(hook)


class Grouper:
    def assign(self, pod: cluster.Pod, out: grouper_types.Membership) -> None:
        def hook(instance: Any) -> None:
            if instance.assign_group(_with_methods(pod), out) is not None:
                raise PolicyError("`assign_group` must return None, and answer through `membership`")

        _run(hook)


class Proposer:
    def propose(self, pod: cluster.Pod, batch: cluster.Nodes, out: proposer_types.Proposals) -> None:
        def hook(instance: Any) -> None:
            nodes = Nodes(batch)
            if instance.propose_domains(_with_methods(pod), nodes, Proposals(out, nodes)) is not None:
                raise PolicyError("`propose_domains` must return None, and answer through `proposals`")

        _run(hook)


class Validator:
    def validate(self) -> None:
        def hook(instance: Any) -> None:
            if hasattr(instance, "validate") and instance.validate() is not None:
                raise PolicyError("`validate` must return None, and raise an exception to refuse the arguments")

        _run(hook)


class Describer:
    def describe(self, out: describer_types.Description) -> None:
        if "name" in _project:
            out.name(_project["name"])
        if "version" in _project:
            out.version(_project["version"])
        if schema := _write_schema():
            out.arguments(schema)
        for kind in _kinds:
            out.needs_kind(kind)
        # Only a hook of its own is worth constructing the policy for.
        if not issubclass(_class, _describer.Describer) or _class.describe is _describer.Describer.describe:
            return
        try:
            instance = _instance()
        except Exception:
            # `validate` reports what is wrong with the arguments.
            return

        def hook(instance: Any) -> None:
            if instance.describe(out) is not None:
                raise PolicyError("`describe` must return None, and answer through `description`")

        _run(hook, lambda: instance)


class Deriver:
    def derive(self, key: str) -> bytes:
        def hook(instance: Any) -> bytes:
            value = instance.derive(key)
            if not isinstance(value, bytes | bytearray):
                raise PolicyError(f"`derive` must return bytes, not {type(value).__name__}")
            return bytes(value)

        return _run(hook)
