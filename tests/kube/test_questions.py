import pytest

from tests.kube.paper_cluster import crashing
from towpath import Turn
from towpath.kube.tools import diagnose, list_objects
from towpath.kube.turns import present, route


@pytest.mark.parametrize(
    ("branch", "questions"),
    {
        "presenter": [
            "failing pods",
            "Which pods are crashlooping?",
            "are any pods not ready in shop",
            "kubectl get po -n shop",
            "how many nodes do we have",
            "show me the stateful sets",
            "top pods in shop",
            "Can you show me all the failing pods in namespace shop-1?",
            "failing pods in shop-1",
            "pods not running",
            "What pods are in CrashLoopBackOff?",
            "which of my deployments are down",
            "I need a list of pending pods",
            "list certificates",
        ],
        "inspector": [
            "describe pod web-x1",
            "show me the logs of web",
            "who owns web-x1?",
            "what image does web run?",
            "events for deploy/web",
            "how many replicas does web have?",
        ],
        "diagnostician": [
            "why are pods failing?",
            "web's pods keep restarting",
            "What\u2019s wrong with log-shipper",
            "is web healthy?",
            "service web has no endpoints",
            "web is down, the logs are full of noise",
            "checkout is slow",
            "help",
            "mailer has no pods",
            "deployment mailer isn't creating any pods",
            "clients get connection refused from web",
            "web can't get scheduled",
            "The pods of web are Pending. Can you find out what the problem is?",
            "web-7 pods crashlooping",
            "web's logs are full of timeouts",
        ],
    }.items(),
)
def test_the_activity_decides_the_branch(branch, questions):
    assert {one: route(Turn(one)).tool for one in questions} == dict.fromkeys(questions, f"ask_{branch}")


def test_a_model_is_asked_only_about_a_question_that_is_not_plain():
    assert route(Turn("failing pods", has_model=True)) and not route(Turn("checkout is slow", has_model=True))


@pytest.mark.parametrize(
    "question",
    [
        "Why is billing crashing?",
        "billing in shop won't start",
        "what's wrong with deployment/billing -n shop",
        "diagnose shop/billing",
        "The Billing pods in the shop namespace keep dying, any idea?",
        "pod `billing-x1` is in CrashLoopBackOff",
        "our billing service is returning 500s since this morning",
    ],
)
def test_the_object_is_found_however_it_is_put(paper, question):
    paper.workload("billing", crashing(137, "OOMKilled"))
    paper.workload("search", crashing(127))
    answer = diagnose(paper.context, question)
    assert "OOMKilled" in answer and "search" not in answer


@pytest.mark.parametrize("name", ["app", "backend", "logs", "health", "job"])
def test_an_everyday_word_is_a_name_where_only_a_name_can_stand(paper, name):
    paper.workload(name, crashing(137, "OOMKilled"))
    paper.workload("search", crashing(127))
    answer = diagnose(paper.context, f"why is deployment {name} failing in shop?")
    assert "OOMKilled" in answer and "search" not in answer


@pytest.mark.parametrize(
    ("question", "said"),
    [
        ("How many pods are there?", "There are 3 pods in the cluster."),
        ("count the failing pods in lab", "There is 1 failing pod in namespace lab."),
        ("how many pods does web have", "There is 1 pod for Deployment web in namespace shop."),
        ("how many pods are running in the shop namespace?", "There is 1 running pod in namespace shop."),
        ("number of pods on node n1", "There are 3 pods for Node n1."),
        ("number of pods on node n1 in namespace lab", "There is 1 pod for Node n1 in namespace lab."),
        (
            "how many pods do web and cart have",
            "There is 1 pod for Deployment web in namespace shop.\n\nI did not filter by these words: cart.",
        ),
        ("how many pods in apps", "There are 0 pods in namespace apps."),
        ("how many pods in nowhere", "Namespace nowhere was not found in the cluster: it does not exist."),
    ],
)
def test_a_count_has_the_scope_that_was_asked_for(paper, question, said):
    paper.node("n1")
    paper.add("Namespace", "apps")
    paper.workload("web")
    paper.workload("cart", crashing())
    paper.workload("trial", crashing(), namespace="lab")
    assert list_objects(paper.context, **present(Turn(question)).arguments) == said
