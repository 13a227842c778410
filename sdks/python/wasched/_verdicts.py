"""A predicate's answer."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

from wit_world.imports import context, predicate_types

from ._errors import PolicyError, wrong_answer
from ._nodes import Node, Nodes


@dataclass
class Rejection:
    """Why a rule rejects a node, where a reason alone does not say enough."""

    reason: str
    """Shown after a count, as in `3 node(s) lacked a required label`. Keep names and numbers for `detail`."""
    _: KW_ONLY
    detail: str | Callable[[], str] | None = None
    """The particulars. A function is called only when somebody will read them, so only then do its reads count."""
    preemption_may_help: bool = False
    """Whether evicting pods from the node might cure this."""


# A reason, whether preemption may help, and the detail if it is wanted.
_Verdict = tuple[str, bool, str | None]


class Verdicts:
    """Collects a predicate's answer. Nodes that nothing rejects pass."""

    def __init__(self, raw: predicate_types.Verdicts, batch: Nodes) -> None:
        self.raw = raw
        """The contract's `verdicts`, for `only`, `capacity` and rejecting by row."""
        self._batch = batch
        self._rejections: dict[int, int] = {}
        # Rows by how many rejections they had before, so that each row's reasons reach the host in the order given.
        self._groups: defaultdict[tuple[int, str, bool], list[int]] = defaultdict(list)

    def check(self, rule: Callable[[Node], str | Rejection | None]) -> None:
        """Judges the batch by a rule about one node. It returns None to pass the node, or a reason or a `Rejection`.

        The rule runs once for each distinct set of the values that it reads of a node. So it must depend on nothing
        else that changes, such as how often it has run, and its node can be read only until it returns.
        """
        parts, verdicts = self._batch._decide(lambda node: self._verdict(rule(node)))
        groups: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
        details = []
        for part, verdict in enumerate(verdicts):
            if verdict:
                reason, preemption_may_help, detail = verdict
                groups[reason, preemption_may_help].append(part)
                if detail is not None:
                    details.append((part, detail))
        # Earlier rejections go first, so that each node's reasons keep their order.
        self._send()
        if parts.partition:
            for (reason, preemption_may_help), rejected in groups.items():
                self.raw.reject_parts(parts.partition, rejected, [reason], preemption_may_help)
            if details:
                self.raw.detail_parts(parts.partition, details)
        else:
            for (reason, preemption_may_help), rejected in groups.items():
                self.raw.reject(rejected, [reason], preemption_may_help)
            for row, text in details:
                self.raw.detail(row, text)

    def reject(self, node: Node, reason: str, *, detail: str | None = None, preemption_may_help: bool = False) -> None:
        """Rejects a node of the batch. One that is rejected again gathers the reasons.

        The reason is shown after a count, as in `3 node(s) lacked a required label`. Keep names and numbers for
        `detail`, so that equal reasons add up.
        """
        if node.nodes is not self._batch:
            raise ValueError("only nodes of the batch that `filter` was given can be rejected")
        row = node.row
        earlier = self._rejections.get(row, 0)
        self._rejections[row] = earlier + 1
        self._groups[earlier, reason, preemption_may_help].append(row)
        if detail is not None and self._wants_detail:
            self.raw.detail(row, detail)

    def reject_pod(self, reason: str, *, preemption_may_help: bool = False) -> None:
        """Rejects the pod on every node."""
        self.raw.reject_pod([reason], preemption_may_help)

    @cached_property
    def _wants_detail(self) -> bool:
        return context.wants_detail()

    def _verdict(self, answer: object) -> _Verdict | None:
        """Checks a rule's answer. The rule's node can still be read, which a function for the detail may do."""
        if answer is None:
            return None
        if not isinstance(answer, Rejection):
            if not isinstance(answer, str) or not answer:
                raise wrong_answer(answer, "None to pass the node, or a reason or a Rejection")
            return answer, False, None
        if not isinstance(answer.reason, str) or not answer.reason:
            raise PolicyError("a rejection needs a reason")
        detail = answer.detail if answer.detail is not None and self._wants_detail else None
        if callable(detail):
            detail = detail()
        return answer.reason, bool(answer.preemption_may_help), None if detail is None else str(detail)

    def _send(self) -> None:
        for (_, reason, preemption_may_help), rows in sorted(self._groups.items()):
            self.raw.reject(rows, [reason], preemption_may_help)
        self._groups.clear()
