"""Keys, tokens and passwords: known by their format, or by the name that they are given."""

import re
from collections.abc import Generator, Iterator

from towpath.harness.guards.reading import Hit

_FORMATS = re.compile(
    r"""(?<![\w-])(?:
        (?:AKIA|ASIA)[A-Z0-9]{16}                                           # AWS
      | gh[pousr]_[A-Za-z0-9]{30,}+ | github_pat_\w{30,}+ | glpat-[\w-]{20,}+
      | sk-(?:ant|proj|svcacct|or)-[\w-]{20,}+ | sk-[A-Za-z0-9]{20,}+       # Anthropic, OpenAI
      | [sr]k_(?:live|test)_[A-Za-z0-9]{10,}+ | whsec_[A-Za-z0-9+/=]{20,}+  # Stripe
      | x(?:ox[abeprs]|app)-[A-Za-z0-9-]{10,}+                              # Slack
      | AIza[\w-]{35} | ya29\.[\w-]{20,}+ | GOCSPX-[\w-]{20,}+              # Google
      | (?:hf|npm|gsk|shpat|dop_v1)_[A-Za-z0-9]{30,}+ | pypi-AgE[\w-]{30,}+ | hvs\.[\w-]{24,}+
      | SG\.[\w-]{16,}+\.[\w-]{16,}+                                        # SendGrid
      | eyJ[\w-]{8,}+(?:\.[\w-]*+){1,3}\.[\w-]++ | eyJ[\w-]{8,}+\.eyJ[\w-]++  # JWT, JWE
    )""",
    re.VERBOSE | re.ASCII,
)
# A block that was cut short has no last line, and then ends with its last full line of Base64.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[\w\s+/=:,.]++|-(?!----))*+-----END [A-Z ]{0,40}-----|(?:\s*+[A-Za-z0-9+/=]{16,}+)++)"
)
_IN_A_URL = re.compile(
    r"://[^\s:/\"\\\0]{0,128}+:(?!\d{1,5}[,;?#])([^\s/\"\\\0]{1,256})@(?=[\w\[\0])"
    r"|://hooks\.slack\.com/services/([\w/]{20,}+)"
)
_SCHEME = r"(?:bearer|basic|token)[ ]+"
_NAME = (
    r"(?:pass(?:word|wd|phrase|code)|(?-i:_PASS)|db_pass|[_;]pwd|secret|(?:api|access|secret|private|account|signing|encryption)"
    r"[ _-]?key|(?<!page)(?<!page_)(?<!next)(?<!next_)(?<!tion)(?<!tion_)(?<!ency_)token|authorization)"
)
_SECRET_FIELD = re.compile(rf"{_NAME}$", re.IGNORECASE)
_BARE = r"""[^\s"'\\\0{\[][^\s"\\\0]{0,4096}+"""
_NUMBER = r"-?\d[\d.]*+(?:[eE][+-]?\d++)?"
_ASSIGNED = re.compile(
    rf"""{_NAME}(?:
        (?:\\*+["'])?[ ]*+(?:=>|[:=]|,[ ]?\\*+"value\\*+":|\n[ ]*+value:)[ ]*+(?P<quote>\\{{0,7}}+["'])(?:{_SCHEME})?
            (?P<quoted>(?:(?!(?P=quote))(?:\\{{1,7}}+["']|\\\\|[^\0"]|(?<!\\)"(?![,:}}\]]))){{1,4096}}+)(?P=quote)
      | (?:[ ]*+(?P<sign>[:=])|\n[ ]*+value:|[ ]is:?(?=[ ]))[ ]*+(?P<scheme>{_SCHEME})?(?P<bare>{_BARE})
    )""",
    re.VERBOSE | re.IGNORECASE,
)
# Under a quoted key, in what need not be whole JSON: lines of it, a piece that was cut short, or Python's own spelling.
_KEY_OF_NO_STRING = re.compile(rf"""["'](?P<name>[^"'\\]{{1,200}}+)\\*+["']\s*+:\s*+(?:(?P<number>{_NUMBER})|\[)""")
_SECRETS = re.compile(r"(?:passwords|api[ _-]?keys)$", re.IGNORECASE)  # `tokens` and `secrets` often list no values
_NEXT_ITEM = re.compile(
    rf"""(?:[\s,:\0]|null|None|[Tt]rue|[Ff]alse)*+(?:
        (?P<bracket>[\[\]{{}}])
      | (?P<number>{_NUMBER})
      | (?P<quote>(?P<escape>\\{{0,7}}+)["'])                                 # JSON inside JSON escapes its quotes
            (?P<text>(?:(?!(?P=quote))(?:(?:(?P=escape)\\){{2}}|\\*+.))*+)(?P=quote)?
    )""",
    re.VERBOSE | re.DOTALL,
)
_BEARER = re.compile(r"[Bb]earer +((?=[\w.~+/-]{0,64}\d)[\w.~+/-]{16,}+=*+)")
_SCHEME_FIRST = re.compile(_SCHEME, re.IGNORECASE)
_NEXT_PARAMETER = re.compile(r"[&;][\w ]{1,40}=|[.,;)'?]+$")
_NO_SECRET = re.compile(
    r"null|none|nil|n/a|true|false|yes|no|y|n|required|optional|string|str|bearer|basic|\W+|x+|\[?redacted\]?"
    r"|\$\{.*|\$[A-Z_]+|\{\{.*|<.*>",
    re.IGNORECASE,
)
_NOT_A_WORD = re.compile(r"(?=.{5})(?:.*[\d_@#$%^*+=]|.+[a-z][A-Z])")
_LINE_END = re.compile(r" *+(?:[\n\r]|$|#)")
SECRET_WORDS = ("pass", "pwd", "secret", "key", "token", "authorization")


