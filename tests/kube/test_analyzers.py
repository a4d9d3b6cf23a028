import pytest

from tests.kube.paper_cluster import RUNNING, crashing, waiting
from towpath.kube.tools import diagnose

UNREADY = RUNNING | {"ready": False}
GPU_TAINT = {"key": "accelerator", "value": "a100", "effect": "NoSchedule"}


def why(paper, about="why is web failing?"):
    return diagnose(paper.context, about)


def cause(paper, about="why is web failing?"):
    return " ".join(line for line in why(paper, about).splitlines() if line.startswith("Cause"))


def pending(paper, message="0/2 nodes are available.", requests=None, **spec):
    status = {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}
    container = {"resources": {"requests": requests or {}}}
    return paper.workload("web", None, spec={"nodeName": None, **spec}, status=status, container=container)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "Job"])
def test_an_oom_kill_that_shows_only_in_the_last_state_is_named_with_its_limit(paper, kind):
    paper.workload("web", crashing(137, "OOMKilled"), kind, container={"resources": {"limits": {"memory": "0.25Gi"}}})
    assert "OOMKilled: it went over its memory limit of 256Mi" in cause(paper)


@pytest.mark.parametrize(
    ("state", "said"),
    [
        (waiting("ErrImagePull", 'failed to resolve reference "app:1": not found'), "tag was not found"),
        (waiting("ErrImagePull", "failed to authorize: 401 Unauthorized"), "refuses its credentials"),
        (
            waiting("CreateContainerConfigError", "couldn't find key dsn in Secret shop/db"),
            "dsn is missing from Secret db",
        ),
        (waiting("CreateContainerConfigError", 'configmap "flags" not found'), "ConfigMap flags does not exist"),
        (crashing(127), "command was not found"),
    ],
)
def test_a_container_that_cannot_start_is_explained_in_specifics(paper, state, said):
    paper.workload("web", state)
    assert said in cause(paper)


def test_a_container_that_is_ready_between_kills_is_not_healthy_but_one_old_restart_is_history(paper):
    ending = {"terminated": {"exitCode": 137, "reason": "Error", "finishedAt": "2020-01-01T00:00:00Z"}}
    pod = paper.workload("web", RUNNING | {"restartCount": 1, "lastState": ending})
    assert "is healthy" in why(paper)
    paper.event(pod, "Killing", "Container app failed liveness probe, will be restarted")
    assert "liveness probe" in cause(paper)


