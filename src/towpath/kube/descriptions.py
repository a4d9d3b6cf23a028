"""One object, its events or its log, in a few paragraphs."""

from collections.abc import Iterator, Sequence

from towpath.kube.analyzers.placement import taint_in_words
from towpath.kube.cluster import Object
from towpath.kube.logs import Digest
from towpath.kube.objects import (
    containers_of,
    controller_of,
    counted,
    dig,
    labels_of,
    last_ending,
    pairs,
    placed,
    statuses_of,
    title,
)
from towpath.kube.states import status_of
from towpath.kube.tables import table, table_of
from towpath.kube.units import shown
from towpath.kube.view import View, last_seen

PODS_SHOWN = 20
EVENTS_SHOWN = 40
WARNINGS_SHOWN = 5

_WITH_PODS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob", "Service")
_BAD_WHEN_TRUE = ("Pressure", "Failure", "Failed")
_FIELDS = {
    "node": "spec.nodeName",
    "service account": "spec.serviceAccountName",
    "type": "spec.type",
    "schedule": "spec.schedule",
    "storage class": "spec.storageClassName",
    "minAvailable": "spec.minAvailable",
    "maxUnavailable": "spec.maxUnavailable",
    "maxReplicas": "spec.maxReplicas",
    "target": "spec.scaleTargetRef.name",
    "kubelet version": "status.nodeInfo.kubeletVersion",
    "creation time": "metadata.creationTimestamp",
}


def description(view: View, one: Object) -> Iterator[str]:
    status = status_of(one)
    yield " ".join([f"{placed(one)} {f'has the status {status}' if status else 'exists'}.", *_facts(one)])
    statuses = {each["name"]: each for each in statuses_of(one)}
    for container in containers_of(one):
        yield " ".join(_container(view, container, statuses.get(container["name"], {})))
    for each in dig(one, "status.conditions", ()):
        if each.get("message") and (each.get("status") == "True") == each["type"].endswith(_BAD_WHEN_TRUE):
            yield f"Its condition {each['type']} is {each['status']}, and says {view.quoted(each['message'])}."
    if one["kind"] in _WITH_PODS and (pods := view.pods_of(one)):
        yield f"{title(one)} has {counted(len(pods), 'pod')}" + (
            f"; {PODS_SHOWN} are shown." if pods[PODS_SHOWN:] else "."
        )
        yield table_of(pods[:PODS_SHOWN])
    for event in [event for event in view.events(one) if event.get("type") == "Warning"][:WARNINGS_SHOWN]:
        yield f"A {event.get('reason')} warning about {title(one)} says {view.quoted(event.get('message', ''))}."


def _facts(one: Object) -> Iterator[str]:
    yield from (f"Its {name} is {value}." for name, path in _FIELDS.items() if (value := dig(one, path)) is not None)
    if owner := controller_of(one):
        yield f"Its owner is {owner['kind']} {owner['name']}."
    if labels := labels_of(one):
        yield f"Its labels are {pairs(labels)}."
    if one["kind"] == "Service":
        yield f"Its selector is {pairs(dig(one, 'spec.selector', {})) or 'empty'}."
        yield from (
            f"Its port {p['port']} leads to targetPort {p.get('targetPort')}." for p in dig(one, "spec.ports", ())
        )
    yield from (f"It has the taint {taint_in_words(taint)}." for taint in dig(one, "spec.taints", ()))
    if room := dig(one, "status.allocatable"):
        yield f"It can allocate {_amounts(room)}."
    if one["kind"] == "ResourceQuota":
        yield f"It allows {pairs(dig(one, 'status.hard', {}))}, and has used {pairs(dig(one, 'status.used', {}))}."
    if one["kind"] == "ConfigMap":
        yield f"Its keys are {', '.join(dig(one, 'data', {})) or 'none'}. I do not show their values."


def _amounts(resources: Object) -> str:
    return ", ".join(f"{name} {shown(name, value)}" for name, value in resources.items())


def _container(view: View, spec: Object, status: Object) -> Iterator[str]:
    yield f"Container {spec['name']} runs the image {spec.get('image')}."
    for key in ("requests", "limits"):
        yield from [f"Its {key} are {_amounts(given)}."] if (given := dig(spec, f"resources.{key}")) else []
    if ports := spec.get("ports"):
        yield f"Its ports are {', '.join(str(port['containerPort']) for port in ports)}."
    if variables := spec.get("env"):
        yield f"It is given {', '.join(variable['name'] for variable in variables)}."
    for state, detail in dig(status, "state", {}).items():
        why = f" ({detail['reason']})" if "reason" in detail else ""
        ready = "ready" if status.get("ready") else "not ready"
        yield f"It is {state}{why} and {ready}, after {counted(status.get('restartCount', 0), 'restart')}."
        yield from [f"The kubelet says {view.quoted(detail['message'])}."] if detail.get("message") else []
    if ending := last_ending(status):
        yield f"It last ended with exit code {ending.get('exitCode')} ({ending.get('reason', 'Error')})."


def event_list(view: View, events: Sequence[Object], scope: str) -> Iterator[str]:
    latest = sorted(events, key=lambda one: (one.get("type") == "Warning", last_seen(one)), reverse=True)[:EVENTS_SHOWN]
    cut = f" The list is cut to {EVENTS_SHOWN}, warnings first." if len(events) > EVENTS_SHOWN else ""
    yield f"I found {counted(len(events), 'event')} for {scope}.{cut}"
    rows = [
        (
            last_seen(one),
            one.get("type"),
            one.get("reason"),
            f"{dig(one, 'involvedObject.kind')} {dig(one, 'involvedObject.name')}",
            one.get("count"),
            view.scrubbed(one.get("message", "")),
        )
        for one in latest
    ]
    yield from [table(("last seen", "type", "reason", "object", "count", "message"), rows)] if rows else []


def log_excerpt(view: View, log: Digest, what: str) -> Iterator[str]:
    lines = {line.number: line for line in (*log.last, *log.key)}
    yield f"This is {what}. {log.cut(len(lines))}" if log.lines else f"There are no lines in {what}."
    shown_lines = [
        f"{number}: {view.scrubbed(line.text)}" + (f" (and {line.repeats - 1} like it)" if line.repeats > 1 else "")
        for number, line in sorted(lines.items())
    ]
    yield from ["\n".join(["```", *shown_lines, "```"])] if lines else []
