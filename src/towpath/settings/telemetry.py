"""Traces and logs."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from towpath.settings.fields import Section, Url

_TRACES_PATH = "/v1/traces"


class Telemetry(Section):
    endpoint: Url | None = None
    """An OTLP/HTTP collector, such as http://collector:4318. The default is OTEL_EXPORTER_OTLP_ENDPOINT."""
    sample: float = Field(default=0.01, ge=0, le=1)
    """The share of requests that is traced, of those whose caller sends no `traceparent`."""
    log_format: Literal["text", "json"] = "text"
    """For `towpath worker`, `gateway` and `monitor`. TOWPATH_LOG_FORMAT outranks it."""

    def traces_url(self, environ: Mapping[str, str]) -> str:
        """Empty where no span is to be exported."""
        if environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
            return ""
        if not self.endpoint and (whole := environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip()):
            return whole
        base = self.endpoint or environ.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").strip()
        return base and base.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH
