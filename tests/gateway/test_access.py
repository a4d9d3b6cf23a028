import json
import re
import time

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import ec
from fastapi.routing import iter_route_contexts

from tests.gateway.rig import REFUND, echo, refunding
from towpath.cli import keys
from towpath.gateway.oidc import FETCH_EVERY_S, KEYS_FRESH_S, Tokens
from towpath.service.callers import ROLES
from towpath.settings.gateway import Oidc

ANY = set(ROLES)
# Who gets past the check of roles. A route that no line fits fails the test, so a new one must be added here.
WHO = {
    r"(GET|HEAD) /(healthz|readyz|openapi.json)": None,
    r"(GET|HEAD) /a2a/.*/agent-card.json": None,
    r"(GET|HEAD) /console(/(?!api/).*)?": None,
    r"GET /v1/(me|agents)": ANY,
    r"POST /v1/runs": {"submit"},
    r"GET /v1/runs/{run}(/events)?": {"submit", "read"},
    r"POST /v1/runs/{run}/cancel": {"submit", "operate"},
    r"POST /v1/runs/{run}/reveal": set(),  # `reveal` and a role that reads it
    r"GET /v1/runs(/{run}/detail)?": {"read"},
    r"GET /v1/runs/{run}/audit": {"operate"},
    r"\w+ /v1/reviews.*": {"review"},
    r"\w+ /v1/(dead-letters|pauses).*": {"operate"},
    r"POST /v1/knowledge/{base}/search": {"read"},
    r"POST /v1/knowledge/{base}/(documents|retire)": {"operate"},
    r"GET /v1/models(/{model})?": ANY,
    r"POST /v1/chat/completions": {"submit"},
    r"GET /console/api/topology": {"operate"},
    r"POST /a2a/{agent}/?": {"submit", "read"},
    r"GET /v1/spend": {"read", "operate"},
}


def routes_of(app):
    return [(method, route.path) for route in iter_route_contexts(app.routes) for method in route.methods or ["GET"]]


async def test_every_route_with_no_credential_each_role_and_another_tenant(serve):
    served = await serve(refunding(), **REFUND)
    await served.ask("Refund it", "colleague", id="in-review")
    ended = await served.ask("Hello", "colleague", id="ended", continues="nothing")
    (review,) = (await served.get("/v1/reviews")).json()["reviews"]
    (letter,) = (await served.get("/v1/dead-letters")).json()["dead_letters"]
    await served.pause()
    owned = {"run": ended["run_id"], "review": review["id"], "letter": letter["id"]}
    routes = routes_of(served.app)
    assert len(routes) > 20
    for method, template in routes:
        route = f"{method} {template}"
        fitting = [roles for pattern, roles in WHO.items() if re.fullmatch(pattern, route)]
        assert fitting, f"say in WHO who may use {route}"
        path = re.sub(r"{(\w+)(:\w+)?}", lambda name: owned.get(name[1], "shop"), template)

        async def tried(key, path=path, method=method):
            return await served.request(method, path, key, json={"verdict": "rejected"} if method == "POST" else None)

        if (roles := fitting[0]) is None:
            assert (await tried(None)).status_code not in (401, 403), route
            continue
        assert [(await tried(key)).status_code for key in (None, "twp_unknown", "a.b.c")] == [401] * 3, route
        others = await tried("other")
        if any(one in path for one in owned.values()):
            assert others.status_code == 404, route
        assert not any(one in others.text for one in owned.values()), route
        if "{run}" in template:
            assert (await tried("other", template.format(run="ended"))).status_code == 404, route
        replies = {role: (await tried(role)).status_code for role in ROLES}
        assert {role for role, status in replies.items() if status != 403} == roles, route
        assert max(replies.values()) < 500, route
    for path in ("/docs", "/redoc"):
        assert (await served.get(path)).status_code == 404


def test_the_command_offers_every_role():
    assert keys.ROLES == ROLES


