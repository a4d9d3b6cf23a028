"""Tools as a case sees them. One that writes is never called."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from towpath.evals.cases import Call, Case
from towpath.evals.matching import fits
from towpath.harness.guards.reading import TOKEN
from towpath.harness.guards.vault import Vault
from towpath.harness.tools.definition import Tool, ToolContext, ToolError
from towpath.harness.tools.mcp_tools import name_for_models
from towpath.harness.tools.revealing import reveal_json


async def is_call(vault: Vault, tenant: str, wanted: Call, tool: str, arguments: Any) -> bool:
    """Either side may have a token where the other has its value."""
    if name_for_models(wanted.tool) != tool:
        return False
    sides = [wanted.arguments, arguments]
    return fits(*await reveal_json(vault, tenant, sides, TOKEN.findall(msgspec.json.encode(sides).decode())))


@dataclass
class Script:
    """One case's canned results. Those that fit a call are given in order, and the last is then repeated."""

    case: Case
    vault: Vault
    used: set[int] = field(default_factory=set)

    def covers(self, tool: str) -> bool:
        return any(name_for_models(canned.tool) == tool for canned in self.case.tools)

    async def result(self, tool: str, arguments: dict[str, Any]) -> str:
        results = self.case.tools
        fitting = [
            at for at, one in enumerate(results) if await is_call(self.vault, self.case.tenant, one, tool, arguments)
        ]
        if not fitting:
            raise ToolError(f"{tool} was not run: this evaluation has no result for it with these arguments.")
        chosen = next((at for at in fitting if at not in self.used), fitting[-1])
        self.used.add(chosen)
        canned = results[chosen]
        if canned.error:
            raise ToolError(canned.error)
        return canned.result if isinstance(canned.result, str) else msgspec.json.encode(canned.result).decode()


class CannedTool(Tool):
    def __init__(self, tool: Tool, script_for: Callable[[str], Awaitable[Script]]) -> None:
        vars(self).update(vars(tool))
        self._real, self._script_for = tool, script_for

    def parse(self, arguments: object) -> dict[str, Any]:
        """A recorded case has tokens where the tool's types ask for real values, so such a call is not checked."""
        assert isinstance(arguments, dict)
        if not any(TOKEN.search(msgspec.json.encode(arguments.get(name)).decode()) for name in self.reveal):
            self._real.parse(arguments)
        return arguments

    async def call(self, context: ToolContext, parsed: dict[str, Any]) -> str:
        script = await self._script_for(context.run_id)
        if self.effect == "read" and not script.covers(self.name):
            return await self._real.call(context, self._real.parse(parsed))
        return await script.result(self.name, parsed)
