"""What an answer may not invent: numbers, dates, links and personal-data tokens, however they are written."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

from towpath.harness.guards.reading import TOKEN

Figure = frozenset[str]  # its possible readings: 1,250 is a thousand and more in London, and under two in Paris

_UNITS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: n for n, word in enumerate(_UNITS.split(), 1)} | {w: n * 10 for n, w in enumerate(_TENS.split(), 2)}
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {form: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for form in (name, name[:3], name[:4])}
_IMPLIED = {"both": "2", "twice": "2", "pair": "2", "couple": "2", "dozen": "12", "century": "100", "hundred": "100"}

_IMPLYING = re.compile(rf"\b(?:{'|'.join(_IMPLIED)})\b")
_IN_A_LINK, _AFTER_A_LINK = "[!#-&*-;=?-Z_a-z~]", ".,;:!?/*_"
_VERBATIM = re.compile(rf"{TOKEN.pattern}|(?:https?://(?:www\.)?|www\.)({_IN_A_LINK}++)")
_BARE_LINK = re.compile(rf"(?<![\w.@/-])[a-z][a-z\d-]*+(?:\.[a-z\d-]++)++(?:/{_IN_A_LINK}*+)?")
_SPELLED = re.compile(
    rf"\b(?:({_TENS.replace(' ', '|')})(?:[ -]({'|'.join(_UNITS.split()[:9])}))?|({_UNITS.replace(' ', '|')}))\b"
)
_MONTH = "|".join(_MONTHS)
_THE_VERB_MAY = re.compile(r"\bmay(?=,? [a-z])")
# Only beside a number.
_DATED = re.compile(rf"\b({_MONTH})\b(?=\.? \d)|(?:(?<=\d )|(?<=\d(?:st|nd|rd|th) ))(?:of )?({_MONTH})\b")
_DAY = r"(\d\d?)(?:st|nd|rd|th)?\b(?![:.,]\d)"
_DAYS = rf"{_DAY}(?: ?(?:[-\u2013]|to|and|through) ?{_DAY})?"
_MONTH_FIRST = re.compile(rf"\b({_MONTH})\.? {_DAYS}")
_DAY_FIRST = re.compile(rf"\b{_DAYS} (?:of )?({_MONTH})\b")
_IN_DIGITS = re.compile(r"(?<!\d)(?:\d{4}[-/](\d\d)[-/](\d\d)|(\d\d?)[./](\d\d?)[./]\d\d)")
_ISO_DATE = re.compile(r"(?<![\w-])(\d{4})-(0[1-9]|1[0-2])-(\d\d)(?:T|\b)")
_AFTERNOON = re.compile(r"(?<![\d:])(1[3-9]|2[0-3])(:[0-5]\d)(?::\d\dZ?)?\b")
_CLOCK = re.compile(r"(?<![\d.,:])(\d\d?)(?::(\d\d)(?::\d\d)?(?: ?([ap])\.?m\b)?| ?([ap])\.?m\b)")
_NUMBER = re.compile(r"\d++(?:[.,]\d++)*+")
_WITH_AN_EXPONENT = re.compile(r"(?<![\w.])\d(?:\.\d++)?e[-+]\d\d?(?![\w-])")  # as JSON writes 0.00005
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\u00a0\u202f\u2009'\u2019](?=\d{3}(?!\d))")
_WITH_POINT = re.compile(r"(?:\d++|\d{1,3}(?:,\d\d(?=,))*+(?:,\d{3})++)(?:\.\d++)?")
_WITH_COMMA = re.compile(r"(?:\d++|[1-9]\d{0,2}(?:\.\d{3})++)(?:,\d++)?")
_ARRAY = re.compile(r"\[([-\d.,]++)\]")
_CENTS = re.compile(r"(?<![a-z])cents?\W{1,4}(\d++)|[a-z]Cents\W{1,4}(\d++)|(?<!\d)(\d++) cents")
_CURRENCIES = {
    sign: re.compile(rf"[{sign}]|(?<![a-z])(?:{names})s?(?![a-z])", re.IGNORECASE)
    for sign, names in {
        "$": "dollar|peso|usd|cad|aud|nzd|sgd|hkd|mxn|brl",
        "\u20ac": "euro?",
        "\u00a3": "pound|sterling|gbp",
    }.items()
}
# Not "5 pounds" of flour, sterling silver, or the key "$id".
_SURELY_A_CURRENCY = re.compile(
    r"[$\u20ac\u00a3](?![a-z])|\b(?:usd|eur|gbp)\b|\d ?(?:dollar|euro)|currency", re.IGNORECASE
)
_MONEY_OR_SHARE = re.compile(
    rf"(?:[$\u20ac\u00a3]|USD|EUR|GBP) ?({_NUMBER.pattern})|(?<![\d.,])({_NUMBER.pattern}) ?"
    r"(?:(%|per ?cent\b)|[$\u20ac\u00a3]|(?:dollar|euro|pound)s?\b|USD|EUR|GBP)"
)
_JSON_NUMBER = re.compile(r'": ?"?(\d++(?:\.\d++)?)"?\s*+[,}]')
_FOREIGN_DIGIT = re.compile(r"[^\D0-9]")


def split_figures(text: str) -> tuple[set[Figure], str]:
    """A claim's figures, and the rest of it in lower case."""
    return _split(text, lone_one=False)


