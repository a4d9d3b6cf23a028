"""`towpath keys`."""

from typing import Any

import click

from towpath.cli.options import by_option, tenant_option
from towpath.cli.output import emit, json_option, table

ROLES = ("submit", "read", "reveal", "review", "operate")


@click.group()
def keys() -> None:
    """Make and revoke the gateway's API keys."""


@keys.command()
@click.argument("name")
@click.option("--role", "roles", type=click.Choice(ROLES), multiple=True, required=True, help="Repeat it for more.")
@tenant_option
@by_option
@json_option
def create(name: str, roles: Any, tenant: str, by: str, as_json: bool) -> None:
    """Make a key for NAME, and print it this once."""
    import msgspec

    from towpath.cli import reach
    from towpath.service import api_keys

    key, secret = reach.on_backend(lambda backend: api_keys.create(backend, name, tenant, roles, by))
    if as_json:
        emit(msgspec.to_builtins(key) | {"key": secret})
    else:
        click.echo(secret)
        click.echo(f"This is key {key.id}, for {name} of `{tenant}`. It cannot be shown again.", err=True)


@keys.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the keys, oldest first."""
    from towpath.cli import reach
    from towpath.service import api_keys

    found = reach.on_backend(api_keys.listed)
    if as_json:
        for key in found:
            emit(key)
    elif found:
        rows = [(key.id, key.name, key.tenant, " ".join(key.roles), key.created_at) for key in found]
        table(rows, ("KEY", "NAME", "TENANT", "ROLES", "CREATED"))
    else:
        click.echo("There is no key; `towpath keys create NAME --role ROLE` makes one.")


@keys.command()
@click.argument("name", metavar="KEY")
@by_option
def revoke(name: str, by: str) -> None:
    """Stop a key at once. KEY is its id, or its name."""
    from towpath.cli import reach
    from towpath.service import api_keys

    key = reach.on_backend(lambda backend: api_keys.revoke(backend, name, by))
    click.echo(f"Key {key.id}, of {key.name}, is revoked.")


commands: list[click.Command] = [keys]
