"""Embeddings from any server with OpenAI's API, such as vLLM, Ollama or llama.cpp."""

import asyncio
import base64
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import httpx2
import msgspec
import numpy as np
import openai

from towpath.connectors import provider_http
from towpath.connectors.embedder import Embedder
from towpath.errors import RetryLaterError, StepError, UnreachableError
from towpath.settings.models import ModelSettings
from towpath.settings.search import EmbeddingSettings

if TYPE_CHECKING:
    from towpath.connectors.embedder import Vectors

BYTES_PER_TOKEN = 3  # the endpoint's tokenizer is unknown; English prose has about 4, so this errs towards short chunks
MAX_CALLS_AT_ONCE = 4
RETRIES = 2  # by the SDK, which heeds Retry-After


class _Row(msgspec.Struct):
    index: int
    embedding: str | list[float]  # some servers ignore the request for base64


class _Reply(msgspec.Struct):
    data: list[_Row]


class OpenAIEmbedder(Embedder):
    rounds_at_once = MAX_CALLS_AT_ONCE

    def __init__(self, settings: EmbeddingSettings) -> None:
        super().__init__(settings)
        self.name = f"openai:{settings.model}" + (f":{settings.dimensions}" if settings.dimensions else "")
        self.dimensions, self.window_tokens = settings.dimensions or 0, settings.window
        access = ModelSettings(
            provider="openai", model=settings.model, base_url=settings.base_url, api_key=settings.api_key
        )
        key, base = provider_http.api_key(access), provider_http.base_url(access)
        http = openai.DefaultAsyncHttpxClient(**provider_http.client_options(base))
        self._client = openai.AsyncOpenAI(api_key=key, base_url=base, http_client=http)
        self._url = provider_http.endpoint(base, "embeddings")
        self._options = provider_http.call_options(access, key, self._client.default_headers, openai.Omit())
        self._options["max_retries"] = RETRIES

    async def load(self) -> None:
        """Learn the length of the vectors, unless the settings give it."""
        if not self.dimensions:
            await self.embed(["length"])

    async def close(self) -> None:
        await self._client.close()

    def count_tokens(self, text: str) -> int:
        return math.ceil(len(text.encode(errors="replace")) / BYTES_PER_TOKEN)

    async def _embed(self, texts: Sequence[str]) -> "Vectors":
        size = self._settings.batch
        parts = [await self._call(texts[at : at + size]) for at in range(0, len(texts), size)]
        return np.concatenate(parts) if parts else np.empty((0, self.dimensions), np.float32)

    async def _call(self, texts: Sequence[str]) -> "Vectors":
        settings, subject = self._settings, f"the embedding model {self._settings.model}"
        # An endpoint refuses a whole batch, with other callers' texts in it, for one that is empty or too long.
        most = self.window_tokens * BYTES_PER_TOKEN
        inputs = [text[:most].encode(errors="replace")[:most].decode(errors="ignore").strip() or "." for text in texts]
        body: dict[str, object] = {"model": settings.model, "input": inputs, "encoding_format": "base64"}
        if settings.dimensions:
            body["dimensions"] = settings.dimensions
        try:
            async with asyncio.timeout(settings.timeout):
                response = await self._client.post(
                    self._url, cast_to=httpx2.Response, content=provider_http.encode(body), options=self._options
                )
        except openai.APIStatusError as error:
            status = error.status_code
            refusal = provider_http.refusal(settings.model, status, error.response.headers, error.response.content)
            if isinstance(refusal, RetryLaterError):
                raise UnreachableError(f"{subject} answered HTTP {status}: it is busy or down") from None
            raise StepError(
                "embedding_refused",
                f"{subject} answered HTTP {status}; check the account's credit, and `embedding` in towpath.yaml",
            ) from None
        except (openai.APIConnectionError, TimeoutError):
            raise UnreachableError(
                f"{subject} does not answer; start it, or check `base_url` and `timeout` under `embedding`"
            ) from None
        try:
            return self._vectors(response.content, len(texts))
        except ValueError:
            raise StepError(
                "embedding_bad_reply",
                f"{subject} sent no usable vectors; check `base_url` and `dimensions` under `embedding`",
            ) from None

    def _vectors(self, reply: bytes, count: int) -> "Vectors":
        rows = sorted(msgspec.json.decode(reply, type=_Reply).data, key=lambda row: row.index)
        if [row.index for row in rows] != list(range(count)):
            raise ValueError("not one row for each text")
        given = [row.embedding for row in rows]
        vectors: Vectors = np.array(
            [np.frombuffer(base64.b64decode(one), "<f4") if isinstance(one, str) else one for one in given], np.float32
        )
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if self.dimensions not in (0, vectors.shape[1]) or not (np.isfinite(lengths) & (lengths > 0)).all():
            raise ValueError("vectors of the wrong size, or with no direction")
        self.dimensions = vectors.shape[1]
        vectors /= lengths
        return vectors
