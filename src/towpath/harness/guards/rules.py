"""Everything that is found without a model, in time linear in the text's length."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from towpath.harness.guards import cards, phones
from towpath.harness.guards.addresses import address_field, addresses, speaks_of_streets
from towpath.harness.guards.credentials import SECRET_WORDS, credentials, secret_field
from towpath.harness.guards.emails import emails
from towpath.harness.guards.fields import values_under
from towpath.harness.guards.identity import ibans, identity_numbers, speaks_of_identity
from towpath.harness.guards.ips import ip_addresses
from towpath.harness.guards.labels import label_before
from towpath.harness.guards.reading import Hit, Reading

Detector = Callable[[str, str], Iterator[Hit]]  # of a text, and the name of the JSON field that holds it

MAX_PASSES = 4
_UUID = r"(?<![0-9A-Za-z])[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}(?![0-9A-Za-z])"
_SEPARATOR = r"[ ()./_-]"
_OPENING = r"(?:\((?=\+?[0-9]{1,5}\))\+?|\+ ?\(?)?"  # any other bracket is the sentence's
_LABEL_ENDINGS = "SSN|TEL|ONE|FAX|ILE|ELL|MOB|ARD|PAN|ISA|.CC"
_RUN = re.compile(rf"{_UUID}|(?P<run>{_OPENING}[0-9](?:{_SEPARATOR}{{0,3}}+[0-9]){{{phones.MIN_DIGITS - 1},}}+)")
_STRING = re.compile(r'[^\0"\\]+')
# It begins with a character class because the engine skips quickly to those.
_SIGNS = re.compile(
    rf"""[@\\%:0-9] (?:
        (?<=[@\\%])                                          # an @ or an escape; or
      | (?<=:) (?://|[0-9A-Fa-f]*+:)                         # a URL or an IPv6 address; or
      | (?<=[0-9]) (?<![0-9].)                               # a first digit
        (?: (?<=[A-Za-z].) | (?<=[A-Z]{{2}}[ ].)             # beside letters,
          | [0-9]*+(?:[A-Z]|\.[0-9]++\.)                     # among dots, or that of a long number:
          | (?: (?<![A-Z]-.)                                 # something other than ORD-800000123,
              | (?<=(?:{_LABEL_ENDINGS})-.)                  # or TEL-4155552671,
              | (?=[0-9]*+{_SEPARATOR}{{1,3}}[0-9]) )        # or an id that runs into another number
            (?:{_SEPARATOR}{{0,3}}+[0-9]){{{phones.MIN_DIGITS - 1}}} )
    )""",
    re.VERBOSE,
)
_WORDS = re.compile(rf" [^ ]{{20}}|corner of|bearer|&#|{'|'.join(SECRET_WORDS)}")
_FREE_NUMBER = re.compile(r"[0-9](?<![0-9].)(?<![A-Z]{3}-.)")


def worth_reading(text: str, field: str) -> bool:
    """Most requests end here."""
    if not text.isascii() or _SIGNS.search(text) or _WORDS.search(lowered := f" {text.lower()}"):
        return True
    if field and (secret_field(field) or speaks_of_identity(field) or address_field(field)):
        return True
    return bool(_FREE_NUMBER.search(text)) and (speaks_of_identity(lowered) or speaks_of_streets(lowered))


def detectors(regions: Sequence[str], patterns: Mapping[str, str], *, streets: bool = True) -> list[Detector]:
    """Surest first: each reads what those before it have left."""
    own = [functools.partial(_own, kind, re.compile(pattern)) for kind, pattern in patterns.items()]
    numbers = functools.partial(_numbers, regions)
    cells = functools.partial(_cells, regions)
    return [credentials, emails, *own, ibans, identity_numbers, ip_addresses, cells, numbers, *([addresses] * streets)]


def apply(rules: Sequence[Detector], reading: Reading) -> None:
    # Taking a value out can uncover its neighbour. Reading again here is what makes a second tokenising change nothing.
    for _ in range(MAX_PASSES):
        if not sum(reading.take(rule(reading.rest, reading.field)) for rule in rules):
            break


def _own(kind: str, pattern: re.Pattern[str], text: str, _field: str) -> Iterator[Hit]:
    """A match never runs into a token, or past the end of a JSON string."""
    for string in _STRING.finditer(text):
        at = string.start()
        yield from ((kind, at + one.start(), at + one.end(), one[0]) for one in pattern.finditer(string[0]) if one[0])


def _cells(regions: Sequence[str], text: str, _field: str) -> Iterator[Hit]:
    for at, end, column in values_under(text, _labels_a_value):
        cell = text[at:end]
        hits = [*identity_numbers(cell, column), *_numbers(regions, cell, column)]
        # A table in a manual has words under `Token` or `Password`, and no secrets.
        if " " not in cell and ("pass" in column.lower() or not cell.isalpha()):
            hits += credentials(cell, column)
        yield from ((kind, at + start, at + stop, normal) for kind, start, stop, normal in hits)


def _labels_a_value(column: str) -> bool:
    return secret_field(column) or speaks_of_identity(column) or label_before("", 0, column) == "phone"


def _numbers(regions: Sequence[str], text: str, field: str) -> Iterator[Hit]:
    reader = phones.Phones(text, regions, field)
    floor = 0
    for match in _RUN.finditer(text):
        start, end = match.span()
        if not match["run"] or start < floor:
            continue
        may_hold_a_card = end - start >= cards.MIN_DIGITS
        spans = [("CARD", *span) for span in cards.cards(text, start, end, field)] if may_hold_a_card else []
        # The rest of a run that held a card is read on the next pass.
        for span in spans or [("PHONE", *span) for span in reader.within(start, end)]:
            floor = span[2]
            yield span
