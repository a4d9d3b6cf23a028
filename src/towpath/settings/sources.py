"""A source binds a topic to an agent, a tenant and a results topic."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from towpath.settings.fields import Name, Section, TopicName

DEFAULT_TENANT = "default"


class Results(Section):
    topic: TopicName | None = None
    """The default is PREFIX.results."""
    format: Literal["avro", "json"] | None = None
    """The default is Avro for an Avro source, and JSON for any other."""


class Source(Section):
    topic: TopicName
    format: Literal["avro", "json", "text"] = "avro"
    agent: Name | None = None
    """The only agent that this source reaches. Without it, each request names its agent."""
    tenant: Name = DEFAULT_TENANT
    results: Results = Results()
    start: Literal["earliest", "latest"] | datetime | None = Field(default=None, alias="from")
    """Where a new source begins. The default leaves out what an existing topic already holds."""
    template: str | None = None
    """Turns an event into the text of a request."""
