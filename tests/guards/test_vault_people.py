"""Names and their variants, erasure and rotation."""

import asyncio
import itertools
import random
import re
import time

import fakeredis
import pytest

from tests.guards.test_name_finding import Tagger
from tests.guards.test_vault import KEYS, vault_on
from towpath.errors import ProjectError, UnreachableError
from towpath.harness.guards.finder import Finder
from towpath.harness.guards.keys import Keys
from towpath.harness.guards.reading import TOKEN, Found
from towpath.harness.guards.vault_entries import Entry
from towpath.harness.guards.vault_erasure import erasure_of
from towpath.harness.guards.vault_names import fits, form_of
from towpath.harness.retrieval.people import People, as_evidence
from towpath.schemas.envelope import Part
from towpath.settings.pii import Pii

NAMES = ["Marie Curie", "Pierre Curie", "M. Curie", "Dr. Curie", "Maria Lopez", "Curie", "Maria", "Will"]


class Listed:
    """Finds the names of a list."""

    async def find_all(self, fields):
        pattern = re.compile("|".join(rf"\b{re.escape(name)}\b" for name in NAMES))
        return [[Found(*m.span(), "PERSON", m[0], m[0].casefold()) for m in pattern.finditer(t)] for _, t in fields]

    async def find(self, text, public=()):
        return (await self.find_all([("", text)]))[0]


@pytest.fixture
def redis():
    return fakeredis.FakeAsyncRedis()


@pytest.fixture
def vault(redis):
    return vault_on(redis, finder=Listed())


async def tokens_of(vault, names=NAMES):
    return {name: (await vault.tokenise("acme", name)).text for name in names}


@pytest.mark.parametrize(
    ("short", "long", "linked"),
    [
        ("Curie", "Marie Curie", True),
        ("Dr. Curie", "Marie Curie", True),
        ("M. Curie", "Marie Curie", True),
        ("Marie Curie", "Marie Skłodowska-Curie", True),
        ("MULLER", "Jörg Müller", True),
        ("P. Curie", "Marie Curie", False),
        ("Pierre Curie", "Marie Curie", False),
        ("Van", "Vincent van Gogh", False),
    ],
)
def test_which_names_are_short_for_which(short, long, linked):
    assert fits(form_of(short), form_of(long)) is linked


async def test_each_token_reveals_what_was_written_whatever_came_first():
    for order in itertools.permutations(["Marie Curie", "Pierre Curie", "Curie"]):
        vault = vault_on(fakeredis.FakeAsyncRedis(), finder=Listed())
        tokens = await tokens_of(vault, order)
        assert [await vault.reveal("acme", token, None) for token in tokens.values()] == list(order)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("Marie Curie", "MARIE  CURIE's lab, and marie curie", "@'s lab, and @"),
        ("Marie Curie", "Then Curie met Dr. Curie, or M. Curie.", "Then @ met Dr. @, or @."),
        ("Marie Curie", "Pierre Curie, Marie Antoinette and Curietown", None),
        ("Curie", "Marie Curie won.", "Marie @ won."),
        ("Will", "We will ask Will.", "We will ask @."),
        ("Curie", "(\uff9f\u2200\uff9f) Curie", "(\uff9f\u2200\uff9f) @"),  # a letter that is only an accent
    ],
)
async def test_tokens_take_the_place_of_values_and_variants(vault, name, text, expected):
    token = (await tokens_of(vault, [name]))[name]
    assert await vault.with_tokens("acme", [text], [token]) == [(expected or text).replace("@", token)]
    assert await vault.with_tokens("other", [text], [token]) == [text]


async def test_a_variants_token_gives_way_unless_it_could_be_another_person(vault):
    token = await tokens_of(vault)
    texts = [token["Curie"], f"{token['Pierre Curie']} and {token['Curie']}", token["Maria"]]
    assert await vault.with_tokens("acme", texts, [token["Marie Curie"]]) == [token["Marie Curie"], *texts[1:]]


async def test_other_values_are_matched_in_any_layout_and_never_in_part(redis):
    vault = vault_on(redis)
    _, (email, phone) = await vault.tokenise("acme", "ada@example.com, 415-555-2671")
    text = "ADA@example.com, bo.ada@example.com, ada@example.com.au, (415) 555 2671, 415-555-26719"
    expected = f"{email}, bo.ada@example.com, ada@example.com.au, {phone}, 415-555-26719"
    assert await vault.with_tokens("acme", [text], [email, phone]) == [expected]


async def test_the_digits_of_an_ip_address_are_not_it(redis):
    vault = vault_on(redis)
    _, (ip,) = await vault.tokenise("acme", "From 10.0.0.1")
    assert await vault.with_tokens("acme", ["10.0.0.1 paid 100.01 in 10001"], [ip]) == [f"{ip} paid 100.01 in 10001"]


async def test_many_values_that_public_evidence_holds_take_little_time(redis):
    text = " ".join(f"Write to user{number}@example.com for help." for number in range(1000))
    began = time.process_time()
    assert await vault_on(redis).tokenise("acme", text, [text]) == (text, ())
    assert time.process_time() - began < 2


async def test_many_names_in_a_question_and_its_evidence_take_little_time(vault):
    draw = random.Random(0)
    names = [" ".join("".join(draw.choices("abcdefghijklmnop", k=7)) for _ in "ab") for _ in range(600)]
    entries = [Entry("PERSON", name, name) for name in names]
    tokens = await vault.entries.issue("acme", entries)
    people = People(dict(zip(tokens[:300], entries, strict=False)), tokens[:300])
    hits = [Part(text=", ".join(tokens[at : at + 50])) for at in range(300, 600, 50)]
    began = time.process_time()
    assert (await as_evidence(vault, "acme", hits, people, ""))[0] == hits
    assert time.process_time() - began < 2


