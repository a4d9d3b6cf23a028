"""The AWS tools, and the turns that code takes with them. Each result can stand as an answer."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

from towpath import Deliver, Move, ToolCall, ToolContext, ToolError, Turn, tool
from towpath.kube.analyzers.reports import CAUSE, UNSURE
from towpath.kube.aws_account import Account
from towpath.kube.aws_resources import READINGS, Item, Resource
from towpath.kube.cluster import UnseenError
from towpath.kube.objects import counted
from towpath.kube.questions import read
from towpath.kube.redaction import scrubbed
from towpath.kube.tables import table
from towpath.kube.turns import is_worth_a_model
from towpath.kube.vocabulary import is_inflected

TIMEOUT_S = 120
MAX_FINDINGS = 30
MAX_MINUTES = 14 * 24 * 60
MAX_POINTS = 60

# The narrowest first: "RDS instances" are databases.
_WORDS: dict[Resource, str] = {
    "node_groups": r"node ?groups?",
    "targets": r"targets?(?: groups?)?",
    "load_balancers": r"load ?balancers?|[ean]lbs?",
    "alarms": r"alarms?|cloudwatch",
    "databases": r"rds|databases?|dbs?",
    "instances": r"ec2|instances?|(?=i-[0-9a-f]{8,})",
    "clusters": r"eks|clusters?",
}
_PARTS: dict[Resource, Resource] = {"load_balancers": "targets", "clusters": "node_groups"}
_WORD = r"(?<![\w-])(?:{})(?:(?![\w-])|(?=i-))"
_STATE = re.compile(_WORD.format("running|stopped|terminated|pending|active|available|healthy|draining|ok"), re.I)
_ILL = re.compile(_WORD.format(r"firing|in alarm|(?:not|\w+n't) (?:healthy|available|ok)"), re.IGNORECASE)
_NOT_A_NAME = re.compile(_WORD.format("|".join([*_WORDS.values(), "aws|amazon|account|region|firing"])), re.I)


@tool(effect="read", timeout_s=TIMEOUT_S, reveal=["names"])
def aws_list(context: ToolContext, resource: Resource, names: str = "", state: str = "", count: bool = False) -> str:
    """A table with every AWS resource of a kind, or their number.

    Args:
        names: Only those with one of these names, ids or tags, with spaces between.
        state: Only those in this state, as in "stopped"; "failing" for those with a problem; "not running".
        count: Give only the number.
    """
    account, reading = Account.of(context), READINGS[resource]
    items, unmatched = _named(list(reading.read(account)), names)
    if state == "failing":
        items = [one for one in items if one.problem]
    elif state:
        wanted = state.lower().removeprefix("not ")
        items = [one for one in items if (one.state.lower() == wanted) == (wanted == state.lower())]
    what = counted(len(items), f"{state} {reading.noun}".strip())
    matched = " and ".join(word for word in names.split() if word not in unmatched)
    scope = f"in {account.region}" + (f" for {matched}" if matched else "")
    paragraphs = [f"There {'is' if len(items) == 1 else 'are'} {what} {scope}."]
    paragraphs += [f"I did not filter by these words: {', '.join(unmatched)}."] if unmatched else []
    if items and not count:
        rows = sorted([_plain(cell) for cell in (one.name, one.state, *one.details)] for one in items)
        paragraphs.append(table(("name", "state", *reading.columns), rows))
    return "\n\n".join(paragraphs)


@tool(effect="read", timeout_s=TIMEOUT_S, reveal=["names"])
def aws_diagnose(context: ToolContext, resources: list[Resource] | None = None, names: str = "") -> str:
    """Find unhealthy targets, stopped instances, firing alarms, and degraded node groups, clusters and databases.

    Args:
        resources: The kinds to look at. Leave it out for all.
        names: Only those with one of these names, ids or tags, with spaces between.
    """
    account, items, unseen = Account.of(context), list[Item](), dict[str, None]()
    nouns: dict[Item, str] = {}
    for resource in dict.fromkeys(resources or READINGS):
        try:
            for one in READINGS[resource].read(account):
                items.append(one)
                nouns[one] = READINGS[resource].noun
        except UnseenError as error:
            unseen[str(error)] = None
    items, unmatched = _named(items, names)
    if names.split() and unmatched == names.split():
        verdicts = [f"{UNSURE}: I saw nothing called {' or '.join(unmatched)} in {account.region}."]
    else:
        verdicts = list(_findings(items, nouns, account.region, is_whole=not unseen))
    return "\n\n".join([*verdicts, *unseen])


@tool(effect="read", timeout_s=TIMEOUT_S, reveal=["dimensions"])
def aws_metric(
    context: ToolContext,
    namespace: str,
    metric: str,
    dimensions: dict[str, str],
    statistic: Literal["Average", "Sum", "Minimum", "Maximum"] = "Average",
    minutes: int = 60,
) -> str:
    """The recent values of a CloudWatch metric.

    Args:
        namespace: As in AWS/RDS.
        metric: As in CPUUtilization.
        dimensions: All that the metric has, as in {"DBInstanceIdentifier": "orders"}.
    """
    if not 0 < minutes <= MAX_MINUTES:
        raise ToolError(f"`minutes` must be from 1 to {MAX_MINUTES}.")
    account, now = Account.of(context), datetime.now(UTC)
    which = [{"Name": name, "Value": value} for name, value in dimensions.items()]
    stat = {"Metric": {"Namespace": namespace, "MetricName": metric, "Dimensions": which}, "Stat": statistic}
    query = {"Id": "m", "MetricStat": stat | {"Period": 60 * -(-minutes // MAX_POINTS)}}
    span = {"StartTime": now - timedelta(minutes=minutes), "EndTime": now}
    results = account.read("cloudwatch", "get_metric_data", "MetricDataResults", MetricDataQueries=[query], **span)
    points = sorted(point for one in results for point in zip(one["Timestamps"], one["Values"], strict=True))
    rows = [(f"{time.astimezone(UTC):%Y-%m-%d %H:%M}", f"{value:.12g}") for time, value in points]
    about = " ".join([metric, *dimensions.values()])
    said = f"CloudWatch has {counted(len(rows), 'value')} of {about} in the last {counted(minutes, 'minute')}."
    return f"{said}\n\n{table(('time (UTC)', statistic.lower()), rows)}" if rows else said


def look_at_aws(turn: Turn) -> Move | None:
    """A list is never shown to a model. Findings are, if there is one, and it may read more."""
    if turn.results:
        is_list = turn.results[0].call.tool == "aws_list"
        return Deliver(turn.results[0]) if is_list or not is_worth_a_model(turn) else None
    question = turn.question
    kinds = [kind for kind, words in _WORDS.items() if re.search(_WORD.format(words), question, re.IGNORECASE)]
    # Without these words, and with a kind that it knows in their place, it reads like a question about a cluster.
    reading = read(_NOT_A_NAME.sub(" pods ", question))
    names = " ".join(one.word for one in reading.mentions if not (is_inflected(one.word) or _STATE.match(one.word)))
    if not (kinds and reading.activity == "list"):
        kinds += [part for whole, part in _PARTS.items() if whole in kinds]
        return ToolCall("aws_diagnose", {"resources": None if names else kinds, "names": names})
    if stated := None if _ILL.search(question) else _STATE.search(question):
        state = "not " * bool(re.search(r"(?:not|n't) $", question[: stated.start()].lower())) + stated[0].lower()
    else:
        state = "failing" if _ILL.search(question) or reading.state == "failing" else ""
    return ToolCall("aws_list", {"resource": kinds[0], "names": names, "state": state, "count": reading.counts})


def _named(items: list[Item], names: str) -> tuple[list[Item], list[str]]:
    """Those that have all the words that any has, or failing that one of them; and the words that none has."""
    known = [{word for cell in (one.name, *one.details) for word in str(cell or "").lower().split()} for one in items]
    unmatched = [word for word in names.split() if not any(word.lower() in each for each in known)]
    wanted = {word.lower() for word in names.split() if word not in unmatched}
    has_all = any(wanted <= each for each in known)
    found = [one for one, each in zip(items, known, strict=True) if (wanted <= each if has_all else wanted & each)]
    return found, unmatched


def _findings(items: Sequence[Item], nouns: dict[Item, str], region: str, *, is_whole: bool) -> Iterator[str]:
    ill, looked = [one for one in items if one.problem], f"{counted(len(items), 'AWS resource')} in {region}"
    if ill:
        yield f"I looked at {looked}, and found {counted(len(ill), 'problem')}."
    else:
        yield (
            f"I found no problem in {looked}."
            if is_whole
            else f"{UNSURE}. I found no problem in the {looked} that I saw."
        )
    for one in ill[:MAX_FINDINGS]:
        yield f"{CAUSE} \u2014 The {nouns[one]} {_plain(one.name)} {_plain(one.problem)}."
    if ill[MAX_FINDINGS:]:
        yield f"{len(ill) - MAX_FINDINGS} more are left out here. Ask for a list of the failing ones of a kind."


def _plain(text: object) -> str:
    """Anyone who can tag a resource writes these words."""
    return "" if text is None else " ".join(scrubbed(str(text), ()).replace("```", "'''").split())
