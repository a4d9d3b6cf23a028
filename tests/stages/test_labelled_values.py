"""Personal data that only its label gives away, where the value travels without that label."""

import json

import pytest

from tests.stages.seen import sent, tool_results
from towpath.harness.guards.finder import Finder
from towpath.harness.guards.reading import TOKEN
from towpath.service import reviews, runs
from towpath.settings.pii import Pii
from towpath.testing import FunctionModel, ScriptedModel, call

TOOLS = """
from urllib.parse import quote
from towpath import ToolError, tool

@tool(effect="read", reveal=["value"])
def check(value: str, how: str):
    if how == "error":
        raise ToolError(f"No match for {value!r}.")
    return {"json": {"query": value, "note": f"Tried:\\n{value}"}, "url": f"GET /find?q={quote(value)} gave 404"}[how]

@tool(effect="write", reveal=["holder"])
def book(holder: str, seats: int):
    if not seats:
        raise ConnectionError
    return f"{seats} booked for {holder}"
"""
ROWS = [
    ["id", "Last name", "Phone", "SSN", "passport_number", "Password", "Subject"],
    ["7", "okafor", "555 0134", "536904399", "X1234567", "sunflower", "Forgot password"],
    ["8", "Young", "555 0135", "536904398", "X7654321", "Tr0ub4dor", "Late"],
]


class NoNames:
    async def spans(self, texts):
        return [[] for _ in texts]


async def found_in(text):
    return [text[one.start : one.end] for one in await Finder(Pii(), names=NoNames()).find(text)]


@pytest.mark.parametrize("how", ["error", "json", "url"])
@pytest.mark.parametrize(
    ("said", "trace"),
    [
        ("My password is Tr0ub4dör!", "Tr0ub4d"),
        ("My passport number is X1234567", "1234567"),
        ("My SSN is 536904399", "536904399"),
        ("Call me on 555 0134", "0134"),
    ],
)
async def test_a_revealed_value_that_a_tool_says_back_is_its_token_again(start, said, trace, how):
    def reply(request):
        return "Done." if tool_results(request) else call("check", value=TOKEN.findall(sent(request))[0], how=how)

    model = FunctionModel(reply)
    harness = await start(model, tools=TOOLS, agent={"tools": ["check"]})
    await harness.ask("shop", said)

    (result,) = tool_results(model.requests[-1])
    assert trace not in TOKEN.sub("", result.text)
    assert set(TOKEN.findall(result.text)) == set(TOKEN.findall(sent(model.requests[0])))


async def test_a_revealed_value_that_a_reviewer_leaves_in_a_correction_is_its_token_again(start):
    def reply(request):
        return "Done." if tool_results(request) else call("book", holder=TOKEN.findall(sent(request))[0], seats=9)

    model = FunctionModel(reply)
    harness = await start(model, tools=TOOLS, agent={"tools": ["book"], "authority": "supervised"})
    harness.submit("shop", "Book two seats on passport X1234567")
    await harness.settle()
    (review,) = await reviews.waiting(harness.backend)
    shown = await reviews.revealed(harness.backend, review, review.facts(), "reviewer")
    assert shown["arguments"]["holder"] == "X1234567"
    await reviews.decide(
        harness.backend, review, "corrected", "reviewer", json.dumps(shown["arguments"] | {"seats": 2})
    )
    await harness.settle()

    assert "2 booked for <PASSPORT_" in sent(model.requests[-1])
    log = harness.log
    assert [topic for topic in log.topics if "X1234567" in repr(log.records(topic))] == ["towpath.requests"]


async def test_a_revealed_value_in_what_an_operator_says_a_call_returned_is_its_token_again(start):
    def reply(request):
        return "Done." if tool_results(request) else call("book", holder=TOKEN.findall(sent(request))[0], seats=0)

    model = FunctionModel(reply)
    harness = await start(model, tools=TOOLS, agent={"tools": ["book"], "authority": "autonomous"})
    harness.submit("shop", "Book on passport X1234567", id="r")
    await harness.settle()
    await runs.resolve(harness.backend, (await runs.find(harness.backend, "r")).run_id, "Booked for X1234567")
    await harness.advance(2)

    assert "Booked for <PASSPORT_" in sent(model.requests[-1])


