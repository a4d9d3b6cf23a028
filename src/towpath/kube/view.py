"""What one tool call has read of a cluster, and what it could not see."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterator

from towpath.kube.cluster import AbsentError, Cluster, Object, UnseenError
from towpath.kube.kinds import BY_WORD
from towpath.kube.logs import Digest, digest
from towpath.kube.objects import controller_of, dig, labels_of, name_of, namespace_of, selects
from towpath.kube.redaction import scrubbed, secrets_in

MAX_LOGS = 40
MAX_OWNERS = 8
QUOTE_CHARS = 380

Objects = list[Object]
Key = tuple[str, ...]


class View:
    """A read that is refused gives None, and is noted in `unseen`. None never means that there is nothing."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.unseen: dict[str, None] = {}
        self._lists: dict[tuple[str, str, str], Objects] = {}
        self._refusals: dict[tuple[str, str, str], str] = {}
        self._by_namespace: dict[str, dict[str, Objects]] = {}
        self._indexes: dict[tuple[str, str], dict[Key, Objects]] = {}
        self._secrets: set[str] = set()
        self.log = functools.cache(self._log)

    def list(self, kind: str, namespace: str = "", fields: str = "") -> Objects | None:
        if namespace and not fields and kind in self._by_namespace:
            return self._by_namespace[kind].get(namespace, [])
        key = kind, namespace, fields
        if key in self._refusals:
            self.unseen[self._refusals[key]] = None
            return None
        if key not in self._lists:
            try:
                self._lists[key] = found = self.cluster.list(kind, namespace, fields=fields)
            except (UnseenError, AbsentError) as error:
                self._refusals[key], self.unseen[str(error)] = str(error), None
                return None
            grouped = defaultdict(list)
            for one in found:
                self._secrets.update(secrets_in(one))
                grouped[namespace_of(one)].append(one)
            self._by_namespace |= {} if namespace or fields else {kind: grouped}
        return self._lists[key]

    @contextlib.contextmanager
    def in_passing(self) -> Iterator[None]:
        """For reads that no conclusion rests on, so that a refusal is not worth telling."""
        noted = dict(self.unseen)
        yield
        self.unseen = noted

    def named(self, kind: str, name: str, namespace: str = "") -> Object | None:
        """Empty where the cluster has no such object."""
        known = BY_WORD.get(kind.lower())
        if known is None or known.name in ("ConfigMap", "Secret"):
            return self._got(kind, name, namespace)
        found = self._having(("name", name), known.name, namespace if known.namespaced else "")
        return None if found is None else next(iter(found), {})

    def events(self, one: Object) -> Objects:
        """Those about this very object, the latest first."""
        fields = f"involvedObject.name={name_of(one)},involvedObject.kind={one['kind']}"
        uid = dig(one, "metadata.uid")
        events = self.list("Event", namespace_of(one), fields) or []
        # A kubelet gives its Node's name as the uid.
        own = [event for event in events if dig(event, "involvedObject.uid") in (uid, None, name_of(one))]
        return sorted(own, key=last_seen)[::-1]

    def messages(self, one: Object, *reasons: str, container: str = "") -> Iterator[str]:
        for event in self.events(one):
            path = dig(event, "involvedObject.fieldPath", "")
            if event.get("reason") in reasons and (not (container and path) or f"{{{container}}}" in path):
                yield event.get("message", "")

    def children(self, parent: Object, kind: str) -> Objects:
        return self._having(("owner", dig(parent, "metadata.uid")), kind, namespace_of(parent)) or []

    def owners(self, one: Object) -> Objects:
        """The nearest first."""
        chain = [one]
        while (reference := controller_of(chain[-1])) and len(chain) <= MAX_OWNERS:
            if not (owner := self.named(reference["kind"], reference["name"], namespace_of(one))):
                break
            chain.append(owner)
        return chain[1:]

    def pods_of(self, one: Object) -> Objects:
        kind = one["kind"]
        if kind == "Pod":
            return [one]
        if kind == "Node":
            return self.list("Pod", fields=f"spec.nodeName={name_of(one)}") or []
        if kind == "CronJob":
            return [pod for job in self.children(one, "Job") for pod in self.pods_of(job)]
        if kind == "Namespace":
            return self.list("Pod", name_of(one)) or []
        namespace, selector = namespace_of(one), dig(one, "spec.selector")
        if kind == "Service":
            selector = {"matchLabels": selector} if selector else None
        labels = dig(selector, "matchLabels", {}).items()
        some = [self._having(("label", *label), "Pod", namespace) or [] for label in labels]
        pods = min(some or [self.list("Pod", namespace) or []], key=len)
        pods = [pod for pod in pods if selects(selector, labels_of(pod))]
        return pods if kind in ("Service", "PodDisruptionBudget") else [pod for pod in pods if _may_own(one, pod)]

    def scrubbed(self, text: str) -> str:
        """A cluster's own words, on one line. They are cut between words, so that no half of a credential is left."""
        text = " ".join(scrubbed(text, self._secrets).replace("```", "'''").split())
        end = max(0, *(text.rfind(gap, 0, QUOTE_CHARS) for gap in ' "'))  # a line of JSON may have no space
        return text if len(text) <= QUOTE_CHARS else f"{text[:end].rstrip()} …"

    def quoted(self, text: str) -> str:
        return f"\u201c{self.scrubbed(text).rstrip('.')}\u201d"

    def _having(self, key: Key, kind: str, namespace: str) -> Objects | None:
        """From an index, since a sweep looks something up for each object."""
        if (found := self.list(kind, namespace)) is None:
            return None
        if (kind, namespace) not in self._indexes:
            index = self._indexes[kind, namespace] = defaultdict(list)
            for one in found:
                labels = (("label", *label) for label in labels_of(one).items())
                for each in (("name", name_of(one)), ("owner", controller_of(one).get("uid", "")), *labels):
                    index[each].append(one)
        return self._indexes[kind, namespace].get(key, [])

    def _got(self, kind: str, name: str, namespace: str) -> Object | None:
        try:
            return self.cluster.get(kind, name, namespace)
        except AbsentError:
            return {}
        except UnseenError as error:
            self.unseen[str(error)] = None
            return None

    def _log(self, namespace: str, pod: str, container: str, previous: bool = False) -> Digest:
        try:
            if self.log.cache_info().currsize >= MAX_LOGS:
                raise UnseenError(f"I read no more than {MAX_LOGS} logs at a time; ask about one workload for its own.")
            return digest(self.cluster.log_lines(namespace, pod, container, previous=previous))
        except UnseenError as error:
            self.unseen[str(error)] = None
        except AbsentError:
            pass
        return Digest()


def _may_own(workload: Object, pod: Object) -> bool:
    """Two workloads' selectors may overlap. A ReplicaSet has the name of its own owner, and then a hash."""
    owner = controller_of(pod)
    is_between = owner.get("kind") == "ReplicaSet" != workload["kind"]
    return not owner or name_of(workload) == (owner["name"].rpartition("-")[0] if is_between else owner["name"])


def last_seen(event: Object) -> str:
    moments = ("series.lastObservedTime", "lastTimestamp", "eventTime", "metadata.creationTimestamp")
    return next((str(moment) for path in moments if (moment := dig(event, path))), "")
