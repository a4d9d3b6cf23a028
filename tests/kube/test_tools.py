import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.kube.paper_cluster import RUNNING, crashing
from towpath import ToolError
from towpath.kube import tools
from towpath.kube.units import shown


@pytest.mark.parametrize(
    ("resource", "quantity", "said"),
    [("cpu", "250000000n", "0.25 cores"), ("memory", "1048576Ki", "1Gi"), ("memory", "1e8", "95.4Mi")],
)
def test_quantities_come_in_one_unit(resource, quantity, said):
    assert shown(resource, quantity) == said


def test_a_log_of_two_million_tokens_gives_its_key_line_and_states_the_cut(paper):
    paper.workload("web", crashing())
    lines = [f"2026-01-02T03:04:05Z GET /items/{n} status=200 took={n % 97}ms {'.' * 40}" for n in range(70_000)]
    lines[31_000] = "ledger checksum mismatch, giving up"
    paper.logs["web-x1", True] = "\n".join(lines)
    excerpt = tools.logs(paper.context, "web", previous=True)
    assert "31001: ledger checksum mismatch" in excerpt and "of the 70000 lines" in excerpt and len(excerpt) < 4000


def test_credentials_in_env_values_arguments_config_maps_events_and_logs_are_dropped(paper):
    env = [{"name": "DB_PASS", "value": "plainword"}, {"name": "UPSTREAM", "value": "Zx81kQ0pLm"}]
    pod = paper.workload("web", crashing(), container={"env": env, "args": ["--password", "hunter"]})
    paper.add("ConfigMap", "flags", data={"conf": "hunter"})
    paper.event(pod, "Failed", "login with plainword was refused")
    paper.logs["web-x1", True] = (
        "FATAL cannot log in as bob/plainword with --token hunter at pg://a:hunter@db?pwd=hunter\n"
    )
    results = [read(paper.context, "web") for read in (tools.diagnose, tools.describe, tools.events)]
    results += [tools.logs(paper.context, "web", previous=True), tools.describe(paper.context, "configmap flags")]
    results += [json.dumps(tools.manifest(paper.context, *one, "shop")) for one in (("pod", "web-x1"), ("cm", "flags"))]
    assert "cannot log in" in results[0] and "conf" in results[-1]
    assert not [secret for secret in ("plainword", "hunter", "Zx81") if secret in " ".join(results)]


def test_a_field_of_any_kind_whose_name_says_credential_is_dropped(paper):
    paper.add("StorageClass", "nas", parameters={"adminPassword": "plainword", "secretName": "nas-login"})
    parameters = tools.manifest(paper.context, "sc", "nas")["parameters"]
    assert parameters == {"adminPassword": "[redacted]", "secretName": "nas-login"}


def test_a_long_line_with_no_spaces_is_cut_and_not_lost(paper):
    paper.workload("web")
    paper.logs["web-x1", False] = json.dumps({"error": "disk_full", "stack": ["main.go"] * 99}, separators=",:")
    assert "disk_full" in tools.logs(paper.context, "web")


@pytest.mark.parametrize(("failing", "first"), [("", "app"), ("side3", "side3")])
def test_of_many_containers_the_failing_and_the_first_are_read_and_the_rest_named(paper, failing, first):
    names = ["app", "side1", "side2", "side3", "side4"]
    statuses = [{"name": name, **(crashing() if name == failing else RUNNING)} for name in names]
    paper.pod("web", spec={"containers": [{"name": name} for name in names]}, status={"containerStatuses": statuses})
    paper.logs["web", False] = "hello"
    said = tools.logs(paper.context, "web")
    assert said.startswith(f"This is the log of container {first} ") and "log of container app " in said
    assert said.endswith("side4; name one for its log.")


@pytest.mark.parametrize("read", [tools.events, tools.usage])
def test_pods_that_could_not_be_seen_are_not_given_as_none(paper, read):
    paper.workload("web")
    paper.forbidden.add("pods")
    paper.answer = lambda path, query, usual=paper.answer: (200, "{}") if "metrics" in path else usual(path, query)
    assert "could not see pods" in read(paper.context, "deployment web in shop")


def test_no_secret_is_asked_for(paper):
    paper.add("Secret", "db")
    for arguments in (("secrets", "db", "shop"), ("pod", "../secrets/db", "shop")):
        with pytest.raises(ToolError):
            tools.manifest(paper.context, *arguments)
    assert "never read Secrets" in tools.describe(paper.context, "secret db in shop")
    assert not [path for path in paper.paths if "secret" in path]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"context": ""}, "No cluster is named"),
        ({"context": "prod"}, "choose one of: paper"),
        ({"kubeconfig": "x"}, "missing"),
    ],
)
def test_a_cluster_that_is_not_named_exactly_is_not_read(paper, change, said):
    context = replace(paper.context, settings={"kubernetes": paper.context.settings["kubernetes"] | change})
    with pytest.raises(ToolError, match=said):
        tools.nodes(context)
    assert not paper.paths


def test_a_credential_in_a_probes_path_or_a_last_message_is_not_shown(paper):
    container = {"env": [{"name": "DB_PASSWORD", "value": "plainword"}, {"name": "COPY", "value": "plainword"}]}
    container["readinessProbe"] = {"httpGet": {"path": "/up?token=hunter2", "port": 80}}
    state = {"ready": False, "state": {"running": {}}}
    paper.pod("web", state, container, status={"message": "login with plainword refused"})
    shown = tools.diagnose(paper.context, "web") + json.dumps(tools.manifest(paper.context, "pod", "web", "shop"))
    assert "GET /up" in shown and "login with" in shown
    assert "hunter2" not in shown and "plainword" not in shown


def with_plugin(paper, source, version="v1"):
    kubeconfig = Path(paper.environ["KUBECONFIG"])
    plugin = kubeconfig.with_name("plugin")
    plugin.write_text(f"#!{sys.executable}\nimport json, os, sys\n{source}\n")
    plugin.chmod(0o700)
    config = json.loads(kubeconfig.read_text())
    given = {"apiVersion": f"client.authentication.k8s.io/{version}", "command": "./plugin", "interactiveMode": "Never"}
    config["users"][0]["user"] = {"exec": given}
    kubeconfig.write_text(json.dumps(config))


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_an_exec_plugin_is_told_its_version_and_its_token_is_used(paper, version):
    asked = "json.loads(os.environ['KUBERNETES_EXEC_INFO'])['apiVersion']"
    with_plugin(paper, f"print(json.dumps(dict(status=dict(token={asked}))))", version)
    tools.nodes(paper.context)
    assert paper.authorization == f"Bearer client.authentication.k8s.io/{version}"


@pytest.mark.parametrize(("source", "said"), [("sys.exit('s3cret')", "exit code 1"), ("print('s3cret')", "no token")])
def test_an_exec_plugin_that_fails_is_named_and_not_quoted(paper, source, said):
    with_plugin(paper, source)
    with pytest.raises(ToolError, match=f"plugin `./plugin` .*{said}") as raised:
        tools.nodes(paper.context)
    assert "s3cret" not in str(raised.value)
