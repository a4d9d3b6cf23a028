"""Chunks that fail their hash."""

import logging
from typing import Literal, Self

import msgspec

from towpath.harness.knowledge.catalogue import Entry

_REMEDIES = {"topic": "ingest a new version of the document", "index": "run `towpath rebuild`"}

logger = logging.getLogger(__name__)


class Quarantined(msgspec.Struct, frozen=True, order=True):
    tenant: str
    base: str
    document_id: str
    version: int
    chunk_id: str
    where: Literal["topic", "index"]  # the copy that is wrong
    record: str

    @classmethod
    def of(cls, entry: Entry, number: int, where: Literal["topic", "index"]) -> Self:
        return cls(*entry.document, entry.version, entry.chunk_ids[number], where, entry.name)

    def log(self) -> None:
        place = f"chunk {self.chunk_id!r} (version {self.version}) in base {self.base!r} of tenant {self.tenant!r}"
        logger.error(
            "%s is quarantined: its copy in the %s fails its hash; %s", place, self.where, _REMEDIES[self.where]
        )
