"""What one record of the knowledge topic adds to the graph."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from towpath.harness.graph.entities import mentions, name_of
from towpath.harness.knowledge.sentences import sentences
from towpath.schemas.knowledge import Document, chunk_hash

# "It is owned by Team Heron" is about its heading. Only the first few are taken so, or every title would be a hub.
SENTENCES_ABOUT_A_HEADING = 8

log = logging.getLogger(__name__)


def key_of(*fields: str) -> str:
    """Of one length, whatever the fields hold: Neo4j cannot index a long value."""
    return hashlib.sha256(msgspec.json.encode(fields)).hexdigest()[:32]


def entity_key(generation: str, tenant: str, base: str, name: str) -> str:
    """No entity is shared between tenants or bases, so no path can lead from one to another."""
    return key_of(generation, tenant, base, name)


def statements(generation: str, document: Document) -> list[dict[str, Any]]:
    """Each sentence that names something, with what it names."""
    found = []
    for chunk, heading, text, names in _sentences(document):
        entities = [
            {"key": entity_key(generation, document.tenant, document.base, name), "name": name, "sure": sure}
            for name, sure in names.items()
        ]
        found.append({"chunk": chunk, "heading": heading, "text": text, "entities": entities})
    return found


def _sentences(document: Document) -> Iterator[tuple[str, str, str, dict[str, bool]]]:
    seen: set[tuple[str, str]] = set()  # chunks overlap
    uses: Counter[str] = Counter()
    for chunk in () if document.retired else document.chunks:
        if chunk.hash != chunk_hash(chunk.text):
            log.warning("a chunk of base `%s` fails its hash, and is left out of the entity graph", document.base)
            continue
        heading, _, body = chunk.text.partition("\n") if chunk.text.startswith("# ") else ("", "", chunk.text)
        subjects = _subjects(document.title, heading)
        for text in sentences(body):
            if (heading, text) in seen:
                continue
            seen.add((heading, text))
            names = mentions(text)
            for name, sure in subjects.items():
                if uses[name] < SENTENCES_ABOUT_A_HEADING:
                    uses[name] += 1
                    names[name] = sure or names.get(name, False)
            if names:
                yield chunk.id, heading, text, names


def _subjects(title: str, heading: str) -> dict[str, bool]:
    """A title is a name as it stands. A heading under it is read like any other text."""
    subjects: dict[str, bool] = {}
    for part in (title, *heading.removeprefix("# ").split(" > ")):
        subjects |= mentions(part)
    if name := name_of(title):
        subjects[name] = True
    return subjects
