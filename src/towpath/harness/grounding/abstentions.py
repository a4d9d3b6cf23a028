"""Saying that there is no answer."""

import re

from towpath.schemas.envelope import Ending
from towpath.schemas.public import Status

ABSTENTION = "I don't know"
UNSUPPORTED = Ending(
    status=Status.NEEDS_INPUT,
    text=f"{ABSTENTION}: I could not write an answer that the evidence supports. Please give more detail.",
)

_ABSTAINS = re.compile(
    r"""\W{0,4}
        (?: (?: (?:I'm|I\ am)\ (?:sorry|afraid) | sorry | I\ apologi[sz]e | unfortunately | but | hi | hello
              | based\ on\ [\w ]{1,40}, ) \W{1,4} ){0,3}
        (?: I\ (?:don'?t|do\ not)\ (?:know | have\ (?:enough\ |any\ |that\ |the\ )?information)
          | (?:I\ (?:can't|cannot) | (?:I'm\ |I\ am\ )?unable\ to)\ answer ) \b""",
    re.IGNORECASE | re.VERBOSE,
)


def abstains(answer: str) -> bool:
    return _ABSTAINS.match(answer.replace("\u2019", "'")) is not None
