from pathlib import Path

import pytest

from towpath.harness.knowledge.files import MAX_DOCUMENT_BYTES, SourceDocument, Unreadable, read_documents, read_rows


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def test_ids_do_not_depend_on_how_the_path_was_typed(tmp_path, monkeypatch):
    for name in ("project/a/faq.md", "project/b/faq.md", "x/docs/faq.md", "y/docs/faq.md", "project/a/.git/HEAD.md"):
        write(tmp_path / name, "Text.")
    (tmp_path / "project/a/loop").symlink_to(tmp_path / "project/a")
    monkeypatch.chdir(tmp_path / "project")

    def ids(*paths):
        return [document.id for document in read_documents(map(Path, paths))]

    assert ids(".") == ids("a", "b/../b/faq.md", "a/faq.md") == ids(tmp_path / "project") == ["a/faq.md", "b/faq.md"]
    outside = ids("../x", "../y")
    assert outside == ids(tmp_path / "x/docs/faq.md", tmp_path / "y/docs")
    assert len(set(outside)) == 2
    assert all(name.startswith("docs~") and name.endswith("/faq.md") for name in outside)


@pytest.mark.parametrize(
    ("content", "title", "text"),
    [
        ("\ufeff---\r\ntitle: 2024\r\n---\r\nOne.\r\nTwo.\r\n", "2024", "One.\nTwo."),
        ('+++\ntitle = "Locks"\n+++\nText.', "Locks", "Text."),
        ("---\nProse between rules\n---\nText.", "lock guide", "---\nProse between rules\n---\nText."),
        ("# Locks\nText.", "", "# Locks\nText."),
    ],
)
def test_front_matter_gives_the_title_and_prose_is_never_dropped(tmp_path, content, title, text):
    path = write(tmp_path / "lock-guide.MD", content)
    assert list(read_documents([path], tmp_path)) == [SourceDocument("lock-guide.MD", text, title, markdown=True)]


@pytest.mark.parametrize(
    ("fence", "block"),
    [("---", 'a: "\\U99999999"'), ("---", "? [a, {b: c}]\n: d"), ("+++", "a = " + "9" * 5000)],
    ids=["escape", "key", "number"],
)
def test_front_matter_that_breaks_its_parser_stays_as_text(tmp_path, fence, block):
    text = f"{fence}\n{block}\n{fence}\nText."
    assert [document.text for document in read_documents([write(tmp_path / "a.md", text)])] == [text]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.txt", "fine\ncaf\u00e9".encode("cp1252"), "a.txt:2: it is not UTF-8"),
        ("a.md", "Text".encode("utf-16-le"), "a.md: it has NUL bytes"),
        ("a.jsonl", "{}\n{}\n".encode("utf-16"), "a.jsonl: it has NUL bytes"),
        ("a.jsonl", '[\n{"id": 1, "text": "A"}\n]', "a.jsonl: it is a JSON array"),
        ("a.jsonl", "\n", "a.jsonl: it has no rows"),
        ("a.md", " \n", "a.md: it has no text"),
        ("a.png", "PNG", "a.png: only .md"),
        ("a.xlsx", "PK", "a.xlsx: it is a spreadsheet"),
        ("a.md", None, "a.md: no such file"),
        pytest.param("a.txt", "x" * (MAX_DOCUMENT_BYTES + 1), "a.txt: it is over 8 MB", id="large"),
    ],
)
def test_an_unreadable_file_is_named_and_the_next_loads(tmp_path, name, content, said):
    path = tmp_path / name if content is None else write(tmp_path / name, content)
    problem, document = read_documents([path, write(tmp_path / "good.txt", "Good.")], tmp_path)
    assert said in str(problem)
    assert not problem.skipped
    assert document.text == "Good."


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b'{"id": 2, "text": "secret', "not JSON"),
        (b'["secret"]', "not a JSON object"),
        (b'{"id": 2, "body": "secret"}', "`text` is missing"),
        (b'{"id": true, "text": "secret"}', "`id` must be"),
        (b'{"id": " ", "text": "secret"}', "`id` is empty"),
        (b'{"id": "1", "text": "secret"}', "same id"),
        (b'{"id": 2, "text": "secret\xe9"}', "not UTF-8"),
        (b'{"id": 2, "text": "secret\\ud83d"}', "surrogate"),
        pytest.param(b"[" * 100_000, "nested", id="deep"),
        pytest.param(b"x" * (2 * MAX_DOCUMENT_BYTES + 9), "over 8 MB", id="large"),
    ],
)
def test_a_bad_row_is_named_by_line_without_its_content(tmp_path, row, cause):
    path = write(tmp_path / "a.jsonl", b'{"id": 1, "text": "A"}\n\n' + row + b'\n{"id": 3, "text": "C"}')
    first, problem, last = read_documents([path])
    assert (first.id, last.id) == ("1", "3")
    assert isinstance(problem, Unreadable)
    assert problem.line == 3
    assert cause in problem.cause
    assert "secret" not in problem.cause


def test_rows_are_read_as_other_tools_write_them(tmp_path):
    content = '\ufeff{"id": 7.0, "text": "a\u2028b", "n": NaN}\r\n\r\n\ufeff{"text": 12, "id": "007"}'
    rows = read_rows(write(tmp_path / "rows.json", content), ("id", "text"))
    assert [(row["id"], row["text"]) for row in rows] == [("7", "a\u2028b"), ("007", "12")]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [("q.csv", "id,question\n1,Why?\n2,How?", "q.csv:1: it has no `text` column"), ("q.xlsx", "PK\nx", "spreadsheet")],
)
def test_a_file_without_the_rows_asked_for_is_refused_once(tmp_path, name, content, said):
    [problem] = read_rows(write(tmp_path / name, content), ("id", "text"))
    assert said in str(problem)
