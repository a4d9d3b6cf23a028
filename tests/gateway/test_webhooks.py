import asyncio
import contextlib

import fakeredis
import pytest
from standardwebhooks.webhooks import Webhook

from tests.gateway.receivers import REFUNDER, listening, refunding, saying, status, until
from tests.projects import write_project
from towpath.connectors.log import Record
from towpath.connectors.store import Store
from towpath.errors import ProjectError, RetryLaterError
from towpath.gateway.webhooks.outbox import CLAIM_MS, GIVE_UP_MS, Letter, Outbox
from towpath.gateway.webhooks.sending import announcing
from towpath.project import load_project
from towpath.settings.webhooks import Endpoint

SECRET = "whsec_" + "dGVzdHMg" * 5


class Receiver:
    """It keeps, by path, what has a good signature."""

    def __init__(self):
        self.got = []

    async def handle(self, request):
        event = Webhook(SECRET).verify(await request.read(), dict(request.headers))
        self.got.append((request.path, request.headers["webhook-id"], event))
        if request.path == "/stuck":
            await asyncio.Event().wait()
        return status(307, Location="/elsewhere") if request.path == "/moved" else status(204)

    def at(self, path):
        return [event for where, _, event in self.got if where == path]

    def settings(self, **endpoints):
        named = {name: {"url": f"{self.url}/{name}", "secret": SECRET} | more for name, more in endpoints.items()}
        return {"allowed_hosts": ["127.0.0.1"], "endpoints": named}


@pytest.fixture
async def receiver():
    receiver = Receiver()
    async with listening(receiver.handle) as receiver.url:
        yield receiver


async def test_a_tenants_review_and_result_arrive_signed_with_tokens_whatever_other_endpoints_do(receiver, serve):
    webhooks = receiver.settings(stuck={}, moved={}, ours={}, theirs={"tenant": "other"}, chat={"format": "slack"})
    served = await serve(refunding("<!channel> & co"), webhooks=webhooks, **REFUNDER)
    metadata = {"url": f"{receiver.url}/chosen", "to": "ann@example.com"}
    await served.ask("Refund ann@example.com.", "submit", id="t-1", metadata=metadata)
    await until(lambda: receiver.at("/ours") and receiver.at("/chat"))
    await served.post(f"/v1/reviews/{receiver.at('/ours')[0]['data']['id']}/decision", verdict="approved")
    await until(lambda: len(receiver.at("/ours")) == len(receiver.at("/chat")) == 2)

    review, result = receiver.at("/ours")
    assert (review["type"], review["data"]["arguments"]) == ("review.pending", {"order": "<!channel> & co"})
    assert (result["type"], result["data"]["id"], result["data"]["text"]) == ("run.ended", "t-1", "Settled.")
    assert "ann@" not in repr(receiver.got) and "<EMAIL_" in review["data"]["request"]
    assert {path for path, *_ in receiver.got} == {"/stuck", "/moved", "/ours", "/chat"}
    message = receiver.at("/chat")[0]
    assert "&lt;!channel&gt; &amp; co" in message["text"] and not message["mrkdwn"] and not message["unfurl_links"]


async def test_an_answer_in_review_is_announced_without_its_text(receiver, serve):
    agent = {"answer": {"citations": "none", "always_review": True}}
    served = await serve(saying("A draft."), agent=agent, webhooks=receiver.settings(ours={}, chat={"format": "slack"}))
    await served.ask("Hello.")
    await until(lambda: len(receiver.got) == 2)
    assert "draft" not in repr(receiver.got)


async def test_replicas_send_once_what_ended_while_none_ran_and_nothing_from_before_the_endpoint(receiver, serve):
    served = await serve(saying("Noted."))
    backend, endpoint = served.harness.backend, Endpoint(url=f"{receiver.url}/ours", secret=SECRET)
    await served.ask("Hello.", id="before")
    async with announcing(backend, "ours", endpoint):
        pass
    await served.ask("Hello.", id="between")
    async with announcing(backend, "ours", endpoint), announcing(backend, "ours", endpoint):
        await served.ask("Hello.", id="after")
        await until(lambda: len(receiver.got) >= 2)
        await asyncio.sleep(0.05)
    assert sorted(event["data"]["id"] for event in receiver.at("/ours")) == ["after", "between"]


