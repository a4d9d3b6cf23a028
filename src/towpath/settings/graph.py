"""The entity graph."""

from towpath.settings.fields import Section


class Neo4jSettings(Section):
    pass
