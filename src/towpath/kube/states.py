"""How an object is doing, in a word or a few."""

from towpath.kube.cluster import Object
from towpath.kube.objects import condition, dig, last_ending, statuses_of

REPLICATED = ("Deployment", "StatefulSet", "ReplicaSet", "DaemonSet")


def pod_status(pod: Object) -> str:
    """As in the STATUS column of kubectl."""
    if dig(pod, "metadata.deletionTimestamp"):
        return "Terminating"
    if reason := dig(pod, "status.reason"):
        return str(reason)
    if dig(pod, "status.phase") == "Succeeded":  # though its sidecars were killed
        return "Completed"
    for prefix, key in (("Init:", "initContainerStatuses"), ("", "containerStatuses")):
        for status in dig(pod, f"status.{key}", ()):
            ended, reason = dig(status, "state.terminated", {}), dig(status, "state.waiting.reason")
            if ended.get("exitCode"):
                return f"{prefix}{ended.get('reason', 'Error')}"
            if reason and not (prefix and reason == "PodInitializing"):
                return f"{prefix}{reason}"
    return str(dig(pod, "status.phase", "Pending"))


def pod_reason(pod: Object) -> str:
    """What the API says beside the status, with no inference."""
    unready = [status for status in statuses_of(pod) if not status.get("ready")]
    reasons = [ending.get("reason") for status in unready if (ending := last_ending(status)).get("exitCode")]
    reasons += [condition(pod, "PodScheduled", "False").get("reason")]
    reasons += ["NotReady" if pod_status(pod) == "Running" and not is_well(pod) else ""]
    return next(filter(None, reasons), "")


def restarts(pod: Object) -> int:
    return sum(status.get("restartCount", 0) for status in statuses_of(pod))


def replicas(one: Object) -> tuple[int, int]:
    """Ready, and wanted."""
    if one["kind"] == "DaemonSet":
        return dig(one, "status.numberReady", 0), dig(one, "status.desiredNumberScheduled", 0)
    return dig(one, "status.readyReplicas", 0), dig(one, "spec.replicas", 1)


def status_of(one: Object) -> str:
    kind = one["kind"]
    if kind == "Pod":
        return pod_status(one)
    if kind in REPLICATED:
        stalled = ", rollout stalled" if condition(one, "Progressing", "False") else ""
        return "{} of {} ready".format(*replicas(one)) + stalled
    if kind == "Job":
        return next((word for word in ("Failed", "Complete", "Suspended") if condition(one, word, "True")), "Running")
    if kind == "Node":
        cordoned = ", cordoned" if dig(one, "spec.unschedulable") else ""
        return ("Ready" if condition(one, "Ready", "True") else "NotReady") + cordoned
    if ready := condition(one, "Ready", "True", "False", "Unknown"):
        return "Ready" if ready["status"] == "True" else "NotReady"
    return str(dig(one, "status.phase", ""))


def is_well(one: Object) -> bool:
    kind, status = one["kind"], status_of(one)
    if kind == "Pod":
        is_ready = all(each.get("ready") for each in dig(one, "status.containerStatuses", ()))
        is_ready = is_ready and not condition(one, "Ready", "False", "Unknown")
        return status == "Completed" or (status == "Running" and is_ready)
    if kind in REPLICATED:
        ready, wanted = replicas(one)
        return ready >= wanted and not condition(one, "Progressing", "False")
    if kind == "HorizontalPodAutoscaler":
        return not (condition(one, "AbleToScale", "False") or condition(one, "ScalingActive", "False"))
    return not status.startswith(("NotReady", "Failed", "Pending", "Lost"))
