"""Text as the finders read it: one spelling for each character, and a way back to the original offsets."""

import re
import unicodedata
from bisect import bisect_left
from functools import cache

_MAX_BACKSLASHES = 8  # JSON inside JSON, four deep
_BACKSLASH = rf"\\{{1,{_MAX_BACKSLASHES}}}+"
_LOW_HALF = rf"(?<=[dD][89abAB]..){_BACKSLASH}u(?P<low>[dD][c-fC-F][0-9a-fA-F]{{2}})"  # of a surrogate pair
_ESCAPE = re.compile(
    rf"{_BACKSLASH}(?:u(?P<code>[0-9a-fA-F]{{4}})(?:{_LOW_HALF})?|(?P<letter>[nrtbf/]))"
    r"|%(?P<percent>40|2[0Bb])|(?P<at>&#(?:0?64|x40);)"
    r"|[\u00ad\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"  # invisible; address books wrap numbers in them
)
_LAST_DIGIT = 0x1FBF9  # no later code point is a digit, a space or a dash


class Folded:
    __slots__ = ("_at", "_lost", "text")

    def __init__(self, original: str) -> None:
        self._at: list[float] = []  # where in `text` each escape stood; one that vanished, between two characters
        self._lost = [0]  # characters dropped up to and including each of them
        text = original
        if "\\" in text or "%" in text or "&#" in text or not text.isascii():
            text = _ESCAPE.sub(self._unescape, text)
            if not text.isascii():
                text = text.translate(_plain_forms())
        self.text = text

    def original(self, start: int, end: int) -> tuple[int, int]:
        """The span in the original, without the invisible characters on either side of it."""
        return start + self._lost[bisect_left(self._at, start)], end + self._lost[bisect_left(self._at, end - 0.5)]

    def _unescape(self, match: re.Match[str]) -> str:
        if digits := match["code"] or match["percent"]:
            # Half of a pair is replaced, since no value that held one could be stored.
            plain = bytes.fromhex(digits.zfill(4) + (match["low"] or "")).decode("utf-16-be", "replace")
            if _ESCAPE.match(plain):
                plain = ""
        elif letter := match["letter"]:
            plain = "/" if letter == "/" else "\n"
        else:
            plain = "@" if match["at"] else ""
        self._at.append(match.start() - self._lost[-1] - (0 if plain else 0.5))
        self._lost.append(self._lost[-1] + len(match[0]) - len(plain))
        return plain


@cache
def _plain_forms() -> dict[int, str]:
    """One character for one, which NFKC does not promise; it also leaves other scripts' digits alone."""
    table = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # full-width ASCII
    table |= {ord("\N{MINUS SIGN}"): "-", ord("\N{SMALL COMMERCIAL AT}"): "@"}
    for code in range(0x80, _LAST_DIGIT + 1):
        match unicodedata.category(chr(code)):
            case "Nd":
                table[code] = str(unicodedata.decimal(chr(code)))
            case "Zs":
                table[code] = " "
            case "Pd":
                table[code] = "-"
    return table
