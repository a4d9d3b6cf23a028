"""A claim about rows: is each value said of the row and the field that have it?"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from towpath.harness.grounding.figures import in_one_spelling
from towpath.harness.grounding.findings import DENIED, Fault
from towpath.harness.grounding.records import Field, Row
from towpath.harness.grounding.wording import Wording

MAX_ROWS = 200  # tried for one clause

_CLAUSE_BREAK = re.compile(r", (?!\d)|; |\b(?:and|but|while|whereas)\b")
_IDENTIFIER = re.compile(r"\b[A-Za-z]++[\d-][\w-]*+")
_NAMES_ITS_ROW = re.compile(r"\b(?:name|id|title|sku)$")
_EVERY = re.compile(r"\b(?:all|every|each)\b", re.IGNORECASE)
# Words that change a claim, and are no terms.
_QUALIFIES = re.compile(
    r"""\b(?: will\ ship | over | under | more | from | out | off | up | because | due\ to | yet | both | until
          | used\ to | (?:will|would|should)\ be\ (?!delivered)(?:\w+ed|paid|sent) )\b""",
    re.IGNORECASE | re.VERBOSE,
)
# Units and codes that are too short to be terms, such as kg, pm and UK.
_ABBREVIATION = re.compile(r"(?<![a-z])(?!(?:a[nst]?|b[ey]|i[dnst]?|o[fn]|s|to|we|st|[nr]d|th)\b)[a-z]{1,2}(?![a-z])")
_MINUS = re.compile(r"(?<!\w)[-\u2212][^\w\s]?\d")
_DONE_ON = re.compile(r"\b(?!expected|estimated|scheduled)(?<!be )\w+ed on\b")
_TO_BE_DELIVERED = re.compile(r"\bbe delivered\b|(?<=\bestimated )delivery\b|(?<=\bexpected )delivery\b")
_STATES = Wording(
    "shipped delivered cancelled refunded returned delayed lost pending approved rejected failed succeeded completed "
    "running stopped healthy paid expired active closed resolved"
).terms
_AHEAD = Wording("expected estimated scheduled").terms
_THE_RECORD = Wording("order parcel package item record").terms
_ANY_RECORD = _THE_RECORD | Wording("status state current date time total number").terms
# Terms that a sentence may use for a key or a value, by that key's or value's own.
_GLOSSES = {
    term: Wording(gloss).terms
    for words, gloss in {
        "arrival delivery": "arrive arrival expected estimated scheduled",
        "price total amount cost": "cost price amount come",
        "carrier": "shipped sent",
        "shipped transit": "dispatched sent",
        "stock": "left",
    }.items()
    for term in Wording(words).terms
}
_ELSEWHERE: Fault = "unsupported", "gives a value that its source has for another row or field"


class Table:
    def __init__(self, rows: Sequence[Row], tool: str) -> None:
        self._rows = rows
        self._about = _ANY_RECORD | Wording(tool.replace("_", " ")).vocabulary
        self._having: dict[str, set[Row]] = defaultdict(set)  # a row has the values of the rows inside it too
        self._own: dict[str, set[Row]] = defaultdict(set)
        self._named: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            for at, one in enumerate(row.fields):
                for value in () if one.is_prose else _values_of(one):
                    self._own[value].add(row)
                    self._having[value].update(row.lineage)
                    if _NAMES_ITS_ROW.search(one.key) or (not at and not one.value[:1].isdigit()):
                        self._named[value].append(row)

    def fault(self, claim: Wording, closest: Row) -> Fault | None:
        subjects: list[Row] = []
        listing = False  # "a and b are down": the clause before was only a name
        for clause in map(Wording, _CLAUSE_BREAK.split(claim.text)):
            values = [found for value in _values_in(clause) if (found := value & self._own.keys())]
            names = [value for value in values if len(self._named.get(min(value), ())) == 1]
            named = [self._named[min(name)][0] for name in names]
            if named:
                subjects = [*subjects, *named] if listing else named
            said = [value for value in values if value not in names]
            listing = bool(named) and not said and not clause.negates
            if fault := self._clause_fault(clause, said, subjects, closest):
                return fault
        return None

    def restates(self, claim: Wording, fields: Sequence[Field]) -> bool:
        """Whether it gives a value, and has no word that these fields do not account for."""
        plain = [one for one in fields if not one.is_prose]
        told = Wording(" ".join(one.sentence.text for one in plain))
        if (
            claim.negates
            or claim.foreign
            or claim.lacks(told)
            or told.negated & claim.terms
            or _QUALIFIES.search(claim.text)
            or not claim.identifiers <= told.spellings
            or ("one" in claim.words and "1" not in told.readings)
            or _changes_unit(claim, told)
        ):
            return False
        clauses = (Wording(part) for clause in _CLAUSE_BREAK.split(claim.text) for part in clause.split(" with "))
        return bool(_given(claim, plain)) and all(self._accounts_for(clause, plain) for clause in clauses)

    def _accounts_for(self, clause: Wording, fields: Sequence[Field]) -> bool:
        """A key counts only beside its own value, or "the payment is pending" would restate a pending delivery."""
        given = _given(clause, fields)
        if bool(_MINUS.search(clause.text)) != any(_MINUS.search(one.value) for one in given):
            return False
        known, others = set(_THE_RECORD), set[str]()
        for one in fields:
            needs_no_value = one.value == "true" or one.key.startswith("number of") or one.sentence.identifiers
            (known if needs_no_value or one in given else others).update(_glossed(one.sentence.vocabulary))
        return _terms_of(clause) <= known | (self._about - others)

    def invents_state(self, claim: Wording, sources: Sequence[Wording]) -> bool:
        """An entailment model takes shipped for delivered."""
        known = (_glossed(source.vocabulary & _GLOSSES.keys()) for source in sources)
        states = (_terms_of(claim) & _STATES).difference(*known)
        return any(all(state not in source.vocabulary for source in sources) for state in states)

    def _clause_fault(self, clause: Wording, said: list[set[str]], subjects: list[Row], closest: Row) -> Fault | None:
        def fits(row: Row) -> bool:
            return all(any(self._holds(row, reading) for reading in value) for value in said)

        if not clause.negates:
            if subjects and not all(map(fits, subjects)):
                return _ELSEWHERE
            if said and not subjects:
                rows = min((self._own[min(value)] for value in said), key=len)
                if not fits(closest) and not any(map(fits, islice(rows, MAX_ROWS))):
                    return _ELSEWHERE
                if _EVERY.search(clause.text):
                    beside = [row for row in self._rows[: MAX_ROWS + 1] if row.quote]
                    if len(self._rows) > MAX_ROWS or not all(map(fits, beside)):
                        return "unsupported", "says of every row what its source does not"
        for row in subjects or [closest]:
            if fault := _field_fault(clause, [one for outer in row.lineage for one in outer.near(clause)]):
                return fault
        return None

    def _holds(self, row: Row, value: str) -> bool:
        return row in self._having[value] or any(outer in self._own[value] for outer in row.lineage)


def _field_fault(clause: Wording, fields: Sequence[Field]) -> Fault | None:
    plain = [one for one in fields if not one.is_prose]
    for one in plain:
        if one.value == "false" and one.sentence.terms and one.sentence.terms <= clause.terms and not clause.negates:
            return DENIED
    dated = [one for one in plain if one.sentence.days & clause.days]
    if dated and _DONE_ON.search(clause.text) and all(one.sentence.terms & _AHEAD for one in dated):
        return _ELSEWHERE
    said = _terms_of(clause) - _ANY_RECORD
    named = [one for one in plain if one.sentence.days and _glossed(one.sentence.terms) & said]
    if dated and named and not _given(clause, named):
        return _ELSEWHERE
    figures = Wording(_IDENTIFIER.sub(" ", clause.text)).figures
    numbers = [one for one in plain if one.value[:1].isdigit() and not one.key.startswith("number of")]
    meant = [one for one in numbers if _glossed(one.sentence.terms) & clause.terms - _ANY_RECORD]
    meant += [
        one for one in plain if one.key.startswith("number of") and clause.terms and clause.terms <= one.sentence.terms
    ]
    others = [one for one in plain if one not in meant and one.sentence.terms & clause.terms and one.sentence.figures]
    if figures and meant and not any(figure & one.sentence.readings for figure in figures for one in meant + others):
        return _ELSEWHERE
    return None


def _given(clause: Wording, fields: Sequence[Field]) -> list[Field]:
    """Those whose value it has. Two dates may share a month or a year, so a date goes by its day."""
    values, days = set[str]().union(*_values_in(clause)), set[str]().union(*clause.days)
    return [
        one
        for one in fields
        if (any(days & day for day in one.sentence.days) if one.sentence.days else values & _values_of(one))
    ]


def _changes_unit(claim: Wording, told: Wording) -> bool:
    """A unit may be added where the fields give none, and a time without pm is in the morning."""
    ours, theirs = (set(_ABBREVIATION.findall(in_one_spelling(one.text).casefold())) for one in (claim, told))
    added = ours - theirs - (set() if "pm" in theirs else {"am"})
    return "pm" in added or bool(added and theirs - ours)


def _values_of(one: Field) -> set[str]:
    if one.value in ("true", "false", "null"):
        return set()
    value = Wording(one.value.replace("_", " ") if one.value.islower() or one.value.isupper() else one.value)
    if value.days or one.key.endswith("cents"):
        return one.sentence.readings
    return set[str]().union(*_values_in(value))


def _values_in(text: Wording) -> list[set[str]]:
    """Each with its readings. The digits of api-7 are no number."""
    rest = Wording(_IDENTIFIER.sub(" ", text.text))
    return [*({word} for word in sorted(text.compounds | rest.terms)), *map(set, rest.figures)]


def _terms_of(claim: Wording) -> set[str]:
    return Wording(_TO_BE_DELIVERED.sub("arrive", claim.text.replace("arrived", "delivered"))).terms


def _glossed(terms: set[str]) -> set[str]:
    return terms.union(*(_GLOSSES.get(term, ()) for term in terms))
