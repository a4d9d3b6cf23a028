"""Commands that learn from past runs and labelled cases: `cases`, `calibrate` and `drift`."""

from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from towpath.cli.eval_output import with_interval
from towpath.cli.evals import files_argument, judge_option, live_option, load, run_cases
from towpath.cli.options import local_time
from towpath.cli.output import counted, emit, inert, json_option, progress, table
from towpath.errors import ProjectError

if TYPE_CHECKING:
    from towpath.backend import Backend
    from towpath.evals.agreement import Agreement
    from towpath.evals.drift import Reading

since_option = click.option(
    "--since", type=click.DateTime(), callback=local_time, help="Runs admitted then or later, in local time."
)
agent_option = click.option("--agent", default="", help="Only this agent's.")
tenant_option = click.option("--tenant", default="", help="Only this tenant's.")


@click.command()
@click.argument("names", metavar="[RUN]...", nargs=-1)
@click.option("--reviews", is_flag=True, help="Each run in which a person decided something.")
@click.option("--hallucinations", is_flag=True, help="Each run with a claim that its evidence contradicted.")
@click.option("--slowest", metavar="N", type=click.IntRange(1, 1000), help="The runs that took longest.")
@since_option
@agent_option
@tenant_option
@click.option(
    "--to",
    type=click.Path(dir_okay=False, path_type=Path),
    default="evals/collected.jsonl",
    show_default=True,
    help="The file to add them to.",
)
def cases(
    names: tuple[str, ...],
    reviews: bool,
    hallucinations: bool,
    slowest: int | None,
    since: datetime | None,
    agent: str,
    tenant: str,
    to: Path,
) -> None:
    """Turn past runs into cases for `towpath eval`.

    RUN is the id of a run, a request or a review. A case that the file has already is left as it is.
    """
    import msgspec

    from towpath.cli.reach import on_backend
    from towpath.evals.cases import read_cases
    from towpath.evals.collecting import Wanted, collect
    from towpath.service.recordings import Selection
    from towpath.settings.files import write_whole

    if not (names or reviews or hallucinations or slowest):
        raise click.UsageError("name a run, or give --reviews, --hallucinations or --slowest")
    if to.suffix != ".jsonl":
        raise click.UsageError("--to must name a .jsonl file")
    kept = to.read_bytes().strip() if to.exists() else b""
    known = {case.id for case in read_cases([to])} if kept else set()
    selection = Selection(since=since, agent=agent, tenant=tenant)
    found = on_backend(
        lambda backend: collect(backend, selection, Wanted(names, reviews, hallucinations, slowest or 0))
    )
    if new := [case for case in found if case.id not in known]:
        rows = [
            msgspec.json.encode({"version": 1} | case.model_dump(mode="json", exclude_defaults=True)) for case in new
        ]
        write_whole(to, b"\n".join([*filter(None, [kept]), *rows, b""]))
        table([(case.id, case.agent, case.note) for case in new])
    click.echo(
        inert(f"Added {counted(len(new), 'case')} to {to}, of {len(found)} found. Read each before you rely on it.")
    )


@click.group()
def calibrate() -> None:
    """Measure a confidence threshold or a model judge."""


@calibrate.command()
@click.argument("agent")
@files_argument
@click.option(
    "--max-errors", type=click.FloatRange(0.001, 0.5), default=0.05, show_default=True, help="Of the answers."
)
@judge_option
@live_option
@json_option
def confidence(
    agent: str, files: tuple[Path, ...], max_errors: float, judge: str | None, live_knowledge: bool, as_json: bool
) -> None:
    """Show what each `min_confidence` answers, and gets wrong."""
    from towpath.evals.thresholds import advised, answers_needed, trade_off
    from towpath.evals.variants import with_agents, with_answer_rules

    project, every = load(files)
    if not (own := [case for case in with_agents(project, every) if case.agent == agent]):
        raise ProjectError(f"no case is for the agent `{agent}`; write some, or run `towpath cases`")
    report = run_cases(with_answer_rules(project, [agent], min_confidence=0), own, judge, live_knowledge)
    if report.faults:
        raise ProjectError(f"case `{report.faults[0].id}` could not be scored: {report.faults[0].fault}")
    if not (rows := trade_off(report.outcomes)):
        raise ProjectError(f"no labelled answer of `{agent}` has a confidence; it needs citations or a critic")
    best = advised(rows, max_errors)
    if as_json:
        for row in rows:
            emit(asdict(row) | {"advised": row is best})
        return
    cells = [(r.min_confidence, r.answered, f"{r.coverage:.0%}", r.errors, f"{r.most_errors:.1%}") for r in rows]
    table(cells, ("MIN_CONFIDENCE", "ANSWERED", "COVERAGE", "WRONG", "ERROR RATE AT MOST"))
    goal = f"errors under {max_errors * 100:g}%"
    click.echo(f"\n`{agent}` has min_confidence {project.agents[agent].answer.min_confidence:g} now.")
    if best:
        click.echo(f"{best.min_confidence:g} is the lowest that is shown to keep {goal}, on requests like these.")
    else:
        needed = f"That takes {answers_needed(max_errors)} answers if none is wrong, and there are {rows[0].answered}"
        click.echo(f"No threshold is shown to keep {goal}. {needed}, of which {rows[0].errors} are wrong.")


