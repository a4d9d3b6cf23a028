"""How an agent finds its evidence."""

from pydantic import Field

from towpath.settings.fields import Section


class Retrieval(Section):
    passages: int = Field(default=6, ge=1, le=100)
