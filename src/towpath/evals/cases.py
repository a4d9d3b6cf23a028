"""What a case says, and reading cases from files."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, StringConstraints, ValidationError, model_validator

from towpath.errors import ProjectError
from towpath.harness.knowledge.files import JSON_LINES, Unreadable, read_rows
from towpath.harness.sources.request import MAX_TEXT_CHARS
from towpath.settings.fields import Name, Section
from towpath.settings.files import YAML_SUFFIXES, YamlFile
from towpath.settings.problems import Problems, suggestion
from towpath.settings.sources import DEFAULT_TENANT

FOLDER = "evals"
MAX_CASES = 20_000

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Asked = Annotated[Text, Field(max_length=MAX_TEXT_CHARS)]
Ended = Literal["answered", "needs_input", "refused", "failed"]


class _Part(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Call(_Part):
    tool: Text
    arguments: dict[str, Any] = Field(default_factory=dict)
    """Those that matter. A call may have others."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, given: object) -> object:
        return {"tool": given} if isinstance(given, str) else given


class CannedResult(Call):
    result: Any = None
    error: Text | None = None

    @model_validator(mode="after")
    def _has_one_outcome(self) -> Self:
        if (self.result is None) == (self.error is None):
            raise ValueError("give either `result` or `error`")
        return self


class Expect(_Part):
    status: Ended | None = None
    contains: tuple[Text, ...] = ()
    avoids: tuple[Text, ...] = ()
    reference: Text | None = None
    """A right answer, all of which the agent's must say."""
    wrong: tuple[Text, ...] = ()
    """Answers or claims that the agent's must not amount to."""
    data: Any = None
    cites: tuple[Text, ...] = ()
    retrieves: tuple[Text, ...] = ()
    calls: tuple[Call, ...] = ()
    never_calls: tuple[Call, ...] = ()

    @property
    def wanted_status(self) -> str | None:
        describes_an_answer = self.contains or self.reference or self.cites or self.data is not None
        return self.status or ("answered" if describes_an_answer else None)

    @property
    def bears_on_correctness(self) -> bool:
        return bool(self.wanted_status or self.avoids or self.wrong or self.calls or self.never_calls)


class Turn(_Part):
    text: Asked
    continues: bool = False
    """Whether it answers what the agent asked in the turn before."""
    expect: Expect = Expect()


class Case(_Part):
    version: Literal[1, "1"] = 1
    id: Annotated[Text, Field(max_length=200)]
    agent: Name | None = None
    tenant: Name = DEFAULT_TENANT
    note: str = ""
    text: Asked | None = None
    expect: Expect = Expect()
    turns: tuple[Turn, ...] = ()
    tools: tuple[CannedResult, ...] = ()

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if bool(self.text) == bool(self.turns):
            raise ValueError("give a case either `text` or `turns`")
        if self.turns and self.expect != Expect():
            raise ValueError("in a case with `turns`, put `expect` in the turn that it is about")
        if self.turns and self.turns[0].continues:
            raise ValueError("the first turn has nothing to continue; remove its `continues`")
        try:
            self.model_dump_json()
        except ValueError:
            raise ValueError("it has half of an escaped surrogate pair, or is nested too deeply; correct it") from None
        return self

    @property
    def all_turns(self) -> tuple[Turn, ...]:
        return (Turn(text=self.text, expect=self.expect),) if self.text else self.turns

    @property
    def digest(self) -> str:
        """Two scores are compared only if they are of the same question, with the same expectations."""
        said = self.model_dump_json(exclude={"version", "note"}, exclude_defaults=True)
        return hashlib.sha256(said.encode()).hexdigest()[:16]


class _CaseFile(Section):
    version: Literal["1"] = "1"
    agent: Name | None = None
    cases: tuple[Case, ...] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _from_a_list(cls, given: object) -> object:
        return {"cases": given} if isinstance(given, list) else given


def read_cases(paths: Iterable[Path]) -> list[Case]:
    """From YAML and JSON Lines files, and folders of them."""
    problems, cases = Problems(), []
    files: dict[str, Path] = {}
    for file in dict.fromkeys(file for path in paths for file in _files(path)):
        with problems.gathered():
            for case in _from_yaml(file) if file.suffix.lower() in YAML_SUFFIXES else _from_rows(file, problems):
                if case.id in files:
                    problems.add(f"{file}: the id `{case.id}` is already used in {files[case.id]}; give each its own")
                files[case.id] = file
                cases.append(case)
                if len(cases) > MAX_CASES:
                    raise ProjectError(f"there are over {MAX_CASES:,} cases; run fewer files at a time")
    problems.raise_any()
    return cases


def _files(path: Path) -> list[Path]:
    suffixes = (*YAML_SUFFIXES, *JSON_LINES)
    if path.is_file():
        if path.suffix.lower() not in suffixes:
            raise ProjectError(f"{path}: cases are read from .yaml and .jsonl files; convert or rename it")
        return [path]
    shown = (one for one in path.rglob("*") if not any(step.startswith(".") for step in one.relative_to(path).parts))
    found = sorted(one for one in shown if one.suffix.lower() in suffixes)
    if not found:
        raise ProjectError(f"{path} has no cases; write some in a .yaml file there, or run `towpath cases`")
    return found


def _from_yaml(file: Path) -> list[Case]:
    read = YamlFile(Path.cwd(), file).as_section(_CaseFile)
    return [case.model_copy(update={"agent": case.agent or read.agent}) for case in read.cases]


def _from_rows(file: Path, problems: Problems) -> Iterator[Case]:
    keys = {key for section in (Case, Turn, Expect, CannedResult) for key in section.model_fields}
    for row in read_rows(file, ("id",)):
        if isinstance(row, Unreadable):
            problems.add(str(row))
            continue
        try:
            case = Case.model_validate(row)
            json.dumps(row, allow_nan=False)  # as text it would be "nan", and as data null
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            place, problem = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                key = str(fault["loc"][-1])
                problem = "move it under or out of `expect`" if key in keys else suggestion(key, keys, "remove it")
                problem = f"unknown key; {problem}"
            problems.add(f"{file}: case `{row['id']}`: {f'`{place}`: ' if place else ''}{problem}")
        except ValueError:
            problems.add(f"{file}: case `{row['id']}`: it has NaN or Infinity; write null, or leave the key out")
        else:
            yield case
