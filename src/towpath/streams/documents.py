"""index: a change to a document, from its ingress topic to the knowledge topic."""

from towpath.connectors.log import Record
from towpath.errors import StepError
from towpath.streams.services import Services


class DocumentIntake:
    def __init__(self, services: Services) -> None:
        self._services = services

    async def apply(self, record: Record) -> None:
        raise StepError("unsupported", "not built")
