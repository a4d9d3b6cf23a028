"""Why a container does not start, stay up or become ready."""

import re
from dataclasses import dataclass

from towpath.kube.analyzers.application import from_log, log_evidence
from towpath.kube.analyzers.configuration import broken_reference, unchecked_secrets
from towpath.kube.analyzers.findings import Finding, cause, note, unknown
from towpath.kube.cluster import Object
from towpath.kube.logs import FATAL, Digest
from towpath.kube.objects import counted, dig, last_ending, name_of, namespace_of, seconds_since, some
from towpath.kube.units import shown
from towpath.kube.view import View

RECENT_S = 3600  # a restart longer ago than this is history
HABITUAL_RESTARTS = 3
LINES_QUOTED = 3

_PULLS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
_PULL_FAULTS = (
    (r"toomanyrequests|rate limit", "the registry's rate limit has been reached"),
    (r"does not exist or may require", "the repository does not exist, or needs credentials"),
    (r"unauthorized|denied|forbidden|authoriz|authenticat|no basic auth", "the registry refuses its credentials"),
    (r"no such host|i/o timeout|connection refused|x509|deadline exceeded", "the registry cannot be reached"),
    (r"no match for platform|no matching manifest", "it is not built for the node's platform"),
    (r"not ?found|manifest unknown", "that image or tag was not found in the registry"),
    (r"invalid reference|parse image", "its name is not valid"),
)
_MISSING_KEY = re.compile(r"couldn't find key (\S+) in (Secret|ConfigMap) (?:\S+/)?(\S+)")
_MISSING = re.compile(r'(secret|configmap)s? "([^"]+)" not found', re.IGNORECASE)
_NO_START = ("CreateContainerError", "RunContainerError", "StartError", "ContainerCannotRun", "PostStartHookError")
_EXITS = {126: "its command cannot be executed", 127: "its command was not found", 139: "a segmentation fault"}
_SIGNALLED = (137, 143)


@dataclass(frozen=True)
class Container:
    view: View
    pod: Object
    spec: Object
    status: Object
    is_init: bool

    @property
    def title(self) -> str:
        return f"{'Init container' if self.is_init else 'Container'} {self.spec['name']}"

    @property
    def waiting(self) -> str:
        return str(dig(self.status, "state.waiting.reason", ""))

    @property
    def history(self) -> str:
        ending, restarts = last_ending(self.status), counted(self.status.get("restartCount", 0), "restart")
        now = f"is in {self.waiting}" if self.waiting else "is running" if self.is_running else "has stopped"
        ended = f"; it last ended with exit code {ending.get('exitCode')} ({ending.get('reason', 'Error')})"
        return f"{self.title} of Pod {name_of(self.pod)} {now}, after {restarts}{ended if ending else ''}."

    @property
    def is_running(self) -> bool:
        return "running" in dig(self.status, "state", {})

    def messages(self, *reasons: str) -> list[str]:
        return list(self.view.messages(self.pod, *reasons, container=self.spec["name"]))

    def failures(self, probe: str) -> list[str]:
        return [message for message in self.messages("Unhealthy") if message.lower().startswith(probe)]

    def said(self, message: str) -> str:
        return message and f"The kubelet says {self.view.quoted(message)}."

    def log(self, *, previous: bool = False) -> Digest:
        return self.view.log(namespace_of(self.pod), name_of(self.pod), self.spec["name"], previous)


def of_container(one: Container, *, read_logs: bool) -> list[Finding]:
    """`read_logs` is for one that looks well. The log of one that does not is always read."""
    ending, is_ready = last_ending(one.status), one.status.get("ready")
    if one.waiting in _PULLS:
        return [_image(one)]
    if one.waiting == "CreateContainerConfigError":
        return [_configuration(one)]
    if one.waiting in _NO_START or (ending.get("reason") in _NO_START and not one.is_running):
        message = ending.get("message") or dig(one.status, "state.waiting.message", "")
        return [cause("cannot-start", f"{one.title} cannot be started.", one.said(message), one.history)]
    if dig(one.status, "state.terminated.exitCode") == 0 and not _is_restarted(one):
        return []
    if _is_still_ending(one, ending):
        return _ended(one, ending)
    if not one.is_running:
        return []
    if not is_ready:
        return _unready(one)
    past = f"{one.title} was OOMKilled at {ending.get('finishedAt')}, and has run since."
    return [
        *([note("oom", past, one.history)] if ending.get("reason") == "OOMKilled" else []),
        *(_logged(one) if read_logs else []),
    ]


