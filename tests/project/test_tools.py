import asyncio
import json
import subprocess
import sys
import threading
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import AfterValidator, BaseModel, Field

from towpath import ToolContext, ToolError, tool

CONTEXT = ToolContext("key-1", "run-1", "acme", "support", "")
ADDRESS = "someone@example.com"


def known(email):
    raise ValueError(f"{email.split('@')[1]} is unknown")


class Line(BaseModel):
    title: str


@dataclass
class Receipt:
    key: str
    day: date


@tool(effect="write", reveal="email")
async def refund(
    context: ToolContext,
    order: str,
    cents: Annotated[int, Field(gt=0)],
    schema: Literal["card", "cash"] = "card",
    lines: list[Line] | None = None,
    counts: dict[str, int] | None = None,
    email: Annotated[str, AfterValidator(known)] = "",
    ticket: UUID | None = None,
) -> Receipt:
    """Refund an order.

    Args:
        cents: How much,
            in cents.
    """
    return Receipt(context.idempotency_key, date(2030, 1, cents))


def test_the_defaults_are_the_careful_ones_and_the_function_still_works():
    def double(n: int):
        return 2 * n

    bare, read = tool(double), tool(effect="read")(double)
    assert (bare.effect, bare.idempotent, bare.timeout_s, bare(2)) == ("irreversible", False, 30, 4)
    assert read.idempotent and not tool(effect="read", idempotent=False)(double).idempotent
    assert (refund.idempotent, refund.reveal) == (False, {"email"})


def test_the_model_sees_a_compact_schema_without_the_context():
    schema = refund.spec.parameters
    assert (refund.spec.description, schema["required"]) == ("Refund an order.", ["order", "cents"])
    assert schema["properties"]["cents"] == {
        "type": "integer",
        "exclusiveMinimum": 0,
        "description": "How much, in cents.",
    }
    assert "context" not in schema["properties"] and "title" not in schema
    assert schema["$defs"]["Line"]["properties"] == {"title": {"type": "string"}}


async def test_arguments_become_typed_values_and_the_result_json():
    parsed = refund.parse({"order": 1182, "cents": "5", "lines": [{"title": "Cup"}]})
    assert (parsed["order"], parsed["schema"], parsed["lines"]) == ("1182", "card", [Line(title="Cup")])
    assert json.loads(await refund.call(CONTEXT, parsed)) == {"key": "key-1", "day": "2030-01-05"}


@pytest.mark.parametrize(
    ("wrong", "expected"),
    [
        ({"cents": ADDRESS}, "cents: Input should be a valid integer"),
        ({"cents": 0}, "cents: Input should be greater than 0"),
        ({"cents": True}, "cents: Input should be a valid number"),
        ({"schema": ADDRESS}, "'card' or 'cash'"),
        ({ADDRESS: 1}, "The arguments are: order, cents"),
        ({"context": {"tenant": "other"}}, "An argument is unknown"),
        ({"argument_2": "cash"}, "An argument is unknown"),
        ({"lines": [{}]}, "lines.0.title: Field required"),
        ({"lines": [{"title": "Cup", ADDRESS: 1}]}, "lines.0: It has a key"),
        ({"counts": {ADDRESS: "x"}}, "counts: Input should be a valid integer"),
        ({"email": ADDRESS}, "email: The value is not allowed"),
        ({"ticket": ADDRESS}, "ticket: The value is not allowed"),
    ],
)
def test_wrong_arguments_are_explained_without_their_values(wrong, expected):
    with pytest.raises(ToolError) as caught:
        refund.parse({"order": "7", "cents": 5} | wrong)
    assert expected in str(caught.value)
    assert "example" not in str(caught.value)


def test_arguments_that_are_no_object_are_refused():
    with pytest.raises(ToolError, match="must be a JSON object"):
        refund.parse([1])


ENDLESS = []
ENDLESS.append(ENDLESS)


