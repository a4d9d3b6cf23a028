"""What the HTTP providers share: connection settings, JSON, and sorting failures by what to do about them.

A provider's error text can repeat the prompt or the key, so it is matched against and never passed on.
"""

import json
import math
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import aiohttp
import httpx2
import msgspec

from towpath.connectors.outbound import httpx_options
from towpath.errors import Outage, ProjectError, RetryLaterError, StepError
from towpath.schemas.envelope import Kind, Message, Part
from towpath.settings.models import ModelSettings

MAX_CONNECTIONS = 16_384  # above the concurrency of the infer stage, which is the bound that an operator sets
KEEP_ALIVE_S = 50  # under the 60 s at which load balancers commonly drop an idle connection
CONNECT_TIMEOUT_S = 20
MAX_RETRY_AFTER_S = 3600
MAX_ERROR_BYTES_READ = 4096

NO_KEY = "none"  # the SDKs look for ambient credentials unless they are given some

T = TypeVar("T")

_HOMES = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_PROTOCOL_HEADERS = {"accept", "anthropic-version", "authorization", "content-type", "user-agent"}
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


def _any_of(*patterns: str) -> re.Pattern[bytes]:
    return re.compile("|".join(patterns).encode(), re.IGNORECASE)


_OUT_OF_CREDIT = _any_of(
    "insufficient_quota|billing_hard_limit|billing_not_active",  # OpenAI, as 429 or 400
    "billing_error|credit balance is too low|enforced_spend_limit_reached|specified (workspace )?API usage limits",
    "BILLING_DISABLED|INVALID_PAYMENT_INSTRUMENT",  # Google and AWS, as 403
)
_TOO_LONG = _any_of(
    "context[ _](length|size|window|limit)|(prompt|input) is too long|maximum model length|max_model_len",
    r"input token count.{0,40} exceeds",
)
# OpenAI's 429 for one call that is above a whole minute's tokens. No wait lets it through.
_ABOVE_QUOTA = _any_of("Request too large for")
_NO_SUCH_MODEL = _any_of(
    r'"code":\s*"(model_not_found|unknown_model|DeploymentNotFound)"',
    "model identifier is invalid|with on-demand throughput",
)
_FILTERED = _any_of(
    r'"code":\s*"(content_filter|content_policy_violation|ResponsibleAIPolicyViolation)"',
    "flagged as potentially violating|blocked by content filtering policy",
)
_GOOGLE_DELAY = re.compile(rb'"retryDelay":\s*"([\d.]+)s"')

_OUTAGES: dict[int, Outage] = {408: "timeout", 409: "overloaded", 424: "overloaded", 429: "rate_limit"}
_AWS_OUTAGES: dict[str, Outage] = {
    "ThrottlingException": "rate_limit",
    "ServiceQuotaExceededException": "rate_limit",  # a 400
    "ModelNotReadyException": "overloaded",  # a 429
}


def api_key(settings: ModelSettings) -> str:
    key = settings.key(os.environ)
    if not key and not settings.base_url:
        raise ProjectError(f"model {settings.model} has no key; set `api_key`, or export {settings.key_variable}")
    return key or NO_KEY


def base_url(settings: ModelSettings) -> str:
    """As OpenAI's or Anthropic's SDK would choose it. It is needed before the SDK's client, to choose a proxy."""
    return settings.base_url or os.environ.get(f"{settings.provider.upper()}_BASE_URL") or _HOMES[settings.provider]


def client_options(url: str) -> dict[str, Any]:
    limits = httpx2.Limits(max_connections=MAX_CONNECTIONS, keepalive_expiry=KEEP_ALIVE_S)
    # A redirect would send the prompt somewhere that the project does not name.
    return {"limits": limits, "follow_redirects": False, **httpx_options(url)}


def call_options(settings: ModelSettings, key: str, sdk_headers: Iterable[str], omit: object) -> Any:
    """An SDK's request options. Each is spelled out, since the SDK deep-copies the default of any that is not."""
    # The SDK's notes on this machine cost CPU on every call. Its other headers come from the environment, name the
    # provider's account, and so are not for another server.
    headers = {
        name: omit
        for name in sdk_headers
        if name.lower().startswith("x-stainless")
        or (settings.has_own_address and name.lower() not in _PROTOCOL_HEADERS)
    }
    return {
        "headers": {**headers, "Authorization": f"Bearer {key}" if key else omit},
        "params": {},
        "max_retries": 0,
        # The caller times the whole call, which a limit on each read would not bound.
        "timeout": httpx2.Timeout(None, connect=CONNECT_TIMEOUT_S),
    }


def endpoint(base: str, path: str) -> str:
    """Absolute, which spares the SDK a merge on each call. A query in the base is kept."""
    url = httpx2.URL(base)
    return str(url.copy_with(path=f"{url.path.rstrip('/')}/{path}"))


def encode(body: object) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:  # a lone surrogate, which providers refuse even when it is escaped
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")


def decode(raw: bytes, decoder: msgspec.json.Decoder[T], model: str) -> T:
    try:
        try:
            return decoder.decode(raw)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # A reply cut between two tokens can end in half a character, which the standard parser lets through.
            return decoder.decode(encode(json.loads(raw.decode(errors="replace"))))
    except (ValueError, RecursionError):
        raise bad_reply(model) from None


def arguments_of(call: Part) -> dict[str, Any]:
    """Empty where the model wrote something other than a JSON object."""
    try:
        return msgspec.json.decode(call.text, type=dict[str, Any])
    except (ValueError, RecursionError):
        return {}


def name_of(call: Part) -> str:
    """A model can invent a name for which the next provider would refuse the whole history."""
    return _NOT_IN_A_NAME.sub("_", call.name)[:64] or "_"


def output_of(result: Part) -> str:
    return result.text if result.text.strip() else "(no output)"


def bad_reply(model: str) -> StepError:
    return StepError("model_bad_reply", f"model {model} sent something that is no reply; check its `base_url`")


def unreachable(model: str, error: Exception) -> RetryLaterError:
    """A connection that is not made in time counts as unreachable: the call was never sent."""
    remedy = "if this lasts, check its `base_url` and `timeout`"
    if isinstance(error, TimeoutError) and not isinstance(error, aiohttp.ConnectionTimeoutError):
        return RetryLaterError(f"model {model} did not answer in time; {remedy}", reason="timeout")
    return RetryLaterError(f"model {model} cannot be reached; {remedy}", reason="unreachable")


def is_filtered(status: int, body: bytes) -> bool:
    return status == 400 and bool(_FILTERED.search(body[:MAX_ERROR_BYTES_READ]))


def refusal(model: str, status: int, headers: Mapping[str, str], body: bytes) -> RetryLaterError | StepError:
    said = body[:MAX_ERROR_BYTES_READ]
    subject = f"model {model} answered HTTP {status}"
    too_long = StepError("model_context_too_long", f"{subject}: the prompt is too long; lower its `window`")
    if status == 402 or (status in (400, 403, 429) and _OUT_OF_CREDIT.search(said)):
        problem = "the account is out of credit or at its spending limit"
        return StepError("model_out_of_credit", f"{subject}: {problem}; raise that, then redrive")
    if status == 413 or (status == 429 and _ABOVE_QUOTA.search(said)):
        return too_long
    aws_error = headers.get("x-amzn-errortype", "").partition(":")[0]
    if reason := _AWS_OUTAGES.get(aws_error) or ("overloaded" if status >= 500 else _OUTAGES.get(status)):
        state = "its rate limit is reached" if reason == "rate_limit" else "it is busy or down"
        return RetryLaterError(f"{subject}: {state}", _retry_after_s(headers, said), reason)
    if status == 404 or status < 400 or _NO_SUCH_MODEL.search(said):
        return StepError("model_not_found", f"{subject}: it is not at that address; check `model` and `base_url`")
    if status in (401, 403):
        problem = "the credential is wrong or lacks access"
        return StepError("model_key_refused", f"{subject}: {problem}; check `api_key`, or what stands in for it")
    if _TOO_LONG.search(said):
        return too_long
    return StepError("model_refused_request", f"{subject}: it refuses the request; check that it supports the tools")


def _retry_after_s(headers: Mapping[str, str], said: bytes) -> float:
    delay = _GOOGLE_DELAY.search(said)
    for given, unit_s in (
        (headers.get("retry-after-ms", ""), 0.001),
        (headers.get("x-ms-retry-after-ms", ""), 0.001),
        (headers.get("retry-after", ""), 1.0),
        (delay[1].decode() if delay else "", 1.0),
    ):
        try:
            wait_s = float(given) * unit_s
        except ValueError:
            try:
                moment = parsedate_to_datetime(given)
                wait_s = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()
            except (ValueError, OverflowError):
                continue
        if math.isfinite(wait_s):
            return min(max(wait_s, 0.0), MAX_RETRY_AFTER_S)
    return 0.0


class CallIds:
    """Hands out tool-call ids that are unique in a run and that every provider accepts.

    Local servers send none, or the same one each turn, and a fallback model is shown the ids of the one before it.
    """

    def __init__(self, history: Sequence[Message]) -> None:
        self._taken = {call.id for message in history for call in message.of(Kind.TOOL_CALL)}

    def claim(self, offered: str | None) -> str:
        chosen = offered if offered and re.fullmatch(r"[A-Za-z0-9_-]{1,40}", offered) else ""
        number = len(self._taken)
        while not chosen or chosen in self._taken:
            number += 1
            chosen = f"call{number:05}"  # nine letters and digits, which Mistral's chat template insists on
        self._taken.add(chosen)
        return chosen