async def test_another_producers_records_on_the_results_topic_hold_up_no_event(receiver, serve):
    served = await serve(saying("Noted."), webhooks=receiver.settings(ours={}))
    await served.get("/readyz")  # by when the endpoint has its place on the topic
    for stray in (b"text", b'{"id": 1}', b'{"id": "\xff"}', b'{"data": %s}' % (b"[" * 50_000)):
        served.harness.log.send("towpath.results", b"t-1", stray)
    await served.ask("Hello.", id="t-1")
    await until(lambda: receiver.got, 5)
    assert [event["data"]["id"] for event in receiver.at("/ours")] == ["t-1"]


class Post:
    """An outbox on a manual clock. Its handover raises `fault`, or with `hangs` never ends."""

    def __init__(self):
        self.now, self.fault, self.hangs, self.tried = 0, None, False, []
        self.store = Store(fakeredis.FakeAsyncRedis(), "t")
        self.outbox = Outbox(self.store, "box", self.hand_over, 4, lambda: self.now)

    async def hand_over(self, id, body):
        self.tried.append(id)
        if self.hangs:
            await asyncio.Event().wait()
        if self.fault:
            raise self.fault

    async def tries_at(self, now):
        self.now = now
        return await self.outbox.try_due()


@pytest.fixture
async def post():
    post = Post()
    yield post
    await post.store.close()


async def test_a_letter_whose_sender_died_is_sent_again_under_its_id(post):
    read = [(Record("results", 0, 7, None, b""), [Letter("a", b"1")])]
    await post.outbox.add_read(read)
    post.hangs, sender = True, asyncio.create_task(post.tries_at(0))
    await until(lambda: post.tried)
    sender.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await sender
    post.hangs = False
    assert [await post.tries_at(now) for now in (CLAIM_MS - 1, CLAIM_MS)] == [0, 1]
    await post.outbox.add_read(read)  # by a replica that lags
    assert (await post.tries_at(GIVE_UP_MS), post.tried) == (0, ["a", "a"])
    assert await post.outbox.position("results", {0: 20, 1: 5}) == {0: 8, 1: 0}


async def test_failures_back_off_honour_retry_after_and_end_with_an_error_in_the_log(post, caplog):
    await post.outbox.add(Letter("a", b"1"))
    post.fault = RetryLaterError("it replied 500")
    assert [await post.tries_at(now) for now in (0, 700, 1000, 2400, 3000)] == [1, 0, 1, 0, 1]
    post.fault = RetryLaterError("it replied 429", after_s=100)
    assert [await post.tries_at(now) for now in (7000, 106_999, GIVE_UP_MS, 2 * GIVE_UP_MS)] == [1, 0, 1, 0]
    assert "gave up on a after 5 tries" in caplog.text
    assert await post.store.command("KEYS", "*") == []


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"url": "https://other.example/hush"}, "add that to `allowed_hosts`"),
        ({"url": "https://hooks.example.other.example/hush"}, "add that to `allowed_hosts`"),
        ({"url": "https://other.example\\@hooks.example/hush"}, "no user name"),
        ({"url": "http://hooks.example/hush"}, "https://"),
        ({"secret": "hush"}, "openssl rand"),
        ({"tenant": "nobody"}, "no source has the tenant"),
    ],
)
def test_an_unsafe_endpoint_is_refused_without_quoting_its_secrets(tmp_path, change, problem):
    endpoint = {"url": "https://hooks.example/hush", "secret": SECRET} | change
    webhooks = {"allowed_hosts": "Hooks.example", "endpoints": {"ours": endpoint}}
    with pytest.raises(ProjectError, match=problem) as caught:
        load_project(write_project(tmp_path, agents=[{"name": "shop"}], webhooks=webhooks), offline=True)
    assert "hush" not in str(caught.value)
