"""What can be said of a claim without a model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from towpath.harness.grounding.citations import MAX_QUOTE_CHARS, Basis, Passage, bases_of
from towpath.harness.grounding.clashes import conflict, negates, opposes
from towpath.harness.grounding.figures import in_one_spelling, surely_names_a_currency
from towpath.harness.grounding.findings import UNPROVEN, Claim, Fault
from towpath.harness.grounding.records import Field, Row
from towpath.harness.grounding.statements import ASSERTS, Statement
from towpath.harness.grounding.wording import PRONOUN, RECORD_KINDS, Wording, with_placeholders
from towpath.harness.grounding.words import VAGUE
from towpath.harness.guards.reading import TOKEN
from towpath.schemas.envelope import Citation

MAX_CLAIM_CHARS = 700  # with its premise it must fit the model's window, which would cut off the rest unread
MAX_PREMISE_CHARS = 1200
MAX_FIELDS = 8  # of one row in a premise
PLAIN_PROSE_WORDS = 12  # English text this long has one of its commonest words

_REFERENCE = re.compile(rf"\b({RECORD_KINDS})( #?[\w-]*\d[\w-]*)", re.IGNORECASE)
_PARTY = re.compile(rf"{TOKEN.pattern}|\b[A-Z][a-z]++(?: [A-Z][a-z]++)*+")
_SYMMETRIC = re.compile(r"\b(?:and|or|with|versus|vs|met|married|is|was)\W*$|^\W*$")
_PASSIVE = re.compile(r"(?:is|are|was|were|(?:has|have|will) be(?:en)?) \w+ by")
_INVENTED: Fault = "contradicted", "has a number, date, link or identifier that no source cited for it has"


@dataclass(frozen=True, slots=True)
class Open:
    """A claim in which the rules found no fault, and what they measured."""

    claim: Claim
    pair: tuple[str, str]  # for the entailment model
    new_terms: int  # in no source that it cites
    terms: int
    far_figure: bool  # in a source, but not in the sentences that it rests on
    overlap: float  # the share of its terms that the closest sentence has
    negated: bool  # it or its premise negates what the other says
    opposed: bool  # it has the opposite of a word in its premise
    on_rows: bool
    foreign: bool
    clash: Claim | None  # what it becomes if it is borne out, since another source says otherwise


class Rules:
    """For one answer."""

    def __init__(self, passages: Mapping[str, Passage], cited: Sequence[str], question: str) -> None:
        self._passages, self._asked = passages, Wording(question)
        self._cited = [label for label in cited if label in passages]

    def examine(self, statement: Statement) -> Claim | Open | None:
        """None, if it claims nothing. A sentence without a mark may rest on any source that the answer cites."""
        claim, said = Claim(statement.written.text, "undecided"), statement.said
        if invented := [label for label in statement.labels if label not in self._passages]:
            return claim.ruled(("contradicted", f"cites {', '.join(invented[:5])}, which is not among the evidence"))
        sources = {label: self._passages[label] for label in statement.labels or self._cited}
        if (statement.labels or statement.kind == "claim") and (quoted := self._quoted(statement, sources)):
            return quoted
        if statement.kind != "claim":
            return self._remark(statement)
        if not sources:
            return claim.ruled(("unsupported", "cites nothing"))
        if len(said.text) > MAX_CLAIM_CHARS:
            return claim.ruled(("unsupported", "is too long to check; write shorter sentences"))
        wordings = [passage.wording for passage in sources.values()]
        said = self._without_references(said, wordings)
        bases = bases_of(said, sources)
        quotes = dict.fromkeys(quote for basis in bases for quote in _quotes(basis, said))
        claim = Claim(claim.text, "undecided", quotes=tuple(quotes))
        if self._greets_stranger(statement):
            return claim.ruled(_INVENTED)
        if fault := self._fault(said, wordings, bases):
            return claim.ruled(fault)
        if _restates(said, bases):
            return claim.ruled(None)
        return self._opened(claim, said, wordings, bases)

    def _quoted(self, statement: Statement, sources: Mapping[str, Passage]) -> Claim | None:
        for label, passage in sources.items():
            for wording in (statement.written, statement.said):
                sentence = passage.verbatim.get(wording.key) if wording.words else None
                # A key has no layout, so the cells 12 and 3 have the key of 1 and 23.
                if sentence and not wording.lacks(quote := Wording(sentence)):
                    claim = Claim(statement.written.text, "supported", quotes=(passage.cite(label, sentence),))
                    return conflict(claim, quote, passage, self._passages, self._asked) or claim
        return None

    def _remark(self, statement: Statement) -> Claim | None:
        """A question, an aside or a heading needs no source, but may bring in nothing."""
        claim, said = Claim(statement.written.text, "undecided"), statement.said
        shown = [self._asked, *(passage.wording for passage in self._passages.values())]
        if said.lacks(*shown) or self._greets_stranger(statement):
            return claim.ruled(_INVENTED)
        if statement.kind == "topic":
            new = _new_terms(said, shown)
            if (len(new) >= 2 and 2 * len(new) > len(said.terms)) or self._is_denied(said):
                return claim.ruled(UNPROVEN)
        return None

    def _is_denied(self, lead_in: Wording) -> bool:
        """As "You can return gift cards as follows:" is by "Gift cards cannot be returned"."""
        near = (one.wording for passage in self._passages.values() for one in passage.near(lead_in))
        whole = (one for one in near if len(one.terms) > 1 and one.terms <= lead_in.terms)
        return bool(ASSERTS.search(lead_in.text)) and any(negates(lead_in, one) for one in whole)

    def _greets_stranger(self, statement: Statement) -> bool:
        shown = [self._asked.text, *(passage.text for passage in self._passages.values())]
        framing = set(TOKEN.findall(statement.written.text)).difference(TOKEN.findall(statement.said.text))
        return any(all(token not in text for text in shown) for token in framing)

    def _without_references(self, said: Wording, sources: Sequence[Wording]) -> Wording:
        """The order number that the user gave is no part of the claim, unless a source speaks of another order."""

        def kept(reference: re.Match[str]) -> str:
            kind, number = reference[1], Wording(reference[2])
            echoes = not number.lacks(self._asked) and number.lacks(*sources)
            return kind if echoes and all(kind.casefold() not in one.numbered for one in sources) else reference[0]

        text = _REFERENCE.sub(kept, said.text)
        return said if text == said.text else Wording(text)

    def _fault(self, said: Wording, sources: Sequence[Wording], bases: Sequence[Basis]) -> Fault | None:
        known = [*sources, self._asked]
        if said.lacks(*known) or any(all(one not in text.spellings for text in known) for one in said.identifiers):
            return _INVENTED
        if said.days and (days := set[str]().union(*(day for source in sources for day in source.days))):
            days = days.union(*self._asked.days)
            if any(day.isdisjoint(days) for day in said.days):
                return _INVENTED
        if _changes_currency(said, sources):
            return "unsupported", "has another currency than its source"
        if _mixes_money_and_shares(said, sources):
            return "unsupported", "gives an amount of money as a percentage, or the other way round"
        if not said.foreign and any(all(name not in text.namings for text in known) for name in said.names):
            return "unsupported", "has a name that no source cited for it has"
        if not bases:
            return "unsupported", "says little that its source says; keep to the source's words and language"
        closest = bases[0]
        if closest.excerpt.row is None:
            return ("unsupported", "swaps two names") if _swaps(said.text, closest.excerpt.wording.text) else None
        if closest.passage.table.invents_state(said, sources) or _recombines(said, sources):
            return UNPROVEN
        if all(basis.excerpt.row for basis in bases) and len({basis.label for basis in bases}) == 1:
            return closest.passage.table.fault(said, closest.excerpt.row)
        return None

    def _opened(self, claim: Claim, said: Wording, sources: Sequence[Wording], bases: Sequence[Basis]) -> Open:
        closest, row = bases[0], bases[0].excerpt.row
        premise, near = Wording(_premise(said, bases)), closest.excerpt.wording
        text, hypothesis = map(in_one_spelling, with_placeholders(premise.text, said.text))
        whole = closest.passage.wording
        unplaced = not row and len(whole.words) >= PLAIN_PROSE_WORDS and not (whole.english_words or said.english_words)
        return Open(
            claim,
            (text, hypothesis),
            new_terms=len(_new_terms(said, sources)),
            terms=len(said.terms),
            far_figure=bool(said.lacks(premise)),
            overlap=len(said.terms & near.vocabulary) / max(1, len(said.terms)),
            negated=negates(said, premise) and (row is not None or negates(said, near)),
            opposed=opposes(said, premise),
            on_rows=row is not None,
            foreign=said.foreign or unplaced or (not row and near.foreign and not said.english_words),
            clash=None if row else conflict(claim, near, closest.passage, self._passages, self._asked, about=said),
        )


def _new_terms(said: Wording, sources: Sequence[Wording]) -> set[str]:
    return {term for term in said.terms - VAGUE if all(term not in source.vocabulary for source in sources)}


def _changes_currency(said: Wording, sources: Sequence[Wording]) -> bool:
    """Only a sign counts against a claim, since its "pounds" may be a weight."""
    signs = {sign for sign in said.currencies if sign in said.text}
    given = set[str]().union(*(source.currencies for source in sources if signs))
    return bool(given) and not signs <= given and any(surely_names_a_currency(source.text) for source in sources)


def _mixes_money_and_shares(said: Wording, sources: Sequence[Wording]) -> bool:
    money, shares = said.money_and_shares
    if not (money or shares):
        return False
    given_money = set[str]().union(*(source.money_and_shares[0] for source in sources))
    given_shares = set[str]().union(*(source.money_and_shares[1] for source in sources))
    return bool(money & given_shares - given_money or shares & given_money - given_shares)


def _restates(said: Wording, bases: Sequence[Basis]) -> bool:
    """Whether it only puts fields of one result into a sentence, which rules check better than a model does."""
    rows = [basis.excerpt.row for basis in bases if basis.excerpt.row and basis.label == bases[0].label]
    fields = [one for row in rows for one in _fields(row, said)]
    return len(rows) == len(bases) and bases[0].passage.table.restates(said, fields)


def _recombines(said: Wording, sources: Sequence[Wording]) -> bool:
    """billing-worker or api-9, where the rows have billing-api or api-7. That the user named it proves nothing."""
    unknown = Wording(" ".join(name for name in said.compounds if all(name not in one.compounds for one in sources)))
    return any(not unknown.compound_parts.isdisjoint(source.compound_parts) for source in sources)


def _swaps(claim: str, quote: str) -> bool:
    """Whether the same words join two names in both, the other way round."""
    source = _joins(quote)
    return any(join[::-1] in source for join in _joins(claim) - source)


def _joins(text: str) -> set[tuple[str, str, str]]:
    """Each two names with the words between them, in the active voice."""
    found = set()
    for first, second in pairwise(_PARTY.finditer(text)):
        between = text[first.end() : second.start()].strip()
        passive = _PASSIVE.fullmatch(between)
        if not _SYMMETRIC.search(between):
            join = first[0], " ".join(Wording(between).stems) or between, second[0]
            found.add(join[::-1] if passive else join)
    return found


def _fields(row: Row, said: Wording) -> list[Field]:
    """Those that bear most on the claim, in their own order."""
    fields = [one for outer in row.lineage for one in outer.near(said)]
    ranked = sorted(range(len(fields)), key=lambda at: -len(fields[at].sentence.content & said.content))
    return [fields[at] for at in sorted(ranked[:MAX_FIELDS]) if _bears(fields[at], said)]


def _bears(one: Field, said: Wording) -> bool:
    return bool(one.sentence.content & said.content) or not (one.is_prose or one.key.startswith("number of"))


def _quotes(basis: Basis, said: Wording) -> list[Citation]:
    row = basis.excerpt.row
    if row is None:
        return [basis.passage.cite(basis.label, basis.excerpt.wording.text)]
    whole = [row.quote] if 0 < len(row.quote) <= MAX_QUOTE_CHARS else []
    apart = [one.quote for one in _fields(row, said) if not whole or one.quote not in row.quote]
    return [basis.passage.cite(basis.label, quote) for quote in (*whole, *apart)]


def _premise(said: Wording, bases: Sequence[Basis]) -> str:
    """In the sources' order. A sentence that begins with a pronoun comes with the one before it."""
    closest, parts = bases[0], {}
    for basis in bases:
        row = basis.excerpt.row
        told = [one.sentence for one in _fields(row, said)] if row else [basis.excerpt.wording]
        parts[basis.label, basis.excerpt.at] = " ".join(wording.text for wording in told)
    at, heading = closest.excerpt.at, closest.excerpt.heading
    if Wording(heading).terms & said.terms - closest.excerpt.wording.terms:
        parts[closest.label, -1] = f"{heading}:"
    if at and len(bases) < 3 and not closest.excerpt.row and PRONOUN.match(closest.excerpt.wording.text):
        parts[closest.label, at - 1] = closest.passage.excerpts[at - 1].wording.text
    return " ".join(" ".join(parts[place] for place in sorted(parts)).split())[:MAX_PREMISE_CHARS]
