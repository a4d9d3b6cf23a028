from importlib.resources import files

import msgspec
import pytest

from towpath.connectors.chat import ChatRequest
from towpath.harness.knowledge.files import read_documents
from towpath.harness.knowledge.sentences import sentences
from towpath.harness.models.extractive import ExtractiveModel
from towpath.harness.retrieval.retriever import Retriever
from towpath.schemas.envelope import Kind, Part
from towpath.settings.retrieval import Retrieval

TOKEN = "<EMAIL_3fa91c0b7e2d4a55>"


async def read(embedder, question, passages):
    parts = [Part(kind=Kind.EVIDENCE, text=passage) if isinstance(passage, str) else passage for passage in passages]
    evidence = [msgspec.structs.replace(part, label=f"E{number}") for number, part in enumerate(parts, 1)]
    request = ChatRequest(system="", messages=(), tools=(), max_output_tokens=500, question=question, evidence=evidence)
    reply = (await ExtractiveModel(embedder).complete(request)).parts[0].text
    if not reply.startswith("I don't know"):
        assert 1 <= len(sentences(reply)) <= 2
        for sentence in sentences(reply):
            quote, label = sentence.removesuffix("]").rsplit(" [", 1)
            assert quote in next(part.text for part in evidence if part.label == label)
    return reply


@pytest.fixture
async def ask(shelf):
    await shelf.add(read_documents([files("towpath") / "templates/support/knowledge"]))
    retriever = Retriever(await shelf.open(), shelf.embedder, None)

    async def ask(question):
        return await read(shelf.embedder, question, await retriever.passages("acme", ["kb"], question, Retrieval()))

    return ask


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("How long does a refund take?", "five working days"),
        (f"Hi, I'm {TOKEN}. How long do refunds take? Thanks", "five working days"),
        (f"My e-mail is {TOKEN}. How do I change the address on my account?", "under Addresses"),
        (f"hello, this is {TOKEN}, how much is express delivery", "$12"),
        ("I forgot my password. What should I do?", "Reset password"),
    ],
)
async def test_the_template_base_answers(ask, question, answer):
    assert answer in await ask(question)


@pytest.mark.parametrize(
    ("question", "missing"),
    [
        ("Do you offer a student discount?", '"student"'),
        ("Do you ship to Germany?", '"Germany"'),
        ("Can I extend the warranty?", '"extend"'),
        ("Who painted the Night Watch?", '"painted"'),
        ("Hello", "name the subject"),
    ],
)
async def test_it_abstains_and_names_what_is_missing(ask, question, missing):
    reply = await ask(question)
    assert reply.startswith("I don't know")
    assert missing in reply


async def test_the_answer_comes_from_the_evidence_alone(embedder):
    question = "How long does a refund take?"
    assert await read(embedder, question, ["Cats purr.", "Refunds take a year."]) == "Refunds take a year. [E2]"
    assert (await read(embedder, question, [])).startswith("I don't know")


async def test_an_faq_gives_its_answer_not_its_question(embedder):
    faq = "Can I moor overnight?\nYes, for two nights.\nIs fishing allowed?\nOnly with a permit."
    assert await read(embedder, "Is fishing allowed?", [faq]) == "Only with a permit. [E1]"


async def test_two_questions_get_a_sentence_each(embedder):
    passages = ["- Mooring costs $9 a night", "The lock opens at 8 am."]
    reply = await read(embedder, "What does mooring cost? When does the lock open?", passages)
    assert sentences(reply) == ["- Mooring costs $9 a night [E1]", "The lock opens at 8 am. [E2]"]