async def test_limits_and_bad_bodies_are_refused_without_quoting_them(serve):
    served = await serve(echo(), gateway={"max_body_bytes": 300_000})

    async def in_chunks():
        for _ in range(4):
            yield b" " * 100_000

    as_json = {"Content-Type": "application/json"}
    bodies = [
        (b'{"text": "%s"}' % (b"SECRET" * 51_000), 413),
        (in_chunks(), 413),
        (b'{"text": "%s"}' % (b"SECRET" * 34_000), 413),
        (b"[" * 100_000 + b"]" * 100_000, 413),
        (b'{"text": "a", "x": %s}' % (b"[" * 40 + b"]" * 40), 413),
        (b'{"text": "SECRET', 422),
        (b'{"text": "SECRET\xff"}', 422),
        (b'{"text": "a", "metadata": {"SECRET": "\\ud800"}}', 422),
        (b'{"text": "a", "ttl_s": NaN}', 422),
        (b'{"text": ["SECRET"]}', 422),
        (b'{"text": " "}', 422),
        (b'{"text": "a", "id": "SECRET/1"}', 422),
        (b'{"text": "a", "agent": "SECRET"}', 404),
        (b'\xef\xbb\xbf{"text": "a", "id": 7, "metadata": null, "tenant": "other"}', 202),
    ]
    for number, (body, status) in enumerate(bodies):
        reply = await served.request("POST", "/v1/runs", headers=as_json, content=body)
        assert reply.status_code == status and "SECRET" not in reply.text, number
    chat = json.dumps({"model": "shop", "messages": [{"role": "user", "content": "\ud800"}]})
    reply = await served.request("POST", "/v1/chat/completions", headers=as_json, content=chat)
    assert (reply.status_code, "lone surrogate" in reply.text) == (422, True)
    assert len(served.harness.log.records("towpath.requests")) == 1


async def test_each_caller_has_their_own_rate_and_their_own_streams(serve):
    served = await serve(echo(), gateway={"requests_per_second": 0.01})
    replies = [await served.get("/v1/me", key) for key in ("all", "all", "read")]
    assert [one.status_code for one in replies] == [200, 429, 200] and replies[1].headers["retry-after"]

    served = await serve(echo(), gateway={"max_waiting": 1})
    await served.pause()
    await served.post("/v1/runs", id="t-1", text="one")
    await anext(stream := served.events("t-1"))
    assert (await served.get("/v1/runs/t-1/events")).status_code == 429
    assert (await served.post("/v1/runs", text="two", wait_s=5)).status_code == 202
    await stream.aclose()


class Issuer:
    def __init__(self):
        self.keys, self.fetches = {"k1": ec.generate_private_key(ec.SECP256R1())}, 0

    async def publish(self, _):
        self.fetches += 1
        public = {kid: jwt.algorithms.ECAlgorithm.to_jwk(key.public_key()) for kid, key in self.keys.items()}
        return web.json_response({"keys": [json.loads(key) | {"kid": kid} for kid, key in public.items()]})

    def token(self, kid="k1", key=None, algorithm="ES256", **changes):
        claims = {"iss": "https://id.example", "aud": "towpath", "sub": "u1", "exp": time.time() + 60, "org": "other"}
        claims |= {"access": {"groups": ["staff", "unmapped"]}} | changes
        claims = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(claims, self.keys[kid] if key is None else key, algorithm, {"kid": kid})


@pytest.fixture
async def issuer():
    issuer, app = Issuer(), web.Application()
    app.router.add_get("/keys", issuer.publish)
    async with TestServer(app) as server:
        issuer.settings = {
            "issuer": "https://id.example",
            "audience": "towpath",
            "jwks_url": str(server.make_url("/keys")),
            "tenant_claim": "org",
            "roles_claim": "access.groups",
            "roles": {"staff": ["submit", "read"]},
        }
        yield issuer


async def test_a_token_is_mapped_to_a_tenant_and_roles_only_if_all_of_it_is_right(serve, issuer):
    served = await serve(echo(), gateway={"oidc": issuer.settings})
    me = await served.get("/v1/me", issuer.token())
    assert me.json() == {"name": "oidc:u1", "tenant": "other", "roles": ["submit", "read"]}
    wrong = [
        issuer.token(iss="https://id.ex"),
        issuer.token(aud="another"),
        issuer.token(exp=time.time() - 120),
        issuer.token(nbf=time.time() + 120),
        *(issuer.token(**{claim: None}) for claim in ("exp", "aud", "sub", "org")),
        issuer.token(key=ec.generate_private_key(ec.SECP256R1())),
        issuer.token(kid="k9", key=issuer.keys["k1"]),
        issuer.token(key="s" * 32, algorithm="HS256"),
        issuer.token(key="", algorithm="none"),
    ]
    assert [(await served.get("/v1/me", token)).status_code for token in wrong] == [401] * len(wrong)
    assert (await served.get("/v1/me", issuer.token(org="unknown"))).status_code == 403
    assert issuer.fetches == 1


async def test_the_issuers_new_key_is_learnt_and_its_withdrawn_one_forgotten(issuer):
    now, old = 0, issuer.token()
    tokens = Tokens(Oidc(**issuer.settings), lambda: now)
    assert await tokens.caller(old)
    issuer.keys["k2"], now = ec.generate_private_key(ec.SECP256R1()), FETCH_EVERY_S + 1
    assert await tokens.caller(issuer.token("k2"))
    del issuer.keys["k1"]
    now += KEYS_FRESH_S + 1
    assert await tokens.caller(old) is None
