"""Where documents were read from. A path may hold personal data, so only keyed digests of it are stored."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from towpath.harness.guards.keys import Keys
from towpath.harness.knowledge.changes import MAX_ORIGIN_DEPTH
from towpath.harness.knowledge.files import SourceDocument, Unreadable, place_of, read_documents


class Places:
    def __init__(self, keys: Keys, root: Path) -> None:
        self._keys, self._root = keys, root.resolve()
        self._unread: set[str] = set()
        self._partly_read: set[str] = set()

    def origin(self, path: Path) -> tuple[str, ...]:
        """The path, then each folder whose walk would reach it."""
        place = place_of(path)
        place = place.relative_to(self._root) if place.is_relative_to(self._root) else place
        digests = []
        for one in (place, *place.parents)[:MAX_ORIGIN_DEPTH]:
            digests.append(self._keys.digest("document origin", os.fsencode(one))[:16])
            if one.name.startswith("."):
                break
        return tuple(digests)

    def doubt(self, path: Path, reached_by: Path | None) -> None:
        """With `reached_by`, also the documents that are known only by a folder above either path."""
        self._unread.add(self.origin(path)[0])
        if reached_by:
            self._partly_read.update(self.origin(path), self.origin(reached_by))

    def in_doubt(self, origin: Sequence[str]) -> bool:
        return origin[0] in self._partly_read or not self._unread.isdisjoint(origin)


def with_paths(paths: Sequence[Path], root: Path) -> Iterator[tuple[Path, SourceDocument | Unreadable]]:
    """Each with its file where its id names one, and otherwise with the path that was given."""
    given = root = root.resolve()

    def noted() -> Iterator[Path]:
        nonlocal given
        for given in paths:  # noqa: UP028
            yield given

    for item in read_documents(noted(), root):
        under = place_of(given)
        named = (root / name for name in (item.id, item.id.rpartition("#")[0]) if name)  # a table's row is FILE#KEY
        # `Path.is_file` would raise on an id that is too long for a file's name.
        files = (file for file in named if file.is_relative_to(under) and os.path.isfile(file))  # noqa: PTH113
        yield next(files, given), item
