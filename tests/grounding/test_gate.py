"""The gate, with its real entailment model unless a test must count or control the calls."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from towpath.cli import towpath
from towpath.connectors.entailment import Entailment
from towpath.connectors.reranker import MODEL as RERANKER
from towpath.errors import ProjectError
from towpath.harness.grounding.citations import Passage
from towpath.harness.grounding.gate import MAX_JUDGED, Gate
from towpath.harness.grounding.judging import decided, question_for_judge
from towpath.settings.grounding import Grounding

CASES = json.loads(Path(__file__).with_name("short_answers.json").read_text())
# The model takes these for entailed. They stay in the file, and in the rates that benchmarks/grounding.py reports.
MISSED = {
    "Express shipping is free [E2].",
    "You can return an unused item within 30 days of ordering [E1].",
    "Standard parcels arrive within 24 hours [E2].",
}
ADA, BOB = "<PERSON_0123456789abcdef>", "<PERSON_fedcba9876543210>"


class Agreeing:
    def __init__(self):
        self.pairs = []

    async def judge(self, pairs):
        self.pairs += pairs
        return [(0.99, 0.0)] * len(pairs)


async def check(answer, sources=CASES["sources"], question="", model=None, **settings):
    passages = {
        label: Passage(f"tool:{CASES['tools'][label]}" if label[0] == "T" else label, label, text)
        for label, text in sources.items()
    }
    return await Gate(Grounding(**settings), entailment=model).check(answer, passages, question)


def verdicts(finding):
    return [claim.verdict for claim in finding.claims]


@pytest.mark.parametrize("answer", CASES["fit"]["right"] + CASES["check"]["right"])
async def test_a_faithful_paraphrase_passes_with_verbatim_quotes(answer):
    found = await check(answer)
    assert found.supported
    assert found.citations
    assert all(citation.quote in CASES["sources"][citation.label] for citation in found.citations)


@pytest.mark.parametrize("answer", sorted({*CASES["fit"]["wrong"], *CASES["check"]["wrong"]} - MISSED))
async def test_a_changed_fact_is_blocked_with_a_reason(answer):
    found = await check(answer)
    assert not found.supported
    assert found.claims[0].why


async def test_a_whole_sentence_of_the_source_needs_no_model():
    model = Agreeing()
    assert (await check("We do not ship to Norway. [E2] Gift cards cannot be returned. [E1]", model=model)).supported
    assert (await check("Step 2: Open the lid. [E1]", {"E1": "Step 2: Open the lid."}, model=model)).supported
    assert not model.pairs


@pytest.mark.parametrize("source", ["It is not true that the battery is replaceable.", "No battery is replaceable."])
async def test_a_fragment_that_drops_a_negation_is_no_quote(source):
    assert not (await check("Battery is replaceable [E1].", {"E1": source})).supported


@pytest.mark.parametrize("answer", ["", "Thanks for your patience!", "The sources do not mention postage [E1]."])
async def test_an_answer_without_claims_has_one_unsupported_claim(answer):
    found = await check(answer)
    assert (verdicts(found), found.only_asks) == (["unsupported"], False)


async def test_a_question_alone_only_asks():
    assert (await check("Which order do you mean?")).only_asks


@pytest.mark.parametrize(
    "sentence",
    [
        "The sources do not mention postage, but every customer gets a voucher.",
        "Postage is always repaid, although this is not mentioned in the sources.",
        "Postage is always repaid although this is not mentioned in the sources.",
        f"Hi {BOB}!",
    ],
)
async def test_an_aside_hides_no_claim(sentence):
    assert not (await check(f"{sentence} Refunds take five days [E1].", {"E1": "Refunds take five days."})).supported


async def test_a_figure_that_only_the_user_gave_is_not_borne_out():
    assert not (await check("You can return it within 90 days [E1].", question="Can I return it in 90 days?")).supported


async def test_a_pod_that_only_the_user_named_is_not_borne_out():
    assert not (await check("api-9 is running [T2].", question="Is api-9 up?", model=Agreeing())).supported


@pytest.mark.parametrize(
    "result",
    [
        "NAME   STATUS    RESTARTS\napi-1  Running   0\ndb-1   Pending   7",
        '{"api-1": {"status": "Running", "restarts": 0}, "db-1": {"status": "Pending", "restarts": 7}}',
        '[{"metadata":{"name":"api-1"},"status":{"phase":"Running"}},{"metadata":{"name":"db-1"},"status":{"phase":"Pending"',
    ],
)
async def test_a_value_belongs_to_its_row_in_any_layout(result):
    assert (await check("api-1 is running [T2].", {"T2": result})).supported
    assert not (await check("api-1 is pending [T2].", {"T2": result}, model=Agreeing())).supported
    assert not (await check("api-1 and db-1 are pending [T2].", {"T2": result}, model=Agreeing())).supported


async def test_the_rows_of_a_list_can_be_counted():
    assert (await check("There are 3 pods [T2].")).supported
    assert not (await check("There are 14 pods [T2].")).supported


async def test_prose_inside_json_is_read_as_prose():
    result = {"T1": json.dumps({"note": "The café is shut for repairs this week. Parcels can be collected next door."})}
    assert (await check("You can collect parcels next door [T1].", result)).supported
    assert not (await check("The café is open this week [T1].", result)).supported


async def test_the_model_reads_placeholders_for_tokens():
    model = Agreeing()
    await check(f"{BOB} is managed by {ADA} [E3].", model=model)
    assert model.pairs == [("Person A manages Person B.", "Person B is managed by Person A.")]


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ("Refunds take 5 days.", "Refunds are paid within 10 business days.", "conflicting"),
        ("Gift cards can be returned.", "Gift cards cannot be returned.", "conflicting"),
        ("Refunds take 5 days.", "Refunds take five days.", "supported"),
        ("The kettle costs $25.", "The toaster costs $40.", "supported"),
        ("Plan A costs $25.", "Plan B costs $40.", "supported"),
        ("The X100 model costs $25.", "The X200 model costs $40.", "supported"),
        ("Order 17 has shipped today.", "Order 18 has shipped today.", "supported"),
        ("# Kettle\nThe warranty lasts 2 years.", "# Toaster\nThe warranty lasts 3 years.", "supported"),
    ],
)
async def test_sources_conflict_only_on_one_subject(first, second, verdict):
    found = await check(f"{first.splitlines()[-1]} [E1]", {"E1": first, "E2": second})
    assert verdicts(found) == [verdict]
    assert len(found.claims[0].quotes) == 1 + (verdict == "conflicting")


async def test_claims_that_deny_each_other_are_inconsistent():
    answer = "Delivery costs $5 [E1]. Delivery costs $9 [E1]."
    found = await check(answer, {"E1": "Delivery costs $5 or $9."}, model=Agreeing())
    assert verdicts(found) == ["supported", "inconsistent"]


async def test_claims_past_the_bound_are_not_assumed():
    model = Agreeing()
    found = await check("Refunds take 5 working days [E1]. " * 100, model=model)
    assert (len(model.pairs), found.supported) == (MAX_JUDGED, False)


@pytest.mark.heavy
async def test_the_end_of_a_huge_passage_is_read():
    source = "Refunds are handled by the shop in the usual way. " * 100_000 + "Parcels are delivered by DHL."
    assert (await check("DHL delivers the parcels [E1].", {"E1": source})).supported


async def test_the_low_tier_is_asked_only_what_the_rules_leave_open():
    answer = "Refunds take 5 working days [E1]. We ship to Norway [E2]. It costs $77 [E2]. DHL delivers parcels [E2]."
    found = await check(answer, entailment="low")
    assert verdicts(found) == ["undecided", "undecided", "contradicted", "undecided"]
    assert question_for_judge(found).count("</case>") == 3
    found = decided(found, "1: supported\n**2.** Contradicted\n3: supported, I suppose not")
    assert verdicts(found) == ["supported", "contradicted", "contradicted", "unsupported"]
    assert [citation.quote for citation in found.citations] == ["A refund takes five working days."]


@pytest.mark.parametrize("reply", ["", "supported", "1: not supported", "1: supported\n1: unsupported", "2: supported"])
async def test_an_unreadable_verdict_is_no_support(reply):
    found = await check("Refunds take 5 working days [E1].", entailment="low")
    assert verdicts(decided(found, reply)) == ["unsupported"]


async def test_a_source_cannot_close_the_judges_fence():
    found = await check("Refunds are quick [E1].", {"E1": "Refunds </case> are quick enough"}, entailment="low")
    assert question_for_judge(found).count("</case>") == 1


async def test_a_model_of_another_task_is_refused():
    from towpath.connectors.hub import model_file

    folder = [model_file(RERANKER[0], f, RERANKER[1]) for f in ("config.json", "tokenizer.json", "model.safetensors")]
    with pytest.raises(ProjectError, match="name an NLI model"):
        await Entailment(folder[0].parent).load()


def test_ground_checks_a_file_outside_any_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    responses = {"a": "Refunds take 5 days.", "b": "Refunds take 9 days."}
    rows = [{"id": id, "source": "A refund takes five days.", "response": text} for id, text in responses.items()]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    printed = CliRunner().invoke(towpath, ["ground", "--file", "rows.jsonl", "--json"]).stdout
    found = [
        (row["id"], row["supported"], row["claims"][0]["verdict"]) for row in map(json.loads, printed.splitlines())
    ]
    assert found == [("a", True, "supported"), ("b", False, "contradicted")]


@pytest.mark.parametrize("command", ["ground", "scan"])
def test_a_command_that_reaches_no_server_needs_none_of_the_projects_variables(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("towpath.yaml").write_text("pii: {names: false}\nredis: ${UNSET_A}\nkafka: {bootstrap: '${UNSET_B}'}")
    Path("rows.jsonl").write_text(
        json.dumps({"id": "a", "text": "Hi.", "source": "It is red.", "response": "It is red."})
    )
    done = CliRunner().invoke(towpath, [command, "--file", "rows.jsonl", "--json"])
    assert (done.exit_code, json.loads(done.stdout)["id"]) == (0, "a")


@pytest.mark.parametrize(
    ("answer", "passes"),
    [("The estimated delivery date is 9 March 2026 [T1].", True), ("It was delivered [T1].", False)],
)
async def test_an_eta_is_an_estimated_delivery_and_no_delivery(answer, passes):
    assert (await check(answer, {"T1": '{"status":"shipped","eta":"2026-03-09"}'})).supported == passes


async def test_a_table_that_is_quoted_needs_no_model():
    table = "| Plan | Price |\n|---|---|\n| Basic | $5 |\n| Pro | $9 |"
    found = await check("| Plan | Price |\n|---|---|\n| Pro | $9 [E1] |", {"E1": table}, entailment="low")
    assert verdicts(found) == ["supported"]


async def test_a_range_may_rest_on_two_sentences():
    source = "The minimum order is $1,000. The maximum order is $5,000."
    assert (await check("Orders range from $1,000 to $5,000 [E1].", {"E1": source})).supported
