"""A document source binds a topic of documents to a tenant."""

from towpath.settings.fields import Name, Section, TopicName
from towpath.settings.sources import DEFAULT_TENANT


class DocumentSource(Section):
    topic: TopicName
    tenant: Name = DEFAULT_TENANT