@pytest.mark.parametrize(
    ("returned", "text"),
    [
        ('a "b"', 'a "b"'),
        (None, "null"),
        ({"é": float("nan")}, '{"é":null}'),
        ("\ud83d", "?"),
        (["\ud83d"], '["?"]'),
        ({"\ud83d": 1}, r"{'\ud83d': 1}"),
        (ENDLESS, "[[...]]"),
    ],
)
async def test_any_result_becomes_text_that_can_cross_a_topic(returned, text):
    @tool
    def give():
        return returned

    assert await give.call(CONTEXT, {}) == text


@pytest.mark.parametrize(
    ("raised", "seen"), [(ToolError("no"), ToolError), (StopIteration(), RuntimeError), (SystemExit(1), RuntimeError)]
)
async def test_what_a_sync_tool_raises_reaches_the_caller_and_stops_nothing_else(raised, seen):
    @tool
    def fail():
        raise raised

    with pytest.raises(seen):
        await asyncio.wait_for(fail.call(CONTEXT, {}), 5)


async def test_blocked_sync_tools_starve_no_others():
    everyone = threading.Barrier(100)

    @tool
    def meet():
        return everyone.wait(10)

    assert len(set(await asyncio.gather(*(meet.call(CONTEXT, {}) for _ in range(100))))) == 100


def test_a_hung_sync_tool_does_not_block_exit():
    script = (
        "import asyncio, time, towpath\n"
        "@towpath.tool\ndef hang(): time.sleep(600)\n"
        "asyncio.run(asyncio.wait_for(hang.call(None, {}), 0.05))"
    )
    assert b"TimeoutError" in subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60).stderr


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def f(:", "is not valid Python"),
        ("import absent_module", "no module `absent_module`"),
        ("raise SystemExit", "raised SystemExit"),
        ("int('hunter2')", "raised ValueError; run `python tools.py`"),
        ("@tool(effect='reed')\ndef f(): ...", "use one of read, write, irreversible"),
        ("@tool('read')\ndef f(): ...", "keywords only"),
        ("@tool(timeout=3)\ndef f(): ...", "no option `timeout`"),
        ("@tool(timeout_s=0)\ndef f(): ...", "seconds above 0"),
        ("@tool(idempotent='no')\ndef f(): ...", "True or False"),
        ("@tool(reveal=['mail'])\ndef f(email: str): ...", "no argument `mail`"),
        ("@tool\ndef f(a): ...", "add a type hint"),
        ("@tool\ndef f(**a: str): ...", "ordinary parameter"),
        ("@tool\ndef f(a: 'Later'): ...", "`Later`; define or import it"),
        ("@tool\ndef f(a: type(sys)): ...", "JSON cannot supply"),
        ("@tool\ndef f(): yield", "yields"),
    ],
)
def test_a_wrong_tools_file_is_refused_at_its_line(folder, source, expected):
    folder.write("tools.py", f"import sys\nfrom towpath import tool\n{source}").write(
        "agents/a.yaml", "name: a\ntools: f"
    )
    [problem] = folder.problems()
    assert problem.startswith("tools.py:3: ") and expected in problem and "hunter2" not in problem


def test_tool_files_import_each_other_but_cannot_share_a_name(folder):
    shared = (
        "from __future__ import annotations\nimport dataclasses, towpath\n@dataclasses.dataclass\nclass P:\n x: int\n"
    )
    folder.write("shop_tools.py", shared + "@towpath.tool\ndef find(p: P) -> Undefined: ...")
    folder.write("towpath.yaml", "tools: [shop_tools.py, tools.py]").write("tools.py", "from shop_tools import find")
    assert folder.load().tools["find"].parse({"p": {"x": "1"}})["p"].x == 1
    folder.write("tools.py", "import towpath\n@towpath.tool\ndef find(): ...")
    assert folder.problems() == ["tools.py:2: tool `find` is also in shop_tools.py; rename one"]