async def test_a_reply_keeps_only_the_values_that_public_evidence_holds_whole(vault):
    text, tokens = await vault.tokenise("acme", "Curie met Maria and Maria Lopez", public=["MARIE CURIE, Mariana"])
    assert text == "Curie met {} and {}".format(*tokens)


async def test_a_document_is_tokenised_whole_and_a_token_typed_into_it_is_spoiled(vault):
    typed = (await tokens_of(vault))["Maria"]
    id, title, text = await vault.tokenise_document("acme", "staff/marie-curie.md", "Curie", f"Will and {typed}")
    assert not re.search("curie|will", f"{id} {title} {text}", re.I)
    revealed = await vault.reveal("acme", f"{id}|{title}|{text}", None)
    assert revealed == f"staff/marie-curie.md|Curie|Will and [{typed[1:-1]}]"


@pytest.mark.parametrize(
    ("request_text", "expected"),
    [
        ("Where does Hale work?", "Where does @ work?"),
        ("Did Ada Hale ring Hale's desk?", "Did @ ring @'s desk?"),
        ("Ada Hale, where?", "@, where?"),
        ("Hale and hearty, I went to Hale Street and New Hale, hale as ever.", None),
    ],
)
async def test_a_request_has_a_token_for_a_name_that_only_a_document_showed_to_be_one(redis, request_text, expected):
    vault = vault_on(redis, finder=Finder(Pii(), names=Tagger()))
    await vault.tokenise_document("acme", "staff", "", "Ask Ada Hale")
    await vault.entries.rotate()
    text, tokens = await vault.tokenise_request("acme", request_text)
    assert TOKEN.sub("@", text) == (expected or request_text)
    assert await vault.reveal("acme", text, tokens) == request_text
    assert (await vault.tokenise_request("other", request_text)).text == request_text


async def test_a_name_that_is_allowed_forgotten_or_only_from_a_request_is_not_looked_up(redis):
    vault, question = vault_on(redis, finder=Finder(Pii(), names=Tagger())), "Where does Hale work?"
    (token,) = (await vault.tokenise_request("acme", "Ask Ada Hale")).tokens
    assert (await vault.tokenise_request("acme", question)).text == question

    await vault.tokenise_document("acme", "staff", "", "Ask Ada Hale")
    allowing = vault_on(redis, finder=Finder(Pii(allow=["Hale"]), names=Tagger()))
    assert (await allowing.tokenise_request("acme", question)).text == question

    await vault.entries.erase("acme", (await erasure_of(vault.entries, "acme", ["Ada Hale"], ["US"])).erased)
    assert (await vault.tokenise_request("acme", question)).text == question
    assert token not in repr([(key, await redis.dump(key)) for key in await redis.keys()])


async def test_erasing_takes_short_forms_and_leaves_other_people(redis, vault):
    before = await tokens_of(vault)
    theirs = (await vault.tokenise("other", "Marie Curie")).text
    erasure = await erasure_of(vault.entries, "acme", ["marie curie", before["Maria"], "Nobody"], ["US"])
    await vault.entries.erase("acme", erasure.erased)

    gone = {"Marie Curie", "M. Curie", "Dr. Curie", "Curie", "Maria"}
    assert {name for name, token in before.items() if await vault.reveal("acme", token, None) == token} == gone
    assert erasure.shared == {before["Curie"], before["Dr. Curie"]}
    assert (list(erasure.kept), erasure.unknown) == ([before["Maria Lopez"]], [3])
    stored = repr([(key, await redis.dump(key)) for key in await redis.keys()])
    assert {name for name, token in before.items() if token not in stored} == gone
    assert {name for name, token in (await tokens_of(vault)).items() if token != before[name]} == gone
    assert await vault.reveal("other", theirs, None) == "Marie Curie"


async def test_a_rotation_can_be_interrupted_while_workers_go_on_and_leaves_the_old_key_nothing(redis):
    worker, operator = vault_on(redis), vault_on(redis)
    values = [f"user{number}@example.com" for number in range(300)]
    text, tokens = await worker.tokenise("acme", " ".join(values))
    old_key, old_names = (await worker.entries._keyring.read()).keys[0], set(await redis.keys("*:l*"))

    def interrupt(_):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        await operator.entries.rotate(interrupt)
    assert await worker.tokenise("acme", " ".join(values)) == (text, tokens)
    for value in (values[0], values[-1]):
        await worker.entries.erase("acme", (await erasure_of(worker.entries, "acme", [value], ["US"])).erased)
    moved, late = await asyncio.gather(operator.entries.rotate(), worker.tokenise("acme", "late@example.com"))

    assert 0 < moved < len(values)
    assert (await worker.tokenise("acme", " ".join(values[1:-1]))).tokens == tokens[1:-1]
    assert (await worker.reveal("acme", text, None)).split() == [tokens[0], *values[1:-1], tokens[-1]]
    assert await operator.reveal("acme", late.text, None) == "late@example.com"
    assert old_names.isdisjoint(await redis.keys())
    for name in await redis.keys("*:value:*"):
        with pytest.raises(ProjectError, match="another secret"):
            old_key.unseal("", await redis.get(name))


async def test_after_a_rotation_to_a_new_secret_the_old_one_opens_nothing(redis):
    new, stale = Keys("n" * 32), vault_on(redis)
    token = (await stale.tokenise("acme", "ada@example.com")).text
    assert await vault_on(redis, new, KEYS).entries.rotate() == 1

    assert (await vault_on(redis, new).tokenise("acme", "ada@example.com")).text == token
    with pytest.raises(UnreachableError, match=r"vault\.secret"):
        await stale.tokenise("acme", "ada@example.com")
