"""`towpath ground`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from towpath.cli.inputs import every_row, settings_here
from towpath.cli.output import counted, emit, inert, json_option, progress

if TYPE_CHECKING:
    from towpath.harness.grounding.findings import Finding
    from towpath.harness.grounding.gate import Gate


@click.command()
@click.option(
    "--file",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="JSON Lines or CSV, with id, source, response and perhaps question.",
)
@json_option
def ground(file: Path, as_json: bool) -> None:
    """Check responses against their sources."""
    import asyncio

    rows = every_row(file, ("id", "source", "response"))
    asyncio.run(_check(_gate(), rows, as_json))


def _gate() -> "Gate":
    """Always with a local model, since the low tier is reached only through the pipeline."""
    from towpath.harness.grounding.gate import Gate
    from towpath.settings.grounding import Grounding

    return Gate(Grounding(model=settings_here().grounding.model), Path.cwd())


async def _check(gate: "Gate", rows: list[dict[str, Any]], as_json: bool) -> None:
    from towpath.harness.grounding.citations import citing_one_source

    upheld = 0
    with progress("Checking", len(rows), prints_rows=True) as advance:
        for row in rows:
            answer, passages = citing_one_source(row["response"], row["source"])
            finding = await gate.check(answer, passages, str(row.get("question") or ""))
            upheld += finding.supported
            advance(1)
            (_emit if as_json else _show)(row["id"], finding)
    if not as_json:
        click.echo(f"Supported: {upheld:,} of {counted(len(rows), 'response')}.")


def _emit(id: str, finding: "Finding") -> None:
    claims = [
        {"text": claim.text, "verdict": claim.verdict, "why": claim.why, "quotes": [one.quote for one in claim.quotes]}
        for claim in finding.claims
    ]
    emit({"id": id, "supported": finding.supported, "claims": claims})


def _show(id: str, finding: "Finding") -> None:
    click.echo(inert(f"{id}: {'supported' if finding.supported else 'not supported'}"))
    for claim in finding.claims:
        if claim.verdict != "supported":
            click.echo(inert(f"  {claim.verdict}: {' '.join(claim.why.split())}"))


commands: list[click.Command] = [ground]
