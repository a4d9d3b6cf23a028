"""Payment card numbers: a printed layout, an issuer's range and the Luhn check."""

import re
from collections.abc import Iterator

from towpath.harness.guards.labels import label_before

MIN_DIGITS = 12
_MAX_DIGITS = 19
_MAX_PHONE_DIGITS = 15
_MAX_STRAY_GROUPS = 6  # after more, the run is a table of figures, where any four may pass the checks by chance
_ISSUED = re.compile(
    r"4\d{12}(?:\d{3}){0,2}"  # Visa
    r"|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"  # Mastercard
    r"|3[47]\d{13}"  # American Express
    r"|3(?:0[0-59]|[689]\d)\d{11}(?:\d\d)?"  # Diners Club
    r"|35\d{14,17}|(?:2131|1800)\d{11}"  # JCB
    r"|220[0-4]\d{12,15}"  # Mir
    r"|(?:5[06-8]|6\d|8[12])\d{14,17}|9792\d{12}"  # Discover, UnionPay, RuPay, Elo, Troy
    r"|(?:5018|5020|5038|5893|6304|6759|676[1-3])\d{8,15}"  # Maestro, which can be short
)
_GAP = r"(?: ?[-.] ?|  ?|[_/])"
# Sixteen digits are tried before nineteen, because three more are usually the CVC.
_LAYOUTS = [
    re.compile(_GAP.join(rf"\d{{{size}}}" for size in sizes.split()) + r"(?!\d)")
    for sizes in ("12,19", "4 4 4 4", "4 4 4 4 3", "4 6 4,5", "4 4 4 1,3", "4 3 3 3", "8 8", "6 10,13", "4 4 4")
]
_ANY_LAYOUT = re.compile(rf"\d(?:[ .-]?\d){{{MIN_DIGITS - 1},{_MAX_DIGITS - 1}}}(?!\d)")
_START = re.compile(rf"(?<!\d)(?=\d(?:{_GAP}?\d){{{MIN_DIGITS - 1}}})\d")
_NOT_DIGIT = re.compile(r"\D")
_PART_OF_A_NAME = re.compile(r"(?<=[A-Za-z_#])|(?<=[A-Za-z0-9]-)|(?<=\d\.)")  # or the tail of a fraction


def cards(text: str, start: int, end: int, field: str) -> Iterator[tuple[int, int, str]]:
    """Start, end and digits of each card in one run of digits and separators."""
    from stdnum import luhn

    label = label_before(text, start, field)
    floor, strays = start, 0
    for first in _START.finditer(text, start, end):
        at = first.start()
        labelled = label == "card" and at == start
        if at < floor or (not labelled and _PART_OF_A_NAME.match(text, at)):
            continue
        layouts = _LAYOUTS if strays <= _MAX_STRAY_GROUPS else _LAYOUTS[:1]
        strays += 1
        for layout in (*layouts, _ANY_LAYOUT) if labelled else layouts:
            if not (match := layout.match(text, at, end)):
                continue
            digits = _NOT_DIGIT.sub("", match[0])
            if match[0].count(".") == 1 or (text[at - 1 : at] == "+" and len(digits) <= _MAX_PHONE_DIGITS):
                break  # a fraction, or a phone number
            if digits == match[0] and not labelled and _is_an_id(text, match, label == "id" and at == start):
                break
            if (labelled or _ISSUED.fullmatch(digits)) and luhn.is_valid(digits):
                floor, strays = match.end(), 0
                yield at, floor, digits
                break


def _is_an_id(text: str, match: re.Match[str], labelled: bool) -> bool:
    after = text[match.end() : match.end() + 3].lower()
    begins_a_hash = after[:1].isalpha() and after.isascii() and after not in ("exp", "cvc", "cvv")
    return labelled or begins_a_hash
