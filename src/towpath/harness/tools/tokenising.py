"""Tokens in place of the personal data in text that may be JSON, which then stays JSON."""

import re
from collections.abc import Sequence

from towpath.harness.guards.reading import TOKEN
from towpath.harness.guards.vault import Tokenised, Vault
from towpath.harness.guards.vault_entries import Entry
from towpath.harness.tools.structure import JSON_STRING, from_json, to_json

_BARE_TOKEN = re.compile(rf"{JSON_STRING.pattern}|([-+.\deE]*+(?:{TOKEN.pattern}[-+.\deE]*+)++)|[-+.\deE]++")


async def tokenised(
    vault: Vault, tenant: str, text: str, known: Sequence[Entry] = (), *, spare_numbers: bool = False
) -> Tokenised:
    """It is read as text, which shows a value's neighbours, and value by value where that is not enough.

    With `spare_numbers`, a bare number that only looks like a phone's stays a number.
    """
    clean = await vault.tokenise(tenant, text, known=known)
    if not clean.tokens or (value := from_json(text)) is None or from_json(clean.text) is not None:
        return clean
    quoted = _BARE_TOKEN.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], clean.text)
    if not spare_numbers and from_json(quoted) is not None:
        return Tokenised(quoted, clean.tokens)
    value, tokens = await vault.tokenise_json(tenant, value, known)
    return Tokenised(to_json(value), tokens)
