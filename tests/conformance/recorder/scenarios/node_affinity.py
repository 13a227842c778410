"""NodeAffinity: node selectors, required and preferred terms, and the addedAffinity argument."""

from __future__ import annotations

from testcluster.manifests import PREFERRED, REQUIRED, ZONE, Json, affinity_of, expression, labels_of, name_of

from .case import Case

LABELS = {
    "disk": ("ssd", "ssd", "nvme", "hdd"),
    "example.com/pool": ("general", "general", "batch", ""),
    "generation": ("3", "4", "5", "6", "10", "007", "next", "5.5"),
}
OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")


def _label_nodes(case: Case) -> None:
    case.add_load(0.4)
    for key, values in LABELS.items():
        for node in case.some_nodes(0.75):
            labels_of(node)[key] = case.pick(*values)
    if case.tight:
        # Matching nodes then fail on resources, so the message counts them.
        case.pod["spec"]["containers"][0]["resources"]["requests"]["memory"] = case.pick("100Gi", "64Gi")
        case.block(case.rng.choice(case.nodes))


def _expression(case: Case, *operators: str) -> Json:
    operator = case.pick(*(operators or OPERATORS))
    if operator in ("Gt", "Lt"):
        return expression(
            "generation", operator, case.pick("3", "4", "5") if operator == "Gt" else case.pick("6", "7", "10")
        )
    if operator in ("Exists", "DoesNotExist"):
        return expression(case.pick(*LABELS), operator)
    choices = {**LABELS, ZONE: case.zones}
    key = case.pick(*choices)
    count = 2 if operator == "In" else 1
    return expression(key, operator, *case.some(sorted(set(choices[key])), count, count + 1))


def _term(case: Case, *operators: str, most: int = 1) -> Json:
    return {"matchExpressions": [_expression(case, *operators) for _ in range(case.rng.randint(1, most))]}


def _named(name: str, operator: str = "In") -> Json:
    return {"matchFields": [expression("metadata.name", operator, name)]}


def _required(*terms: Json) -> Json:
    return {REQUIRED: {"nodeSelectorTerms": list(terms)}}


def _preferred(case: Case, *terms: Json) -> Json:
    terms = terms or tuple(_term(case, most=2) for _ in range(case.rng.randint(2, 4)))
    return {PREFERRED: [{"weight": case.pick(1, 7, 20, 33, 50, 100), "preference": term} for term in terms]}


def _apply(case: Case, affinity: Json) -> None:
    _label_nodes(case)
    affinity_of(case.pod, "nodeAffinity").update(affinity)


def node_selector(case: Case) -> None:
    _label_nodes(case)
    selector = {key: case.pick(*LABELS[key]) for key in case.some(list(LABELS), 1, 2)}
    case.pod["spec"]["nodeSelector"] = selector
    for node in case.some_nodes(0.4):
        labels_of(node).update(selector)


def is_in(case: Case) -> None:
    _apply(case, _required(_term(case, "In")))


def not_in(case: Case) -> None:
    _apply(case, _required(_term(case, "NotIn")))


def existence_operators(case: Case) -> None:
    _apply(case, _required(_term(case, "Exists", most=2), _term(case, "DoesNotExist")))


def numeric_operators(case: Case) -> None:
    _apply(case, _required(_term(case, "Gt", "Lt")) | _preferred(case, _term(case, "Gt"), _term(case, "Lt")))


def unparsable_number(case: Case) -> None:
    _apply(case, _required({"matchExpressions": [expression("generation", "Gt", "five")]}, _term(case, "Exists")))


def several_terms(case: Case) -> None:
    _apply(case, _required(*(_term(case, most=3) for _ in range(case.rng.randint(2, 4)))))


def selector_and_terms(case: Case) -> None:
    node_selector(case)
    affinity_of(case.pod, "nodeAffinity").update(
        _required(_term(case, "NotIn", "Exists"), _term(case)) | _preferred(case)
    )


def named_nodes(case: Case) -> None:
    names = [name_of(node) for node in case.some(case.nodes, 1, 3)] + case.pick([], ["node-gone"])
    _apply(case, _required(*(_named(name) for name in names)))


def fields_and_labels(case: Case) -> None:
    first, second, third = map(name_of, case.some(case.nodes, 3, 3))
    terms = (_named(first, "NotIn") | _term(case, "Exists", "NotIn"), _named(second) | _term(case))
    _apply(case, _required(*terms) | _preferred(case, _named(third), _term(case)))


def impossible_names(case: Case) -> None:
    both = {"matchFields": [expression("metadata.name", "In", name_of(node)) for node in case.some(case.nodes, 2, 2)]}
    _apply(case, _required(case.rotate(_named("node-gone"), both)))


def empty_terms(case: Case) -> None:
    required = _required({}) if case.tight else _required({}, _term(case, "Exists", "NotIn"))
    _apply(case, required | _preferred(case, {}, *case.pick([], [_term(case)])))


def preferred(case: Case) -> None:
    _apply(case, _preferred(case))


def required_and_preferred(case: Case) -> None:
    _apply(case, _required(_term(case), _term(case)) | _preferred(case))


def added_required(case: Case) -> None:
    _apply(case, _required(_term(case, "NotIn", "Exists")))
    case.configure("NodeAffinity", addedAffinity=_required(_term(case, "In", "Exists")))


def added_preferred(case: Case) -> None:
    _apply(case, case.pick({}, _preferred(case)))
    case.configure("NodeAffinity", addedAffinity=_preferred(case))


SCENARIOS = (
    node_selector,
    is_in,
    not_in,
    existence_operators,
    numeric_operators,
    unparsable_number,
    several_terms,
    selector_and_terms,
    named_nodes,
    fields_and_labels,
    impossible_names,
    empty_terms,
    preferred,
    required_and_preferred,
    added_required,
    added_preferred,
)
