import json
import os
import socket
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import resources

import pytest

from towpath import ToolContext, ToolError, Turn
from towpath.kube.aws import aws_diagnose, aws_list, aws_metric, look_at_aws
from towpath.kube.aws_account import READS, Account
from towpath.project import load_project
from towpath.templates import create_project
from towpath.testing import Harness

REGION = "eu-west-1"
PROFILES = """
[profile reader]
aws_access_key_id = test
aws_secret_access_key = test
defaults_mode = auto
[profile empty]
[profile machine]
role_arn = arn:aws:iam::123456789012:role/reader
credential_source = Ec2InstanceMetadata
[profile chained]
role_arn = arn:aws:iam::123456789012:role/other
source_profile = machine
"""


@pytest.fixture(autouse=True)
def profiles(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    (tmp_path / "config").write_text(PROFILES)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


def context(**given):
    return ToolContext(
        "key", "run", "default", "aws", settings={"aws": {"profile": "reader", "region": REGION} | given}
    )


@pytest.fixture
def denying():
    """Refuses every call as EC2 does, and counts them."""

    class Denying(BaseHTTPRequestHandler):
        def do_POST(self):
            server.calls += 1
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(403)
            self.end_headers()
            error = "<Code>UnauthorizedOperation</Code><Message>arn:aws:iam::1:user/ann may not</Message>"
            self.wfile.write(f"<Response><Errors><Error>{error}</Error></Errors></Response>".encode())

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Denying) as server:
        server.calls, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("profile", ["", "unknown", "empty", "machine", "chained"])
def test_nothing_ambient_stands_in_for_a_profile(profile, denying, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ambient")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "ambient")
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", denying.url)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it opened a connection"))
    with pytest.raises(ToolError, match="profile"):
        aws_list(context(profile=profile, endpoint_url=denying.url), "databases")


def test_a_denial_is_could_not_see_and_never_all_clear(denying):
    said = aws_diagnose(context(endpoint_url=denying.url), ["instances"])
    assert said.startswith("I don't know yet")
    assert "could not see what ec2:DescribeInstances shows: AWS denied me permission" in said
    assert "ann" not in said


@pytest.mark.parametrize(("names", "looked"), [("orders mysql", "1 AWS resource"), ("orders users", "2 AWS resources")])
def test_names_narrow_one_another_unless_they_are_of_different_resources(monkeypatch, names, looked):
    stopped = {"DBInstanceStatus": "stopped", "Engine": "mysql"}
    databases = [stopped | {"DBInstanceIdentifier": name} for name in ("orders", "users", "carts")]
    monkeypatch.setattr(Account, "read", lambda *_: databases)
    assert aws_diagnose(context(), ["databases"], names).startswith(f"I looked at {looked} in")


def test_only_reads_can_be_called_and_the_policy_allows_just_those(denying):
    with pytest.raises(ToolError, match="not one of my read operations"):
        Account.of(context(endpoint_url=denying.url)).read("ec2", "stop_instances", "@", InstanceIds=["i-1"])
    assert denying.calls == 0
    assert all(operation.startswith(("describe_", "list_", "get_")) for _, operation in READS)
    policy = json.loads(resources.files("towpath").joinpath("templates/kubernetes/aws-policy.json").read_text())
    assert [set(one["Action"]) for one in policy["Statement"]] == [set(READS.values())]


@pytest.mark.parametrize(
    ("question", "tool", "arguments"),
    [
        ("How many EC2 instances are stopped?", "aws_list", ("instances", "", "stopped", True)),
        ("which ec2 instances are not running", "aws_list", ("instances", "", "not running", False)),
        ("list RDS instances", "aws_list", ("databases", "", "", False)),
        ("Which CloudWatch alarms are firing?", "aws_list", ("alarms", "", "failing", False)),
        ("show unhealthy ALB targets", "aws_list", ("targets", "", "failing", False)),
        ("list the EKS node groups of prod", "aws_list", ("node_groups", "prod", "", False)),
        ("why is i-0123456789abcdef0 down?", "aws_diagnose", (None, "i-0123456789abcdef0")),
        ("what is wrong with the ALB?", "aws_diagnose", (["load_balancers", "targets"], "")),
        ("Is anything wrong in AWS?", "aws_diagnose", ([], "")),
    ],
)
def test_a_question_is_read_by_rule(question, tool, arguments):
    call = look_at_aws(Turn(question))
    assert (call.tool, tuple(call.arguments.values())) == (tool, arguments)


