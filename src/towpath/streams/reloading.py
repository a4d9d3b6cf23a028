"""Taking up changed prompts and routing without a restart."""

import asyncio
import contextlib
import logging
import os
from dataclasses import replace

from towpath.connectors.patience import in_worker
from towpath.errors import ProjectError, TowpathError, UnreachableError, place_of
from towpath.harness.chores import Chore
from towpath.harness.models.dispatch import Dispatcher
from towpath.project import Project, prompt_of, read_agents, tier_problems
from towpath.settings import consistency
from towpath.settings.fields import Section
from towpath.settings.files import YamlFile
from towpath.settings.loading import read_settings, settings_file
from towpath.settings.problems import Problems
from towpath.settings.project import Settings
from towpath.settings.spending import budget_problems
from towpath.streams.briefings import Briefings

LOOK_EVERY_S = 1.0
QUIET_S = 0.1  # a file that is half written may be valid, so the files must stand still around their reading
WATCHED = ("towpath.*", "agents/*", "prompts/*.*", "prompts/*/*")
RELOADED_SETTINGS = ("models", "tiers", "budgets")
RELOADED_OF_AN_AGENT = ("prompt", "model")

_REFUSED = "the changed files are not in use, and the versions before them still serve: %s"
_RESTART = "restart the worker to take up the changes to %s"

Stamps = dict[str, tuple[int, int, int, int]]  # by path

log = logging.getLogger("towpath")


def reloading(briefings: Briefings, dispatcher: Dispatcher) -> list[Chore]:
    try:
        settings_file(briefings.project.root)
    except ProjectError:  # a project made in code
        return []
    return [Chore(_Reloader(briefings, dispatcher).look, LOOK_EVERY_S)]


class _Reloader:
    def __init__(self, briefings: Briefings, dispatcher: Dispatcher) -> None:
        self._briefings, self._dispatcher = briefings, dispatcher
        # A worker read its files before it waited for its servers, so it reads them once more.
        self._seen = None if in_worker.get() else _stamps(briefings.project)
        self._code = {name: _code(briefings.project, name) for name in _code_files(briefings.project)}
        self._said: dict[str, str] = {}

    async def look(self) -> None:
        try:
            await self._reload()
        except Exception as error:
            if isinstance(error, UnreachableError):  # no fault of the files, so they are tried again
                self._seen = None
            known = isinstance(error, TowpathError)
            cause = "; ".join(str(error).splitlines()) if known else type(error).__name__ + place_of(error)
            self._say(_REFUSED, cause)

    async def _reload(self) -> None:
        running = self._briefings.project
        stamps = await asyncio.to_thread(_stamps, running)
        if stamps == self._seen:
            return
        await asyncio.sleep(QUIET_S)
        self._seen = stamps
        project, held = await asyncio.to_thread(_reread, running)
        held += await asyncio.to_thread(self._changed_code)
        if stamps != await asyncio.to_thread(_stamps, running):
            return
        if project != running:
            await self._briefings.load(project)
            self._dispatcher.settings = project.settings
            prompts = ", ".join(f"{agent} has {prompt.ref}" for agent, prompt in project.prompts.items())
            log.warning("reloaded the prompts and routing: %s", prompts)
        self._said.pop(_REFUSED, None)
        self._say(_RESTART, ", ".join(held))

    def _changed_code(self) -> list[str]:
        return [name for name, code in self._code.items() if _code(self._briefings.project, name) != code]

    def _say(self, line: str, cause: str) -> None:
        """Once, for as long as the cause stays the same."""
        if cause and self._said.get(line) != cause:
            log.warning(line, cause)
        self._said[line] = cause


def _code_files(project: Project) -> tuple[str, ...]:
    return ("tools.py",) if project.settings.tools is None else project.settings.tools


def _code(project: Project, name: str) -> bytes:
    """Compared by content, since a ConfigMap's update renews every file."""
    with contextlib.suppress(OSError):
        return (project.root / name).read_bytes()
    return b""


def _stamps(project: Project) -> Stamps:
    """Through symbolic links, which is where a ConfigMap changes."""
    root, stamps = project.root, {}
    for file in (
        *(one for pattern in WATCHED for one in root.glob(pattern)),
        *map(root.joinpath, _code_files(project)),
    ):
        with contextlib.suppress(OSError):
            found = file.stat()
            stamps[str(file)] = (found.st_ino, found.st_mtime_ns, found.st_ctime_ns, found.st_size)
    return stamps


def _reread(running: Project) -> tuple[Project, list[str]]:
    """The project with what can be reloaded, and the changes that cannot. It runs none of the project's code."""
    root, problems = running.root, Problems()
    main = YamlFile(root, settings_file(root), os.environ)
    written = read_settings(main, problems, offline=False)
    for keys, text in consistency.key_problems(written, os.environ):
        problems.add(main.at(keys, text))
    if running.settings.models and not written.models:
        problems.add(main.at((), "no model is left; restart the workers if the extractive provider is to answer"))
    for keys, text in budget_problems(written, running.agents):
        problems.add(main.at(keys, text))
    found, _ = read_agents(root, problems, written.tiers, written.a2a.remotes)
    problems.raise_any()

    settings = running.settings.model_copy(update={key: getattr(written, key) for key in RELOADED_SETTINGS})
    changed = [key for key in _differences(settings, written) if key != "stages" or _stages_differ(settings, written)]
    held = [f"`{key}` in {main.file.name}" for key in changed]
    held += [f"agent `{name}`" for name in sorted(found.keys() ^ running.agents.keys())]
    agents, prompts = dict(running.agents), dict(running.prompts)
    for name, old in running.agents.items():
        new, file = found.get(name, (old, main))
        agents[name] = agent = old.model_copy(update={key: getattr(new, key) for key in RELOADED_OF_AN_AGENT})
        held += [f"`{key}` of agent `{name}`" for key in _differences(agent, new)]
        for problem in tier_problems(agent, file, settings) if settings.models else ():
            problems.add(problem)
        if name in found:
            with problems.gathered():
                prompts[name] = prompt_of(agent, file)
    problems.raise_any()
    return replace(running, settings=settings, agents=agents, prompts=prompts), held


def _stages_differ(old: Settings, new: Settings) -> bool:
    """In more than their partitions, which a worker learns from Kafka."""
    if any("." in name for name in old.stages.keys() ^ new.stages.keys()):  # an agent's own topic and group
        return True
    return any(old.stage(name).concurrency != new.stage(name).concurrency for name in old.stages | new.stages)


def _differences(old: Section, new: Section) -> list[str]:
    return [key for key, value in new if value != getattr(old, key)]
