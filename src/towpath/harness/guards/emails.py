"""E-mail addresses. Each search starts at an @ and looks a bounded way to either side."""

import re
import unicodedata
from collections.abc import Iterator

from towpath.harness.guards.reading import Hit

_MAX_LOCAL_CHARS = 128  # twice what SMTP allows
# Chinese, Japanese and Thai put no space around an address, so their letters count only when there are no others.
_ALPHABETS = (r"A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f\u1e00-\u1eff", r"\w")
_LOCALS = [re.compile(rf"[{letters}0-9_.%+'\u2019-]+") for letters in _ALPHABETS]
_DOMAINS = [
    re.compile(rf"(?:[{letters}0-9-]{{1,63}}+\.){{1,8}}(?:xn--[a-z0-9-]{{2,59}}|(?:(?![\d_])[{letters}]){{2,24}})")
    for letters in _ALPHABETS
]
_AT = re.compile(r"@(?<=[\w.+-]@)(?=[\w-]{1,63}+\.\w)(?!\dx\.(?:png|jpe?g|gif|webp|svg))")  # not logo@2x.png


def emails(text: str, _field: str) -> Iterator[Hit]:
    floor = 0
    for sign in _AT.finditer(text):
        at = sign.start()
        backwards = text[max(floor, at - _MAX_LOCAL_CHARS) : at][::-1]
        local = _LOCALS[0].match(backwards) or _LOCALS[1].match(backwards)
        domain = _DOMAINS[0].match(text, at + 1) or _DOMAINS[1].match(text, at + 1)
        if local and domain and (name := local[0].partition("...")[0].rstrip(".'\u2019-")):
            start, floor = at - len(name), domain.end()
            yield "EMAIL", start, floor, unicodedata.normalize("NFC", text[start:floor]).lower()
