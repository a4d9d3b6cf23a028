"""What is wrong with a project's files, gathered so that one run reports it all."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from towpath.errors import ProjectError

MAX_PROBLEMS_SHOWN = 25
MAX_CHOICES_SHOWN = 16


def located(root: Path, file: Path, line: int, text: str) -> str:
    shown = file.relative_to(root) if file.is_relative_to(root) else file
    return f"{shown.as_posix()}:{line}: {text}"


def suggestion(name: str, known: Iterable[str], otherwise: str) -> str:
    """The remedy for a name that is not known: the nearest one, or all of them, or `otherwise` if there are none."""
    choices = {choice.lower(): choice for choice in known}
    longer = [choice for choice in choices if name and choice.startswith(name.lower())]
    if nearest := difflib.get_close_matches(name.lower(), choices, n=1) or longer:
        return f"did you mean `{choices[nearest[0]]}`?"
    if not choices:
        return otherwise
    more = ", ..." if len(choices) > MAX_CHOICES_SHOWN else ""
    return f"use one of {', '.join(sorted(choices.values())[:MAX_CHOICES_SHOWN])}{more}"


class Problems:
    def __init__(self) -> None:
        self._lines: dict[str, None] = {}  # each once, in order

    def add(self, line: str) -> None:
        self._lines[line] = None

    @contextmanager
    def gathered(self) -> Iterator[None]:
        """Note a ProjectError from the block, and carry on after it."""
        try:
            yield
        except ProjectError as error:
            for line in str(error).splitlines():
                self.add(line)

    def raise_any(self) -> None:
        if self._lines:
            hidden = len(self._lines) - MAX_PROBLEMS_SHOWN
            rest = [f"and {hidden} more"] if hidden > 0 else []
            raise ProjectError("\n".join(list(self._lines)[:MAX_PROBLEMS_SHOWN] + rest)) from None