def secret_field(field: str) -> bool:
    return _SECRET_FIELD.search(field) is not None


def field_of_items(field: str) -> str:
    """What each item of a list is read as."""
    return field[:-1] if _SECRETS.search(field) else field


def credentials(text: str, field: str) -> Iterator[Hit]:
    for start, end in _places(text, field):
        if start < end and not _NO_SECRET.fullmatch(text, start, end):
            yield "SECRET", start, end, text[start:end]


def _places(text: str, field: str) -> Iterator[tuple[int, int]]:
    if field and secret_field(field):
        scheme = _SCHEME_FIRST.match(text)
        yield scheme.end() if scheme else 0, len(text)
    yield from (match.span() for match in _FORMATS.finditer(text))
    yield from (match.span() for match in _PRIVATE_KEY.finditer(text))
    yield from (match.span(match.lastindex or 0) for match in _IN_A_URL.finditer(text))
    yield from (match.span(1) for match in _BEARER.finditer(text))
    if any(map(text.lower().__contains__, SECRET_WORDS)):
        yield from _assigned(text)
        yield from _numbers_and_items(text)


def _numbers_and_items(text: str) -> Iterator[tuple[int, int]]:
    at = 0
    while key := _KEY_OF_NO_STRING.search(text, at):
        at = key.end()
        if key["number"]:
            yield from [key.span("number")] if secret_field(key["name"]) else ()
        elif secret_field(field_of_items(key["name"])):
            at = yield from _items(text, at)


def _items(text: str, at: int) -> Generator[tuple[int, int], None, int]:
    """Of a list of secrets that is open at `at`; gives where it ends. An object in it goes by its own keys."""
    holds_secrets, name = [True], ""  # each list or object that is open
    while holds_secrets and (item := _NEXT_ITEM.match(text, at)):
        if item["bracket"] in ("]", "}"):
            holds_secrets.pop()
        elif item["bracket"]:
            holds_secrets.append(item["bracket"] == "[" and (holds_secrets[-1] or secret_field(field_of_items(name))))
        elif holds_secrets[-1] or (item["number"] and secret_field(name)):
            yield item.span("number" if item["number"] else "text")
        at, name = item.end(), item["text"] or ""
    return at


def _assigned(text: str) -> Iterator[tuple[int, int]]:
    for match in _ASSIGNED.finditer(text):
        if match["quoted"]:
            yield match.span("quoted")
            continue
        start, end = match.span("bare")
        cut = _NEXT_PARAMETER.search(text, start, end)
        end = cut.start() if cut else end
        # After a colon or "is", a plain word is prose ("password: forgotten again") unless it ends a line of YAML.
        is_setting = match["sign"] == "=" or (" is" not in match[0] and (match["scheme"] or _LINE_END.match(text, end)))
        if is_setting or _NOT_A_WORD.match(text, start, end):
            yield start, end
