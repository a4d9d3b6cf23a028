"""Azure OpenAI."""

from functools import partial
from urllib.parse import quote

import httpx2
import openai

from towpath.connectors import provider_http
from towpath.connectors.openai_chat import CompletionsChat
from towpath.connectors.provider_identity import Fetch, Identity, no_credential
from towpath.settings.models import ModelSettings

SCOPE = "https://cognitiveservices.azure.com/.default"


class AzureChat(CompletionsChat[openai.AsyncAzureOpenAI]):
    def __init__(self, settings: ModelSettings, fetch: Fetch[str] | None = None) -> None:
        key = settings.key({})
        # The portal offers addresses that go on past the resource.
        given = httpx2.URL(settings.base_url or "")
        root = given.copy_with(path=f"{given.path}/".partition("/openai/")[0].rstrip("/") + "/openai", query=None)
        dated = settings.api_version[0].isdigit()
        identity = Identity(fetch or partial(_entra_token, settings.model))
        client = openai.AsyncAzureOpenAI(
            base_url=str(root) if dated else f"{root}/v1",
            api_key=None if settings.workload_identity else key,
            azure_ad_token_provider=identity.current if settings.workload_identity else None,
            api_version=settings.api_version,
            http_client=self._http_client(str(root)),
        )
        path = f"deployments/{quote(settings.model, safe='')}" if dated else "v1"
        options = provider_http.call_options(settings, "", client.default_headers, openai.Omit())
        own = "authorization" if settings.workload_identity else "api-key"  # the SDK adds it unless it is named
        options["headers"] = {name: value for name, value in options["headers"].items() if name.lower() != own}
        super().__init__(settings, client, f"{root}/{path}/chat/completions", options)


def _entra_token(model: str) -> tuple[str, float]:
    from azure.core.exceptions import AzureError, ServiceRequestError, ServiceResponseError
    from azure.identity import WorkloadIdentityCredential

    try:
        with WorkloadIdentityCredential() as credential:
            token = credential.get_token(SCOPE)
    except (AzureError, ValueError, OSError) as error:
        lost = any(isinstance(each, ServiceRequestError | ServiceResponseError) for each in (error, error.__cause__))
        raise no_credential(model, passing=lost) from None
    return token.token, token.expires_on
