"""An answer as statements, each with the labels that it cites and without the words that frame it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from towpath.harness.grounding.marks import MARK, labels_in
from towpath.harness.grounding.wording import Wording
from towpath.harness.guards.reading import TOKEN
from towpath.harness.knowledge.sentences import sentences

Kind = Literal[
    "claim",
    "topic",  # a heading, or a line that introduces a list
    "question",  # or a request for input
    "aside",  # a courtesy, or a remark that the sources lack something
]

_SOURCE = (
    r"(?:(?:the|this|these|those|our|my) )?(?:(?:given|provided|above|available|retrieved|news|first|second|third) )?"
    r"(?:passages?|articles?|sources?|documents?|documentation|evidence|context|text|information|data|results?)"
    r"(?: \d\b(?:(?:,|,? and| &) (?:passage )?\d\b){0,5})?(?: (?:provided|given|above))?"
)
_DOES_NOT = r"(?:do|does|did)(?:\ not|n['\u2019]t)\ (?:\w+ly\ )?"
_MARKS_AFTER_STOP = re.compile(rf"([.!?\u3002\uff01\uff1f][\"'\u201d)]?)((?:{MARK.pattern}){{1,20}})")
_LIST_NUMBER = re.compile(r"^[ \t>#*_(-]{0,12}(?:step )?\d\d?[.):][*_]{0,2} ++(?!\[)", re.IGNORECASE | re.MULTILINE)
_LEAD_IN_END = re.compile(r":([*_]{0,2})[ \t]*+\r?\n")
# What ends with "U.S.", an emoji or no stop would otherwise be part of the question after it, and go unchecked.
_BEFORE_A_QUESTION = re.compile(
    r"(?:\n|(?<=[^\w\s,:;#>*-]) )"
    r"(?=(?:Is|Are|Do|Does|Did|Can|Could|Would|Shall|Should|May I|Any\w*|Wh[a-z]+|How|Want|Need)\b[^.!?\n]{0,200}+\?)"
)
_TABLE_RULE = re.compile(r"\|[ :]*+-[-|: ]*+")
# Any other name for a column, such as "Free" or "Discount", says something of the rows, and is checked as a claim.
_NEUTRAL_HEADER = re.compile(
    r"""\|[^|]*+(?:\|\ *+(?: amount | cost | count | date | description | detail | duration | id | item | name | note
        | number | option | price | quantity | source | state | status | time | type | value )s?\ *+)++\|""",
    re.IGNORECASE | re.VERBOSE,
)
_EMPHASIS = re.compile(r"\*\*|`|^[\s>#*+\u2022-]*+(?<![^\s*#\u2022])")
_BARE_LINK = re.compile(r"\[(?:here|(?:this |the |our )?(?:page|link|site|website|form))\]\(([^\s()]++)\)")
_POINTER = re.compile(
    rf"""\((?:(?:see|from|source:|in)\ )?(?-x:{_SOURCE})\)
      | \b(?:based\ (?:\w+ly\ )?on|according\ to|as\ (?:mentioned|stated|described|noted|suggested|outlined)\ in)
        \ (?-x:{_SOURCE})(?:\ in\ (?-x:{_SOURCE}))?\b,?
      | \b(?<=passage\ )\d\b(?:(?:,|,?\ and)\ (?:passage\ )?\d\b){{0,5}}:?
      | (?<=passages\ )\d\b(?:(?:,|,?\ and)\ \d\b){{0,5}}
      | \b\d+-word(?=\ summary) | \bword\ count:\ \d+ | \(\d+\ words\)
      | \b(?:two|three|four|five|six)\ (?=(?:\w+\ )?(?:options|ways|steps|things|choices|methods)\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_OWN_LENGTH = re.compile(r"\b(summar\w+[^.!?]{0,80}?)\b(?:in|within|of|under) (?:\w+ )?\d+ words\b", re.IGNORECASE)
_OPENING = re.compile(
    rf"""(?:\s*+(?:
        (?: yes | no | sure | hi | hello | sorry | however | additionally | also | therefore | overall | finally | so
          | unfortunately | furthermore | meanwhile | in\ (?:summary|short|conclusion|addition) | good\ news | note
          | I['\u2019]m\ (?:sorry|afraid) | to\ answer\ (?:the|your)\ question
          | the\ answer\ (?:to\ (?:the|your)\ (?:\w+\ )?question\ )?is ) [,:!]
      | (?: hi | hello | dear | thanks | thank\ you ),?\ {TOKEN.pattern}[,.!]?
      | (?: (?-x:{_SOURCE})\ )? (?:also\ )?(?:say|state|suggest|show|indicate|mention|note|report|explain)s\ that\b
      | (?-x:{_SOURCE})\ (?:say|state|suggest|show|indicate|mention)\ that\b
      | (?-x:{_SOURCE})\ (?:suggests?|says?|indicates?)\b
      | it\ (?:appears|seems|looks)\ (?:that|like)\b | I\ (?:think|believe|can\ (?:see|confirm))(?:\ that)?\b
      | (?:please|it(?:['\u2019]s|\ is)\ (?:important\ to|worth))\ not(?:e|ing)\ that\b | but\b
    )){{1,6}}""",
    re.IGNORECASE | re.VERBOSE,
)
_TELL = r"(?:say|mention|provide|specify|state|contain|give|address|cover|include|offer|discuss|explain|list|show)"
_LACKS = re.compile(
    rf"""(?:note\ that\ )?(?-x:{_SOURCE})\ {_DOES_NOT}{_TELL}\b
      | (?:(?:it|they)\ )?{_DOES_NOT}
            (?:say|mention|specify|{_TELL}\ (?:\w+\ ){{0,2}}(?:information|instructions|details))\b
      | (?:(?!(?:is|are|will|can|which|that|and)\b)[\w'-]++\ ){{1,10}}
            (?:is|are)\ not\ (?:\w+ly\ )?(?:mentioned|specified|stated|(?:provided|given)\ in\ (?-x:{_SOURCE}))
      | (?:(?:there\ is|there['\u2019]s|I\ have|I\ found)\ )?(?:no|not\ enough)\ (?:\w+\ )?(?:mention|information)
            \ (?:of|on|about|regarding|in|to|(?:is\ )?(?:provided|given))\b
      | (?:none\ of|no)\ (?-x:{_SOURCE})\ (?:\w+ly\ )?{_TELL} | none\ mentioned
      | (?:(?:I['\u2019]m|I\ am|I\ was|we\ are)\ )?unable\ to\ (?:answer|find|determine|confirm)\b
      | it\ is\ (?:not\ |im)possible\ to\ (?:answer|determine|say|(?:give|provide)\ an?\ (?:\w+\ )?answer)\b
      | I\ (?:can(?:not|['\u2019]t)|could(?:\ not|n['\u2019]t))\ (?:answer|find|say|tell|confirm|determine|provide)\b
      | I\ (?:do\ not|don['\u2019]t)\ (?:know|have\ (?:\w+\ )?(?:information|details))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_GOES_ON = re.compile(
    r"(?:,? (?:but|because|therefore|though|although)|, (?:so|however|and(?= \w+ (?:\w+ )?(?:is|are|will|can) ))|;) "
    r"|(?<=\bknow)(?:[:,] | ?[\u2013\u2014] ?| - )"
)
_ASKS_FOR = re.compile(
    r"""(?: (?:to\ [\w ]{1,40},\ )? (?:please|kindly)\ (?:(?:give|tell|send)\ me|provide|share|specify|clarify)
          | I(?:\ will|\ would|['\u2019]ll|['\u2019]d)?\ need\ (?:your|to\ know) )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_QUESTION_BREAK = re.compile(r"[,;:] | ?[\u2013\u2014] ?| - | (?=(?:because|now that|given that)\b)")
_TAKES_AS_TRUE = re.compile(
    r"""(?:(?:and|but|so|also)\ )?
        (?: (?:did(?:n['\u2019]t)?\ you\ know|(?:are|were)\ you\ aware)(?:\ that)? | do\ you\ know\ that
          | (?:since(?!\ when)|because|now\ that|given\ that|as(?=\ (?:you|your|we|our|the|it)\b)) )\ """,
    re.IGNORECASE | re.VERBOSE,
)
_OPEN_ENDED = re.compile(
    r"""(?:(?:and|but|so|or|also)\ )?
        (?: (?:is|are|was|were|do|does|did|can|could|will|would|shall|should|may|has|have)(?:n['\u2019]t)?
          | wh(?:at|ich|en|ere|o|ose|y|ether) | how | if | once | unless | before | after | to | for | in | on | at
          | just | such\ as | so | or )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_COURTESY = re.compile(
    r"""\b(?: thanks?(?:\ you)?\ for\ (?:your\ )?(?:patience|waiting|understanding|message|writing)
          | have\ a\ (?:nice|great|good|lovely)\ day | I\ understand(?:\ your\ (?:concern|frustration))?
          | (?:sorry|apologi[sz]e)\ (?:to\ hear|for\ (?:the|any)\ (?:delay|trouble|confusion|wait|inconvenience))
          | (?:would|you['\u2019]d)\ like | good\ luck | clarif\w+ )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_PRESENTS = re.compile(r"\bhere(?:['\u2019]s| is| are)\b|\bfollow(?:s|ing| these)\b|\b(?:are|is|include)s?:$", re.I)
ASSERTS = re.compile(r"\b(?:is|are|was|were|can|cannot|will|has|have|must|not|no)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Statement:
    written: Wording  # as in the answer, less its marks
    said: Wording  # less what frames it
    labels: list[str]
    kind: Kind


def statements(answer: str) -> Iterator[Statement]:
    """`answer` has plain marks."""
    text = _LIST_NUMBER.sub(lambda number: "# " if "#" in number[0] else "- ", answer)
    text = _BEFORE_A_QUESTION.sub("\n\n", _LEAD_IN_END.sub(r":\1\n\n", with_marks_inside(text)))
    for sentence, following in pairwise([*sentences(text), ""]):
        written, labels = MARK.sub("", sentence).strip(), labels_in(sentence)
        said = _unframed(written)
        clauses = [_unframed(clause) for clause in _GOES_ON.split(said)]
        if lacking := [clause for clause in clauses if _LACKS.match(clause)]:
            yield Statement(Wording(written), Wording("; ".join(lacking)), labels, "aside")
            if not (said := "; ".join(clause for clause in clauses if not _LACKS.match(clause))):
                continue
        wording = Wording(said)
        names_columns = _TABLE_RULE.fullmatch(following) and _NEUTRAL_HEADER.fullmatch(said) and not labels
        kind = _kind(written, wording, cites=bool(labels), heads=bool(names_columns))
        yield Statement(Wording(written), wording, labels, kind)
        for taken in map(Wording, _taken_as_true(said) if kind == "question" else ()):
            if _kind(taken.text, taken, cites=False) == "claim":
                yield Statement(Wording(written), taken, labels, "claim")


def with_marks_inside(text: str) -> str:
    """A mark after a full stop belongs to the sentence before it."""
    return _MARKS_AFTER_STOP.sub(r"\2\1", text)


def _taken_as_true(question: str) -> Iterator[str]:
    """The clauses that state something: "Since it is free, ...?", "It is free, so ...?", "Did you know that ...?"."""
    clauses = _QUESTION_BREAK.split(question.rstrip("?*_ "))
    for at, clause in enumerate(clauses):
        opening = _TAKES_AS_TRUE.match(clause)
        states = ASSERTS.search(clause) and not (_OPEN_ENDED.match(clause) or _ASKS_FOR.match(clause))
        taken = _unframed(clause[opening.end() if opening else 0 :])
        if (opening or (states and at < len(clauses) - 1)) and not _LACKS.match(taken):
            yield taken


def _unframed(sentence: str) -> str:
    text = _EMPHASIS.sub("", _BARE_LINK.sub(r"\1", sentence))
    text = " ".join(_POINTER.sub(" ", _OWN_LENGTH.sub(r"\1", text)).split())
    opening = _OPENING.match(text)
    return text[opening.end() if opening else 0 :].strip(" ,")


def _kind(written: str, said: Wording, *, cites: bool, heads: bool = False) -> Kind:
    if not cites and written.rstrip("*_").endswith(("?", "\uff1f", "\u061f")):
        return "question"
    if not cites and _ASKS_FOR.match(said.text) and not _GOES_ON.search(said.text):
        return "question"
    if said.figures:
        return "claim"
    if not Wording(_COURTESY.sub(" ", said.text)).terms:
        return "aside"
    heads = heads or written.startswith("#") or said.text.endswith(":")
    return "topic" if heads and (_PRESENTS.search(said.text) or not ASSERTS.search(said.text)) else "claim"
