"""The analyzer for each kind, and what lies around an object."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from towpath.kube.analyzers import operations, services, storage, workloads
from towpath.kube.analyzers.findings import Finding, cause, faults, has_cause, unknown
from towpath.kube.analyzers.pods import of_pods
from towpath.kube.analyzers.policies import blocks
from towpath.kube.cluster import Object
from towpath.kube.kinds import WORKLOADS
from towpath.kube.objects import condition, controller_of, dig, name_of, namespace_of, title
from towpath.kube.states import REPLICATED, is_well
from towpath.kube.view import View

SWEPT: tuple[str, ...] = (*WORKLOADS, "ReplicaSet", "Pod", "Service", "PersistentVolumeClaim")
SWEPT += ("HorizontalPodAutoscaler", "PodDisruptionBudget", "Ingress")

_DRAINING = re.compile(r"drain|evict|disrupt|maintenance|upgrad", re.IGNORECASE)
_SCALING = re.compile(r"scal(?:e|ing)|hpa", re.IGNORECASE)
_TRAFFIC = re.compile(
    r"reach|connect|traffic|time[ds]? ?out|timing out|respon|\b50\d|talk|access|request|refus|call", re.I
)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    subject: Object
    findings: tuple[Finding, ...]


def findings_of(view: View, one: Object, *, closely: bool = True) -> list[Finding]:
    """`closely` reads the logs of pods that look well too, and takes it that the object is meant to run."""
    kind = one["kind"]
    if kind == "Pod":
        return of_pods(view, [one], read_logs=closely)
    if kind in REPLICATED:
        return workloads.of_replicated(view, one, read_logs=closely)
    if kind in ("Job", "CronJob"):
        return (workloads.of_job if kind == "Job" else workloads.of_cron_job)(view, one, read_logs=closely)
    analyzer = {
        "Service": _of_service,
        "Ingress": _of_ingress,
        "Node": operations.of_node,
        "PodDisruptionBudget": operations.of_budget,
        "HorizontalPodAutoscaler": operations.of_autoscaler,
        "PersistentVolumeClaim": storage.of_claim,
    }.get(kind, _of_any)
    return list(analyzer(view, one))


def diagnosed(view: View, subjects: Sequence[Object], question: str = "") -> list[Diagnosis]:
    """The question says whether to look at what drains, scales or calls them. The first may be calling the rest."""
    found = []
    for one in subjects:
        findings = findings_of(view, one)
        findings += () if has_cause(findings) and one["kind"] != "Node" else _around(view, one, subjects, question)
        found.append(Diagnosis(one, tuple(dict.fromkeys(findings))))
    return found


def swept(view: View, namespace: str, kinds: Sequence[str] = ()) -> list[Diagnosis]:
    """Each object that has no owner to speak for it. With no namespace, those of the cluster, and its nodes."""
    objects = [
        one
        for kind in kinds or (*(() if namespace else ("Node",)), *SWEPT)
        for one in view.list(kind, "" if kind == "Node" else namespace) or ()
        if len(kinds) == 1 or controller_of(one).get("kind") not in SWEPT or not view.owners(one)
    ]
    found = [Diagnosis(one, tuple(findings_of(view, one, closely=False))) for one in objects]
    if not namespace or any(faults(one.findings) for one in found):
        return found
    # Nothing shows in any status, so the logs are all that is left.
    closer = ([each for each in findings_of(view, one) if each.pods] if one["kind"] in SWEPT else [] for one in objects)
    return [Diagnosis(one.subject, (*one.findings, *more)) for one, more in zip(found, closer, strict=True)]


def _around(view: View, one: Object, subjects: Sequence[Object], question: str) -> Iterator[Finding]:
    namespace, pods = namespace_of(one), view.pods_of(one) if one["kind"] in (*WORKLOADS, "Pod", "Node") else []
    if _DRAINING.search(question):
        yield from operations.budgets_over(view, pods)
    if not namespace or not pods:
        return
    for scaler in view.list("HorizontalPodAutoscaler", namespace) or () if _SCALING.search(question) else ():
        if name_of(one) in (dig(scaler, "spec.scaleTargetRef.name"), name_of(scaler)):
            yield from operations.of_autoscaler(view, scaler)
    if not _TRAFFIC.search(question):
        return
    others = [other for other in subjects if name_of(other) != name_of(one)]
    for server in others if name_of(one) == name_of(subjects[0]) else ():
        if server["kind"] == "Service":
            yield from services.of_wiring(view, server, pods[0])
        elif server["kind"] != "Node" and (theirs := view.pods_of(server)):
            yield from blocks(view, pods[0], theirs[0], None)
    if not others:
        own = [service for service in view.list("Service", namespace) or () if pods[0] in view.pods_of(service)]
        yield from (found for service in own for found in services.of_wiring(view, service))
        yield from () if own else blocks(view, None, pods[0], None)


def _of_service(view: View, service: Object) -> Iterator[Finding]:
    yield from services.of_wiring(view, service)
    if not dig(service, "spec.selector"):
        return
    if view.list("Pod", namespace_of(service)) is None:
        yield unknown("unseen", f"The pods behind {title(service)} could not be seen.")
    elif pods := view.pods_of(service):
        yield from of_pods(view, pods, read_logs=False)
    else:
        yield from (found for one in services.idle_backers(view, service) for found in findings_of(view, one))
    if dig(service, "spec.type") == "LoadBalancer" and not dig(service, "status.loadBalancer.ingress"):
        message = next(view.messages(service, "SyncLoadBalancerFailed", "CreatingLoadBalancerFailed"), "")
        text = f"{title(service)} has no load balancer address"
        yield (
            cause("load-balancer", f"{text}.", f"An event says {view.quoted(message)}.")
            if message
            else unknown("load-balancer", f"{text}, and no event says why.")
        )


def _of_ingress(view: View, ingress: Object) -> Iterator[Finding]:
    paths = [path for rule in dig(ingress, "spec.rules", ()) for path in dig(rule, "http.paths", ())]
    backends = [dig(ingress, "spec.defaultBackend"), *(path.get("backend") for path in paths)]
    for name in filter(None, dict.fromkeys(dig(backend, "service.name") for backend in backends)):
        service = view.named("Service", name, namespace_of(ingress))
        if service:
            yield from _of_service(view, service)
        elif service is not None:
            yield cause("missing-service", f"{title(ingress)} routes to Service {name}, which does not exist.")


def _of_any(view: View, one: Object) -> Iterator[Finding]:
    if (broken := condition(one, "Ready", "False")) and broken.get("message"):
        yield cause("not-ready", f"{title(one)} is not ready.", f"Its condition says {view.quoted(broken['message'])}.")
    elif not (condition(one, "Ready", "True") and is_well(one)):
        yield unknown("no-analyzer", f"I have no analyzer for a {one['kind']}, and it has no condition that says more.")
