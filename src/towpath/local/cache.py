"""Folders in the user's cache that are filled once and shared by every project."""

import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import filelock
from rich.console import Console

from towpath.connectors.hub import own_cache
from towpath.errors import ProjectError

FILL_WAIT_LIMIT_S = 1800

stderr = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The folder `name`, which `fill` has run on to its end, now or earlier.

    It is filled in place and then marked, not renamed, because what goes in it records its own path.
    """
    folder = own_cache() / "servers" / name
    complete = folder / ".complete"
    if complete.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _take_turn(folder.parent / f"{name}.lock"):
            if not complete.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                complete.touch()
    except OSError as error:
        raise ProjectError(
            f"Cannot fill {folder}: {error.strerror or error}. Fix that, or set TOWPATH_CACHE_DIR to another folder."
        ) from error
    return folder


def _take_turn(path: Path) -> AbstractContextManager[object]:
    lock = filelock.FileLock(path)
    try:
        return lock.acquire(blocking=False)
    except filelock.Timeout:
        stderr.print(f"Waiting for another towpath command to finish fetching {path.stem}.")
        return lock.acquire(timeout=FILL_WAIT_LIMIT_S)
