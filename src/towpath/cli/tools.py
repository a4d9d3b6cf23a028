"""Approving what an MCP server offers."""

import tempfile
from pathlib import Path

import click

from towpath.cli.output import counted, note, show_difference, table
from towpath.errors import ProjectError

MAX_ERROR_BYTES_SHOWN = 2000
MAX_DESCRIPTION_CHARS_SHOWN = 70


@click.group()
def tools() -> None:
    """Approve the tools of MCP servers."""


@tools.command()
@click.argument("name", metavar="SERVER")
def approve(name: str) -> None:
    """Pin the tools that a server offers now, and show what changed."""
    import asyncio

    from towpath.connectors.mcp_pool import list_tools
    from towpath.connectors.sandbox import Launcher
    from towpath.harness.tools.manifests import Manifest, file_of, read_manifest, write_manifest
    from towpath.settings.loading import STATE_FOLDER, load_settings
    from towpath.settings.mcp import ToolRules
    from towpath.settings.problems import suggestion

    root = Path.cwd().resolve()
    servers = load_settings(root).mcp
    if name not in servers:
        remedy = suggestion(name, servers, "add it under `mcp` in towpath.yaml")
        raise ProjectError(f"unknown MCP server `{name}`; {remedy}")
    # No tool is called here, so what the server prints holds nothing of a run's.
    with tempfile.TemporaryFile() as errors:
        try:
            listing = asyncio.run(list_tools(servers[name], Launcher(root, root / STATE_FOLDER, errors)))
            manifest = Manifest.of(name, listing)
        except ProjectError as error:
            errors.seek(max(0, errors.seek(0, 2) - MAX_ERROR_BYTES_SHOWN))
            if said := errors.read().decode(errors="replace").strip():
                note(f"{said}\n\nIf the server was denied a file or the network, add that to its `sandbox`.")
            raise ProjectError(f"MCP server `{name}`: {error}") from None
    try:
        earlier = read_manifest(root, name)
    except ProjectError:
        earlier = manifest
    show_difference(manifest.changes_from(earlier))
    write_manifest(root, manifest)
    rows = [
        (
            f"{name}/{tool}",
            servers[name].tools.get(tool, ToolRules()).effect,
            listed.get("description", "")[:MAX_DESCRIPTION_CHARS_SHOWN],
        )
        for tool, listed in sorted(manifest.tools.items())
    ]
    table(rows, ("TOOL", "EFFECT", "DESCRIPTION"))
    click.echo(f"Approved {counted(len(rows), 'tool')} with hash {manifest.hash[:12]}.", nl=False)
    click.echo(f" Read {file_of(name)}, since models will, and commit it.")


commands: list[click.Command] = [tools]
