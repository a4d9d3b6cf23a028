"""OpenAI's and Anthropic's live and batch APIs on loopback. It refuses what their documents say that they refuse.

A request's text is "JOB" or "JOB with TOOL": the model calls TOOL(job=JOB) once, and then answers "done JOB".
"""

import asyncio
import collections
import contextlib
import itertools
import json
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from tests.providers.servers import check_anthropic, check_openai, completion

CHAT = "/v1/chat/completions"
ERRORS = {400: "invalid_request_error", 500: "api_error"}


def need(condition, problem):
    if not condition:
        raise web.HTTPBadRequest(text=json.dumps({"error": {"message": problem}}), content_type="application/json")


def found(table, request):
    if request.match_info["id"] not in table:
        raise web.HTTPNotFound()
    return table[request.match_info["id"]]


def job_of(body):
    """And its tool, and how many results it has had."""
    messages = [message for message in body["messages"] if message["role"] in ("user", "tool")]
    asked = messages[0]["content"]
    job, _, tool = (asked if isinstance(asked, str) else asked[0]["text"]).partition(" with ")
    return job, tool, len(messages) - 1


@dataclass
class Batch:
    id: str
    created: float
    bodies: dict  # by custom id
    file: str = ""
    status: str = "in_progress"
    results: dict = field(default_factory=dict)  # OpenAI's files, or Anthropic's rows


