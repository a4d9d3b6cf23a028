"""Citation marks: the one form that results carry, and the others that models write."""

import re
from collections.abc import Iterable, Mapping

MARK = re.compile(r" ?\[([ET]\d{1,4}(?:, [ET]\d{1,4}){0,40})\]")

_LABEL = re.compile(r"[ET]\d{1,4}", re.IGNORECASE)
_ANY_FORM = re.compile(
    r"""(?P<opening>\[\[?|[(\u3010\uff08\uff3b]) [ ^*]{0,3}
        (?:(?:sources?|evidence|see):?[ ])?
        (?P<labels>[ET]\d{1,4} (?:(?:[ ]?[,;&\u3001\uff0c][ ]?|,?[ ]and[ ]|[ ]) [ET]\d{1,4}){0,40})
        (?:\u2020[\w -]{0,24})? [ *]{0,3}
        (?:\]\]?|[)\u3011\uff09\uff3d])""",
    re.IGNORECASE | re.VERBOSE,
)


def labels_in(text: str) -> list[str]:
    return list(dict.fromkeys(label for mark in MARK.findall(text) for label in mark.split(", ")))


def with_plain_marks(answer: str, sources: Mapping[str, str]) -> str:
    """Every mark as [E1] or [E1, T2]. `sources` are the texts that the model was shown, by label."""
    quoted: set[str] | None = None

    def plain(match: re.Match[str]) -> str:
        nonlocal quoted
        labels = [label.upper() for label in _LABEL.findall(match["labels"])]
        if match["opening"] in "(\uff08":  # prose has these too: a terminal (T2), an error code (E1)
            quoted = _forms(sources.values()) if quoted is None else quoted
            if match[0] in quoted or not all(label in sources for label in labels):
                return match[0]
        return f"[{', '.join(labels)}]"

    return _ANY_FORM.sub(plain, answer)


def _forms(texts: Iterable[str]) -> set[str]:
    return {match[0] for text in texts for match in _ANY_FORM.finditer(text)}
