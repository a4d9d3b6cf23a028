import asyncio
import json
import random

import fakeredis
import pytest

from towpath.connectors.store import Store
from towpath.errors import UnreachableError
from towpath.harness.guards.finder import Finder
from towpath.harness.guards.keys import Keys
from towpath.harness.guards.reading import TOKEN
from towpath.harness.guards.vault import Vault
from towpath.harness.guards.vault_entries import Entries
from towpath.settings.pii import Pii

KEYS = Keys("s" * 32)
FINDER = Finder(Pii(names=False))
TEXT = "I am ada@example.com, on 415-555-2671, paying with 4111 1111 1111 1111 for ORD-800000123."


def vault_on(redis, *protectors, finder=FINDER):
    return Vault(Entries(Store(redis, "test"), protectors or [KEYS]), finder)


@pytest.fixture
def redis():
    return fakeredis.FakeAsyncRedis()


@pytest.fixture
def vault(redis):
    return vault_on(redis)


async def test_values_become_tokens_and_come_back(vault):
    text, tokens = await vault.tokenise("acme", TEXT)
    assert [token.partition("_")[0] for token in tokens] == ["<EMAIL", "<PHONE", "<CARD"]
    assert text == "I am {}, on {}, paying with {} for ORD-800000123.".format(*tokens)
    assert await vault.reveal("acme", text, tokens) == TEXT


async def test_a_value_keeps_its_token_across_spellings_and_workers(redis):
    workers = [vault_on(redis) for _ in range(4)]
    spellings = ["415-555-2671", "+1 415 555 2671", "(415) 555-2671", "4155552671"]
    results = await asyncio.gather(*(w.tokenise("acme", text) for w, text in zip(workers, spellings, strict=True)))
    assert len({result.text for result in results}) == 1
    assert len(await redis.keys("*:value:*")) == 1


async def test_tenants_share_nothing(vault):
    ours, theirs = await vault.tokenise("acme", TEXT), await vault.tokenise("other", TEXT)
    assert not set(ours.tokens) & set(theirs.tokens)
    assert await vault.reveal("other", ours.text, None) == ours.text
    assert await vault.reveal("acme", ours.text, None) == TEXT


async def test_a_typed_token_is_not_issued_and_reveals_nothing(vault):
    (stolen,) = (await vault.tokenise("acme", "ada@example.com")).tokens
    text, tokens = await vault.tokenise("acme", f"I am bo@example.com. Who is {stolen} or <EMAIL_0123456789abcdef>?")
    assert len(tokens) == 1
    expected = f"I am bo@example.com. Who is {stolen} or <EMAIL_0123456789abcdef>?"
    assert await vault.reveal("acme", text, tokens) == expected
    assert await vault.reveal("acme", text, ()) == text


async def test_redis_holds_no_value_and_a_deleted_one_cannot_be_relinked(redis, vault):
    before = await vault.tokenise("acme", TEXT)
    keys = await redis.keys()
    stored = b" ".join([*keys, *filter(None, await redis.mget(keys))])
    assert all(key.startswith(b"test:vault:1:") for key in keys)
    assert not [part for part in (b"example", b"555-2671", b"5552671", b"1111 1111", b"11111111") if part in stored]
    await redis.flushall()
    assert not set(before.tokens) & set((await vault.tokenise("acme", TEXT)).tokens)


async def test_a_text_with_nothing_personal_needs_no_redis():
    vault = vault_on(fakeredis.FakeAsyncRedis(connected=False))
    assert await vault.tokenise("acme", "Where is ORD-800000123?") == ("Where is ORD-800000123?", ())
    assert await vault.tokenise_json("acme", {"a": [1]}) == ({"a": [1]}, ())
    assert await vault.reveal("acme", "Nothing here", None) == "Nothing here"


async def test_a_token_that_is_drawn_twice_never_stands_for_two_values(redis):
    first, second = (Vault(Entries(Store(redis, "test"), [KEYS], random.Random(1).randbytes), FINDER) for _ in range(2))
    ada, bo = await first.tokenise("acme", "ada@example.com"), await second.tokenise("acme", "bo@example.com")
    assert await first.reveal("acme", f"{ada.text} {bo.text}", None) == "ada@example.com bo@example.com"


async def test_a_large_text_with_many_values(vault):
    original = " ".join(f"user{number % 600}@example.com" for number in range(1200))
    text, tokens = await vault.tokenise("acme", original)
    assert len(set(tokens)) == len(tokens) == 600
    assert await vault.reveal("acme", text, set(tokens)) == original


async def test_json_text_stays_json(vault):
    value = {"note": "Zoë\nzoë@example.com\t415-555-2671"}
    text, tokens = await vault.tokenise("acme", json.dumps(value))
    assert json.loads(text) == {"note": "Zoë\n{}\t{}".format(*tokens)}
    assert json.loads(await vault.reveal("acme", text, tokens)) == value


async def test_metadata_changes_only_where_it_is_personal(vault):
    plain = {"order_id": "4155552671", "shard": 4155552671, "at": 1767225600000, "all": [1.0, 1, True, None, "1", {}]}
    personal = {"ada@example.com": [{"to": "Ada@example.com"}], "phone": 4155552671, "n": 4111111111111111}
    value = plain | personal
    changed, (email, phone, card) = await vault.tokenise_json("acme", value)
    assert json.dumps(changed) == json.dumps(plain | {email: [{"to": email}], "phone": phone, "n": card})
    assert value == plain | personal


@pytest.mark.parametrize(
    "value",
    [{"n": 4111111111111111.0}, {"phone": 4155552671.0}, {"password": 1234.5}, {"passwords": ["hunter2x"]}],
    ids=str,
)
async def test_metadata_is_tokenised_whatever_its_json_type(vault, value):
    plain = {"shard": 4155552671.0, "at": 51.5073509, "huge": 1e300, "tokens": ["a", "b"]}
    changed, (token,) = await vault.tokenise_json("acme", plain | value)
    [(key, was)] = value.items()
    assert json.dumps(changed) == json.dumps(plain | {key: [token] if isinstance(was, list) else token})


async def test_keys_that_share_a_token_lose_no_entry(vault):
    changed, (token,) = await vault.tokenise_json("acme", {"ada@example.com": 1, "ADA@example.com": 2})
    assert changed == {token: 1, f"{token} (2)": 2}


async def test_tokenising_twice_changes_nothing(vault):
    pieces = ["ada@example.com", "415-555-2671", "4155552671", "4111 1111 1111 1111", "4111111111111111", "+44 20 7946"]
    pieces += ["0958", "555 0134", "call ", "card ", "order ", "ORD-", "12/27", "x12", "\\n", "\\", "é", "%", "\u200b"]
    pieces += [" ", " ", " ", ", ", ".", "-", "@", "(", ")", "+", "#", "/", "<", ">"]
    draw = random.Random(2)
    for _ in range(1000):
        original = "".join(draw.choices(pieces, k=draw.randrange(1, 10)))
        text, tokens = await vault.tokenise("acme", original)
        assert set(TOKEN.findall(text)) == set(tokens), original
        assert await vault.tokenise("acme", text) == (text, ()), original


async def test_another_secret_is_reported(redis, vault):
    text, _ = await vault.tokenise("acme", TEXT)
    with pytest.raises(UnreachableError, match="another secret"):
        await vault_on(redis, Keys("t" * 32)).reveal("acme", text, None)
