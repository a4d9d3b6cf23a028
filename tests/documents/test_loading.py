import json

import pytest

from towpath.errors import ProjectError
from towpath.harness.knowledge.history import standings
from towpath.service import ingesting
from towpath.settings.project import Settings

EMAIL = "ada@example.org"
Y2100 = 4_102_444_800_000


def put(desk, files):
    for name, content in files.items():
        path = desk.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            content = "".join(json.dumps({"id": id, "text": text}) + "\n" for id, text in content.items())
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


async def load(desk, *paths, pause=None, **options):
    places, chosen = [desk.root / path for path in paths], ingesting.Options(**options)
    return await ingesting.load(
        desk.backend, places, desk.root, "acme", "kb", chosen, pause=pause or desk.harness.settle
    )


async def retired(desk):
    return {name[2] for name, versions in (await desk.history()).items() if standings(versions, Y2100)[-1] == "retired"}


async def test_a_second_run_adds_what_changed_and_retires_only_what_is_gone_from_its_paths(desk):
    put(desk, {f"docs/{name}.md": name for name in ("same", "edited", "deep/gone", ".named", EMAIL)})
    put(desk, {"docs/rows.jsonl": {"kept": "x", "dropped": "y", "moved": "z"}, "docs2/other.md": "other"})
    await load(desk, "docs", "docs2", "docs/.named.md")
    desk.write("docs/upstream.md", "From elsewhere.")
    for gone in ("docs/deep/gone.md", "docs2/other.md"):
        (desk.root / gone).unlink()
    put(desk, {"docs/edited.md": "anew", "docs/rows.jsonl": {"kept": "x"}, "more.jsonl": {"moved": "z"}})
    assert (await load(desk, "more.jsonl")).unchanged == 1
    assert (await load(desk, "docs")).added == 1
    assert await retired(desk) == set()

    counts = await load(desk, "docs", retire_missing=True)
    assert (counts.added, counts.unchanged, counts.retired) == (0, 4, 2)
    assert await retired(desk) == {"docs/deep/gone.md", "dropped"}
    assert (await load(desk, "docs", retire_missing=True)).retired == 0


async def test_a_load_counts_what_it_added_and_names_the_rest(desk):
    rows = '{"id": 1, "text": "One."}\nnonsense\n{"id": 2, "text": "Two."}\n'
    put(desk, {"docs/rows.jsonl": rows, "docs/map.png": b""})
    counts = await load(desk, "docs")
    assert (counts.documents, counts.chunks, counts.unreadable, counts.skipped) == (2, 2, 1, 1)
    assert [(problem.path.name, problem.line) for problem in counts.problems] == [("map.png", 0), ("rows.jsonl", 2)]


async def test_a_path_that_cannot_even_be_looked_up_is_named_and_the_rest_load(desk):
    put(desk, {"a.md": "a"})
    counts = await load(desk, "x" * 300, "a.md", retire_missing=True)
    assert (counts.added, counts.unreadable) == (1, 1)


async def test_what_is_missing_is_still_found_after_redis_is_lost(desk):
    put(desk, {"docs/a.md": "a", "docs/sub/b.md": "b"})
    await load(desk, "docs")
    await desk.lose_ledger()
    (desk.root / "docs/sub/b.md").unlink()
    await load(desk, "docs/sub", retire_missing=True)
    assert await retired(desk) == {"docs/sub/b.md"}


@pytest.mark.parametrize("paths", [["docs"], ["docs/rows.jsonl", "docs"]])
async def test_nothing_is_retired_because_it_could_not_be_read_or_embedded(desk, paths):
    put(desk, {f"docs/{name}.md": name for name in ("spoilt", "failing", "gone")})
    put(desk, {"docs/rows.jsonl": {"one": "x", "two": "y"}})
    await load(desk, *paths)
    (desk.root / "docs/gone.md").unlink()
    put(desk, {"docs/spoilt.md": b"a\0\0\1b\0\2", "docs/failing.md": "new"})
    put(desk, {"docs/rows.jsonl": '{"id": "one", "text": "x"}\n{"id": "two", "te\n'})
    desk.embedder.fault = RuntimeError()

    counts = await load(desk, "docs", retire_missing=True)
    assert (counts.unreadable, counts.failed) == (2, 1)
    assert "failing.md: index raised RuntimeError" in str(counts.problems[-1])
    assert await retired(desk) == {"docs/gone.md"}


