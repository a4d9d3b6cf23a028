import pytest
from pydantic import ValidationError

from towpath.cli.reach import cluster_at
from towpath.errors import ProjectError
from towpath.harness.graph.entities import MAX_MENTIONS, candidates, mentions, name_of
from towpath.local.endpoints import Endpoints
from towpath.settings.loading import load_settings
from towpath.settings.project import Settings

TOKEN = "<EMAIL_0123456789abcdef>"


@pytest.mark.parametrize(
    "spellings",
    [
        ["ledger-api", "LedgerApi", "ledger_api", "the Ledger API service"],
        ["Team Heron", "the Heron team", "Heron's", "HERON"],
        ["Gda\u0144sk", "Gdansk"],
        ["order 1182", "#1182"],
    ],
)
def test_spellings_of_one_thing_have_one_name(spellings):
    [name] = set(map(name_of, spellings))
    assert name


def test_versions_that_differ_by_a_dot_are_different_things():
    assert name_of("v1.2") != name_of("v12")


@pytest.mark.parametrize(
    ("sentence", "sure"),
    [
        ("The ledger-api runs in eu-west-1 for Harbour Freight Ltd.", {"ledgerapi", "euwest1", "harbourfreightltd"}),
        (f"Order 1182 was placed by {TOKEN} on Monday.", {"1182", TOKEN}),
        ("It ships to Lisbon, Porto and New Zealand.", {"lisbon", "porto", "newzealand"}),
        ("Restart `nginx` with systemd.", {"nginx"}),
        ("Refunds took 30 days in 2024, e.g. a 14-day follow-up by the on-call team cost 1,500.", set()),
    ],
)
def test_names_are_found_and_ordinary_words_are_not(sentence, sure):
    assert {name for name, is_sure in mentions(sentence).items() if is_sure} == sure


def test_a_capital_that_only_opens_a_sentence_is_unsure():
    assert mentions("Heron owns it.") == {"heron": False}


def test_a_long_list_is_bounded():
    assert len(mentions(", ".join(f"host-{number}" for number in range(500)))) == MAX_MENTIONS


def test_a_question_in_lower_case_still_offers_its_names():
    assert {"harbourfreight", "ledgerapi"} <= candidates("does harbour freight use the ledger api?")


@pytest.mark.parametrize("written", [{}, "local"])
def test_a_local_graph_is_refused_beside_ones_own_kafka(written, tmp_path):
    (tmp_path / "towpath.yaml").write_text(f"kafka: {{bootstrap: '127.0.0.1:1'}}\nneo4j: {written}\n")
    with pytest.raises(ProjectError, match="no Neo4j is started beside your own"):
        load_settings(tmp_path, {})


@pytest.mark.parametrize("written", [{"url": "http://db"}, {"url": "bolt://me:hunter2@db"}, {"password": "hunter2"}])
def test_bad_settings_are_refused_without_showing_the_password(written):
    with pytest.raises(ValidationError) as refusal:
        Settings(neo4j=written)
    assert "hunter2" not in str(refusal.value)


def test_a_dev_that_has_no_neo4j_troubles_only_commands_that_open_the_graph(tmp_path):
    cluster = cluster_at(Settings(neo4j={}), tmp_path, Endpoints("127.0.0.1:1", "redis://127.0.0.1:1"))
    with pytest.raises(ProjectError, match="start it again"):
        cluster.settings.neo4j.served()
