"""The objects that a question is about, found by matching its words with the names in the cluster."""

import contextlib
import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from towpath.kube.cluster import AbsentError, Object, UnseenError
from towpath.kube.kinds import WORKLOADS
from towpath.kube.objects import labels_of, name_of, namespace_of, some
from towpath.kube.questions import Mention, Reading
from towpath.kube.view import View
from towpath.kube.vocabulary import COMMON, is_inflected

WHICH = "I don't know which"
MAX_MENTIONS = 24
MAX_KIND_GUESSES = 2  # each asks for every API group

Matches = list[tuple[Mention, list[Object]]]

_SEARCHED: tuple[str, ...] = (*WORKLOADS, "Service", "Ingress", "HorizontalPodAutoscaler", "PodDisruptionBudget")
_SEARCHED += ("PersistentVolumeClaim", "Node", "Pod", "ReplicaSet")
_APP_LABELS = ("app", "app.kubernetes.io/name", "k8s-app")
_SERVICE_ADDRESS = re.compile(r"(?:[\w-]+\.)??(?P<name>[\w-]+)\.(?P<namespace>[a-z0-9][\w-]*)(?:\.svc(?:\.[\w.-]+)?)?")


class UnresolvedError(Exception):
    """The message is the answer: nothing has that name, several things do, or it could not be seen."""


@dataclass(frozen=True, slots=True)
class Subjects:
    objects: tuple[Object, ...]  # in the order of their mention
    namespace: str
    unmatched: tuple[str, ...]


def resolve(view: View, reading: Reading) -> Subjects:
    mentions = list(reading.mentions[:MAX_MENTIONS])
    namespace = _namespace(view, reading, mentions)
    matches = [(one, _matching(view, one, namespace, is_first=at == 0)) for at, one in enumerate(mentions)]
    matches = _with_served_kinds(view, matches, namespace)
    if not any(found for _, found in matches):
        shots = ((one, _matching(view, one, namespace)) for one in _worth_trying(reading.long_shots, mentions))
        matches += [(one, found) for one, found in shots if found][:1]
    objects: list[Object] = []
    for mention, found in matches:
        if not found and mention.is_meant and not objects and _is_the_subject(mention, matches):
            raise UnresolvedError(_not_found(view, mention, namespace))
        places = sorted({namespace_of(one) for one in found} - {""})
        if objects and namespace_of(objects[0]) in places:
            found = [one for one in found if namespace_of(one) == namespace_of(objects[0])]
        elif len(places) > 1:
            where = f"it is in the namespaces {', '.join(places[:MAX_MENTIONS])}"
            raise UnresolvedError(f"{WHICH} {mention.word} you mean: {where}. Which namespace is it?")
        objects += [one for one in found if one not in objects]
    if any(one["kind"] != "Node" for one in objects[:1]):
        objects = [one for one in objects if one["kind"] != "Node"]  # it only says where the first runs
    unmatched = (one.word for one, found in matches if not found and not is_inflected(one.word))
    return Subjects(tuple(objects), namespace, tuple(unmatched))


def _worth_trying(shots: Sequence[Mention], mentions: Sequence[Mention]) -> list[Mention]:
    """In "clients cannot reach the ingress service", the word beside a kind outweighs the one that opens."""
    meant = [one for one in mentions if one.is_meant]
    if any(one.kind or not one.word.isalpha() for one in meant):
        return []
    return [one for one in shots if not one.is_place and (one.kind or not meant)]


def _with_served_kinds(view: View, matches: Matches, namespace: str) -> Matches:
    """A word that names nothing may be the kind of its neighbour, and one that only this cluster knows."""
    unmatched = [one for one, found in matches if not found and not one.kind and not is_inflected(one.word)]
    if len(matches) < 2 or any(found for _, found in matches):
        return matches
    for word in [one for one in unmatched if one.word.isalpha()][:MAX_KIND_GUESSES]:
        at = [one for one, _ in matches].index(word)
        with contextlib.suppress(AbsentError, UnseenError):
            kind, beside = view.cluster.kind(word.word), matches[at + 1 if matches[at + 1 :] else at - 1][0]
            named = replace(beside, kind=kind, is_meant=True)
            return [(named, _matching(view, named, namespace))]
    return matches


def _at_address(view: View, word: str) -> list[Object]:
    """The Service that has this DNS name, with or without a pod's name before it and the cluster's zone after."""
    if not (address := _SERVICE_ADDRESS.fullmatch(word)):
        return []
    services = _listed(view, "Service", address["namespace"])
    return [one for one in services if name_of(one) == address["name"]]


def _is_the_subject(mention: Mention, matches: Matches) -> bool:
    """A plain word gives way to a later one that does name something."""
    return not mention.word.isalpha() or not any(found for _, found in matches)