async def test_an_unreadable_file_behind_a_link_is_not_retired(desk):
    put(desk, {"docs/a.md": "a", "elsewhere/b.md": "b"})
    (desk.root / "docs/link").symlink_to(desk.root / "elsewhere")
    await load(desk, "docs")
    put(desk, {"elsewhere/b.md": b"a\0\0\1b\0\2"})
    counts = await load(desk, "docs", retire_missing=True)
    assert (counts.unreadable, counts.retired) == (1, 0)


async def test_a_tables_rows_belong_to_their_file_however_it_was_reached(desk):
    put(desk, {"docs/boats.csv": "id,name\n1,Ark\n2,Barge\n"})
    await load(desk, "docs")
    put(desk, {"docs/boats.csv": "id,name\n1,Ark\n"})
    await load(desk, "docs/boats.csv", retire_missing=True)
    assert await retired(desk) == {"docs/boats.csv#2"}


async def test_an_interrupted_run_is_finished_by_the_next_without_embedding_anything_twice(desk, monkeypatch):
    monkeypatch.setattr(ingesting, "WINDOW_CHANGES", 4)
    put(desk, {"rows.jsonl": {f"row{number}": f"text {number}" for number in range(10)}})

    async def interrupt():
        raise InterruptedError

    with pytest.raises(InterruptedError):
        await load(desk, "rows.jsonl", pause=interrupt)
    counts = await load(desk, "rows.jsonl")
    assert (counts.added, counts.unchanged) == (6, 4)
    assert sum(map(len, desk.embedder.calls)) == len(await desk.volumes()) == 10


async def test_a_documents_own_dates_come_before_the_options(desk):
    put(desk, {"docs/own.md": "---\neffective_from: 2100-01-01\n---\nOwn.", "docs/plain.md": "Plain."})
    await load(desk, "docs", effective_from=Y2100 - 5, effective_until=Y2100 + 5)
    assert {one.id: (one.effective_from, one.effective_until) for one in await desk.volumes()} == {
        "docs/own.md": (Y2100, Y2100 + 5),
        "docs/plain.md": (Y2100 - 5, Y2100 + 5),
    }
    assert "own.md: `effective_until` is not after" in str(
        (await load(desk, "docs", effective_until=Y2100)).problems[0]
    )


async def test_a_document_over_a_records_size_travels_encrypted_and_is_stored_once(desk):
    put(desk, {"book.txt": f"Write to {EMAIL}.\n\n" + ("x" * 998 + "\n\n") * 1100 + "The end."})
    assert [(await load(desk, "book.txt")).added for _ in range(2)] == [1, 0]

    [blob] = {json.loads(record.value)["text_blob"] for record in desk.log.records("towpath.documents.acme")}
    assert EMAIL.encode() not in await desk.backend.blobs.raw.get(blob)
    texts = [text for _, text in await desk.texts()]
    assert len(texts) > 1 and "Write to <EMAIL_" in texts[0] and texts[-1].endswith("The end.")

    desk.write("stolen", topic="towpath.documents", text_blob=blob, public=True)
    await desk.harness.settle()
    assert [letter.code for letter in await desk.harness.dead_letters()] == ["unseal_failed"]


async def test_a_tenant_with_no_topic_is_refused(desk):
    with pytest.raises(ProjectError, match=r"`acne` has no topic.*acme"):
        await desk.harness.ingest("agents", into="kb", tenant="acne")


def test_a_tenants_topic_that_is_bound_to_another_tenant_is_not_written_to():
    settings = Settings(documents={"wiki": {"topic": "towpath.documents", "tenant": "acme"}})
    with pytest.raises(ProjectError, match="elsewhere"):
        ingesting.check_names(settings, "default", "kb")
