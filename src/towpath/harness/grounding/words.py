"""The words that carry a sentence's content, as stems."""

import re

STEM_CHARS = 5

_HAN = r"\u30a0-\u30ff\u3400-\u9fff"  # with katakana; hiragana is mostly grammar, and is left out
_SYLLABLES = r"\u0e01-\u0e4e\uac00-\ud7af"  # Thai has no spaces and Korean joins its particles, so both go by pairs
_INDIC = r"\u0900-\u0963\u0970-\u0dff"  # its vowel signs are not letters to `re`
_WORD = re.compile(rf"[{_HAN}]|[{_SYLLABLES}]++|(?:[^\W\d_\u3040-\u309f{_HAN}{_SYLLABLES}]|[{_INDIC}]){{3,}}+")
_PAIRED = re.compile(rf"[{_SYLLABLES}]")
_ENDING = re.compile(r"(?<=...)(?:ing|ed|es|s|e)$")
_IDIOM = re.compile(r"\b(?:feel free|reach(?:ing)? out|get in touch|\w+(?=n['\u2019]t))\b")

_GRAMMAR = """the and for are was were been being has have had you your yours our ours its this that these those with
    from into will would can could may might shall should does did they them their there here also about which what
    when where who how but any all each then than such however additionally currently
    der die das und ist sind sie ihr ihre ihnen wir ein eine den dem des von mit für les une est sont vous votre nous
    pour dans que los las del una por para con"""
_FRAMING = """according based evidence source sources document documents passage passages provided says said states
    answer policy policies summary short overview details information note following follows option
    options step steps"""
_COURTESY = """yes please thanks thank hello hey dear sure certainly course absolutely unfortunately sorry apologies
    inconvenience hope help helps helpful happy glad assist assistance let know need needs anything else other more
    further question questions ask asking hesitate contacting great good news welcome regards kind best
    hallo gerne danke vielen dank bonjour merci oui hola gracias"""
_EMPTY = frozenset(f"{_GRAMMAR} {_FRAMING} {_COURTESY}".split())


def terms_in(text: str) -> set[str]:
    """`text` is in lower case."""
    terms: set[str] = set()
    for word in set(_WORD.findall(_IDIOM.sub(" ", text))) - _EMPTY:
        if _PAIRED.match(word):
            terms.update(word[at : at + 2] for at in range(len(word) - 1))
        else:
            stem = _ENDING.sub("", word[: 2 * STEM_CHARS])
            terms.add((stem[:-1] if stem[-1:] == stem[-2:-1] else stem)[:STEM_CHARS])
    return terms
