"""An OpenAI-style server on loopback whose replies, and their timing, a test controls.

A request's text is "JOB" or "JOB with TOOL". The model calls TOOL(job=JOB) once, if there is one, and then answers
"done JOB". Where it was shown earlier turns of a conversation, it adds "after" and the job of the last of them.
"""

import asyncio
import collections
import json
import threading

from aiohttp import web


class ModelServer:
    def __init__(self, latency_s=0.0):
        self.latency_s = latency_s
        self.status = 200
        self.held = set()  # jobs whose replies wait until they are removed from here
        self.calls = collections.Counter()  # by job and turn
        self.open_calls = set()  # job, turn and the caller's port
        self.last_body = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def repeated(self):
        return {call: count for call, count in dict(self.calls).items() if count > 1}

    def calls_for(self, job):
        return sum(count for (name, _), count in dict(self.calls).items() if name == job)

    async def _start(self):
        app = web.Application(client_max_size=2**25)
        app.router.add_post("/v1/chat/completions", self._chat)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=8192).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _chat(self, request):
        body = self.last_body = await request.json()
        if self.status != 200:
            return web.json_response({"error": {"message": "refused"}}, status=self.status)
        *earlier, asked = [message["content"] for message in body["messages"] if message["role"] == "user"]
        job, _, tool = asked.partition(" with ")
        turn = sum(message["role"] == "tool" for message in body["messages"])
        call = job, turn, request.transport.get_extra_info("peername")[1]
        self.calls[job, turn] += 1
        self.open_calls.add(call)
        try:
            await asyncio.sleep(self.latency_s)
            while job in self.held:
                await asyncio.sleep(0.05)
        finally:
            self.open_calls.discard(call)
        if tool and not turn:
            function = {"name": tool, "arguments": json.dumps({"job": job})}
            message = {"content": None, "tool_calls": [{"id": "call-1", "type": "function", "function": function}]}
        else:
            message = {"content": f"done {job}" + (f" after {earlier[-1].partition(' with ')[0]}" if earlier else "")}
        choice = {"message": {"role": "assistant", **message}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}})