def _is_still_ending(one: Container, ending: Object) -> bool:
    """Between two crashes a container may be running, and even ready."""
    restarts, is_oom = one.status.get("restartCount", 0), ending.get("reason") == "OOMKilled"
    if not one.is_running:
        return bool(ending)
    if restarts and any("probe" in message for message in one.messages("Killing")):
        return True
    if not ending:
        return False
    is_ready = one.status.get("ready")
    if seconds_since(ending.get("finishedAt")) < RECENT_S or one.messages("BackOff"):
        return is_oom or restarts > 1 or not (is_ready or one.messages("Unhealthy"))
    is_probed = bool(one.failures("liveness"))
    return (is_oom and not is_ready) or (restarts >= HABITUAL_RESTARTS and (is_oom or is_probed))


def _is_restarted(one: Container) -> bool:
    return not one.is_init and dig(one.pod, "spec.restartPolicy") == "Always" and one.status.get("restartCount", 0) > 0


def _image(one: Container) -> Finding:
    messages = [dig(one.status, "state.waiting.message", ""), *one.messages("Failed", "InspectFailed")]
    state = "ErrImagePull, and ImagePullBackOff between tries" if one.waiting == "ErrImagePull" else one.waiting
    image = one.spec["image"]
    text = f"{one.title} cannot pull its image {one.view.scrubbed(image)} ({state})"
    for pattern, why in _PULL_FAULTS:
        for message in messages:
            if re.search(pattern, message.replace(image, ""), re.IGNORECASE):
                return cause("image", f"{text}: {why}.", one.said(message))
    return cause("image", f"{text}.", one.said(messages[0]))


def _configuration(one: Container) -> Finding:
    message = dig(one.status, "state.waiting.message") or next(iter(one.messages("Failed")), "")
    text = f"{one.title} cannot start (CreateContainerConfigError)"
    key = kind = name = ""
    missing = missing_source(message)
    if found := _MISSING_KEY.search(message):
        key, kind, name = found.groups()
    elif not missing and (broken := broken_reference(one.view, one.pod, one.spec)):
        kind, name, key = broken
        missing = f"{kind} {name}"
    if key:
        source = one.view.named(kind, name, namespace_of(one.pod)) if kind == "ConfigMap" else None
        keys = f"That ConfigMap has {some(sorted(dig(source, 'data', {}))) or 'no keys'}." if source else ""
        return cause(
            "missing-key", f"{text}, since the key {key} is missing from {kind} {name}.", one.said(message), keys
        )
    if missing:
        return cause("missing-config", f"{text}, since {missing} does not exist.", one.said(message))
    if message:
        return cause("configuration", f"{text}.", one.said(message))
    text += ", and neither its status nor an event says what is missing."
    return unknown("configuration", text, unchecked_secrets(one.spec))


def missing_source(message: str) -> str:
    found = _MISSING.search(message)
    return f"{'Secret' if found[1].lower() == 'secret' else 'ConfigMap'} {found[2]}" if found else ""


def _ended(one: Container, ending: Object) -> list[Finding]:
    code, name = ending.get("exitCode", 0), one.spec["name"]
    if ending.get("reason") == "OOMKilled":
        limit = dig(one.spec, "resources.limits.memory", "")
        why = f"it went over its memory limit of {shown('memory', limit)}" if limit else "it has no memory limit"
        text = f"{one.title} ran out of memory and was OOMKilled: {why}."
        return [cause("oom", text, one.history, container=name, limit=limit)]
    for probe in ("liveness", "startup"):
        failures = one.failures(probe)
        kills = [message for message in one.messages("Killing") if f"{probe} probe" in message]
        if kills or (failures and code in (0, *_SIGNALLED)):
            text = f"{one.title} is restarted because it fails its {probe} probe{_probe(one, probe)}."
            return [cause(f"{probe}-probe", text, *map(one.said, [*failures[:1], *kills[:1]]), one.history)]
    return _crashed(one, code, ending.get("message", ""))


