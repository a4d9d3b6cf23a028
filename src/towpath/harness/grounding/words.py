"""The words that carry a sentence's content, as stems."""

import re
from collections.abc import Iterable, Iterator

STEM_CHARS = 5

_HAN = r"\u30a0-\u30ff\u3400-\u9fff"  # with katakana; hiragana is mostly grammar, and is left out
_SYLLABLES = r"\u0e01-\u0e4e\uac00-\ud7af"  # Thai has no spaces and Korean joins its particles, so both go by pairs
_INDIC = r"\u0900-\u0963\u0970-\u0dff"  # its vowel signs are not letters to `re`
_WORD = re.compile(rf"[{_HAN}]|[{_SYLLABLES}]++|(?:[^\W\d_\u3040-\u309f{_HAN}{_SYLLABLES}]|[{_INDIC}]){{3,}}+")
_PAIRED = re.compile(rf"[{_SYLLABLES}]")
_ENDING = re.compile(r"(?<=...)(?:ing|ed|es|s|e)$")
_IDIOM = re.compile(r"\b(?:feel free|reach(?:ing)? out|get in touch|\w+n['\u2019]t)\b")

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

_JOINING = """his her hers him she whom whose itself themselves himself herself while whereas although though despite
    because due since therefore thus hence overall furthermore moreover meanwhile finally lastly next instead rather
    including include includes included like well both either some several various many certain specific specifically
    particularly especially generally typically usually often very just simply still now already yet once via per
    through during among between within upon onto over under out off regarding related using use used uses having make
    makes made making get gets got getting way ways thing things example examples not cannot"""
_REPORTING = """article text context author mention mentions mentioned discusses discussed describes described
    highlights highlighted highlighting explains explained notes noted noting stated stating reports reported
    reportedly suggests suggested suggesting indicates indicated indicating emphasizes emphasized concludes say saying
    shows appears seems given provide provides providing involves involving"""
_IDLE = _EMPTY | frozenset(f"{_JOINING} {_REPORTING}".split())

# A paraphrase brings these in without bringing in a fact. Whether they fit is left to the entailment model.
_VAGUE = """main major primary key significant important crucial essential potential possible likely additional
    different similar multiple numerous common general particular current recent latest previous former upcoming
    ongoing initial eventually later first last own same another others able ability need necessary must allow enable
    ensure help try attempt aim seek focus continue remain become come start begin follow lead cause result affect
    impact effect involve associate consider determine depend vary range refer call know find show express argue claim
    believe address face raise spark suggest recommend offer receive take give occur happen create improve enhance
    promote support factor issue situation incident event case matter concern effort role process method approach type
    kind form part aspect area amount level number term time people individual person purpose benefit difference
    alternatively around along towards about whether even only"""
_IRREGULAR = """take took taken,give gave,pay paid,send sent,buy bought,sell sold,find found,lose lost,win won,hold
    held, keep kept,leave left,meet met,tell told,see saw seen,come came,begin began begun,write wrote written,run ran,
    fall fell fallen,rise rose risen,grow grew grown,break broke broken,bring brought,catch caught,choose chose, lead
    led,build built,spend spent,speak spoke,steal stole stolen,shoot shot,fight fought,feel felt,think thought, become
    became,drive drove,fly flew flown,death die died dies dying dead,man men,woman women,life lives, try tried
    tries,deny denied denies,city cities,body bodies,apply applied applies,carry carried carries"""
_PLAIN_FORMS = {form: forms.split()[0] for forms in _IRREGULAR.split(",") for form in forms.split()}


def terms_in(text: str) -> set[str]:
    """`text` is in lower case."""
    return set(_stems(set(_WORD.findall(_IDIOM.sub(" ", text))) - _EMPTY))


def stems_in(text: str) -> list[str]:
    """In order, and without the words that only join or report others. `text` is in lower case."""
    return list(_stems(word for word in _WORD.findall(_IDIOM.sub(" ", text)) if word not in _IDLE))


def _stems(words: Iterable[str]) -> Iterator[str]:
    for word in words:
        if _PAIRED.match(word):
            yield from (word[at : at + 2] for at in range(len(word) - 1))
        else:
            stem = _ENDING.sub("", _PLAIN_FORMS.get(word, word)[: 2 * STEM_CHARS])
            yield (stem[:-1] if stem[-1:] == stem[-2:-1] else stem)[:STEM_CHARS]


VAGUE = frozenset(_stems(_VAGUE.split()))
