"""Claude on Amazon Bedrock."""

import time
from functools import partial
from typing import Any

import anthropic
import httpx2

from towpath.connectors import provider_http
from towpath.connectors.anthropic_messages import CloudMessages
from towpath.connectors.provider_identity import Fetch, Identity, no_credential
from towpath.settings.models import ModelSettings

KEYS_LAST_S = 600  # botocore hands out none with less than this left

AwsKeys = tuple[str, str, str | None]  # id, secret and session token


class BedrockClaude(CloudMessages[anthropic.AsyncAnthropicBedrock]):
    def __init__(self, settings: ModelSettings, fetch: Fetch[AwsKeys] | None = None) -> None:
        client = anthropic.AsyncAnthropicBedrock(
            api_key=settings.key({}) or provider_http.NO_KEY,
            aws_region=settings.region,
            **self._client_options(settings.base_url or f"https://bedrock-runtime.{settings.region}.amazonaws.com"),
        )
        super().__init__(settings, client)
        self._identity = None
        if settings.workload_identity:
            self._identity = Identity(fetch or partial(_role_keys, _session(), settings.model))
        elif keys := settings.aws_keys:
            token = keys.session_token and keys.session_token.get_secret_value()
            self._sign_with((keys.id, keys.secret.get_secret_value(), token or None))

    async def _post(self, body: bytes) -> httpx2.Response:
        if self._identity:
            self._sign_with(await self._identity.current())
        return await super()._post(body)

    def _sign_with(self, keys: AwsKeys) -> None:
        # The constructor would prefer a key in the environment. With no keys at all, the SDK asks the metadata address.
        client = self.client
        client.api_key = None
        client.aws_access_key, client.aws_secret_key, client.aws_session_token = keys


def _session() -> Any:
    from botocore.session import Session  # type: ignore[import-untyped]

    return Session()


def _role_keys(session: Any, model: str) -> tuple[AwsKeys, float]:
    import botocore.exceptions as faults  # type: ignore[import-untyped]

    try:
        found = session.get_credentials()
        keys = found and found.get_frozen_credentials()
    except faults.ClientError as error:
        answer = error.response
        busy = answer["ResponseMetadata"]["HTTPStatusCode"] >= 500 or "Throttl" in answer["Error"].get("Code", "")
        raise no_credential(model, passing=busy) from None
    except (faults.BotoCoreError, OSError) as error:
        lost = isinstance(error, faults.ConnectionError | faults.HTTPClientError | faults.CredentialRetrievalError)
        raise no_credential(model, passing=lost) from None
    if not keys:
        raise no_credential(model, passing=False)
    return (keys.access_key, keys.secret_key, keys.token), time.time() + KEYS_LAST_S
