"""`towpath eval`, and the gate of `towpath prompts approve`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from towpath.cli import eval_output
from towpath.cli.output import counted, json_option, note, progress
from towpath.errors import ProjectError

if TYPE_CHECKING:
    from towpath.backend import Backend
    from towpath.evals import Case, Report
    from towpath.project import Project

_FILE = click.Path(dir_okay=False, path_type=Path)

files_argument = click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(exists=True, path_type=Path))
judge_option = click.option("--judge", metavar="TIER", help="Have this tier compare answers with their references.")
live_option = click.option("--live-knowledge", is_flag=True, help="Search the project's own bases, not their files.")


def _pairs(_context: click.Context, _option: click.Parameter, value: str | None) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in re.split(r"[,\s]+", value or "") if pair]
    if not all(key and given for key, _, given in pairs):
        raise click.BadParameter("write it like passages=3,rerank=true")
    return {key: given for key, _, given in pairs}


def _url(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    from towpath.settings.fields import has_scheme

    if value is not None and not has_scheme(value, "http", "https"):
        raise click.BadParameter("write a URL that starts with http:// or https://")
    return value


@click.command("eval")
@files_argument
@click.option("--prompt", metavar="NAME@VERSION", help="Try this prompt, approved or not.")
@click.option("--model", help="Try this tier or model.")
@click.option("--retrieval", metavar="KEY=VALUE,...", callback=_pairs, help="Try these retrieval settings.")
@click.option("--versus", metavar="KEY=VALUE,...", callback=_pairs, help="Run again with these, and compare.")
@judge_option
@live_option
@click.option("--baseline", type=_FILE, help="Exit with 1 on a loss against these scores.")
@click.option("--save-baseline", type=_FILE, help="Keep the scores, unless they fail the gate.")
@click.option("--junit", type=_FILE, help="Write JUnit XML.")
@click.option("--mlflow", metavar="URL", callback=_url, help="Send the scores to this MLflow server.")
@click.option("--otlp", metavar="URL", callback=_url, help="Send them to this OTLP traces endpoint.")
@click.option("--send-content", is_flag=True, help="Send requests and answers too, with personal data as tokens.")
@json_option
def eval_(
    files: tuple[Path, ...],
    prompt: str | None,
    model: str | None,
    retrieval: dict[str, str],
    versus: dict[str, str],
    judge: str | None,
    live_knowledge: bool,
    baseline: Path | None,
    save_baseline: Path | None,
    junit: Path | None,
    mlflow: str | None,
    otlp: str | None,
    send_content: bool,
    as_json: bool,
) -> None:
    """Score agents on cases, and gate a change on the scores.

    Each FILE is YAML, JSON Lines, or a folder of them. The default is evals/. It exits 1 if a case fails, or with
    --baseline if the gate does. --save-baseline and --versus only measure.
    """
    from towpath.evals import Baseline, compare, to_mlflow, varied
    from towpath.evals import junit as junit_xml
    from towpath.settings.files import write_whole

    if versus and baseline:
        raise click.UsageError("give --versus or --baseline, not both")
    if mlflow:
        to_mlflow.require_mlflow()
    before = Baseline.read(baseline) if baseline else None
    project, cases = load(files, prompt)
    project = varied(project, cases, prompt=prompt, model=model, retrieval=retrieval)
    other = varied(project, cases, retrieval=versus)
    report, rules = run_cases(project, cases, judge, live_knowledge), project.settings.evals
    gate = compare(before, report, rules) if before else None
    eval_output.show_report(report, as_json)
    has_failed = bool(report.faults or (gate and not gate.passed))
    if versus:
        first, second = Baseline.of(report), run_cases(other, cases, judge, live_knowledge)
        eval_output.show_versus(compare(first, second, rules), versus, as_json)
        has_failed = bool(second.faults)
    if gate:
        eval_output.show_gate(gate, as_json)
    if junit:
        write_whole(junit, junit_xml.junit(report, gate))
    if save_baseline and not has_failed:
        write_whole(save_baseline, Baseline.of(report).encoded())
    if save_baseline:
        note(f"{save_baseline} is left as it was." if has_failed else f"Saved the baseline {save_baseline}.")
    name = project.settings.prefix
    if mlflow:
        note(f"MLflow has the run {to_mlflow.send_to_mlflow(report, gate, mlflow, name, content=send_content)}.")
    if otlp:
        from towpath.evals.to_otlp import send_over_otlp

        note(f"Sent {counted(send_over_otlp(report, otlp, name, content=send_content), 'span')}.")
    each_must_pass = not (baseline or save_baseline or versus)
    click.get_current_context().exit(has_failed or (each_must_pass and not all(one.passed for one in report.outcomes)))


def require_gate(ref: str, baseline: Path | None) -> None:
    """Raises unless the project's cases pass with this prompt. With no baseline, here or set, there is no gate."""
    from towpath.settings.files import YamlFile
    from towpath.settings.loading import settings_file
    from towpath.settings.project import Settings

    # Offline, so that a project with no gate needs no key to approve a prompt.
    rules = YamlFile(Path.cwd(), settings_file(Path.cwd()), os.environ, offline=True).as_section(Settings).evals
    if not (files := list(dict.fromkeys(filter(None, (rules.approval_baseline, baseline))))):
        return
    from towpath.evals import Baseline, compare, varied

    baselines = [Baseline.read(file) for file in files]
    project, cases = load((), ref)
    report = run_cases(varied(project, cases, prompt=ref), cases, None, live=False)
    eval_output.show_report(report, as_json=False)
    for file, before in zip(files, baselines, strict=True):
        eval_output.show_gate(gate := compare(before, report, rules), as_json=False)
        if not gate.passed:
            raise ProjectError(f"{ref} is not approved, since it fails the gate against {file}; correct the prompt")


def load(files: Sequence[Path], prompt: str | None = None) -> tuple["Project", list["Case"]]:
    from towpath.evals.cases import FOLDER, read_cases
    from towpath.project import load_project

    return load_project(Path.cwd(), trying=prompt or ""), read_cases(files or [Path(FOLDER)])


def run_cases(project: "Project", cases: Sequence["Case"], judge: str | None, live: bool) -> "Report":
    from towpath.cli.reach import on_backend, run
    from towpath.evals import evaluate
    from towpath.evals.knowledge import files_for

    async def scored(backend: "Backend | None") -> "Report":
        with progress("Evaluating", len(cases)) as advance:
            return await evaluate(project, cases, live=backend, judge=judge, on_outcome=lambda _: advance(1))

    return on_backend(scored) if live or not all(files_for(project, cases).values()) else run(scored(None))


commands: list[click.Command] = [eval_]
