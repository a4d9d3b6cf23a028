"""The wiring of a worker's stages, in one place."""

import contextlib
import random
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import replace
from functools import partial

from towpath.backend import Backend, wall_clock_ms
from towpath.connectors.sandbox import Launcher
from towpath.connectors.served import served_entailment
from towpath.harness.chores import Chore
from towpath.harness.delivery.continuations import Continuations
from towpath.harness.delivery.interrupts import Interrupts
from towpath.harness.grounding.gate import Gate
from towpath.harness.guards.screen import Screen
from towpath.harness.models.batches import Batches
from towpath.harness.models.canaries import Canaries
from towpath.harness.models.canary_book import CanaryBook
from towpath.harness.models.dispatch import Dispatcher
from towpath.harness.models.registry import ModelRegistry, StandIns
from towpath.harness.review.track_record import TrackRecord
from towpath.harness.tools.calls import ToolCalls
from towpath.harness.tools.entity_state import EntityState
from towpath.harness.tools.opening import open_tools
from towpath.harness.tools.picking import PastChoices
from towpath.project import Project
from towpath.streams.briefings import Briefings
from towpath.streams.reloading import reloading
from towpath.streams.services import Services
from towpath.topology.routes import ASSEMBLE, AUDIT, INDEX, INFER, RETRIEVE, SANITIZE, TOOL, VALIDATE, stage_of

CANARY_AUDIT_EVERY_S = 5
EXPIRE_RAW_EVERY_S = 3600


@contextlib.asynccontextmanager
async def open_services(
    project: Project,
    backend: Backend,
    stages: Collection[str],
    *,
    model: StandIns = None,
    now_ms: Callable[[], int] = wall_clock_ms,
    chance: random.Random | None = None,
) -> AsyncIterator[Services]:
    """What the given stages need, and no more. `model` stands in for the configured ones."""
    chance, stages = chance or random.Random(), set(map(stage_of, stages))
    settings, store, keys = project.settings, backend.store, backend.keys
    models = ModelRegistry(settings.models, backend.embedder, model)
    briefings = Briefings(backend.blobs, models, counts_tokens=ASSEMBLE in stages)
    await briefings.load(project)
    async with contextlib.AsyncExitStack() as cleanup:
        cleanup.push_async_callback(models.close)
        if INFER in stages:
            for name in {name for agent in project.agents.values() for name, _ in project.models_for(agent)}:
                models.client(name)  # so that the first request does not wait for an SDK's import
        dispatcher = Dispatcher(models, settings, store, backend.keys, now_ms, chance)
        cleanup.push_async_callback(dispatcher.close)
        canaries = Canaries(store, settings.canary, now_ms)
        await canaries.prepare()
        library = retriever = None
        if RETRIEVE in stages and any(agent.knowledge or agent.examples for agent in project.agents.values()):
            library, retriever = await cleanup.enter_async_context(backend.retrieval(now_ms))
            await retriever.prepare(agent.retrieval for agent in project.agents.values())
        screen = Screen(settings.injection, project.root)
        gate = Gate(settings.grounding, project.root, served_entailment(settings))
        if not {SANITIZE, INFER, TOOL, INDEX}.isdisjoint(stages):
            await backend.finder.prepare()
        if not {SANITIZE, RETRIEVE, TOOL}.isdisjoint(stages):
            await screen.prepare()
        if VALIDATE in stages and any(agent.answer.citations == "required" for agent in project.agents.values()):
            await gate.prepare()
        if TOOL in stages:
            opening = open_tools(project.tools, settings.mcp, project.agents, Launcher(project.root, project.state))
            project = replace(project, tools=await cleanup.enter_async_context(opening))
        journal, vault = backend.journal(chance.randbytes(8).hex()), backend.vault()
        transcripts, interrupts = backend.transcripts(), Interrupts()
        batches = Batches(dispatcher, models, settings, journal, store, backend.keys, now_ms)
        audit_canaries = partial(CanaryBook(store).write_audit, backend.audit_log())
        chores = [*dispatcher.chores, *batches.chores, *canaries.chores, *reloading(briefings, dispatcher)]
        every_s = settings.audit.checkpoint_every
        chores.append(Chore(partial(backend.checkpoints(now_ms).when_due, every_s), every_s, AUDIT))
        chores.append(Chore(lambda: backend.blobs.expire_raw(now_ms()), EXPIRE_RAW_EVERY_S, SANITIZE))
        yield Services(
            project=project,
            topology=backend.topology,
            log=backend.log,
            codec=backend.codec,
            blobs=backend.blobs,
            keys=backend.keys,
            vault=vault,
            screen=screen,
            gate=gate,
            journal=journal,
            audit_log=backend.audit_log(),
            reasoning=backend.reasoning(),
            transcripts=transcripts,
            subjects=backend.subjects(),
            continuations=Continuations(
                backend.store, backend.codec, backend.keys, transcripts, project.settings.delivery.id_window
            ),
            decisions=backend.decisions(),
            track_record=TrackRecord(backend.store),
            interrupts=interrupts,
            tool_calls=ToolCalls(
                journal,
                vault,
                screen,
                keys,
                transcripts,
                interrupts,
                now_ms,
                chance,
                EntityState(store, keys),
                settings.tool_settings,
            ),
            past_choices=partial(PastChoices, store, keys),
            briefings=briefings,
            dispatcher=dispatcher,
            batches=batches,
            canaries=canaries,
            chores=[*chores, Chore(audit_canaries, CANARY_AUDIT_EVERY_S, AUDIT)],
            store=backend.store,
            embedder=backend.embedder,
            library=library,
            retriever=retriever,
            now_ms=now_ms,
            random=chance,
        )
