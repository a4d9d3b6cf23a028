"""Commands that show the topology, and bring a cluster up to it."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from towpath.cli.options import valid_text
from towpath.cli.output import emit, json_option, table

if TYPE_CHECKING:
    from towpath.topology.plan import Difference


@click.command()
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "mermaid"]),
    default="text",
    show_default=True,
    help="A table, or a diagram.",
)
def topology(form: str) -> None:
    """Print the stages with their topics and groups."""
    from towpath.settings.loading import load_settings
    from towpath.topology.diagrams import as_mermaid, as_text
    from towpath.topology.topics import Topology

    click.echo((as_text if form == "text" else as_mermaid)(Topology(load_settings(Path.cwd()))))


@click.group()
def topics() -> None:
    """Compare the cluster's topics with the topology."""


@topics.command()
@json_option
def plan(as_json: bool) -> None:
    """Show what is missing or differs. Changes nothing."""
    _report(_differences(apply=False), as_json, "create")


@topics.command()
@click.option("--grow", is_flag=True, help="Also add partitions where towpath.yaml asks for more. It cannot be undone.")
@json_option
def apply(grow: bool, as_json: bool) -> None:
    """Create the missing topics. None is ever deleted or reconfigured."""
    _report(_differences(apply=True, grow=grow), as_json, "created")


@topics.command()
@click.argument("principals", nargs=-1)
@click.option(
    "--user", callback=valid_text, help="Give them all to this Kafka user. By default each goes to PREFIX-PRINCIPAL."
)
@click.option("--apply", is_flag=True, help="Add them to the cluster, as a user that administers it.")
@json_option
def acls(principals: tuple[str, ...], user: str | None, apply: bool, as_json: bool) -> None:
    """Print the least that each stage and other principal needs, as kafka-acls.sh commands."""
    from towpath.cli import reach
    from towpath.errors import ProjectError
    from towpath.settings.loading import load_settings
    from towpath.topology.access import as_script, by_user
    from towpath.topology.topics import Topology

    settings = load_settings(Path.cwd())
    granted = by_user(Topology(settings), principals, user)
    if apply:
        if settings.kafka is None:
            raise ProjectError("the local Kafka has no users; name your cluster under `kafka` in towpath.yaml")
        reach.run(reach.cluster_at(settings, Path.cwd()).admin.allow(granted))
        click.echo(f"Added the ACLs of {', '.join(granted)}.", err=True)
    if as_json:
        for name, own in granted.items():
            emit({"user": name, "grants": own})
    elif not apply:
        click.echo(as_script(granted))


def _differences(*, apply: bool, grow: bool = False) -> list["Difference"]:
    from towpath.cli import reach
    from towpath.service import topics
    from towpath.settings.loading import load_settings

    with reach.servers(load_settings(Path.cwd()), Path.cwd(), create_topics=False) as cluster:
        grown = reach.run(topics.grow(cluster)) if grow else []
        return grown + reach.run(topics.apply(cluster) if apply else topics.plan(cluster))


def _report(differences: list["Difference"], as_json: bool, missing: str) -> None:
    if as_json:
        for difference in differences:
            emit(difference)
    elif differences:
        table([(missing if one.kind == "missing" else one.kind, one.topic, one.detail) for one in differences])
    else:
        click.echo("The cluster matches the topology.")
    kinds = {difference.kind for difference in differences}
    if kinds & {"differs", "unsafe"}:
        remedy = (
            "`towpath topics apply --grow` adds partitions; for the rest, use Kafka's own tools or edit towpath.yaml."
        )
        click.echo(remedy, err=True)
    if kinds & {"unsafe", "refused"}:
        raise SystemExit(1)


commands: list[click.Command] = [topology, topics]
