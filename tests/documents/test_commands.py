import json

import pytest

from tests.commands.terminal import rows, run
from tests.pipeline import eventually


@pytest.mark.heavy
def test_documents_are_loaded_changed_upstream_listed_and_retired_on_real_servers(pipeline):
    project = pipeline()
    folder = project.folder
    project.start_worker("index")
    (folder / "docs").mkdir()
    for name in ("fees", "locks", "old"):
        (folder / f"docs/{name}.md").write_text(f"All about {name}.")

    assert "has no topic" in run(folder, "ingest", "docs", "--into", "kb", "--tenant", "nobody", status=1).stderr
    assert "YYYY-MM-DD" in run(folder, "ingest", "docs", "--into", "kb", "--effective-from", "soon", status=2).stderr
    assert "3 added as 3 chunks" in run(folder, "ingest", "docs", "--into", "kb").stdout
    (folder / "docs/old.md").unlink()
    [counts] = rows(folder, "ingest", "docs", "--into", "kb", "--retire-missing")
    assert (counts["added"], counts["unchanged"], counts["retired"]) == (0, 2, 1)

    change = {"base": "kb", "id": "docs/fees.md", "text": "Fees go up.", "effective_from": "2100-01-01"}
    project.producer.produce(f"{project.prefix}.documents", json.dumps(change), "kb/docs/fees.md")
    project.producer.flush(30)
    eventually(lambda: len(project.records("knowledge")) == 5, what=project.logs)
    assert run(folder, "documents", "retire", "kb", "docs/locks.md").stdout == "Retired.\n"
    assert "no document with that id" in run(folder, "documents", "retire", "kb", "nothing", status=1).stderr

    assert [(row["id"], row["version"], row["status"]) for row in rows(folder, "documents", "list", "kb")] == [
        ("docs/fees.md", 1, "in force"),
        ("docs/fees.md", 2, "scheduled"),
        ("docs/locks.md", 2, "retired"),
        ("docs/old.md", 2, "retired"),
    ]
    assert "superseded" in run(folder, "documents", "history", "kb", "docs/old.md").stdout
