"""Which tokens are a person's."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from towpath.harness.guards.finder import find
from towpath.harness.guards.reading import TOKEN
from towpath.harness.guards.vault_entries import LONGER, SAME, Entries, Entry, plain_form
from towpath.harness.guards.vault_names import PERSON, form_of, short_forms

_ALL = 2**31


@dataclass
class Erasure:
    named: dict[str, Entry] = field(default_factory=dict)  # in any spelling
    variants: dict[str, Entry] = field(default_factory=dict)  # short forms of those names
    shared: set[str] = field(default_factory=set)  # the variants that are short for another name too
    kept: dict[str, Entry] = field(default_factory=dict)  # longer names, which may be other people's
    unknown: list[int] = field(default_factory=list)  # the places, from 1, of what was asked for and not found

    @property
    def erased(self) -> dict[str, Entry]:
        return self.named | self.variants


async def erasure_of(entries: Entries, tenant: str, given: Sequence[str], regions: Sequence[str]) -> Erasure:
    """`given` are values or tokens. A short form goes even if others share it, since it may have been this person."""

    async def linked(sort: str, *forms: str) -> set[str]:
        return set().union(*(await entries.linked(tenant, ((sort, form) for form in forms), _ALL)).values())

    erasure = Erasure()
    for place, one in enumerate(given, 1):
        typed = await entries.read(tenant, TOKEN.findall(f"<{one.strip().strip('<>')}>"))
        forms = [entry.form for entry in typed.values()] or [form_of(one), plain_form(one)]
        spelled = [await entries.token_of(tenant, Entry(f.kind, f.value, f.normal)) for f in find(one, regions)]
        found = typed | await entries.read(tenant, sorted({*await linked(SAME, *forms), *filter(None, spelled)}))
        names = {entry.form for entry in found.values() if entry.kind == PERSON}
        # A full name that was only ever written short has no token of its own. An address has no short forms.
        if not found and all(char.isalpha() or char in " .-'\u2019" for char in one):
            names = {form_of(one)}
        shorts = await linked(SAME, *(short for name in names for short in short_forms(name)))
        variants = {token: e for token, e in (await entries.read(tenant, sorted(shorts))).items() if e.kind == PERSON}
        erasure.named |= found
        erasure.variants |= variants
        erasure.kept |= await entries.read(tenant, sorted(await linked(LONGER, *names)))
        if not (found or variants):
            erasure.unknown.append(place)
    erasure.variants = {token: entry for token, entry in erasure.variants.items() if token not in erasure.named}
    erased = erasure.erased
    erasure.kept = {token: entry for token, entry in erasure.kept.items() if token not in erased}
    erasure.shared = {token for token, e in erasure.variants.items() if await linked(LONGER, e.form) - erased.keys()}
    return erasure
