"""Vertex AI: Claude by the Messages API, and other publishers' models by Chat Completions."""

from datetime import UTC
from functools import partial
from typing import Any

import anthropic
import httpx2
import openai
from google.auth import compute_engine
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import Request
from google.oauth2 import credentials as user_account
from google.oauth2 import service_account

from towpath.connectors import provider_http
from towpath.connectors.anthropic_messages import CloudMessages
from towpath.connectors.openai_chat import CompletionsChat
from towpath.connectors.provider_identity import Fetch, Identity, no_credential
from towpath.settings.model_access import google_credentials
from towpath.settings.models import ModelSettings

SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]

_HOSTS = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}


class VertexClaude(CloudMessages[anthropic.AsyncAnthropicVertex]):
    def __init__(self, settings: ModelSettings, fetch: Fetch[str] | None = None) -> None:
        client = anthropic.AsyncAnthropicVertex(
            region=settings.region,
            project_id=settings.project,
            access_token=provider_http.NO_KEY,
            **self._client_options(_base_url(settings)),
        )
        super().__init__(settings, client)
        self._identity = Identity(fetch or partial(_token, settings))

    async def _post(self, body: bytes) -> httpx2.Response:
        self.client.access_token = await self._identity.current()
        return await super()._post(body)


class VertexChat(CompletionsChat[openai.AsyncOpenAI]):
    def __init__(self, settings: ModelSettings, fetch: Fetch[str] | None = None) -> None:
        place = f"projects/{settings.project}/locations/{settings.region}/endpoints/openapi"
        base = provider_http.endpoint(_base_url(settings), place)
        client = openai.AsyncOpenAI(api_key=provider_http.NO_KEY, base_url=base, http_client=self._http_client(base))
        options = provider_http.call_options(settings, "", client.default_headers, openai.Omit())
        super().__init__(settings, client, provider_http.endpoint(base, "chat/completions"), options)
        self._identity = Identity(fetch or partial(_token, settings))

    async def _post(self, body: bytes) -> httpx2.Response:
        self._options["headers"]["Authorization"] = f"Bearer {await self._identity.current()}"
        return await super()._post(body)


def _base_url(settings: ModelSettings) -> str:
    host = _HOSTS.get(settings.region, f"{settings.region}-aiplatform")
    return settings.base_url or f"https://{host}.googleapis.com/v1"


def _token(settings: ModelSettings) -> tuple[str, float]:
    try:
        account = _account(settings)
        account.refresh(Request())
    except (GoogleAuthError, ValueError) as error:
        # The metadata server's silence arrives as a RefreshError that a TransportError caused.
        lost = isinstance(error, TransportError) or isinstance(error.__cause__, TransportError)
        raise no_credential(settings.model, passing=lost or getattr(error, "retryable", False)) from None
    return account.token, account.expiry.replace(tzinfo=UTC).timestamp()


def _account(settings: ModelSettings) -> Any:
    """Never `google.auth.default`, which probes the metadata address. The file is read anew, as keys are rotated."""
    if settings.workload_identity:
        return compute_engine.Credentials(scopes=SCOPES)  # type: ignore[no-untyped-call]
    assert settings.credentials
    info = google_credentials(settings.credentials)
    if info["type"] == "service_account":
        return service_account.Credentials.from_service_account_info(  # type: ignore[no-untyped-call]
            info, scopes=SCOPES
        )
    return user_account.Credentials.from_authorized_user_info(info)  # type: ignore[no-untyped-call]
