"""mcp/SERVER.json: the tools that a server offered when a person approved it."""

import difflib
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from towpath.errors import ProjectError
from towpath.settings.files import write_whole

FOLDER = "mcp"
VERSION = 1
MAX_FILE_MB = 4


@dataclass(frozen=True)
class Manifest:
    server: str
    tools: dict[str, dict[str, Any]]  # by name, each in the protocol's own form

    @classmethod
    def of(cls, server: str, listing: list[dict[str, Any]]) -> Self:
        tools = {tool["name"]: tool for tool in listing}
        if len(tools) < len(listing):
            raise ProjectError("it lists one name for two tools; correct the server")
        return cls(server, tools)

    @property
    def hash(self) -> str:
        return hashlib.sha256(json.dumps(self.tools, sort_keys=True, separators=(",", ":")).encode()).hexdigest()

    def check(self, listing: list[dict[str, Any]]) -> None:
        if Manifest.of(self.server, listing).hash != self.hash:
            raise ProjectError(f"its tools have changed; {_remedy(self.server)}, then restart the workers")

    def changes_from(self, earlier: "Manifest") -> list[str]:
        """As lines of a unified diff, for each tool that differs."""
        return [
            line
            for name in sorted(earlier.tools.keys() | self.tools.keys())
            for line in difflib.unified_diff(
                earlier._lines(name), self._lines(name), f"{name}, as approved", f"{name}, now", lineterm=""
            )
        ]

    def _lines(self, name: str) -> list[str]:
        return _shown(self.tools[name]).splitlines() if name in self.tools else []


def file_of(server: str) -> str:
    return f"{FOLDER}/{server}.json"


def read_manifest(root: Path, server: str) -> Manifest:
    name = file_of(server)
    try:
        if (root / name).stat().st_size > MAX_FILE_MB << 20:
            raise ProjectError(f"{name} is over {MAX_FILE_MB} MB; {_remedy(server)}")
        stored = json.loads((root / name).read_bytes())
        if stored["version"] != VERSION:
            raise ProjectError(f"{name} is from another version of Towpath; {_remedy(server)}")
        manifest = Manifest(server, stored["tools"])
        if manifest.hash != stored["hash"]:
            raise ProjectError(f"{name} has been edited since it was approved; {_remedy(server)}")
    except FileNotFoundError:
        raise ProjectError(f"MCP server `{server}` is not approved; {_remedy(server)}") from None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise ProjectError(f"{name} cannot be read as a manifest; restore it, or {_remedy(server)}") from None
    return manifest


def write_manifest(root: Path, manifest: Manifest) -> None:
    text = _shown({"version": VERSION, "hash": manifest.hash, "tools": manifest.tools}) + "\n"
    if len(text) > MAX_FILE_MB << 20:
        raise ProjectError(f"the tools of `{manifest.server}` take over {MAX_FILE_MB} MB; have it offer fewer")
    write_whole(root / file_of(manifest.server), text.encode("ascii"))


def _shown(value: object) -> str:
    """In ASCII, so that no character is hidden from a reviewer."""
    return json.dumps(value, indent=1, sort_keys=True)


def _remedy(server: str) -> str:
    return f"run `towpath tools approve {server}` and review what it shows"