@calibrate.command()
@click.argument("tier")
@since_option
@agent_option
@tenant_option
@click.option("--limit", type=click.IntRange(1, 5000), default=200, show_default=True, help="Answers to judge.")
@json_option
def judge(tier: str, since: datetime | None, agent: str, tenant: str, limit: int, as_json: bool) -> None:
    """Compare a tier's verdicts with reviewers' decisions."""
    from towpath.cli.reach import on_backend
    from towpath.evals.agreement import agreement, reviewed_answers
    from towpath.project import load_project
    from towpath.service.recordings import Selection, recordings

    project = load_project(Path.cwd())
    selection = Selection(since=since, agent=agent, tenant=tenant, children=True)

    async def measure(backend: "Backend") -> "Agreement":
        runs = await reviewed_answers(recordings(backend, selection), limit)
        with progress("Judging", len(runs)) as advance:
            return await agreement(project, tier, runs, advance=advance)

    found = on_backend(measure)
    shares = {name: getattr(found, name) for name in ("agreement", "passed_wrongly", "failed_wrongly")}
    if as_json:
        emit(asdict(found) | {name: one and one._asdict() for name, one in shares.items()})
        return
    rows = [(name.replace("_", " "), with_interval(one) if one else "no such decision") for name, one in shares.items()]
    table(
        [*rows, ("kappa", "undefined" if found.kappa is None else f"{found.kappa:.2f}")], ("", "SHARE (95% INTERVAL)")
    )
    click.echo(f"\nJudged {counted(found.judged, 'answer')} for ${found.cost:.4f}; {found.unjudged} got no verdict.")


@click.command()
@agent_option
@tenant_option
@click.option(
    "--at", type=click.DateTime(), callback=local_time, help="Look back from this local time. The default is now."
)
@json_option
def drift(agent: str, tenant: str, at: datetime | None, as_json: bool) -> None:
    """Look for drift in accuracy, confidence and meaning.

    Exits with 1 if there is any.
    """
    from towpath.cli.reach import on_backend
    from towpath.evals import drift as watching
    from towpath.service.recordings import Selection, recordings

    now = at or datetime.now(UTC)
    selection = Selection(since=now - watching.HISTORY, until=now, agent=agent, tenant=tenant)

    async def read(backend: "Backend") -> list["Reading"]:
        with progress("Reading", None) as advance:
            runs = recordings(backend, selection)
            return await watching.drift(runs, now, backend.embedder, backend.settings.evals.drift, advance)

    readings = on_backend(read)
    if agent and not readings:  # a scheduled job with a mistyped name would stay green for good
        raise ProjectError(f"`{agent}` has no run in the last {watching.HISTORY.days} days; check its name")
    if as_json:
        for reading in readings:
            emit(asdict(reading))
    elif readings:
        table([_cells(one) for one in readings], ("AGENT", "MEASURE", "BASELINE", "RUNS", "RECENT", "RUNS", "STATE"))
    else:
        click.echo(f"No run ended in the last {watching.HISTORY.days} days.")
    click.get_current_context().exit(any(reading.state == "drifted" for reading in readings))


def _cells(one: "Reading") -> tuple[object, ...]:
    before, now = ("-" if value is None else f"{value:.3f}" for value in (one.baseline, one.recent))
    now += " away" if one.measure == "meaning" and one.recent is not None else ""
    return one.agent, one.measure, before, one.baseline_runs, now, one.recent_runs, one.state


commands: list[click.Command] = [cases, calibrate, drift]
