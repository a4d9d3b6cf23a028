"""What several commands read: a file of rows, and the settings of the current folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from towpath.cli.output import counted
from towpath.errors import ProjectError

if TYPE_CHECKING:
    from towpath.settings.project import Settings

PROBLEMS_SHOWN = 10


def every_row(file: Path, fields: Sequence[str]) -> list[dict[str, Any]]:
    """A file with a bad row is refused whole, before anything is paid for."""
    from towpath.harness.knowledge.files import Unreadable, read_rows

    rows = list(read_rows(file, fields))
    refuse_bad_rows(rows)
    return [row for row in rows if not isinstance(row, Unreadable)]


def refuse_bad_rows(rows: Iterable[object]) -> None:
    from towpath.harness.knowledge.files import Unreadable

    if problems := [str(row) for row in rows if isinstance(row, Unreadable)]:
        more = [f"and {counted(len(problems) - PROBLEMS_SHOWN, 'more row')}"] if problems[PROBLEMS_SHOWN:] else []
        raise ProjectError("\n".join(problems[:PROBLEMS_SHOWN] + more))


def settings_here() -> "Settings":
    """For a command that reaches no server: no variable need be set. Outside a project, the defaults."""
    from towpath.settings.loading import load_settings, settings_files
    from towpath.settings.project import Settings

    return load_settings(Path.cwd(), offline=True) if settings_files(Path.cwd()) else Settings()
