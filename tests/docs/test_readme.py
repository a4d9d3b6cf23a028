"""The README's own agent, and the two guides that build on it."""

import json
import shlex
import signal

import pytest
import yaml
from aiohttp import web

from tests.commands.terminal import Command, run
from tests.docs.manual import blocks
from tests.model_server import ModelServer
from tests.pipeline import eventually

PRODUCERS, CONSUMERS = "docs/guides/producers.md", "docs/guides/consumers.md"
REFUND = "A refund takes five working days from the day that the return reaches our warehouse."


class ShopModel(ModelServer):
    """Looks an order up and repeats what the tool said; to anything else, it gives the refund policy."""

    async def _chat(self, request):
        last = (await request.json())["messages"][-1]
        if last["role"] == "tool":
            [said] = [line for line in last["content"].splitlines() if "shipped" in line]
            message = {"content": f"{said.removeprefix('[T1]').strip()} [T1]"}
        elif "uncited" in await request.text():
            message = {"content": "Every order comes with a free piano."}
        elif "order 1182" in last["content"]:
            function = {"name": "find_order", "arguments": json.dumps({"order_id": "1182"})}
            message = {"content": None, "tool_calls": [{"id": "call-1", "type": "function", "function": function}]}
        else:
            [passage] = [one for one in last["content"].split('<evidence label="') if REFUND in one]
            message = {"content": f"{REFUND} [{passage[:2]}]"}
        return web.json_response({"choices": [{"message": {"role": "assistant", **message}, "finish_reason": "stop"}]})


def ended_run(shop, id):
    shown = run(shop, "runs", "show", id).stdout
    return "needs_input" in shown and shown


class Enough(Exception):
    pass


@pytest.mark.heavy
def test_an_agent_with_a_tool_answers_on_a_topic(tmp_path, monkeypatch):
    lines = [line.partition("&&")[0] for text in blocks("README.md", "sh") for line in text.splitlines()]
    init, ingest, ask_policy, ask_order, dev = (
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("towpath ")
    )
    [tool], (agent, settings) = blocks("README.md", "python"), blocks("README.md", "yaml")
    run(tmp_path, *init)
    shop = tmp_path / "shop"
    monkeypatch.chdir(shop)

    with ShopModel() as model:
        (shop / "tools.py").write_text((shop / "tools.py").read_text() + tool)
        (shop / "agents/support.yaml").write_text(agent)
        settings = yaml.safe_load((shop / "towpath.yaml").read_text() + settings)
        settings["models"]["main"]["base_url"] = model.url
        for text in blocks(PRODUCERS, "yaml"):
            settings["sources"] |= yaml.safe_load(text)["sources"]
        (shop / "towpath.yaml").write_text(yaml.safe_dump(settings))

        # First, so that the servers start once. tests/commands has `ingest` and `ask` without it.
        with Command(shop, tmp_path, *dev) as running:
            running.wait_for("Worker ready")
            run(shop, *ingest)
            assert REFUND in run(shop, *ask_policy).stdout
            assert "Order 1182 has shipped. [T1]" in run(shop, *ask_order).stdout
            run(shop, "ask", "support", "Say something uncited about an order.", "--id", "piano")
            assert "--why shows the reason" in eventually(lambda: ended_run(shop, "piano"))
            assert "Sent back: The sentence that begins" in run(shop, "runs", "show", "piano", "--why").stdout

            names, results = {}, []
            exec("\n".join(blocks(PRODUCERS, "python") + blocks(CONSUMERS, "python")), names)
            ticket = {"subject": "Late", "body": "Where is order 1182?"}
            names["producer"].produce("helpdesk.tickets", json.dumps(ticket), partition=0)
            names["producer"].flush()

            def keep(result):
                results.append(result)
                if len(results) == 3:
                    raise Enough

            with pytest.raises(Enough):
                names["consume"](keep)
            assert running.end(signal.SIGINT) == 0

    replies = {result["id"]: names["reply_to"](result) for result in results}
    shipped = "Order 1182 has shipped. [T1] (from tool:find_order)"
    assert replies["helpdesk.tickets:0:0"] == replies["chat-9"] == shipped
    assert replies["R-17"].startswith(REFUND) and replies["R-17"].endswith("(from knowledge/refunds.md)")
    assert sorted(result["metadata"].get("store", "") for result in results) == ["", "Leeds", "York"]
