"""What a request asks, and the ways in which to search for it. No model is called."""

import re
from dataclasses import dataclass

from towpath.connectors.qdrant_edge import terms
from towpath.harness.guards.reading import TOKEN
from towpath.harness.knowledge.sentences import sentences

MAX_QUERY_CHARS = 8000
MAX_PREVIOUS_CHARS = 500
MAX_QUESTIONS = 2
MAX_ENTITIES = 16
TERSE_TERMS = 1  # a follow-up with no more than this cannot stand alone

# The votes that each variant has in the fusion. What is asked has 1.
STORY_WEIGHT = 0.5
ENTITY_WEIGHT = 0.25

WORD = re.compile(rf"{TOKEN.pattern}|\w+(?:['\u2019-]\w+)*")

_ASKING = r"who|what|when|where|which|why|how|can|could|do|does|is|are"
_REQUEST = re.compile(rf"(?:{_ASKING}|please|tell|explain|i (?:need|want|would like|wonder)|i'd like)\b", re.I)
_GREETING = re.compile(
    rf"^(?:hi|hello|hey|dear|good (?:morning|afternoon|evening|day)|thanks|sorry|my (?:name|e-?mail)|this is|i am"
    rf"|i['\u2019]m)\b.{{0,120}}?[,:;-] ?(?=(?:{_ASKING})\b)",
    re.I,
)
_REFERS_BACK = re.compile(r"\b(?:it|them|one)\b", re.I)
_CONTINUES = re.compile(
    r"^(?:and|but|or|so|also|then|(?:what|how) (?:about|if))\b"
    r"|\b(?:it|its|they|them|their|those|these|he|she|his|her)\b"
    r"|\b(?:that|this|one|there|too|instead)\W*$",
    re.I,
)
_QUOTED = re.compile(r'["\u201c`]([^"\u201c\u201d`\n]{2,80})["\u201d`]')
# Words that frame a question, and that its answer has no reason to repeat.
_FRAMING = terms(
    "hi hello hey thanks please tell explain know wonder want need like would could might must much many long often "
    "kind type sort name called get us someone anyone also"
)


@dataclass(frozen=True, slots=True)
class Variant:
    text: str
    weight: float
    dense: bool = True  # every variant is searched by its words, and these by their meaning too
    words: str = ""  # what is searched by its words, where that is not `text`


@dataclass(frozen=True, slots=True)
class Query:
    text: str  # the message, after the question that it follows up
    asked: str  # the same without greetings and story
    variants: tuple[Variant, ...]  # none if the message is blank


def analyse(message: str, previous: str = "") -> Query:
    """`previous` is the question before this one in a conversation. It counts only if this one leans on it."""
    text = _within_limit(message).strip()
    if not text:
        return Query("", "", ())
    asked = own = " ".join(questions_in(text))
    if previous.strip() and _leans(asked):
        context = " ".join(questions_in(previous))[:MAX_PREVIOUS_CHARS]
        text, asked = f"{context} {text}", f"{context} {asked}"
        second = own  # or the earlier subject would drown the new one
    else:
        second = text
    variants = [Variant(asked, 1)]
    if key_terms(second) and key_terms(second) != key_terms(asked):
        variants.append(Variant(second, STORY_WEIGHT))
    if entities := _entities(asked):
        variants.append(Variant(" ".join(entities), ENTITY_WEIGHT, dense=False))
    return Query(text, asked, tuple(variants))


def questions_in(message: str) -> list[str]:
    """What a message asks, without its greetings and its story. One that asks nothing is taken whole."""
    said = [_GREETING.sub("", sentence) for sentence in sentences(_within_limit(message))]
    asking = [at for at, sentence in enumerate(said) if sentence.endswith("?")]
    asking = asking or [at for at, sentence in enumerate(said) if _REQUEST.match(sentence)]
    questions = []
    for at in asking:
        question, before = said[at], said[at - 1] if at else ""
        # "How long does it take?" leans on the sentence before it.
        if (not key_terms(question) or _REFERS_BACK.search(question)) and not TOKEN.search(before):
            question = f"{before} {question}".strip()
        if key_terms(question):
            questions.append(question)
    fullest = sorted(questions, key=lambda question: -len(key_terms(question)))[:MAX_QUESTIONS]
    return sorted(fullest, key=questions.index) or [" ".join(said)]


def key_terms(question: str) -> frozenset[int]:
    return terms(without_kinds(question)) - _FRAMING


def without_kinds(text: str) -> str:
    """Each token as its digits. By the word "person" in it, one name would match every other."""
    return TOKEN.sub(lambda token: f" {token[0][:-1].rpartition('_')[2]} ", text)


def _within_limit(message: str) -> str:
    """Of a long message, both ends: the question comes before what was pasted, or after it."""
    if len(message) <= MAX_QUERY_CHARS:
        return message
    half = MAX_QUERY_CHARS // 2 - 1
    return f"{message[:half]}\n\n{message[-half:]}"


def _leans(question: str) -> bool:
    return len(key_terms(question)) <= TERSE_TERMS or _CONTINUES.search(question) is not None


def _entities(text: str) -> list[str]:
    """Names, codes, figures and quoted phrases: what an embedding blurs, and an answer must match exactly."""
    found = _QUOTED.findall(text)
    for sentence in sentences(text):
        for at, word in enumerate(match[0] for match in WORD.finditer(sentence)):
            telling = word if at else word[1:]  # any word that opens a sentence has a capital
            if any(char.isupper() or char.isdigit() for char in telling):
                found.append(word)
    return [entity for entity in dict.fromkeys(found) if key_terms(entity)][:MAX_ENTITIES]
