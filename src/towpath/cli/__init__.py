"""The `towpath` command. Commands import what they need when they run, so that `--help` stays quick."""

import sys

import click

from towpath.cli import build, demo, dlq, operate, producers, runs, use
from towpath.errors import TowpathError


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="towpath")
def towpath() -> None:
    """LLM agents as a Kafka dataflow. Run these commands in a project's folder."""


for module in (build, demo, use, runs, dlq, producers, operate):
    for command in module.commands:
        towpath.add_command(command)


def main() -> None:
    try:
        towpath()
    except TowpathError as error:
        click.echo(f"towpath: {error}", err=True)
        sys.exit(1)
