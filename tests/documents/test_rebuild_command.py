import json

import pytest

from tests.pipeline import eventually


@pytest.mark.heavy
def test_a_running_worker_still_answers_after_a_rebuild(pipeline):
    agent = {"knowledge": ["kb"], "tools": [], "answer": {"citations": "required"}}
    p = pipeline(agent=agent, model=None)
    p.start_worker()
    document = {"id": "refunds", "base": "kb", "text": "A refund takes five working days."}
    p.producer.produce(f"{p.prefix}.documents", json.dumps(document))
    p.producer.flush(30)
    eventually(lambda: p.records("knowledge"))

    assert p.cli("rebuild").stdout.splitlines() == ["The journal is whole.", "Rebuilt the search index."]
    p.send("a", text="How long does a refund take?")
    assert p.results(1)["a"]["citations"][0]["document_id"] == "refunds"
    assert p.rows("documents", "quarantined") == []