@pytest.fixture
def aws(monkeypatch):
    import boto3
    from moto import mock_aws

    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    with mock_aws():
        yield boto3.Session("test", "test", region_name=REGION).client


@pytest.mark.heavy
def test_faults_of_each_service_are_found_and_what_is_well_is_not_blamed(aws):
    from moto.eks.models import eks_backends

    ec2, elb, eks, rds, watch = map(aws, ("ec2", "elbv2", "eks", "rds", "cloudwatch"))
    tags = [{"ResourceType": "instance", "Tags": [{"Key": "Name", "Value": "web|\n# one"}]}]
    started = ec2.run_instances(ImageId="ami-12345678", MinCount=2, MaxCount=2, TagSpecifications=tags)["Instances"]
    well, stopped = (one["InstanceId"] for one in started)
    subnets = [one["SubnetId"] for one in ec2.describe_subnets()["Subnets"]][:2]
    elb.create_load_balancer(Name="front", Subnets=subnets)
    [group] = elb.create_target_group(Name="shop", Protocol="HTTP", Port=80, VpcId=started[0]["VpcId"])["TargetGroups"]
    elb.register_targets(TargetGroupArn=group["TargetGroupArn"], Targets=[{"Id": well}, {"Id": stopped}])
    role = "arn:aws:iam::123456789012:role/eks"
    eks.create_cluster(name="prod", roleArn=role, resourcesVpcConfig={})
    eks.create_nodegroup(clusterName="prod", nodegroupName="spot", nodeRole=role, subnets=subnets)
    rds.create_db_instance(DBInstanceIdentifier="orders", Engine="postgres", DBInstanceClass="db.t3.micro")
    alarm = {"MetricName": "Errors", "Namespace": "Shop", "Period": 60, "Statistic": "Sum", "Threshold": 1}
    watch.put_metric_alarm(AlarmName="errors", EvaluationPeriods=1, ComparisonOperator="GreaterThanThreshold", **alarm)
    assert aws_diagnose(context()) == f"I found no problem in 9 AWS resources in {REGION}."

    ec2.stop_instances(InstanceIds=[stopped])
    rds.stop_db_instance(DBInstanceIdentifier="orders")
    watch.set_alarm_state(AlarmName="errors", StateValue="ALARM", StateReason="7 is over 1")
    spot = eks_backends["123456789012"][REGION].clusters["prod"].nodegroups["spot"]  # no API call degrades one
    spot.status, spot.health = "DEGRADED", {"issues": [{"code": "AsgInstanceLaunchFailures", "message": "No room"}]}
    said = aws_diagnose(context())
    assert "found 5 problems" in said
    for fact in (
        f"instance {stopped} is stopped",
        "in target group shop",
        "orders is stopped",
        "7 is over 1",
        "No room",
    ):
        assert fact in said
    assert well not in said
    assert "1 problem" in aws_diagnose(context(), names="orders")
    assert aws_diagnose(context(), names="nosuch").startswith("I don't know yet")
    assert len(aws_list(context(), "instances").splitlines()) == 6  # a tag adds no row
    assert aws_list(context(), "instances", state="not running", count=True).startswith("There is 1 ")

    point = {"MetricName": "Errors", "Value": 7, "Timestamp": datetime.now(UTC) - timedelta(minutes=5)}
    watch.put_metric_data(Namespace="Shop", MetricData=[point])
    assert aws_metric(context(), "Shop", "Errors", {}, "Sum").endswith("| 7 |")


@pytest.mark.heavy
async def test_the_agent_lists_every_page_with_no_model(aws, tmp_path):
    eks, names = aws("eks"), [f"cluster-{number:03}" for number in range(101)]
    for name in names:
        eks.create_cluster(name=name, roleArn="arn:aws:iam::123456789012:role/eks", resourcesVpcConfig={})
    assert eks.list_clusters()["nextToken"]
    create_project(tmp_path / "project", "kubernetes")
    file = tmp_path / "project" / "towpath.yaml"
    section = f"tool_settings:\n  aws: {{profile: reader, region: {REGION}}}\n"
    file.write_text(file.read_text().replace("tool_settings:\n", section))
    async with Harness(load_project(file.parent, {"KUBECONFIG": "none", "KUBE_CONTEXT": "none"})) as harness:
        result = await harness.ask("kubernetes", "List the EKS clusters")
    assert result.status == "answered"
    assert result.text.startswith("There are 101 EKS clusters")
    assert all(f"| {name} |" in result.text for name in names)
