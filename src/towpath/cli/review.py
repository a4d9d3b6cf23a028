"""`towpath review`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from towpath.cli.options import by_option, valid_text
from towpath.cli.output import counted, emit, inert, json_option, note, table

if TYPE_CHECKING:
    from towpath.backend import Backend
    from towpath.service.reviews import Review

name_argument = click.argument("name", metavar="REVIEW")


@click.group()
def review() -> None:
    """Decide what waits for a person.

    REVIEW is a review's id or the start of one, or a run or request that has had only one.
    """


@review.command("list")
@click.option("--agent", help="Only this agent's.")
@click.option("--tenant", help="Only this tenant's.")
@json_option
def list_(agent: str | None, tenant: str | None, as_json: bool) -> None:
    """List the calls and answers that wait, oldest first."""
    from towpath.cli import reach
    from towpath.service import reviews

    async def look(backend: "Backend") -> list["Review"]:
        everything = await reviews.waiting(backend)
        if count := await reviews.count_in_doubt(backend, everything):
            hint = "see `towpath runs list --status in_review`, and `runs resolve`"
            note(f"Waiting on a call whose outcome is unknown: {counted(count, 'run')}; {hint}.")
        return everything

    found = [one.facts() for one in reach.on_backend(look)]
    found = [one for one in found if agent in (None, one["agent"]) and tenant in (None, one["tenant"])]
    if as_json:
        for one in found:
            emit(one)
    elif found:
        rows = [
            (one["id"], one["agent"], one["request_id"], one.get("tool", "(answer)"), one["expires_at"], one["reason"])
            for one in found
        ]
        table(rows, ("REVIEW", "AGENT", "REQUEST", "TOOL", "EXPIRES", "REASON"))
    else:
        click.echo("No call or answer waits for a decision.")


@review.command()
@name_argument
@click.option("--reveal", is_flag=True, help="Show personal data in place of its tokens. This is audited.")
@by_option
@json_option
def show(name: str, reveal: bool, by: str, as_json: bool) -> None:
    """Show exactly what would run, or be delivered."""
    from towpath.cli import reach

    reach.on_backend(lambda backend: _show(backend, name, by if reveal else None, as_json))


async def _show(backend: "Backend", name: str, revealed_by: str | None, as_json: bool) -> None:
    from towpath.harness.audit.results import as_json as encoded
    from towpath.service import reviews

    one = await reviews.find(backend, name)
    facts = json.loads(encoded(one.facts()))
    if revealed_by:
        facts = await reviews.revealed(backend, one, facts, revealed_by)
    if as_json:
        emit(facts)
        return
    names = {"review": "id", "run": "run_id", "agent": "agent", "tenant": "tenant", "reason": "reason"}
    table([*((title, facts[key]) for title, key in names.items()), ("expires", one.expires_at)])
    lines = ["", "Request:", *_indented(facts["request"]), ""]
    if "tool" in facts:
        lines += [f"Call: {facts['tool']}", *_indented(json.dumps(facts["arguments"], indent=2, ensure_ascii=False))]
    else:
        lines += ["Answer:", *_indented(facts["answer"])]
        lines += _indented(json.dumps(facts["data"], indent=2, ensure_ascii=False)) if facts["data"] else []
        lines += [
            f"[{c['label']}] {c['document_id']}: {json.dumps(c['quote'], ensure_ascii=False)}"
            for c in facts["citations"]
        ]
        lines += [f"{c['verdict']}: {json.dumps(c['text'], ensure_ascii=False)}" for c in facts["failed_claims"]]
        if facts["confidence"] is not None:
            parts = ", ".join(f"{signal} {value:.2f}" for signal, value in facts["signals"].items())
            lines.append(f"Confidence {facts['confidence']:.2f}: {parts}")
    click.echo(inert("\n".join(lines)))


def _indented(text: str) -> list[str]:
    """So that a user's or a model's words cannot pass for the command's own."""
    return [f"  | {line}" for line in text.splitlines()]


@review.command()
@name_argument
@click.option("--note", default="", callback=valid_text, help="For the audit log.")
@by_option
def approve(name: str, note: str, by: str) -> None:
    """Let the call run, or the answer go out, as shown."""
    _decide(name, "approved", by, note)


@review.command()
@name_argument
@click.option("--note", default="", callback=valid_text, help="Why. The model is told it, where a call is rejected.")
@by_option
def reject(name: str, note: str, by: str) -> None:
    """Stop the call, or withhold the answer."""
    _decide(name, "rejected", by, note)


@review.command()
@name_argument
@click.argument("text", callback=valid_text)
@by_option
def correct(name: str, text: str, by: str) -> None:
    """Deliver TEXT instead, or call with the JSON arguments in TEXT."""
    _decide(name, "corrected", by, text)


def _decide(name: str, verdict: str, by: str, text: str) -> None:
    from towpath.cli import reach
    from towpath.project import load_project
    from towpath.service import reviews

    project = load_project(Path.cwd(), offline=True) if verdict == "corrected" else None

    async def act(backend: "Backend") -> None:
        one: Review = await reviews.to_decide(backend, name)
        if project:
            await reviews.check_correction(backend, project, one, text)
        await reviews.decide(backend, one, verdict, by, text)
        run_id = one.envelope.task.run_id
        left = len(await reviews.of_run(backend, run_id)) if len(one.envelope.questions) > 1 else 0
        fate = f"waits for {counted(left, 'more decision')}" if left else "will go on"
        click.echo(inert(f"Review {one.id} is {verdict} by {by}. Run {run_id[:12]} {fate}."))

    reach.on_backend(act)


commands: list[click.Command] = [review]
