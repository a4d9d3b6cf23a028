"""What the readers of all formats share: their results, their refusals and the bounds on text."""

import functools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

MAX_DOCUMENT_BYTES = 8_000_000  # a Markdown, text or HTML file; in characters, one row or the text of any file
MAX_BINARY_BYTES = 100_000_000  # a PDF or DOCX file, most of which is pictures
MAX_NESTING_LEVELS = 200  # the converters recurse, a few frames to a level

NOT_UTF8 = "it is not UTF-8 text; save it as UTF-8"
HAS_NUL = "it has NUL bytes, as UTF-16 and binary files do; save it as plain UTF-8"
NO_ROWS = "it has no rows; fill it in or remove it"
TOO_LARGE = f"it is over {MAX_DOCUMENT_BYTES // 1_000_000} MB; split it"
TOO_MUCH_TEXT = f"it has over {MAX_DOCUMENT_BYTES // 1_000_000} million characters of text; split it"
TOO_DEEP = f"it is nested over {MAX_NESTING_LEVELS} levels deep; simplify it"

SURROGATE = re.compile("[\ud800-\udfff]")

Row = dict[str, Any]


class FormatError(Exception):
    """Why a file or a row cannot be read, and the remedy. It quotes no content."""

    def __init__(self, cause: str, line: int = 0) -> None:
        super().__init__(cause)
        self.cause = cause
        self.line = line


@dataclass(frozen=True, slots=True)
class Content:
    text: str
    title: str = ""
    dates: Mapping[str, int] = field(default_factory=dict)


@functools.lru_cache(maxsize=1024)
def field_name(name: str) -> str:
    """`Effective From`, `effective-from` and `effectiveFrom` all name `effective_from`."""
    folded = re.sub(r"[\s_\ufeff-]+", "", name).lower()
    return re.sub(r"^effective(?=(from|until)$)", "effective_", folded)


def as_text(value: object) -> str | None:
    if isinstance(value, float):  # data frames write the integer 7 as 7.0, and a gap as NaN
        return repr(value).removesuffix(".0") if math.isfinite(value) else None
    return str(value) if isinstance(value, str | int) and not isinstance(value, bool) else None
