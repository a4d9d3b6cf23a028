"""Starting, reading, promoting and rolling back canaries."""

import secrets
from dataclasses import dataclass
from typing import Any, NamedTuple

from towpath.backend import Backend
from towpath.errors import ProjectError
from towpath.harness.context.setups import Setup
from towpath.harness.delivery.status import moment
from towpath.harness.models.canary_book import RUNNING, SHARES, Canary, CanaryBook, Event
from towpath.harness.models.canary_measures import Comparison, unmet
from towpath.project import Project
from towpath.prompts.approvals import approved_prompt, person, prompt_file
from towpath.settings.problems import suggestion


class Candidate(NamedTuple):
    setup: Setup
    edit: str


@dataclass(frozen=True, slots=True)
class Standing:
    canary: Canary
    comparison: Comparison
    unmet: list[str]  # the criteria that keep it from its next share

    def facts(self) -> dict[str, Any]:
        canary, last = self.canary, self.canary.last
        arms = {
            side: {"conversations": int(arm["accuracy"].units) if arm else 0}
            | {name: round(tally.mean, 6) for name, tally in arm.items()}
            for side, arm in self.comparison._asdict().items()
        }
        return {
            "id": canary.id,
            "agent": canary.agent,
            "prompt": canary.prompt or None,
            "model": canary.model or None,
            "state": last.state,
            "share": last.share,
            "since": moment(last.at),
            "by": last.by,
            "why": last.why,
            **arms,
            "unmet": self.unmet,
            "edit": canary.edit,
        }


async def start(
    backend: Backend, project: Project, agent: str, by: str, now_ms: int, *, prompt: str = "", model: str = ""
) -> Standing:
    candidate = candidate_for(project, agent, prompt, model)
    control = project.setup_of(project.agents[agent])
    if _served(candidate.setup) == _served(control):
        raise ProjectError(f"`{agent}` already uses `{prompt or model}`; name something else to try")
    old = (await CanaryBook(backend.store).latest()).get(agent)
    if old and old.is_running:
        raise ProjectError(f"`{agent}` already has a canary; end it first with `towpath canary rollback {agent}`")
    canary = Canary(
        id=secrets.token_hex(6),
        agent=agent,
        prompt=prompt,
        model=model,
        control=await backend.blobs.put(control.encoded()),
        candidate=await backend.blobs.put(candidate.setup.encoded()),
        priced=_is_priced(project, control) and _is_priced(project, candidate.setup),
        edit=candidate.edit,
        history=(Event(RUNNING, SHARES[0], person(by), now_ms),),
    )
    return await _change(backend, old, canary, now_ms)


async def standings(backend: Backend, now_ms: int) -> list[Standing]:
    """Each agent's latest canary, ended ones too."""
    await _write_audit(backend)
    latest = await CanaryBook(backend.store).latest()
    return [await _standing(backend, latest[agent], now_ms) for agent in sorted(latest)]


async def promote(
    backend: Backend, project: Project, agent: str, by: str, now_ms: int, *, force: bool = False
) -> Standing:
    """One step. Where criteria are not met, nothing changes and the error names each."""
    canary = await _running(backend, agent)
    if canary.last.share == SHARES[-1]:
        raise ProjectError(f"the canary of `{agent}` has all the traffic; to make it permanent, {canary.edit}")
    # It must still be approved and allowed, even by force.
    arms = candidate_for(project, agent, canary.prompt, canary.model).setup, project.setup_of(project.agents[agent])
    if [one.encoded() for one in arms] != [await backend.blobs.get(one) for one in (canary.candidate, canary.control)]:
        raise ProjectError(f"the files of `{agent}` have changed since its canary began; roll it back and start again")
    lacking = (await _standing(backend, canary, now_ms)).unmet
    if lacking and not force:
        lines = [f"the canary of `{agent}` stays at {canary.last.share}%; wait, roll it back, or use --force", *lacking]
        raise ProjectError("\n".join(lines))
    why = f"forced past {'; '.join(lacking)}" if lacking else "it met the criteria"
    event = Event(RUNNING, SHARES[SHARES.index(canary.last.share) + 1], person(by), now_ms, why)
    return await _change(backend, canary, canary.after(event), now_ms)


async def roll_back(backend: Backend, agent: str, by: str, now_ms: int) -> Standing:
    canary = await _running(backend, agent)
    event = Event("rolled_back", canary.last.share, person(by), now_ms)
    return await _change(backend, canary, canary.after(event), now_ms)


def candidate_for(project: Project, name: str, prompt: str, model: str) -> Candidate:
    """The set-up that the files would give after the edit, to the byte, which is how a worker knows it was made."""
    if name not in project.agents:
        raise ProjectError(f"unknown agent `{name}`; {suggestion(name, project.agents, '')}")
    if project.agents[name].workflow:
        raise ProjectError(f"the members of `{name}` make its calls, and take no canary; try `towpath replay` instead")
    if model:
        return _with_model(project, name, model)
    file = prompt_file(project.root, prompt)
    agent = project.agents[name].model_copy(update={"prompt": prompt})
    setup = project.setup_of(agent, approved_prompt(project.root, prompt, file))
    return Candidate(setup, f"set `prompt: {prompt}` in the file of agent `{name}`")


def _with_model(project: Project, name: str, wanted: str) -> Candidate:
    widened, tiers = project.with_tier(wanted, [name]), project.settings.tiers
    tier = wanted if wanted in tiers else next((one for one in tiers if tiers[one] == (wanted,)), wanted)
    edit = f"set `model: {tier}` in the file of agent `{name}`"
    if tier not in tiers:
        edit = f"add `{tier}: [{tier}]` under `tiers` in towpath.yaml, and {edit}"
    agent = project.agents[name].model_copy(update={"model": (tier,)})
    setup = widened.setup_of(agent)
    if agent.limits.cost and not _is_priced(project, setup):
        raise ProjectError(f"`{name}` has a cost limit and `{wanted}` has no `price`; add it in towpath.yaml")
    return Candidate(setup, edit)


def _served(setup: Setup) -> object:
    return setup.prompt.ref, [rung.models for rung in setup.ladder]


def _is_priced(project: Project, setup: Setup) -> bool:
    models = project.settings.models
    return all(name in models and models[name].price for rung in setup.ladder for name in rung.models)


async def _running(backend: Backend, agent: str) -> Canary:
    await _write_audit(backend)
    canary = (await CanaryBook(backend.store).latest()).get(agent)
    if canary is None or not canary.is_running:
        raise ProjectError(f"`{agent}` has no running canary; see `towpath canary status`")
    return canary


async def _standing(backend: Backend, canary: Canary, now_ms: int) -> Standing:
    comparison, last = await CanaryBook(backend.store).comparison(canary), canary.last
    lacking = unmet(comparison, backend.settings.canary, max(0, now_ms - last.at) / 1000, priced=canary.priced)
    return Standing(canary, comparison, list(lacking) if canary.is_running and last.share < SHARES[-1] else [])


async def _change(backend: Backend, old: Canary | None, new: Canary, now_ms: int) -> Standing:
    if not await CanaryBook(backend.store).change(old, new):
        raise ProjectError(f"the canary of `{new.agent}` was changed meanwhile; see `towpath canary status`")
    await _write_audit(backend)
    await backend.store.mark()
    return await _standing(backend, new, now_ms)


async def _write_audit(backend: Backend) -> None:
    await CanaryBook(backend.store).write_audit(backend.audit_log())
