"""Options, and checks on their values, that several commands share."""

import getpass
import os
from datetime import datetime
from pathlib import Path

import click

FIRST_YEAR, LAST_YEAR = 1900, 9998  # so that a change of zone, or a look back, stays within what Python can count


def valid_text(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value is not None and value.encode(errors="replace").decode() != value:
        raise click.BadParameter("it is not valid UTF-8")
    return value


def not_blank(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    """A blank one is most often an unset shell variable."""
    if value is not None and not value.strip():
        raise click.BadParameter("it is blank")
    return valid_text(context, option, value)


def local_time(_context: click.Context, _option: click.Parameter, value: datetime | None) -> datetime | None:
    if value and not FIRST_YEAR <= value.year <= LAST_YEAR:
        raise click.BadParameter(f"give a year from {FIRST_YEAR} to {LAST_YEAR}")
    return value and value.astimezone()


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may be only a number
        return f"uid {os.getuid()}"


file_option = click.option(
    "--file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="JSON Lines, CSV or TSV, with `id` and `text` in each row.",
)
text_argument = click.argument("text", required=False, callback=not_blank)
tenant_option = click.option(
    "--tenant", default="default", show_default=True, help="`default`, or one that a source names."
)
by_option = click.option(
    "--by", default=user_name, callback=not_blank, help="Who, for the audit log. The default is your user name."
)
