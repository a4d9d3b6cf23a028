"""Run a project's real stages in a test, with no servers.

model = ScriptedModel(call("find_order", id="7"), "It has shipped. [T1]")
async with Harness(project_folder, model=model) as harness:
    result = await harness.ask("support", "Where is order 7?")
"""

from towpath.testing.harness import Harness
from towpath.testing.models import FunctionModel, ScriptedModel, call, calls, say

__all__ = ["FunctionModel", "Harness", "ScriptedModel", "call", "calls", "say"]
