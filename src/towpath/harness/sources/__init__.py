"""Turning upstream records into requests."""

from towpath.harness.sources.reader import Incoming, SourceReader

__all__ = ["Incoming", "SourceReader"]
