"""Calling the first model of a tier that can answer."""

from collections.abc import Mapping, Sequence

from towpath.connectors.chat import ChatModel, ChatReply, ChatRequest
from towpath.errors import RetryLaterError


async def ask_tier(models: Mapping[str, ChatModel], tier: Sequence[str], request: ChatRequest) -> tuple[str, ChatReply]:
    outages = []
    for name in tier:
        try:
            return name, await models[name].complete(request)
        except RetryLaterError as error:
            outages.append(error)
        except TimeoutError:  # the model's own; the run's deadline arrives as a cancellation
            outages.append(RetryLaterError(f"model `{name}` timed out"))
    raise min(outages, key=lambda outage: outage.after_s)
