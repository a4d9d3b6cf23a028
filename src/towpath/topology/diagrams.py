"""The topology, drawn."""

from towpath.topology.routes import AUDIT, ROUTES, SANITIZE
from towpath.topology.topics import Topology


def as_text(topology: Topology) -> str:
    lines = []
    for stage, routes in ROUTES.items():
        targets = [f"{target} ({why})" if why else target for target, why in routes.items()]
        if stage == AUDIT:
            targets = [topology.audit_log, *dict.fromkeys(to.topic for to in topology.results.values())]
        lines += [
            stage,
            f"  reads   {', '.join(topology.inputs(stage))}",
            f"  group   {topology.group(stage)}",
            f"  sends   {', '.join(targets)}",
            f"  faults  {topology.dead_letters[stage]}",
        ]
    return "\n".join(lines)


def as_mermaid(topology: Topology) -> str:
    lines = ["flowchart LR"]
    lines += [f'  in{n}[("{source.topic}")] --> {SANITIZE}' for n, source in enumerate(topology.sources.values())]
    for stage, routes in ROUTES.items():
        lines += [f"  {stage} -->{f'|{why}|' if why else ''} {target}" for target, why in routes.items()]
    outputs = [topology.audit_log, *dict.fromkeys(to.topic for to in topology.results.values())]
    lines += [f'  {AUDIT} --> out{n}[("{topic}")]' for n, topic in enumerate(outputs)]
    return "\n".join(lines)
