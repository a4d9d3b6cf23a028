"""Reading the objects that the API server gives."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from towpath.kube.cluster import Object

NAMES_SHOWN = 3


def dig(node: Any, path: str, default: Any = None) -> Any:
    for key in path.split("."):
        node = node.get(key) if isinstance(node, dict) else None
    return default if node is None else node


def name_of(one: Object) -> str:
    return str(one["metadata"]["name"])


def namespace_of(one: Object) -> str:
    return str(one["metadata"].get("namespace", ""))


def labels_of(one: Object) -> dict[str, str]:
    return dict(dig(one, "metadata.labels", {}))


def title(one: Object) -> str:
    return f"{one['kind']} {name_of(one)}"


def placed(one: Object) -> str:
    return f"{title(one)} in namespace {namespace_of(one)}" if namespace_of(one) else title(one)


def some(names: Sequence[str], most: int = NAMES_SHOWN) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def pairs(labels: Mapping[str, object]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def condition(one: Object, kind: str, *statuses: str) -> Object:
    """Empty unless it has that condition, with one of these statuses."""
    conditions = dig(one, "status.conditions", ())
    return next((each for each in conditions if each.get("type") == kind and each.get("status") in statuses), {})


def seconds_since(moment: str | None) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds() if moment else 0


def controller_of(one: Object) -> Object:
    owners = dig(one, "metadata.ownerReferences", ())
    return next((owner for owner in owners if owner.get("controller")), owners[0] if owners else {})


def selects(selector: Object | None, labels: Mapping[str, str]) -> bool:
    """An empty selector takes everything, and a missing one nothing."""
    if selector is None:
        return False
    exact = dig(selector, "matchLabels", {}).items() <= labels.items()
    return exact and all(_holds(term, labels) for term in dig(selector, "matchExpressions", ()))


def _holds(term: Object, labels: Mapping[str, str]) -> bool:
    value, values, operator = labels.get(term["key"]), term.get("values") or [], str(term["operator"])
    if operator in ("Gt", "Lt"):
        return value is not None and value.isdecimal() and (int(value) - int(values[0])) * (operator == "Gt" or -1) > 0
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    return (value is not None) == (operator == "Exists")


def selector_in_words(selector: Object) -> str:
    terms = [
        f"{term['key']} {term['operator']} {','.join(term.get('values', ()))}".strip()
        for term in dig(selector, "matchExpressions", ())
    ]
    return ", ".join(filter(None, [pairs(dig(selector, "matchLabels", {})), *terms])) or "any labels"


def pod_spec(one: Object) -> Object:
    """Its own, or that of the pods that it makes."""
    found = dig(one, "spec.jobTemplate.spec.template.spec") or dig(one, "spec.template.spec")
    return dict(found or (dig(one, "spec", {}) if one.get("kind") == "Pod" else {}))


def containers_of(one: Object) -> list[Object]:
    spec = pod_spec(one)
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def statuses_of(pod: Object) -> list[Object]:
    return [*dig(pod, "status.initContainerStatuses", ()), *dig(pod, "status.containerStatuses", ())]


def last_ending(status: Object) -> Object:
    return dict(dig(status, "state.terminated") or dig(status, "lastState.terminated", {}))
