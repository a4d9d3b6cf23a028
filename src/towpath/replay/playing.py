"""One run through the stages' own functions, step after step, and many such runs side by side."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from towpath.connectors.blobs import Blobs
from towpath.errors import ProjectError
from towpath.harness.context.setups import Setup
from towpath.replay.stand_ins import shown_for
from towpath.replay.tape import HaltError, Tape, opening_length
from towpath.schemas.envelope import Envelope, Task, Wait
from towpath.service.recordings import Recording
from towpath.streams.moves import woken
from towpath.streams.services import Services
from towpath.streams.step import ended_by, run_stage
from towpath.topology.routes import ASSEMBLE, AUDIT, TOOL

RUN_LIMIT_MS = 86_400_000  # a replayed run does not expire for waiting its turn at a provider
MAX_RETRIES = 6  # in a row, which is about a minute of back-off

A = TypeVar("A")
R = TypeVar("R")


class Played(NamedTuple):
    envelope: Envelope  # with its ending; or parked; or as it stood when it was halted
    halt: HaltError | None = None


async def setup_of(task: Task, blobs: Blobs) -> Setup:
    try:
        return msgspec.json.decode(await blobs.get(task.setup), type=Setup)
    except msgspec.DecodeError:
        raise ProjectError(f"blob {task.setup} is no set-up of version 1; use the version that wrote it") from None


def at_its_start(recording: Recording, task: Task, services: Services) -> tuple[Envelope, Tape]:
    """Past `sanitize` and `retrieve`, whose raw request and index are gone: what they gave is the run's opening."""
    length = opening_length(recording.messages)
    # The log holds no conversation's key, and the stages ask only whether there is one.
    task = replace(task, batch=False, conversation_key=task.conversation)
    stage = TOOL if services.brief(task.agent).agent.workflow else ASSEMBLE
    deadline = services.now_ms() + RUN_LIMIT_MS
    envelope = Envelope(task=task, stage=stage, deadline=deadline, messages=recording.messages[:length])
    return envelope, Tape(recording.messages[length:])


async def play(
    envelope: Envelope, services: Services, tape: Tape, stops_at: Callable[[Envelope], bool] = lambda _: False
) -> Played:
    while envelope.stage != AUDIT and not stops_at(envelope):
        tape.envelope = envelope
        try:
            envelope = await run_stage(envelope, services)
        except HaltError as halt:
            return Played(envelope, halt)
        except Exception as error:
            envelope = ended_by(error, envelope)
        if envelope.waits_for == Wait.RETRY and envelope.retries <= MAX_RETRIES:
            await asyncio.sleep((envelope.wake_at - services.now_ms()) / 1000)
        elif not envelope.waits_for:
            continue
        elif not (envelope.proposal and tape.is_decided(shown_for(envelope.questions[0], envelope))):
            break
        envelope = woken(envelope, services.now_ms())
    return Played(envelope)


async def side_by_side(
    items: AsyncIterator[A], work: Callable[[A], Coroutine[Any, Any, R]], most: int
) -> AsyncIterator[R]:
    """In the order in which they finish."""
    running: set[asyncio.Task[R]] = set()
    try:
        async for item in items:
            running.add(asyncio.create_task(work(item)))
            if len(running) >= most:
                done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    yield task.result()
        for result in asyncio.as_completed(running):
            yield await result
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
