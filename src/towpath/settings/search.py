"""The embedding model, and where the index lives."""

from pydantic import SecretStr

from towpath.settings.fields import Section


class EmbeddingSettings(Section):
    pass


class QdrantSettings(Section):
    url: str
    api_key: SecretStr | None = None
