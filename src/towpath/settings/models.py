"""The model registry. A model that is not in it cannot be called."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, field_validator

from towpath.settings.fields import Name, Seconds, Section, Url, owner_of

OPENAI_SERVERS = ("ollama", "vllm", "llama.cpp", "llamacpp")


class Price(Section):
    """US dollars for a million tokens, which is millionths of a dollar for one."""

    input: float = Field(ge=0)
    """For the tokens that it reads."""
    output: float = Field(ge=0)
    """For the tokens that it writes."""
    cached_input: float | None = Field(default=None, ge=0)
    """For input that the provider read from its prompt cache. The default is `input`."""
    cache_write: float | None = Field(default=None, ge=0)
    """For input that it wrote there. The default is `input`, and for Claude a quarter more."""
    batch: float = Field(default=0.5, ge=0, le=1)
    """The share of these prices that the batch API costs."""


class AwsKeys(Section):
    id: str
    """The access key's id."""
    secret: SecretStr
    """The secret access key."""
    session_token: SecretStr | None = None
    """For temporary keys."""

    @field_validator("id", "secret", "session_token", mode="before")
    @classmethod
    def _without_line_end(cls, given: object) -> object:
        return given.strip() if isinstance(given, str) else given


class ModelSettings(Section):
    provider: Literal["openai", "anthropic", "azure", "vertex", "bedrock", "extractive"]
    """`openai` also serves vLLM, Ollama and llama.cpp. `extractive` only quotes, and needs no key."""
    model: str = ""
    """The provider's name for it. On Azure, the deployment's."""
    base_url: Url | None = None
    """For a server other than the provider's own."""
    api_key: SecretStr | None = None
    """Without `base_url`, the default is OPENAI_API_KEY or ANTHROPIC_API_KEY in the environment."""
    api_version: str = Field(default="v1", min_length=1)
    """For Azure: v1, or a dated one."""
    project: str = Field(default="", pattern=r"^[a-z0-9.:-]*$")
    """For Vertex AI."""
    region: str = Field(default="", pattern=r"^[a-z0-9-]*$")
    """For Vertex AI and Bedrock."""
    credentials: Path | None = None
    """For Vertex AI: the full path of a service account's key, or of gcloud's login."""
    aws_keys: AwsKeys | None = None
    """For Bedrock."""
    workload_identity: bool = False
    """Sign in as the pod or machine. Only this lets Towpath ask a cloud's metadata address."""
    prompt_cache: bool = True
    """Ask the provider to cache the prompt's beginning."""
    window: int = Field(default=32_000, ge=512)
    """Tokens of input and output together."""
    tokenizer: str | None = None
    """Its tokenizer.json, or the Hugging Face model that has it. Without one, sizes are estimated, on the high side."""
    max_output_tokens: int = Field(default=2048, ge=1)
    """For each turn."""
    timeout: Seconds = 120
    """For a whole call."""
    price: Price | None = None
    """US dollars for a million tokens. Budgets and `limits.cost` need it."""
    requests_per_minute: int | None = Field(default=None, ge=1)
    """For all workers together."""
    tokens_per_minute: int | None = Field(default=None, ge=1)
    """For all workers together."""
    agents: tuple[Name, ...] | None = None
    """The agents that may call it, for answers or as a helper. The default is all."""
    approved_by: str = ""
    """For your records; nothing checks it."""
    approved_on: date | None = None
    """A date, for your records too."""

    @field_validator("provider", mode="before")
    @classmethod
    def _not_a_server_of_openais_protocol(cls, given: object) -> object:
        if isinstance(given, str) and given.lower() in OPENAI_SERVERS:
            raise ValueError("for that server write `provider: openai`, with its address as `base_url`")
        return given

    def serves(self, agent: str) -> bool:
        return self.agents is None or owner_of(agent) in self.agents

    @property
    def in_cloud(self) -> bool:
        return self.provider in ("azure", "vertex", "bedrock")

    @property
    def has_own_address(self) -> bool:
        """Whether it is anywhere but at the SDK's maker, for whom the environment's keys and headers are meant."""
        return bool(self.base_url) or self.in_cloud

    @property
    def key_variable(self) -> str:
        return f"{self.provider.upper()}_API_KEY"

    def key(self, environ: Mapping[str, str]) -> str:
        """Empty when there is none."""
        if self.api_key:
            return self.api_key.get_secret_value().strip()
        return "" if self.has_own_address else environ.get(self.key_variable, "").strip()