class Provider:
    def __init__(self, kind, now=time.time):
        self.kind, self.now = kind, now
        self.files, self.batches, self.created = {}, {}, []
        self.billed, self.live = collections.Counter(), collections.Counter()  # by job and turn
        self.refusals = {}  # an HTTP status, by the handler's name
        self.hook = None  # awaited with "before NAME" and "after NAME"
        self.seen = []  # handlers' names and headers
        self._numbers = itertools.count(1)

    @contextlib.asynccontextmanager
    async def serving(self):
        app = web.Application(client_max_size=200 * 10**6, middlewares=[self._around])
        routes = {
            "openai": [
                web.post(CHAT, self.chat),
                web.post("/v1/files", self.upload),
                web.get("/v1/files/{id}/content", self.download),
                web.delete("/v1/files/{id}", self.delete),
            ],
            "anthropic": [
                web.post("/v1/messages", self.chat),
                web.get("/v1/messages/batches/{id}/results", self.download),
                web.delete("/v1/messages/batches/{id}", self.delete),
            ],
        }[self.kind]
        path = "/v1/batches" if self.kind == "openai" else "/v1/messages/batches"
        app.add_routes(
            [*routes, web.post(path, self.create), web.get(path, self.list), web.get(path + "/{id}", self.poll)]
        )
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        url = f"http://127.0.0.1:{runner.addresses[0][1]}" + ("/v1" if self.kind == "openai" else "")
        self.model = {"provider": self.kind, "model": "small", "base_url": url, "api_key": "key"}
        try:
            yield self
        finally:
            await runner.cleanup()

    @property
    def holds(self):
        return self.files if self.kind == "openai" else self.batches

    def end(self, status="completed", **fates):
        """Ends each open batch. A job's fate is 200, an error's status, "unanswered", "broken off" or "absent"."""
        for batch in self.batches.values():
            if batch.status != "in_progress":
                continue
            batch.status, usual = status, {"completed": 200, "failed": "absent"}.get(status, "unanswered")
            for custom_id, body in reversed(batch.bodies.items()):
                if (fate := fates.get(job_of(body)[0], usual)) != "absent":
                    place, row = self._row(fate, body, status)
                    line = json.dumps({"custom_id": custom_id, **row}, ensure_ascii=False).encode() + b"\n"
                    batch.results[place] = batch.results.get(place, b"") + line
            if self.kind == "openai":
                self.files |= {f"{place}-{batch.id}": data for place, data in batch.results.items()}

    def add(self, bodies, file=""):
        batch = Batch(f"batch_{next(self._numbers)}", self.now(), bodies, file)
        self.batches[batch.id] = batch
        return batch

    def answer(self, body):
        job, tool, turn = job_of(body)
        self.billed[job, turn] += 1
        calls, text = tool and not turn, f"done {job}"
        if self.kind == "anthropic":
            use = {"type": "tool_use", "id": "call-1", "name": tool, "input": {"job": job}}
            content = [use if calls else {"type": "text", "text": text}]
            return {"content": content, "usage": {"input_tokens": 100, "output_tokens": 10}}
        call = {"id": "call-1", "function": {"name": tool, "arguments": json.dumps({"job": job})}}
        message = {"tool_calls": [call]} if calls else {"content": text}
        return {"choices": [{"message": message}], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}

    async def chat(self, request):
        body = await request.json()
        self.live[job_of(body)[0]] += 1
        return web.json_response(self.answer(body))

    async def upload(self, request):
        form = await request.post()
        need(form["purpose"] == "batch" and form["file"].filename.endswith(".jsonl"), "purpose or file type")
        need(3600 <= int(form["expires_after[seconds]"]) <= 2_592_000, "expires_after")
        with form["file"].file as file:
            self.files[id := f"file-{next(self._numbers)}"] = file.read()
        return web.json_response({"id": id, "object": "file", "purpose": "batch"})

    async def create(self, request):
        need(request.content_type == "application/json", "content type")
        given = await request.json()
        if self.kind == "openai":
            need(given["completion_window"] == "24h" and given["endpoint"] == CHAT, "window or endpoint")
            need(given["input_file_id"] in self.files, "no such file")
            rows = [json.loads(line) for line in self.files[given["input_file_id"]].splitlines()]
            need(all((row["method"], row["url"]) == ("POST", CHAT) for row in rows), "mismatched endpoint")
            need(len({row["body"]["model"] for row in rows}) == 1 and len(rows) <= 50_000, "models or size")
        else:
            rows = given["requests"]
            need(request.headers.get("anthropic-version") and 0 < len(rows) <= 100_000, "version or size")
        bodies = {row["custom_id"]: row["body" if self.kind == "openai" else "params"] for row in rows}
        need(len(bodies) == len(rows), "duplicate custom_id")
        for custom_id, body in bodies.items():
            need(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", custom_id) and not body.get("stream"), "custom_id or stream")
            (check_openai if self.kind == "openai" else check_anthropic)(body)
        self.created.append(self.add(bodies, given.get("input_file_id", "")))
        return web.json_response(self._shown(self.created[-1]))

    async def list(self, request):
        need(1 <= int(request.query["limit"]) <= 100, "limit")
        ids = [*reversed(self.batches)]
        after = request.query.get("after" if self.kind == "openai" else "after_id")
        ids = ids[ids.index(after) + 1 :] if after else ids
        page = ids[: min(2, int(request.query["limit"]))]  # short, so that searches must turn pages
        data = [self._shown(self.batches[id]) for id in page]
        return web.json_response({"data": data, "has_more": page != ids, "last_id": page[-1] if page else None})

    async def poll(self, request):
        return web.json_response(self._shown(found(self.batches, request)))

    async def download(self, request):
        held = found(self.holds, request)
        need(self.kind == "openai" or held.status != "in_progress", "not ended")
        return web.Response(body=held if self.kind == "openai" else held.results.get("out", b""))

    async def delete(self, request):
        held = found(self.holds, request)
        need(self.kind == "openai" or held.status != "in_progress", "not ended")
        del self.holds[request.match_info["id"]]
        return web.json_response({"id": request.match_info["id"], "deleted": True})

    @web.middleware
    async def _around(self, request, handler):
        name = request.match_info.handler.__name__
        self.seen.append((name, request.headers))
        if request.headers.get("Authorization") != "Bearer key" and request.headers.get("X-Api-Key") != "key":
            raise web.HTTPUnauthorized()
        if name in self.refusals:
            return web.json_response({"error": {"message": "refused"}}, status=self.refusals[name])
        await (self.hook(f"before {name}") if self.hook else asyncio.sleep(0))
        response = await handler(request)
        await (self.hook(f"after {name}") if self.hook else asyncio.sleep(0))
        return response

    def _row(self, fate, body, status):
        said = self.answer(body) if fate == 200 else {"type": "error", "error": {"type": ERRORS.get(fate)}}
        if self.kind == "openai":
            if fate == "unanswered":
                return "errors", {"response": None, "error": {"code": f"batch_{status}"}}
            if fate == "broken off":
                fate, said = 200, completion({"content": "do"}, "error")
            return "out" if fate == 200 else "errors", {"response": {"status_code": fate, "body": said}, "error": None}
        if fate == "unanswered":
            return "out", {"result": {"type": "canceled" if status == "cancelled" else "expired"}}
        result = {"type": "succeeded", "message": said} if fate == 200 else {"type": "errored", "error": said}
        return "out", {"result": result}

    def _shown(self, batch):
        if self.kind == "openai":
            output, errors = (f"{place}-{batch.id}" if place in batch.results else None for place in ("out", "errors"))
            files = {"input_file_id": batch.file, "output_file_id": output, "error_file_id": errors}
            return {"id": batch.id, "object": "batch", "status": batch.status, **files}
        is_open = batch.status == "in_progress"
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        return {
            "id": batch.id,
            "created_at": datetime.fromtimestamp(batch.created, UTC).isoformat(),
            "processing_status": "in_progress" if is_open else "ended",
            "request_counts": counts | {"processing" if is_open else "succeeded": len(batch.bodies)},
        }
