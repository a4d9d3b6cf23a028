"""What the templates are told of a project."""

import json
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from towpath.connectors.serving_wire import path_of
from towpath.deploy import naming
from towpath.deploy.secrets import variables_in
from towpath.deploy.settings import Deployed
from towpath.errors import ProjectError
from towpath.project import load_project, read_agents
from towpath.ray_serve.config import CHAT, Models, routes_for, vllm_config
from towpath.settings.fields import owner_of
from towpath.settings.files import YamlFile
from towpath.settings.loading import settings_file
from towpath.settings.problems import Problems
from towpath.settings.servers import Tls
from towpath.streams.reloading import RELOADED_OF_AN_AGENT
from towpath.topology.access import grants
from towpath.topology.routes import INFER, TOOL, stage_of
from towpath.topology.topics import Topology

LEAVING_S = 10  # after the drain, if Kafka or Redis is down
OWN_STEP_S = 0.5  # the 95th percentile that a stage should keep to, if it waits on no model or tool
BUDGET_SHARE = 0.8
ACCOUNT_CHARS = 30  # as Google allows a service account
_EXTRAS = ("azure", "bedrock", "vertex")
_ON_THE_HEAD = {"num_cpus": 0, "resources": {"node:__internal_head__": 0.001}}  # or a router would keep a GPU node up


@dataclass(frozen=True)
class Worker:
    consumer: str
    stage: str
    name: str
    group: str
    topics: list[str]
    concurrency: int
    partitions: int
    slow_s: float


class Plan:
    def __init__(self, root: Path, context: Path) -> None:
        root = root.resolve()
        if not root.is_relative_to(context.resolve()):
            raise ProjectError(f"an image is built from {context}, which lacks the project; give a folder above it")
        self.folder = root.relative_to(context.resolve())
        if not re.fullmatch(r"[\w./ -]+", self.folder.as_posix()):
            raise ProjectError(f"Docker would read {self.folder} as a pattern; rename it, or render into it")
        # With no environment, no value of this machine's can reach a file.
        self.project = project = load_project(root, {}, offline=True)
        self.source = settings_file(root)
        self.settings = Deployed(YamlFile(root, self.source), project.settings)
        self.topology = Topology(project.settings)
        self.namespace = naming.namespace_of(project.settings.prefix)
        self.grants = grants(self.topology)
        self.workers = [self._worker(consumer) for consumer in self.topology.consumers]
        self.grace_s = math.ceil(project.settings.delivery.drain) + LEAVING_S
        self.extras = sorted({"ray", *(one.provider for one in project.settings.models.values())} & {"ray", *_EXTRAS})
        self.tool_variables = sorted({name for agent in project.agents.values() for name in agent.credentials})
        self.bridge_variables = {name: sorted(variables_in(one)) for name, one in self.settings.bridges.items()}
        kafka = self.settings.kafka
        self.tls = kafka.tls if kafka and isinstance(kafka.tls, Tls) else None
        self.has_password = not kafka or bool(kafka.sasl)
        self.has_authority = not kafka or bool(self.tls and self.tls.ca)
        self.has_certificate = bool(self.tls and self.tls.certificate)
        self.models = Models.of(project.settings, root)
        engine = vllm_config(self.models)["engine_kwargs"]
        self.gpus = engine.get("tensor_parallel_size", 1) * engine.get("pipeline_parallel_size", 1)

    def user_of(self, principal: str) -> str:
        """Its name on Kafka, and that of its Secret."""
        return naming.name(f"{self.namespace}-{naming.workload_of(principal)}", ACCOUNT_CHARS)

    def managed_acls(self, principal: str) -> dict[str, list[str]]:
        """By operation, as `gcloud managed-kafka acls` spells them."""
        acls = defaultdict(list)
        for grant in self.grants[principal]:
            kind = ("consumerGroup" if grant.resource == "group" else grant.resource) + "Prefixed" * grant.prefixed
            for operation in grant.operations:
                acls[re.sub("(?<=.)(?=[A-Z])", "_", operation).upper()].append(f"{kind}/{grant.name}")
        return acls

    def agent_files(self) -> dict[str, Path]:
        settings = self.project.settings
        found, _ = read_agents(self.project.root, Problems(), settings.tiers, settings.a2a.remotes)
        return {name: file.file for name, (_, file) in found.items() if owner_of(name) == name}

    @property
    def restart_on(self) -> str:
        """Changes when the agents do in a way that a running process cannot take up."""
        agents, reloaded = self.project.agents, set(RELOADED_OF_AN_AGENT)
        held = [
            agents[name].model_dump(mode="json", exclude_defaults=True, exclude=reloaded) for name in sorted(agents)
        ]
        return naming.short_hash(json.dumps(held, sort_keys=True))

    @property
    def private_files(self) -> list[str]:
        """Those of the project that must stay out of the image."""
        root, models = self.project.root, self.project.settings.models.values()
        files = [self.source, self.tls and self.tls.key, *(model.credentials for model in models)]
        return [(self.folder / one.relative_to(root)).as_posix() for one in files if one and one.is_relative_to(root)]

    def small_models(self) -> dict[str, Any]:
        """Serve's configuration. A replica takes a whole CPU, so that a busy model makes the cluster grow."""
        arguments = self.models.model_dump(mode="json", exclude_defaults=True, exclude={"root", "chat"})
        applications = [
            {
                "name": route,
                "route_prefix": path_of(route),
                "import_path": f"towpath.ray_serve.applications:{route}",
                "args": {"root": "/app", **arguments},
                "deployments": [{"name": route, "ray_actor_options": {"num_cpus": 1}}],
            }
            for route in routes_for(self.project.settings)
            if route != CHAT
        ]
        return {"logging_config": {"enable_access_log": False}, "applications": applications}

    def chat_models(self) -> dict[str, Any]:
        """The same model twice, each placed by a resource that only its own pool has."""
        applications = []
        for pool, prefix in (("realtime", "/"), ("batch", "/batch")):
            config = vllm_config(self.models)
            config["model_loading_config"]["model_source"] = "/models/chat"
            config["placement_group_config"] = {"bundle_per_worker": {"CPU": 1, "GPU": 1, pool: 1}}
            least = int(pool == "realtime" and self.settings.chat_is_used)
            config["deployment_config"]["autoscaling_config"]["min_replicas"] = least
            arguments = {"llm_configs": [config], "ingress_deployment_config": {"ray_actor_options": _ON_THE_HEAD}}
            builder = {"import_path": "ray.serve.llm:build_openai_app", "args": arguments}
            applications.append({"name": pool, "route_prefix": prefix, **builder})
        return {"logging_config": {"enable_access_log": False}, "applications": applications}

    def _worker(self, consumer: str) -> Worker:
        topology, stage, rules = self.topology, stage_of(consumer), self.project.settings.stage(consumer)
        agents = [one for name, one in self.project.agents.items() if topology.consumer_for(stage, name) == consumer]
        turn_s = min(one.limits.ttl / one.limits.turns for one in agents or self.project.agents.values())
        return Worker(
            consumer=consumer,
            stage=stage,
            name=naming.workload_of(consumer),
            group=topology.group(consumer),
            topics=topology.inputs(consumer),
            concurrency=rules.concurrency,
            partitions=rules.partitions,
            slow_s=round(BUDGET_SHARE * turn_s, 3) if stage in (INFER, TOOL) else OWN_STEP_S,
        )
