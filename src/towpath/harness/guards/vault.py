"""Swaps personal data for tokens, and back."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from towpath.harness.guards.credentials import field_of_items, secret_field
from towpath.harness.guards.finder import Finder
from towpath.harness.guards.known_values import Value, with_known
from towpath.harness.guards.labels import label_before
from towpath.harness.guards.names import normal
from towpath.harness.guards.reading import TOKEN, Found
from towpath.harness.guards.vault_entries import Entries, Entry
from towpath.harness.guards.vault_mentions import Known, Mentions
from towpath.harness.guards.vault_names import PERSON, fits, form_of

MAX_TRIED_CHARS = 8000  # of a request, in which names are looked up
MAX_TRIED_NAMES = 48
MAX_WHOLE_NUMBER = 10**20  # of one that is written with a point or an exponent; no card is longer

_SPACED = str.maketrans("-_./", "  ,,")
_INITIAL = re.compile(r"\b[a-z]")

T = TypeVar("T")
Identity = tuple[str, str]  # kind and normal form


class Tokenised(NamedTuple):
    text: str
    tokens: tuple[str, ...] = ()  # issued for real values in this text; never ones that were typed into it


class Vault:
    def __init__(self, entries: Entries, finder: Finder) -> None:
        self.entries = entries
        self._finder = finder

    def labelled(self, fields: Sequence[tuple[str, str]]) -> list[Found]:
        """The values to give as `known`, for a text that has them without their fields' names."""
        return self._finder.labelled(fields)

    async def tokenise(
        self, tenant: str, text: str, public: Sequence[str] = (), known: Sequence[Value] = ()
    ) -> Tokenised:
        """A value that one of the `public` texts holds, as whole words, stays as it is. A `known` one never does."""
        found = await self._finder.find(text, public)
        if found and public:
            shown = _standing_in(public, set(map(_known, found)))
            found = [one for one in found if _known(one) not in shown]
        return await self._tokenised(tenant, text, with_known(text, found, known))

    async def tokenise_request(self, tenant: str, text: str, known: Sequence[Value] = ()) -> Tokenised:
        """A name that a private document holds is found too, or no model could tell which of its tokens is meant.

        Names from other requests do not count: one user could otherwise turn any word into a token for all.
        """
        found = with_known(text, await self._finder.find(text), known)
        possible = self._finder.possible_names(text, found) if len(text) <= MAX_TRIED_CHARS else []
        forms = list(dict.fromkeys(form_of(one.value) for one in possible))[:MAX_TRIED_NAMES]
        documented, done = await self.entries.documented(tenant, forms), 0
        for one in possible:
            if one.start >= done and form_of(one.value) in documented:
                found, done = [*found, one], one.end
        return await self._tokenised(tenant, text, sorted(found))

    async def tokenise_document(self, tenant: str, id: str, title: str, text: str) -> tuple[str, str, str]:
        """The title is read with the text, which may show it to be a name. The id is read alone: versions share it.

        Whoever retrieves a passage may reveal its tokens, so those that were typed into it are spoiled first.
        """
        id, title, text = (TOKEN.sub(lambda token: f"[{token[0][1:-1]}]", one) for one in (id, title, text))
        heading = f"{title}\n\n" if title else ""
        as_words = _INITIAL.sub(lambda letter: letter[0].upper(), id.translate(_SPACED))  # staff/marie-curie.md
        in_id, in_words, found = await self._finder.find_all([("", id), ("", as_words), ("", heading + text)])
        for start, end, kind, *_ in in_words:
            if kind == PERSON and " " in as_words[start:end] and all(o.end <= start or end <= o.start for o in in_id):
                in_id = sorted([*in_id, Found(start, end, kind, id[start:end], "")])
        # Each spelling has its own token here, so that a revealed citation gives the id exactly.
        in_id = [one._replace(normal=one.value) if one.kind == PERSON else one for one in in_id]
        tokens, cut = await self._issue(tenant, [*found, *in_id]), len(heading)
        await self.entries.mark_documented(tenant, [token for (kind, _), token in tokens.items() if kind == PERSON])
        in_title = (one for one in found if one.start < len(title))
        in_text = (one._replace(start=max(0, one.start - cut), end=one.end - cut) for one in found if one.end > cut)
        return _replace(id, in_id, tokens), _replace(title, in_title, tokens), _replace(text, in_text, tokens)

    async def tokenise_json(self, tenant: str, value: T, known: Sequence[Value] = ()) -> tuple[T, tuple[str, ...]]:
        """Keys are read too. A whole number changes, to a token, only if it is a card or its key says phone."""
        if not value:
            return value, ()
        leaves: dict[tuple[str, str | int], list[Found]] = {}
        _map_leaves(value, "", lambda field, leaf: leaves.setdefault((field, leaf), []) or leaf)
        found_in = await self._finder.find_all([(field, str(leaf)) for field, leaf in leaves])
        for (field, leaf), found in zip(leaves, found_in, strict=True):
            is_number = found and isinstance(leaf, int) and found[0].kind == "PHONE"
            found = [] if is_number and label_before("", 0, field) != "phone" else found
            leaves[field, leaf] += with_known(str(leaf), found, known)
        if not any(leaves.values()):
            return value, ()
        tokens = await self._issue(tenant, (one for found in leaves.values() for one in found))

        def swap(field: str, leaf: str | int) -> str | int:
            found = leaves[field, leaf]
            return _replace(str(leaf), found, tokens) if found else leaf

        return _map_leaves(value, "", swap), tuple(tokens.values())

    async def reveal(self, tenant: str, text: str, allowed: Container[str] | None) -> str:
        """Resolves the tokens in `allowed`, or with None any of the tenant's. Others stay as they are."""
        wanted = (token for token in TOKEN.findall(text) if allowed is None or token in allowed)
        return with_values(text, await self.entries.read(tenant, wanted))

    async def with_tokens(self, tenant: str, texts: Sequence[str], tokens: Iterable[str]) -> list[str]:
        """The texts with these tokens in place of their values and variants, for comparing with a text that has them.

        A variant stays as it is where it could be someone else's.
        """
        wanted = await self.entries.read(tenant, tokens)
        if not wanted:
            return list(texts)
        token_of = {_known(entry): token for token, entry in wanted.items()}
        names = {token: entry.form for token, entry in wanted.items() if entry.kind == PERSON}
        met = (token for text in texts for token in TOKEN.findall(text) if names and token not in wanted)
        others = await self.entries.read(tenant, (token for token in met if token.startswith(f"<{PERSON}_")))
        mentions = Mentions(token_of)

        def swapped(text: str) -> str:
            sure = (one for one in mentions.within(text) if not one.short or (one.alone and len(one.of) == 1))
            text = _spliced(text, ((one.start, one.end, token_of[one.of[0]]) for one in sure))
            here = {token: others[token].form for token in TOKEN.findall(text) if token in others}
            twins = {token: _twin(form, names, here.values()) or token for token, form in here.items()}
            return TOKEN.sub(lambda token: twins.get(token[0], token[0]), text)

        return [swapped(text) for text in texts]

    async def with_own_tokens(self, tenant: str, texts: Sequence[str], held: Mapping[str, Entry]) -> list[Tokenised]:
        """The texts with tokens in place of a run's values. A short form of a name gets a token of its own."""
        token_of = {_known(entry): token for token, entry in held.items()}
        mentions, marked = Mentions(token_of), []
        for text in texts:
            found = [one for one in mentions.within(text) if one.alone or not one.short]
            shorts = {one.start: " ".join(text[one.start : one.end].split()) for one in found if one.short}
            issued = await self.entries.issue(tenant, [Entry(PERSON, name, normal(name)) for name in shorts.values()])
            own = dict(zip(shorts, issued, strict=True))
            spans = [(one.start, one.end, own.get(one.start) or token_of[one.of[0]]) for one in found]
            marked.append(Tokenised(_spliced(text, spans), tuple(dict.fromkeys(token for *_, token in spans))))
        return marked

    async def _tokenised(self, tenant: str, text: str, found: Sequence[Found]) -> Tokenised:
        if not found:
            return Tokenised(text)
        tokens = await self._issue(tenant, found)
        return Tokenised(_replace(text, found, tokens), tuple(tokens.values()))

    async def _issue(self, tenant: str, found: Iterable[Found]) -> dict[Identity, str]:
        distinct: dict[Identity, Entry] = {}
        for one in found:
            distinct.setdefault((one.kind, one.normal), Entry(one.kind, one.value, one.normal))
        return dict(zip(distinct, await self.entries.issue(tenant, list(distinct.values())), strict=True))