@pytest.mark.parametrize(("port", "is_wrong"), [(9000, True), (80, False)])
def test_the_port_that_a_log_says_is_open_outweighs_the_declared_one(paper, port, is_wrong):
    paper.workload("web", container={"ports": [{"containerPort": 9000}]})
    paper.add("Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]})
    paper.logs["web-x1", False] = f"listening on 0.0.0.0:{port}\n"
    assert ("targetPort 80" in cause(paper)) == is_wrong


def test_a_kill_with_no_log_is_not_taken_for_memory_and_names_what_is_missing(paper):
    paper.workload("web", crashing(137))
    answer = why(paper)
    assert answer.startswith("I don't know yet") and "previous log" in answer and "OOM" not in answer


def test_an_init_container_is_blamed_and_not_the_one_that_waits_for_it(paper):
    init = {"spec": {"initContainers": [{"name": "migrate", "image": "m"}]}}
    status = {"initContainerStatuses": [{"name": "migrate", **crashing(2)}]}
    paper.workload("web", waiting("PodInitializing"), status=status, **init)
    paper.logs["web-x1", True] = "starting\nKeyError: 'SCHEMA'\n"
    assert "Init container migrate crashes" in cause(paper) and "KeyError: 'SCHEMA'" in cause(paper)


@pytest.mark.parametrize(
    ("state", "reason", "message", "said"),
    [
        (crashing(137), "Unhealthy", "Liveness probe failed: statuscode: 500", "liveness probe"),
        (UNREADY, "Unhealthy", "Readiness probe failed: statuscode: 503", "readiness probe"),
        (
            waiting("ContainerCreating"),
            "FailedMount",
            'volume "c" : secret "tls" not found',
            "Secret tls does not exist",
        ),
    ],
)
def test_an_event_counts_only_for_the_pod_that_it_is_about(paper, state, reason, message, said):
    web, other = paper.workload("web", state), paper.workload("web-admin", state)
    paper.event(other, reason, message)
    assert not cause(paper)
    paper.event(web, reason, message)
    assert said in cause(paper)


def test_a_healthy_workload_is_healthy_beside_a_broken_one_and_despite_its_own_old_warnings(paper):
    paper.event(paper.workload("web"), "FailedScheduling", "0/1 nodes are available: 1 Insufficient cpu.")
    paper.workload("batch", crashing(137, "OOMKilled"))
    paper.logs["web-x1", False] = "served 12 requests, errors=0\n"
    assert why(paper) == "Deployment web in namespace shop is healthy (1 of 1 ready): I found no problem."


@pytest.mark.parametrize(
    ("wants", "said", "unsaid"),
    [
        ({"requests": {"cpu": "2500m"}}, "2.5 cores", "taint"),
        ({"requests": {"nvidia.com/gpu": "1"}}, "insufficient nvidia.com/gpu", "taint"),
        ({"nodeSelector": {"pool": "gpu"}}, "taint accelerator=a100:NoSchedule", "nodeSelector"),
        ({"nodeSelector": {"pool": "arm"}}, "nodeSelector pool=arm", "taint"),
        ({"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "disk"}}]}, "disk, which does not", "taint"),
    ],
)
def test_a_pending_pod_gets_the_obstacle_of_the_nodes_that_it_could_use(paper, wants, said, unsaid):
    paper.node("n1")
    paper.node("n2", {"pool": "gpu"}, taints=[GPU_TAINT])
    pending(paper, **wants)
    assert said in cause(paper) and unsaid not in why(paper)


def test_without_the_nodes_the_scheduler_is_quoted_and_the_gap_is_stated(paper):
    paper.forbidden.add("nodes")
    pending(paper, "0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 Insufficient memory. preemption: no")
    assert "2 Insufficient memory" in cause(paper) and "could not see nodes" in why(paper)


def test_a_pod_that_says_ready_on_a_node_that_is_down_is_a_contradiction(paper):
    paper.node("n1", ready="Unknown")
    paper.workload("web")
    assert "Node n1 is NotReady" in cause(paper) and "own status says ready" in why(paper)


@pytest.mark.parametrize(
    ("selector", "target", "said"),
    [("webb", 8080, "app=webb of Service front matches no pod"), ("web", 80, "targetPort 80")],
)
def test_a_service_that_leads_nowhere(paper, selector, target, said):
    paper.workload("web", container={"ports": [{"containerPort": 8080}]})
    paper.add("Service", "front", spec={"selector": {"app": selector}, "ports": [{"port": 80, "targetPort": target}]})
    assert said in cause(paper, "svc/front gives 503s")


@pytest.mark.parametrize(("admitted", "is_blocked"), [("web", False), ("billing", True)])
def test_a_time_out_is_put_down_to_a_policy_only_if_the_policy_stops_that_client(paper, admitted, is_blocked):
    paper.workload("web")
    paper.workload("db")
    paper.add("Service", "db", spec={"selector": {"app": "db"}, "ports": [{"port": 5432}]})
    rule = {"from": [{"podSelector": {"matchLabels": {"app": admitted}}}]}
    paper.add("NetworkPolicy", "wall", spec={"podSelector": {"matchLabels": {"app": "db"}}, "ingress": [rule]})
    paper.logs["web-x1", False] = "ERROR dial tcp db.shop.svc:5432: i/o timeout\n"
    for question in ("why is web failing?", "web can't reach db", "anything wrong in shop?"):
        assert ("NetworkPolicy wall" in cause(paper, question)) == is_blocked


def test_a_denial_in_the_log_names_the_account_and_the_verb(paper):
    paper.workload("web", crashing())
    paper.logs["web-x1", True] = (
        'pods is forbidden: User "system:serviceaccount:shop:bot" cannot watch resource "pods"\n'
    )
    assert "ServiceAccount bot of namespace shop has no permission to watch pods" in cause(paper)


def test_a_budget_is_a_cause_only_for_a_question_about_draining(paper):
    paper.node("n1")
    paper.workload("web")
    paper.add("PodDisruptionBudget", "keep", spec={"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}})
    assert "keep" in cause(paper, "the drain of n1 hangs") and not cause(paper, "is web ok?")


def test_absent_ambiguous_and_unseen_are_three_answers(paper):
    paper.workload("web")
    paper.workload("web", crashing(), namespace="lab")
    assert "lab, shop. Which namespace" in why(paper)
    assert "in namespace shop is healthy" in why(paper, "why is web failing?\nshop")
    assert "does not exist" in why(paper, "why is the ghost deployment down in shop?")
    paper.forbidden |= {"deployments", "pods", "replicasets"}
    for question in ("why is the ghost deployment down in shop?", "anything wrong in namespace shop?"):
        assert "could not see" in why(paper, question) and why(paper, question).startswith("I don't know")


@pytest.mark.parametrize(
    "question",
    [
        "INC-4312: web is down",
        "after upgrading to v1.34 web fails, why?",
        "we see HTTP-503 from web",
        'Alert: namespace="shop" pod=web-x1. Diagnose.',
    ],
)
def test_a_ticket_a_version_or_an_alerts_fields_do_not_hide_the_subject(paper, question):
    paper.workload("web", crashing(137, "OOMKilled"))
    paper.workload("db", waiting("ImagePullBackOff"))
    assert "OOMKilled" in cause(paper, question) and "Image" not in cause(paper, question)


@pytest.mark.parametrize(
    "line",
    [
        "2027/01/01 10:00:00 INFO panic handler installed",
        '{"level":30,"msg":"fatal errors are reported"}',
        "I0101 10:00:00.1 1 lock.go:9] entering critical section",
    ],
)
def test_a_line_that_calls_itself_mild_is_no_cause(paper, line):
    paper.workload("web")
    paper.logs["web-x1", False] = line
    assert "is healthy" in why(paper)


def test_without_the_nodes_a_taint_is_not_blamed_for_what_a_selector_may_do(paper):
    verdict = "0/4 nodes are available: 1 node(s) had untolerated taint(s), 3 node(s) didn't match Pod's node affinity"
    pending(paper, verdict, nodeSelector={"disk": "nvme"})
    paper.forbidden.add("nodes")
    assert not cause(paper) and "disk=nvme" in why(paper) and "could not see nodes" in why(paper)


def test_a_refusal_that_has_no_bearing_on_the_cause_is_not_told(paper):
    paper.workload("web", crashing(137, "OOMKilled"))
    paper.forbidden.add("nodes")
    assert "OOMKilled" in cause(paper) and "could not see" not in why(paper)
    assert "does not exist" in why(paper, "why is ghost-api failing in shop?")


def test_a_clean_exit_is_not_blamed_on_the_process_where_a_liveness_probe_may_have_stopped_it(paper):
    paper.workload("web", crashing(0, "Completed"), container={"livenessProbe": {"tcpSocket": {"port": 81}}})
    assert not cause(paper) and "liveness probe" in why(paper)


def test_a_missing_volume_source_is_found_with_no_event_and_a_secret_is_not_guessed_at(paper):
    for name, source in (("web", {"configMap": {"name": "flags"}}), ("db", {"secret": {"secretName": "tls"}})):
        paper.workload(name, None, spec={"volumes": [{"name": "v", **source}]})
    assert "ConfigMap flags does not exist" in cause(paper)
    assert not cause(paper, "why is db down?") and "Secret tls" in why(paper, "why is db down?")


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_canary_that_the_selector_also_takes_is_not_the_workloads_own(paper, kind):
    paper.workload("web", kind=kind)
    paper.workload("web-canary", crashing(137, "OOMKilled"), kind)["metadata"]["labels"] = {"app": "web"}
    assert "is healthy" in why(paper)


def test_a_pod_that_succeeded_is_not_failed_by_the_sidecar_that_was_stopped_with_it(paper):
    sidecar = {"name": "proxy", "state": {"terminated": {"exitCode": 137, "reason": "Error"}}}
    spec = {"initContainers": [{"name": "proxy", "restartPolicy": "Always"}]}
    done = {"state": {"terminated": {"exitCode": 0}}}
    paper.pod("web", done, spec=spec, status={"phase": "Succeeded", "initContainerStatuses": [sidecar]})
    assert "is healthy (Completed)" in why(paper)
