"""Serving cards, and checking a caller's before the SDK reads the call."""

import functools
import hashlib
import logging

from a2a.server.jsonrpc_models import JSONParseError
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils.errors import ContentTypeNotSupportedError
from fastapi import Request, Response
from fastapi.responses import JSONResponse

from towpath.connectors.a2a_cards import CARD_HEADER, from_header, signed_card, verified
from towpath.gateway.a2a.handler import Handler
from towpath.gateway.a2a.tasks import Tasks
from towpath.gateway.access import check_again, trace_of
from towpath.gateway.door import NOT_JSON
from towpath.gateway.listening import url_at
from towpath.harness.teams.remotes import card_seed
from towpath.service.callers import Caller, RefusedError, not_found
from towpath.service.desk import Desk

CARD_MAX_AGE_S = 300

logging.getLogger(JsonRpcDispatcher.__module__).disabled = True  # it quotes what it could not parse


class Endpoint:
    def __init__(self, desk: Desk) -> None:
        settings = desk.project.settings
        self._desk, self._settings = desk, settings.a2a
        self._agents = {name: agent for tenant in settings.tenants for name, agent in desk.agents(tenant).items()}
        self._signed = functools.cache(
            functools.partial(signed_card, seed=card_seed(desk.backend.keys, settings.prefix))
        )

    def card(self, agent: str, request: Request) -> Response:
        if agent not in self._agents:
            raise not_found("agent")
        # Never the Host header, or anyone could have an address of their own signed.
        base = self._settings.url or url_at(*request.scope["server"])
        body = self._signed(agent, self._agents[agent].description, f"{base.rstrip('/')}/a2a/{agent}")
        headers = {"ETag": f'"{hashlib.sha256(body).hexdigest()[:32]}"', "Cache-Control": f"max-age={CARD_MAX_AGE_S}"}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return Response(body, media_type="application/json", headers=headers)

    async def call(self, agent: str, caller: Caller, request: Request) -> Response:
        if agent not in self._desk.agents(caller.tenant):
            raise not_found("agent")
        known, card = self._settings.callers.get(caller.name), from_header(request.headers.get(CARD_HEADER, ""))
        if known and known.tenant == caller.tenant and not verified(card, known.key):
            raise RefusedError("forbidden", f"send a card that the registered key has signed, in `{CARD_HEADER}`")
        if not request.headers.get("content-type", "").partition(";")[0].strip().lower().endswith(("/json", "+json")):
            fault = ContentTypeNotSupportedError("send `Content-Type: application/json`")
            return JSONResponse(build_error_response(None, fault))
        if not request.scope["is_json"]:
            return JSONResponse(build_error_response(None, JSONParseError(message=NOT_JSON)))
        tasks = Tasks(self._desk, caller, agent, trace_of(request))
        handler = Handler(tasks, functools.partial(check_again, request))
        return await JsonRpcDispatcher(handler).handle_requests(request)