def with_values(text: str, entries: Mapping[str, Entry]) -> str:
    return TOKEN.sub(lambda token: entries[token[0]].value if token[0] in entries else token[0], text)


def _known(one: Found | Entry) -> Known:
    return Known(one.kind, one.value)


def _standing_in(texts: Sequence[str], known: set[Known]) -> set[Known]:
    mentions, openings = Mentions(known), {one.value[:3].casefold() if one.kind == PERSON else "" for one in known}
    texts = [text for text in texts if any(map(text.casefold().__contains__, openings))]
    return {value for text in texts for one in mentions.every(text) if not one.short for value in one.of}


def _twin(form: str, wanted: Mapping[str, str], beside: Iterable[str]) -> str:
    """The one wanted token that this name may stand for, unless the text has a second person whom that could mean."""
    linked = [token for token, other in wanted.items() if fits(form, other) or fits(other, form)]
    if len(linked) != 1:
        return ""
    short, long = (form, wanted[linked[0]]) if fits(form, wanted[linked[0]]) else (wanted[linked[0]], form)
    rivals = (other for other in beside if fits(short, other) and not (fits(other, long) or fits(long, other)))
    return "" if any(rivals) else linked[0]


def _replace(text: str, found: Iterable[Found], tokens: Mapping[Identity, str]) -> str:
    return _spliced(text, ((one.start, one.end, tokens[one.kind, one.normal]) for one in found))


def _spliced(text: str, spans: Iterable[tuple[int, int, str]]) -> str:
    pieces, done = [], 0
    for start, end, token in spans:
        pieces += [text[done:start], token]
        done = end
    return "".join(pieces) + text[done:]


def _map_leaves(value: Any, field: str, change: Callable[[str, str | int], object]) -> Any:
    """A copy with `change` applied to each key, string and whole number, given the name of the field it is in."""
    if isinstance(value, dict):
        copy: dict[Any, Any] = {}
        for key, item in value.items():
            name = wanted = _map_leaves(key, "", change)
            repeat = 1
            while name in copy:  # two spellings of one value, which now share a token
                repeat += 1
                name = f"{wanted} ({repeat})"
            copy[name] = _map_leaves(item, str(key), change)
        return copy
    if isinstance(value, list | tuple):
        return type(value)(_map_leaves(item, field_of_items(field), change) for item in value)
    if isinstance(value, float | Decimal):  # a spreadsheet's export writes a card as 4111111111111111.0
        is_whole = abs(float(value)) < MAX_WHOLE_NUMBER and value == int(value)
        if is_whole or secret_field(field):
            leaf = int(value) if is_whole else str(value)
            return value if (changed := change(field, leaf)) == leaf else changed
    return change(field, value) if isinstance(value, str | int) and not isinstance(value, bool) else value