def _namespace(view: View, reading: Reading, mentions: list[Mention]) -> str:
    """Takes it out of the mentions."""
    with view.in_passing():  # a reader of one namespace need not see them all
        listed = view.list("Namespace") if reading.namespace or mentions or reading.long_shots else []
    known = [name_of(one) for one in listed or ()]
    place = next((one.word for one in reading.long_shots if one.is_place and one.word in known), "")
    if reading.namespace and (listed is None or reading.namespace in known):
        return reading.namespace
    if reading.namespace:
        mentions.insert(0, Mention(reading.namespace, is_meant=True))  # as in "web namespace apps"
        if not (place and _matching(view, mentions[0], place)):
            raise UnresolvedError(_absent(f"Namespace {reading.namespace}", "the cluster", reading.namespace, known))
    if place:
        return place
    for one in sorted(mentions, key=lambda one: not one.is_place):
        others = [other for other in mentions if other is not one]
        if one.is_place and listed is None:
            is_namespace = not is_inflected(one.word)
        elif one.word not in known or one.is_place:
            is_namespace = one.word in known
        elif any(_matching(view, other, one.word) for other in others):
            is_namespace = True
        else:
            is_namespace = not _matching(view, one, "")
        if is_namespace:
            mentions.remove(one)
            return one.word
    places = [one for one in mentions if one.is_place and not is_inflected(one.word)]
    if places and not any(_matching(view, one, "") for one in mentions) and not view.unseen:
        raise UnresolvedError(_absent(f"Namespace {places[0].word}", "the cluster", places[0].word, known))
    return ""


def _matching(view: View, mention: Mention, namespace: str, *, is_first: bool = True) -> list[Object]:
    """People say "pod" or "service" of any workload, so a kind only chooses among those with the name."""
    kind = mention.kind.name if mention.kind else ""
    if kind and kind not in _SEARCHED and mention.is_meant:
        return [one for one in _listed(view, kind, namespace) if name_of(one) == mention.word]
    if kind in _SEARCHED and (exact := [one for one in _listed(view, kind, namespace) if name_of(one) == mention.word]):
        return exact
    found = [one for one in _everything(view, namespace) if name_of(one) == mention.word]
    found = found or _at_address(view, mention.word)
    if not found and mention.word not in COMMON:
        pods = _listed(view, "Pod", namespace)
        labelled = [pod for pod in pods if mention.word in map(labels_of(pod).get, _APP_LABELS)]
        tops = ((view.owners(pod) or [pod])[-1] for pod in labelled)
        found = list({(namespace_of(one), name_of(one)): one for one in tops}.values())
    if not found and namespace and not is_first and mention.is_meant:  # what the first calls may be elsewhere
        with view.in_passing():
            found = [one for one in view.list("Service") or () if name_of(one) == mention.word]
    return [one for one in found if one["kind"] in WORKLOADS] or found if kind in ("Pod", *WORKLOADS) else found


def _everything(view: View, namespace: str) -> Iterator[Object]:
    return (one for kind in _SEARCHED for one in _listed(view, kind, namespace))


def _listed(view: View, kind: str, namespace: str) -> list[Object]:
    """An account that may not read all namespaces may still read its own."""
    if not view.cluster.kind(kind).namespaced:
        return view.list(kind) or []
    found = view.list(kind, namespace)
    return (view.list(kind, view.cluster.namespace) if found is None and not namespace else found) or []


def _not_found(view: View, mention: Mention, namespace: str) -> str:
    kind = mention.kind.name if mention.kind else ""
    usual = [*WORKLOADS, "Service", *(() if namespace else ("Node",))]
    plurals = [mention.kind.plural] if mention.kind else [view.cluster.kind(one).plural for one in usual]
    hidden = [one for one in view.unseen if re.search(rf" (?:{'|'.join(plurals)})\b", one) or kind == "Secret"]
    hidden = hidden or [one for one in view.unseen if " pods " in one or " deployments " in one]
    if hidden:
        return f"I don't know yet about {mention.word}. {' '.join(hidden[:2])}"
    names = [name_of(one) for one in _everything(view, namespace) if one["kind"] != "ReplicaSet"]
    what = f"{kind} {mention.word}" if kind else f"A workload, pod, service or node named {mention.word}"
    text = _absent(what, f"namespace {namespace}" if namespace else "the cluster", mention.word, names)
    elsewhere = sorted({namespace_of(one) for one in _matching(view, mention, "")}) if namespace else []
    return f"{text} There is one in namespace {some(elsewhere)}." if elsewhere else text


def _absent(what: str, where: str, word: str, names: Sequence[str]) -> str:
    names = sorted(set(names), key=lambda name: (len(name), name))
    near = [name for name in names if name.startswith(f"{word}-")] or difflib.get_close_matches(word, names, 1, 0.85)
    return f"{what} was not found in {where}: it does not exist." + (f" The nearest name is {near[0]}." if near else "")
