"""What the vault knows of a request's tokens, so that tokenising costs no answer."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from towpath.harness.guards.reading import TOKEN
from towpath.harness.guards.vault import Vault, with_values
from towpath.harness.guards.vault_entries import LONGER, SAME, Entry
from towpath.harness.guards.vault_names import PERSON, fits, other_number, resembles, short_forms, words_of
from towpath.harness.retrieval.query import analyse, key_terms
from towpath.schemas.envelope import Part

MAX_NAMESAKES = 24  # a form that more tokens share points at nobody
MAX_TRIED_WORDS = 48
MAX_MISSPELT_NAMES = 8  # of a question, each compared letter by letter with every name in the evidence
MAX_NOTES = 6  # under one passage
MAX_NOTED_NAMES = 3

_SHORT, _NEAR = "may be short for", "may be someone else, but is spelt nearly like"
_NOTE = re.compile(rf"\n\n\(({TOKEN.pattern}) (?:{_SHORT}|{_NEAR}) ((?:{TOKEN.pattern}(?: or )?)+)\.\)")
_DIGITS = re.compile(r"(?<![0-9a-f])[0-9a-f]{16}(?![0-9a-f])")


@dataclass(frozen=True)
class People:
    held: Mapping[str, Entry] = field(default_factory=dict)
    asked_about: Sequence[str] = ()  # the held tokens that are in the question itself, and not in a greeting
    variants: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by token, or by a word left untokenised

    @property
    def namesakes(self) -> list[str]:
        """The token of everyone whom the question may be about."""
        return sorted({*self.asked_about}.union(*self.variants.values()))

    def real(self, text: str) -> str:
        return with_values(text, self.held)

    def with_variants(self, text: str) -> str:
        keys = (*TOKEN.findall(text), *words_of(text)) if self.variants else ()
        return " ".join([*dict.fromkeys(token for key in keys for token in self.variants.get(key, ())), text])


async def people_in(vault: Vault, tenant: str, text: str, previous: str, tokens: Iterable[str], names: bool) -> People:
    """`tokens` are those that were issued for the text and the question before it. `names`: the vault may hold any."""
    held = await vault.entries.read(tenant, tokens)
    if not names:
        return People(held)
    asked = analyse(text, previous).asked
    about = [token for token in TOKEN.findall(asked) if token in held and held[token].kind == PERSON]
    links = {}
    for token in about:
        form = held[token].form
        links[token] = [(LONGER, form), *((SAME, short) for short in (form, other_number(form), *short_forms(form)))]
    # The name model misses some, most of all in lower case. A word then finds what it would find in the real text.
    for word in filter(key_terms, words_of(TOKEN.sub(" ", asked))[:MAX_TRIED_WORDS]):
        links[word] = [(SAME, word), (LONGER, word)]
    linked = await vault.entries.linked(tenant, (link for some in links.values() for link in some), MAX_NAMESAKES)
    found = {key: sorted({token for link in some for token in linked[link]} - {key}) for key, some in links.items()}
    return People(held, about, {key: tokens for key, tokens in found.items() if tokens})


async def as_evidence(
    vault: Vault, tenant: str, hits: Sequence[Part], people: People, request: str
) -> tuple[list[Part], tuple[str, ...]]:
    """The hits as a model may see them, and the tokens that the run gains by them."""
    # Otherwise whoever has seen a token could ask about it, and have it revealed in the answer.
    typed = set(_DIGITS.findall(request.lower())).difference(_DIGITS.findall(" ".join(people.held)))
    # A public document is cited by one id, whoever the question is about.
    not_names = {token: entry for token, entry in people.held.items() if entry.kind != PERSON}
    parts: list[Part] = []
    tokens: list[str] = []
    for hit in hits:
        # In a private passage too, where the name model may have left what it took from the request.
        (text,) = await vault.with_own_tokens(tenant, [hit.text], people.held)
        if hit.public:
            name, id = await vault.with_own_tokens(tenant, [hit.name, hit.id], not_names)
            hit, own = replace(hit, text=text.text, name=name.text, id=id.text), (*text.tokens, *id.tokens)
        else:
            hit, own = replace(hit, text=text.text), tuple(TOKEN.findall(f"{text.text} {hit.id}"))
            if not typed.isdisjoint(_DIGITS.findall(" ".join(own))):
                continue
        parts.append(hit)
        tokens += own
    named = await vault.entries.read(tenant, (token for token in tokens if token.startswith(f"<{PERSON}_")))
    forms = {token: entry.form for token, entry in named.items()}
    asked = {token: people.held[token].form for token in people.asked_about}
    near = {token: _spelt_like(form, forms) for token, form in islice(asked.items(), MAX_MISSPELT_NAMES)}
    return [replace(part, text=_noted(part.text, forms, asked, near)) for part in parts], tuple(dict.fromkeys(tokens))


def notes_in(passage: str) -> tuple[str, list[tuple[str, str]]]:
    """The passage without its notes, and each name with another that it may stand for."""
    pairs = [(short, long) for short, longer in _NOTE.findall(passage) for long in TOKEN.findall(longer)]
    return _NOTE.sub("", passage), pairs


def _spelt_like(form: str, forms: Mapping[str, str]) -> list[str]:
    """A name that the evidence has is no slip, so Mario is not offered for Maria where both are there."""
    if any(fits(form, other) for other in forms.values()):
        return [token for token, other in forms.items() if other == other_number(form)]
    return [token for token, other in forms.items() if not fits(other, form) and resembles(form, other)]


def _noted(passage: str, forms: Mapping[str, str], asked: Mapping[str, str], near: Mapping[str, Sequence[str]]) -> str:
    """Tokens hide that two names are alike, so a note says it, and leaves the judgement to the reader."""
    here = {token: forms[token] for token in TOKEN.findall(passage) if token in forms}
    names, notes = {**asked, **here}, []
    for name, others in near.items():
        if alike := [token for token in others if token in here]:
            notes.append(_note(name, _NEAR, alike))
    fitting = defaultdict(list)
    for token, form in names.items():
        for short in {form, *short_forms(form)}:
            fitting[short].append(token)
    for short, form in names.items():
        longer = [
            one for one in fitting[form] if (short in here or one in here) and (names[one] != form or short < one)
        ]
        if longer:
            notes.append(_note(short, _SHORT, longer))
    return passage + "".join(notes[:MAX_NOTES])


def _note(name: str, relation: str, others: Sequence[str]) -> str:
    return f"\n\n({name} {relation} {' or '.join(others[:MAX_NOTED_NAMES])}.)"
