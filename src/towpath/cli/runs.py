"""`towpath runs`."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click

from towpath.cli.options import user_name, valid_text
from towpath.cli.output import emit, inert, json_option, show_result, table

if TYPE_CHECKING:
    from towpath.backend import Backend
    from towpath.schemas.public import RunStatus

STATUSES = (
    "queued",
    "running",
    "retrying",
    "delegated",
    "in_batch",
    "in_review",
    "paused",
    "answered",
    "needs_input",
    "refused",
    "failed",
    "expired",
    "cancelled",
)


@click.group()
def runs() -> None:
    """See where runs stand, and act on one. RUN is a run id, the start of one, or a request id."""


@runs.command("list")
@click.option("--status", type=click.Choice(STATUSES), help="Only runs in this state.")
@click.option("--agent", help="Only this agent's.")
@click.option("--tenant", help="Only this tenant's.")
@click.option("--limit", type=click.IntRange(min=0), default=50, show_default=True, help="The newest; 0 for all.")
@click.option(
    "--children", is_flag=True, help="Also the runs that work for others. Those in review or paused always show."
)
@json_option
def list_(status: str | None, agent: str | None, tenant: str | None, limit: int, children: bool, as_json: bool) -> None:
    """List runs, oldest first."""
    from towpath.cli import reach
    from towpath.service.runs import latest

    found = reach.on_backend(
        lambda b: latest(b, lambda run: agent in (None, run.agent) and tenant in (None, run.tenant))
    )
    found = [run for run in found if status in (None, run.status)]
    found = [run for run in found if children or not run.ancestors or run.status in ("in_review", "paused")]
    shown = found[-limit:]
    if as_json:
        for run in shown:
            emit(run)
    else:
        rows = [(run.run_id[:12], run.status, run.agent, run.id, run.updated_at, run.note[:80]) for run in shown]
        table(rows, ("RUN", "STATUS", "AGENT", "REQUEST", "UPDATED", "NOTE"))
    if len(shown) < len(found):
        click.echo(f"These are the newest {len(shown)} of {len(found)}; --limit 0 shows all.", err=True)


@runs.command()
@click.argument("name", metavar="RUN")
@click.option(
    "--reveal", is_flag=True, help="Show the result with personal data in place of its tokens. This is audited."
)
@click.option("--why", is_flag=True, help="Show why its last answers were sent back. This searches the audit log.")
@json_option
def show(name: str, reveal: bool, why: bool, as_json: bool) -> None:
    """Show a run: its stages, the runs below it, and its outcome."""
    from towpath.cli import reach

    reach.on_backend(lambda backend: _show(backend, name, reveal, why, as_json))


async def _show(backend: "Backend", name: str, reveal: bool, why: bool, as_json: bool) -> None:
    from towpath.service import privacy, runs

    run = await runs.find(backend, name)
    result, doubts = await runs.result(backend, run), await runs.calls_in_doubt(backend, run.run_id)
    tree = await runs.tree(backend, run)
    objections = await _objections(backend, run) if why else []
    if result and reveal:
        (result,) = await privacy.reveal(backend, [result], user_name())
    if as_json:
        calls = [
            {
                "call": one.number,
                "tool": one.call.name,
                "arguments": one.call.text,
                "idempotency_key": one.idempotency_key,
            }
            for one in doubts
        ]
        nodes = [_node(one) for one in tree]
        more = ({"tree": nodes} if tree[1:] else {}) | ({"sent_back": objections} if why else {})
        emit({"run": run, "result": result, "in_doubt": calls} | more)
        return
    facts = {
        "run": run.run_id,
        "request": f"{run.id}, at {run.position}, attempt {run.attempt}",
        "agent": run.agent,
        "works for": "".join(run.ancestors[-1:]),
        "tenant": run.tenant,
        "conversation": run.conversation,
        "status": run.status,
        "admitted": run.admitted_at,
        "updated": run.updated_at,
        "stages": run.trail.replace(" ", " > "),
        "note": run.note,
    }
    table([fact for fact in facts.items() if fact[1]])
    if tree[1:]:
        click.echo()
        table([_row(one, run) for one in tree], ("AGENT", "TASK", "RUN", "STATUS", "TIME", "TOKENS", "COST", "NOTE"))
    for objection in objections:
        click.echo(inert(f"\nSent back: {objection}"))
    if result and not why and "validate assemble" in run.trail:
        click.echo("\nAn answer was sent back to the model; --why shows the reason.")
    if result:
        click.echo()
        show_result(result)
    for doubt in doubts:
        click.echo(inert(f"\nCall {doubt.number}: {doubt.call.name} {doubt.call.text}"))
        click.echo(f"Its idempotency key is {doubt.idempotency_key}. Find out whether it acted, then run one of:")
        command = f"  towpath runs resolve {run.run_id[:12]} --call {doubt.number}"
        click.echo(f'{command} --acted "what it returned"\n{command} --run-again')


async def _objections(backend: "Backend", run: "RunStatus") -> list[str]:
    """What the validator told the model, among the messages that the audit record holds itself."""
    from towpath.schemas.envelope import Role
    from towpath.schemas.records import AuditRecord
    from towpath.service.runs import audit_chain

    records = [await backend.codec.decode(data, AuditRecord) for data in await audit_chain(backend, run.run_id)]
    told = (one.text for record in records for one in record.messages if one.role == Role.VALIDATOR)
    return list(dict.fromkeys(filter(None, told)))


def _seconds(run: "RunStatus") -> float:
    return round(((run.updated_at if run.ended else datetime.now(UTC)) - run.admitted_at).total_seconds(), 3)


def _node(run: "RunStatus") -> dict[str, object]:
    facts = {name: getattr(run, name) for name in ("run_id", "id", "agent", "status", "note", "usage")}
    return facts | {"parent": run.ancestors[-1] if run.ancestors else None, "seconds": _seconds(run)}


def _row(run: "RunStatus", top: "RunStatus") -> tuple[str, ...]:
    depth = len(run.ancestors) - len(top.ancestors)
    agent, task = (f"{'| ' * (depth - 1)}+ {run.agent}", run.id.rpartition("/")[2]) if depth else (run.agent, "")
    used = f"{_seconds(run):.2f}s", f"{run.usage.tokens:,}", f"${run.usage.cost_micros / 1e6:.4f}"
    return agent, task, run.run_id[:12], run.status, *used, run.note[:60]


@runs.command()
@click.argument("name", metavar="RUN")
def cancel(name: str) -> None:
    """End a run as `cancelled`. A tool that is writing is left to finish."""
    from towpath.cli import reach
    from towpath.errors import ProjectError
    from towpath.service import runs

    async def act(backend: "Backend") -> None:
        run = await runs.find(backend, name)
        if not await runs.cancel(backend, run.run_id):
            raise ProjectError(f"run {run.run_id} has already ended; see `towpath runs show {run.run_id[:12]}`")
        click.echo(f"Run {run.run_id} will end as cancelled.")

    reach.on_backend(act)


@runs.command()
@click.argument("name", metavar="RUN")
@click.option(
    "--acted", "outcome", metavar="TEXT", callback=valid_text, help="The call had its effect. The model is told TEXT."
)
@click.option("--run-again", is_flag=True, help="The call had no effect, and is not still running.")
@click.option("--call", "number", type=int, help="Which call, where several are in doubt.")
def resolve(name: str, outcome: str | None, run_again: bool, number: int | None) -> None:
    """Say what came of a tool call whose outcome is unknown."""
    from towpath.cli import reach
    from towpath.service import runs

    if (outcome is not None) == run_again:
        raise click.UsageError("give either --acted or --run-again")

    async def act(backend: "Backend") -> None:
        run = await runs.find(backend, name)
        await runs.resolve(backend, run.run_id, outcome, number)
        click.echo(f"Run {run.run_id} will go on.")

    reach.on_backend(act)


commands: list[click.Command] = [runs]