async def test_a_field_of_an_event_is_read_under_its_own_name_wherever_the_source_puts_it(start):
    source = {
        "topic": "sign-ups",
        "format": "json",
        "agent": "shop",
        "template": "Order {{ number }}: {{ user.ssn }}, {{ user.password || 'none' }} and {{ user.pin || 'none' }}",
        "conversation": "user.phone",
        "metadata": {"document": "user.passport.number"},
        "results": {"topic": "checked"},
    }
    user = {"ssn": 536904399, "password": "sunflower", "phone": "555 0134", "passport": {"number": "X1234567"}}
    model = ScriptedModel("Done.")
    harness = await start(model, sources={"sign-ups": source})
    harness.produce("sign-ups", json.dumps({"number": "4155552671", "user": user}).encode())
    await harness.settle()

    (result,) = await harness.results()
    assert "Order 4155552671: *, * and none" in TOKEN.sub("*", sent(model.requests[0]))
    assert TOKEN.fullmatch(result.conversation)
    assert TOKEN.fullmatch(result.metadata["document"])
    assert (await harness.revealed(result)).metadata == {"document": "X1234567"}


@pytest.mark.parametrize(
    "lines",
    [
        *([separator.join(row) for row in ROWS] for separator in (",", ";", "\t", " | ")),
        ["Found 1,200 rows:", *(",".join(f'"{cell}"' for cell in row) + "\r" for row in ROWS)],
        ["Columns 1,2,3,4,5,6,7 follow:", *map(",".join, ROWS)],
        [*map(",".join, ROWS[:2]), "9,is,ragged", ",".join(ROWS[2])],
        [f"| {' | '.join(row)} |" for row in (ROWS[0], ["---"] * 7, *ROWS[1:])],
    ],
)
async def test_a_cell_is_read_under_the_name_of_its_column(lines):
    assert await found_in("\n".join(lines)) == [*ROWS[1][1:6], *ROWS[2][1:6]]


@pytest.mark.parametrize(
    "text",
    [
        "Hi, I forgot my password\nThanks, all",
        "id,has_password,password\n7,Y,N/A",
        "id,subject,state\n7,Forgot password,open\n8,Late,open",
        "| Token | Authorization |\n|---|---|\n| comma | manager |",
        "| Rule | Password |\n|---|---|\n| Length | At least 12 characters |",
        json.dumps({"columns": ["password", "email", "last_name", "town"]}, indent=1),
        "last_name: null\nfirst_name: str\nLast name: as on the card",
        '{"name": {"middle": null}, "town": null}',
        "id,middle_name\n7,NULL\n8,None",
        "Patient name: Not provided\nlast_name: Optional",
    ],
)
async def test_what_only_looks_like_a_labelled_value_stays(text):
    assert await found_in(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "- first_name: Will\n  last_name: 'okafor'\n  town: leeds",
        "First name: Will\r\nsurname: okafor",
        repr({"first_name": "Will", "last_name": "okafor", "town": "leeds"}),
    ],
)
async def test_a_field_names_a_person_outside_json_too(text):
    assert await found_in(text) == ["Will", "okafor"]


@pytest.mark.parametrize(
    "text",
    [
        '<c:user id="7"><c:lastName>okafor</c:lastName>\n<ssn>\n 536904399\n</ssn><order>536904398</order></c:user>',
        "https://example.com/find?last_name=okafor&ssn=536904399&order=536904398",
        '{"name": {"title": "cook", "last": "okafor"}, "ssn": {"number": 536904399}, "order": {"number": 536904398}}',
    ],
)
async def test_a_tag_a_parameter_or_an_outer_key_names_its_value(text):
    assert await found_in(text) == ["okafor", "536904399"]


@pytest.mark.parametrize("at", ["&#64;", "&#064;", "&#x40;"])
async def test_an_address_is_found_as_a_web_page_writes_it(at):
    assert await found_in(f"mail a{at}b.org now") == [f"a{at}b.org"]