def _crashed(one: Container, code: int, last_words: str) -> list[Finding]:
    earlier = "terminated" not in dig(one.status, "state", {})
    log, which = one.log(previous=earlier), "previous log" if earlier else "log"
    if not log.lines and not one.is_running:
        other = one.log(previous=not earlier)
        log, which = (other, "log") if other.lines else (log, which)
    looping = f" ({one.waiting})" if one.waiting else ""
    text = f"{one.title} {'crashes' if code else 'keeps ending'} with exit code {code}{looping}"
    if deeper := from_log(one.view, one.pod, log, which):
        return [*deeper, note("crash", f"{text} as a result.", one.history)]
    worst = [line for line in log.errors if line.severity == log.errors[0].severity][:LINES_QUOTED]
    if worst and (code not in _SIGNALLED or worst[0].severity == FATAL):
        # An error may have been survived, and the reason for ending be in plainer words.
        is_final = worst[0].severity == FATAL or log.last[-1].number in [line.number for line in worst]
        evidence = log_evidence(one.view, log, worst if is_final else [*worst, log.last[-1]], which)
        return [cause("crash", f"{text}. {evidence[0]}", *evidence[1:], one.history)]
    if last_words:
        return [cause("crash", f"{text}. Its termination message is {one.view.quoted(last_words)}.", one.history)]
    odd = [line for line in log.key if line.repeats == 1 and line.number < log.last[0].number][:LINES_QUOTED]
    tail = log_evidence(one.view, log, [*odd, *log.last[-LINES_QUOTED:]], which)
    if code in (0, *_SIGNALLED) and "livenessProbe" in one.spec:
        probe = f"its liveness probe{_probe(one, 'liveness')}"
        return [unknown("crash", f"{text}, and no event says whether {probe} is what stops it.", one.history, *tail)]
    if code in _EXITS or not code:
        why = _EXITS.get(code, "its process finishes, where one that keeps running is expected")
        return [cause("crash", f"{text}: {why}.", one.history, *tail)]
    lack = f"its {which} shows no error" if log.lines else f"its {which}, which would say why, is empty or unavailable"
    return [unknown("crash", f"{text}, but {lack}.", one.history, *tail)]


def _unready(one: Container) -> list[Finding]:
    found = from_log(one.view, one.pod, one.log())
    for probe in ("readiness", "startup", "liveness"):
        if failures := one.failures(probe):
            text = f"{one.title} is running but not ready, because it fails its {probe} probe{_probe(one, probe)}."
            errors = [] if found else log_evidence(one.view, one.log(), one.log().errors[:1])
            return [*found, cause(f"{probe}-probe", text, one.said(failures[0]), *errors)]
    if found or (found := [each for each in _logged(one) if each.weight == "cause"]):
        return found
    tail = log_evidence(one.view, one.log(), one.log().errors[:1] or list(one.log().last[-1:]))
    if one.is_init:
        return [unknown("init-waiting", f"{one.title} has not finished, and nothing says what it waits for.", *tail)]
    probe = f"its readiness probe{_probe(one, 'readiness')}" if "readinessProbe" in one.spec else "it"
    if _is_past_its_start(one):
        return [cause("readiness-probe", f"{one.title} is running but not ready, because it fails {probe}.", *tail)]
    return [unknown("not-ready", f"{one.title} is running but not ready, and there is no event about {probe}.", *tail)]


def _is_past_its_start(one: Container) -> bool:
    """From then on, only a readiness probe keeps a running container unready. Its events expire within hours."""
    probe, since = one.spec.get("readinessProbe"), dig(one.status, "state.running.startedAt")
    if not probe or ("startupProbe" in one.spec and not one.status.get("started")):
        return False
    return not since or seconds_since(since) > probe.get("initialDelaySeconds", 0) + 2 * probe.get("periodSeconds", 10)


def _probe(one: Container, kind: str) -> str:
    probe = one.spec.get(f"{kind}Probe", {})
    port = dig(probe, "httpGet.port") or dig(probe, "tcpSocket.port") or dig(probe, "grpc.port")
    if not port:
        return ""
    declared = [each["containerPort"] for each in one.spec.get("ports", ())]
    is_stray = isinstance(port, int) and declared and port not in declared
    path = f"GET {one.view.scrubbed(dig(probe, 'httpGet.path', '/'))} " if "httpGet" in probe else ""
    return f" ({path}on port {port}{f', though it declares {some(list(map(str, declared)))}' if is_stray else ''})"


def _logged(one: Container) -> list[Finding]:
    log = one.log()
    if (found := from_log(one.view, one.pod, log)) or not log.errors:
        return found
    first, *rest = log_evidence(one.view, log, log.errors[:LINES_QUOTED])
    weigh = cause if log.errors[0].severity == FATAL else note
    return [weigh("logged-error", f"{one.title} is running, but has logged an error. {first}", *rest)]