def readings_in(source: str) -> set[str]:
    """Every figure that a source vouches for."""
    readings = set[str]().union(*_split(source, lone_one=True)[0])
    readings.update(_IMPLIED[word] for word in _IMPLYING.findall(source.casefold()))
    readings.update(_plain(item.lstrip("-")) for array in _ARRAY.findall(source) for item in array.split(","))
    readings.update(link.rstrip(_AFTER_A_LINK) for link in _BARE_LINK.findall(source))
    for cents in map("".join, _CENTS.findall(source)):
        readings.add(_plain(f"{cents[:-2]}.{cents[-2:]:0>2}"))
    return readings


def days_in(text: str) -> set[Figure]:
    """Each day of the year that it names, as month/day."""
    text = _in_lower_case(text)
    named = [*_MONTH_FIRST.findall(text), *(found[::-1] for found in _DAY_FIRST.findall(text))]
    found = {_figure(f"{_MONTHS[month]}/{int(day)}") for month, *days in named for day in days if day}
    for month, day, *either in _IN_DIGITS.findall(text):
        orders = [(month, day)] if month else [either, either[::-1]]
        found.add(_figure(*(f"{int(first)}/{int(second)}" for first, second in orders)))
    return found


def currencies_in(source: str) -> set[str]:
    """Each as its sign, however it is written."""
    return {sign for sign, written in _CURRENCIES.items() if written.search(source)}


def surely_names_a_currency(source: str) -> bool:
    return _SURELY_A_CURRENCY.search(source) is not None


def money_and_shares_in(text: str) -> tuple[set[str], set[str]]:
    """The numbers that have a currency, and those that are percentages. A field's bare number may be either."""
    money = set(map(_plain, _JSON_NUMBER.findall(text)))
    shares = set(money)
    for signed, number, percent in _MONEY_OR_SHARE.findall(text):
        (shares if percent else money).update(*_numbers(signed or number))
    return money, shares


def with_dates_in_words(text: str) -> str:
    """As a sentence would give them, which an entailment model cannot work out."""
    return _ISO_DATE.sub(lambda at: f"{_MONTH_NAMES.split()[int(at[2]) - 1].title()} {int(at[3])}, {at[1]} ", text)


def in_one_spelling(text: str) -> str:
    """An entailment model does not know that 14:00 is 2 pm, that a link may lack https://, or how a table reads."""
    if text.startswith("|"):
        text = ": ".join(cell.strip() for cell in text.split("|") if cell.strip())
    text = _VERBATIM.sub(lambda found: found[1] or found[0], text)
    return _AFTERNOON.sub(lambda at: f"{int(at[1]) - 12}{at[2].removesuffix(':00')} pm", text)


def _split(text: str, *, lone_one: bool) -> tuple[set[Figure], str]:
    found: set[Figure] = set()

    def take(*figures: Figure) -> str:
        found.update(figures)
        return " "

    def spelled(match: re.Match[str]) -> str:
        value = sum(_VALUES[word] for word in match.groups() if word)
        return take(_figure(value)) if value > 1 or lone_one else " "  # "one" is more often a pronoun

    text = _VERBATIM.sub(lambda match: take(_figure((match[1] or match[0]).rstrip(_AFTER_A_LINK))), text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _SPACED_THOUSANDS.sub("", text))
        text = _FOREIGN_DIGIT.sub(lambda digit: str(int(digit[0])), text)
    text = _in_lower_case(text)
    if _NUMBER.search(text):
        text = _WITH_AN_EXPONENT.sub(lambda match: f"{Decimal(match[0]):f}", text)
        text = _DATED.sub(lambda match: take(_figure(_MONTHS[match[1] or match[2]])), text)
        text = _CLOCK.sub(lambda match: take(*_time(match)), text)
        text = _NUMBER.sub(lambda match: take(*_numbers(match[0])), text)
    return found, _SPELLED.sub(spelled, text)


def _in_lower_case(text: str) -> str:
    """In which "may" is the month."""
    return _THE_VERB_MAY.sub("can", text).casefold()


def _figure(*readings: object) -> Figure:
    return frozenset(map(str, readings))


def _time(match: re.Match[str]) -> Iterator[Figure]:
    hour, minute, half = int(match[1]), int(match[2] or 0), match[3] or match[4]
    yield _figure(hour, hour % 12 + 12 * (half == "p")) if half else _figure(hour)
    if minute:
        yield _figure(minute)


def _numbers(written: str) -> list[Figure]:
    readings = []
    if _WITH_POINT.fullmatch(written):
        readings.append(_plain(written.replace(",", "")))
    if _WITH_COMMA.fullmatch(written):
        readings.append(_plain(written.replace(".", "").replace(",", ".")))
    # What is no one number, such as 5.3.2027, is several.
    return [_figure(*readings)] if readings else [_figure(_plain(piece)) for piece in re.split("[.,]", written)]


def _plain(number: str) -> str:
    return (number.rstrip("0").rstrip(".") if "." in number else number).lstrip("0") or "0"
