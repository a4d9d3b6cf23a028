import pytest

from towpath.errors import ProjectError
from towpath.evals import Case, read_cases
from towpath.evals.matching import fits, mentions
from towpath.evals.variants import with_agents


def read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return read_cases([tmp_path])


def test_yaml_and_json_lines_give_the_same_case(tmp_path):
    (tmp_path / "a.yaml").write_text("- {id: 7, text: Why?, expect: {contains: 30, calls: refund}}")
    (tmp_path / "b.jsonl").write_text('{"id": 7, "text": "Why?", "expect": {"contains": [30], "calls": ["refund"]}}')

    (one,), (other,) = (read_cases([tmp_path / name]) for name in ("a.yaml", "b.jsonl"))

    assert (one, one.digest, one.expect.contains) == (other, other.digest, ("30",))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "cases:\n- id: a\n  text: Hi\n  expect: {contians: x}", "a.yaml:4: .*did you mean `contains`"),
        ("a.jsonl", '{"id": "a", "text": "Hi", "expect": {"contians": "x"}}', "case `a`.*did you mean `contains`"),
        ("a.jsonl", '{"id": "a", "text": "Hi", "reference": "x"}', "move it under"),
        ("a.jsonl", '{"id": "a", "text": "Hi"}\n{"id": "a", "text": "Ho"}', "`a` is already used"),
        ("a.yaml", "- {id: a}", "either `text` or `turns`"),
        ("a.yaml", "- {id: a, text: Hi, tools: [{tool: refund}]}", "either `result` or `error`"),
        ("a.jsonl", r'{"id": "a", "text": "Hi", "expect": {"data": ["\ud83d"]}}', "surrogate"),
        ("a.jsonl", '{"id": "a", "text": "Hi", "expect": {"reference": NaN}}', "case `a`.* NaN"),
        ("a.jsonl", '{"id": "a", "text": "Hi", "expect": {"data": {"total": Infinity}}}', "case `a`.* NaN"),
        ("a.txt", "", "has no cases"),
    ],
)
def test_a_mistake_is_named(tmp_path, name, text, message):
    with pytest.raises(ProjectError, match=message):
        read(tmp_path, name, text)


def test_the_copies_that_an_editor_keeps_in_a_hidden_folder_are_not_read(tmp_path):
    (tmp_path / ".ipynb_checkpoints").mkdir()
    (tmp_path / ".ipynb_checkpoints/a-checkpoint.yaml").write_text("- {id: old, text: Hi}")

    assert [case.id for case in read(tmp_path, "a.yaml", "- {id: new, text: Hi}")] == ["new"]


def test_a_mistyped_tool_cannot_make_never_calls_pass(shop):
    with pytest.raises(ProjectError, match="unknown tool `refnud`; did you mean `refund`"):
        with_agents(shop(), [Case(id="a", text="Hi", expect={"never_calls": ["refnud"]})])


def test_a_number_is_not_found_inside_a_longer_one():
    assert mentions("Within 300 days, or  30\nDays.", "30 days")
    assert not any(mentions(text, "$12") for text in ("It costs $120.", "It costs $12.50.", "It costs $12,000."))
    assert mentions("It costs $12.", "$12")
    assert not mentions("It takes 2.5 days", "5 days")


def test_data_fits_by_the_keys_that_are_named():
    assert fits({"total": "12", "paid": True, "items": ["a"]}, {"total": 12.0, "paid": True, "items": ["a"], "x": 1})
    assert not any(fits(*pair) for pair in [(True, 1), ("007", "7"), ([1], [1, 2]), ({"a": None}, {})])
