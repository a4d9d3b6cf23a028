"""The read tools. Each but `manifest` returns text that can stand as an answer."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import ParamSpec

from towpath import ToolContext, ToolError, hint, tool
from towpath.kube.analyzers.diagnosis import SWEPT, diagnosed, swept
from towpath.kube.analyzers.reports import report
from towpath.kube.cluster import AbsentError, Cluster, Object, UnseenError
from towpath.kube.descriptions import description, event_list, log_excerpt
from towpath.kube.logs import digest
from towpath.kube.objects import counted, dig, name_of, namespace_of, placed, statuses_of, title
from towpath.kube.questions import State, read
from towpath.kube.redaction import redacted, secrets_in
from towpath.kube.states import is_well, restarts
from towpath.kube.subjects import WHICH, Subjects, UnresolvedError, resolve
from towpath.kube.tables import IN_STATE, table, table_of
from towpath.kube.units import amount, shown
from towpath.kube.view import View

TIMEOUT_S = 120
CONTAINERS_READ = 3
OBJECTS_DESCRIBED = 5

P = ParamSpec("P")

_NAME_ONE = f"{WHICH} object you mean. Please name a workload, pod, service, node or namespace."


def _in_paragraphs(write: Callable[P, Iterable[str]]) -> Callable[P, str]:
    """That nothing has a name, or that two things do, is a result and no failure."""

    @functools.wraps(write)
    def joined(*args: P.args, **kwargs: P.kwargs) -> str:
        try:
            return "\n\n".join(write(*args, **kwargs))
        except (UnresolvedError, AbsentError) as error:
            return str(error)

    return joined


def _found(context: ToolContext, about: str) -> tuple[View, Subjects]:
    view = View(Cluster.of(context))
    subjects = resolve(view, read(about))
    if subjects.objects:
        view.unseen.clear()  # what was refused in the search for it has no bearing now
    return view, subjects


def _one(context: ToolContext, about: str) -> tuple[View, Object]:
    view, subjects = _found(context, about)
    if not subjects.objects:
        raise UnresolvedError(" ".join([_NAME_ONE, *list(view.unseen)[:1]]))
    return view, subjects.objects[0]


@hint("Give the cause first, with its specifics, and then the evidence.")
@tool(effect="read", timeout_s=TIMEOUT_S, reveal=["about"])
@_in_paragraphs
def diagnose(context: ToolContext, about: str) -> Iterator[str]:
    """Run the analyzers on an object, a namespace or the cluster. Gives causes with evidence, or what is missing.

    Args:
        about: In words, as in "deployment web in namespace shop", "namespace shop" or "why can't web reach db".
    """
    view, subjects = _found(context, about)
    reading = read(about)
    if subjects.objects:
        yield report(view, diagnosed(view, subjects.objects, about))
    elif subjects.unmatched and not (subjects.namespace or reading.kinds or "cluster" in about.lower()):
        raise UnresolvedError(_NAME_ONE)
    else:
        only_nodes = [kind.name for kind in reading.kinds] == ["Node"] and "drain" not in about.lower()
        kinds = ("Node",) if only_nodes else () if reading.state == "any" or not reading.listed else SWEPT
        scope = f"namespace {subjects.namespace}" if subjects.namespace else "the cluster"
        yield report(view, swept(view, subjects.namespace, kinds), "the set of nodes" if only_nodes else scope)


@tool(effect="read", timeout_s=TIMEOUT_S, reveal=["within"])
@_in_paragraphs
def list_objects(
    context: ToolContext, kind: str, within: str = "", state: State = "any", labels: str = "", count: bool = False
) -> Iterator[str]:
    """A table with every object of a kind, or their number.

    Args:
        kind: Any kind, as in "pods" or "certificates".
        within: A namespace, node or workload, as in "namespace shop" or "deployment web". Empty for all.
        labels: A label selector.
        count: Give only the number.
    """
    view, subjects = _found(context, within)
    known, (adjective, fits) = view.cluster.kind(kind), IN_STATE[state]
    parent = next((one for one in subjects.objects if known.name == "Pod" or one["kind"] == known.name), None)
    if parent:
        objects, scope = _within(view, parent, known.name, subjects.namespace, labels)
    else:
        objects = view.cluster.list(kind, subjects.namespace, labels=labels)
        scope = f"in namespace {subjects.namespace}" if subjects.namespace and known.namespaced else "in the cluster"
    objects = list(filter(fits, objects))
    what = counted(len(objects), f"{adjective} {known.name.lower()}".strip(), f"{adjective} {known.plural}".strip())
    yield f"There {'is' if len(objects) == 1 else 'are'} {what} {scope}{f' with {labels}' if labels else ''}."
    others = (name for name in map(name_of, subjects.objects) if not parent or name != name_of(parent))
    if ignored := [*subjects.unmatched, *others]:
        yield f"I did not filter by these words: {', '.join(dict.fromkeys(ignored))}."
    if objects and not count:
        yield table_of(objects)


def _within(view: View, parent: Object, kind: str, namespace: str, labels: str) -> tuple[list[Object], str]:
    """The parent if it is of that kind, or else its pods; and the words for that scope."""
    objects, scope = [parent], f"named {name_of(parent)}"
    if parent["kind"] != kind:
        objects, scope = view.pods_of(parent), f"for {placed(parent)}"
        if view.unseen:
            raise UnseenError(" ".join(view.unseen))
        if namespace and not namespace_of(parent):
            objects = [one for one in objects if namespace_of(one) == namespace]
            scope += f" in namespace {namespace}"
    if labels:
        labelled = {dig(one, "metadata.uid") for one in view.cluster.list(kind, namespace_of(parent), labels=labels)}
        objects = [one for one in objects if dig(one, "metadata.uid") in labelled]
    return objects, scope


@tool(effect="read", timeout_s=TIMEOUT_S)
def nodes(context: ToolContext) -> str:
    """Every node, with its status, CPU, memory and taints."""
    return list_objects(context, "nodes")


@tool(effect="read", timeout_s=TIMEOUT_S, reveal=["about"])
@_in_paragraphs
def usage(context: ToolContext, about: str = "") -> Iterator[str]:
    """The CPU and memory in use, the largest first, from the metrics API.

    Args:
        about: As in "nodes", "namespace shop" or "deployment web". Empty for all pods.
    """
    view, subjects = _found(context, about)
    first = subjects.objects[0] if subjects.objects else None
    of_nodes = [kind.name for kind in read(about).kinds] == ["Node"]
    try:
        namespace = namespace_of(first) if first else subjects.namespace
        measured = view.cluster.list("NodeMetrics" if of_nodes else "PodMetrics", namespace)
    except AbsentError:
        raise UnseenError("I could not see usage: the cluster has no metrics API, as metrics-server gives.") from None
    if first:
        wanted = {(namespace_of(one), name_of(one)) for one in ([first] if of_nodes else view.pods_of(first))}
        measured = [one for one in measured if (namespace_of(one), name_of(one)) in wanted]
    rows = [
        (
            name_of(one),
            namespace_of(one),
            *(sum(amount(part["usage"][key]) for part in parts) for key in ("cpu", "memory")),
        )
        for one in measured
        for parts in [one.get("containers", [one])]
    ]
    rows.sort(key=lambda row: row[2 if "cpu" in about.lower() else 3], reverse=True)
    yield f"The metrics API has the usage of {counted(len(rows), 'node' if of_nodes else 'pod')}."
    cells = [(name, place, shown("cpu", cpu), shown("memory", memory)) for name, place, cpu, memory in rows]
    yield from [table(("name", "namespace", "cpu", "memory"), cells)] if rows else []
    yield from view.unseen if first else ()


@hint("Give the status first, and then any errors.")
@tool(effect="read", timeout_s=TIMEOUT_S, reveal=["about"])
@_in_paragraphs
def describe(context: ToolContext, about: str) -> Iterator[str]:
    """An object's status, containers, pods and warnings.

    Args:
        about: In words, as in "pod web-1 in namespace shop".
    """
    view, subjects = _found(context, about)
    objects = subjects.objects or ([view.cluster.get("Namespace", subjects.namespace)] if subjects.namespace else [])
    if not objects:
        raise UnresolvedError(_NAME_ONE)
    for one in objects[:OBJECTS_DESCRIBED]:
        yield from description(view, one)
    yield from view.unseen


@tool(effect="read", timeout_s=TIMEOUT_S, reveal=["name", "namespace"])
def manifest(context: ToolContext, kind: str, name: str, namespace: str = "") -> Object:
    """All the fields of an object of any kind, without its data and credentials."""
    cluster = Cluster.of(context)
    if cluster.kind(kind).namespaced and not namespace:
        raise ToolError("Give its namespace too.")
    one = cluster.get(kind, name, namespace)
    return dict(redacted(one, set(secrets_in(one))))


@tool(effect="read", timeout_s=TIMEOUT_S, reveal=["about"])
@_in_paragraphs
def events(context: ToolContext, about: str) -> Iterator[str]:
    """The events of an object and its pods, or of a namespace.

    Args:
        about: In words, as in "deployment web in namespace shop".
    """
    view, subjects = _found(context, about)
    one = subjects.objects[0] if subjects.objects else None
    namespace = namespace_of(one) if one else subjects.namespace
    found = view.cluster.list("Event", namespace)
    view.list("Pod", namespace)  # for the credentials that they are given
    scope = f"namespace {namespace}" if namespace else "the cluster"
    if one:
        family = [one, *(view.children(one, "ReplicaSet") + view.pods_of(one) if namespace else ())]
        own, scope = {(each["kind"], name_of(each)) for each in family}, placed(one)
        found = [each for each in found if (dig(each, "involvedObject.kind"), dig(each, "involvedObject.name")) in own]
    yield from event_list(view, found, scope)
    yield from view.unseen if one else ()


@tool(effect="read", timeout_s=TIMEOUT_S, reveal=["about"])
@_in_paragraphs
def logs(
    context: ToolContext, about: str, container: str = "", previous: bool = False, containing: str = ""
) -> Iterator[str]:
    """The gravest, rarest and last lines of a pod's log. Of a workload's pods, the one that is doing worst.

    Args:
        about: In words, as in "pod web-1 in namespace shop".
        previous: The log of the run before the last restart.
        containing: Only lines with these words.
    """
    view, one = _one(context, about)
    if not (pods := view.pods_of(one)):
        raise UnseenError(" ".join(view.unseen) or f"{placed(one)} has no pod, and so no log.")
    pod = max(pods, key=lambda pod: (not is_well(pod), restarts(pod)))
    names = _containers_to_read(pod)
    names = [container] if container else [name for name in names if name in about.split()] or names
    for name in names[:CONTAINERS_READ]:
        what = f"the {'previous ' * previous}log of container {name} of {placed(pod)}"
        try:
            lines = view.cluster.log_lines(namespace_of(pod), name_of(pod), name, previous=previous)
            yield from log_excerpt(view, digest(lines, containing), what)
        except (UnseenError, AbsentError) as error:
            if len(names) == 1:
                raise UnseenError(str(error)) from None
            yield str(error)
    if unread := names[CONTAINERS_READ:]:
        yield f"The pod's other containers are {', '.join(unread)}; name one for its log."


def _containers_to_read(pod: Object) -> list[str]:
    """Those that are not ready first, and otherwise as the spec has them, with init containers last."""
    statuses = {each["name"]: each for each in statuses_of(pod)}
    names = [each["name"] for key in ("containers", "initContainers") for each in dig(pod, f"spec.{key}", ())]
    begun = [name for name in names if dig(statuses.get(name), "state.waiting.reason") != "PodInitializing"]
    return sorted(begun, key=lambda name: dig(statuses.get(name), "ready", True))


@tool(effect="read", timeout_s=TIMEOUT_S, reveal=["about"])
@_in_paragraphs
def owners(context: ToolContext, about: str) -> Iterator[str]:
    """What owns an object, and what owns that.

    Args:
        about: In words, as in "pod web-1 in namespace shop".
    """
    view, one = _one(context, about)
    chain = ", which is owned by ".join(map(title, view.owners(one)))
    yield f"{placed(one)} is owned by {chain}." if chain else f"I found no owner of {placed(one)}."
    yield from view.unseen


@tool(effect="read", timeout_s=TIMEOUT_S, reveal=["about"])
@_in_paragraphs
def endpoints(context: ToolContext, about: str) -> Iterator[str]:
    """Where a Service sends its traffic.

    Args:
        about: In words, as in "service web in namespace shop".
    """
    view, one = _one(context, about)
    service = view.cluster.get("Service", name_of(one), namespace_of(one))
    slices = view.cluster.list("EndpointSlice", namespace_of(one), labels=f"kubernetes.io/service-name={name_of(one)}")
    rows = [
        (
            dig(endpoint, "targetRef.name"),
            " ".join(endpoint["addresses"]),
            " ".join(str(port.get("port")) for port in dig(each, "ports", ())),
            "yes" if dig(endpoint, "conditions.ready", True) else "no",
        )
        for each in slices
        for endpoint in dig(each, "endpoints", ())
    ]
    yield f"{placed(service)} has {counted(len(rows), 'endpoint')}."
    yield from [table(("pod", "address", "ports", "ready"), rows)] if rows else []
