"""From a change to the one edit that makes it. Each edit is proved by building the repository again."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

import yaml

from towpath import ToolError
from towpath.kube.objects import some
from towpath.kube.proposals import helm
from towpath.kube.proposals.change import Change, Edit
from towpath.kube.proposals.kustomize import Builder, Built, operated
from towpath.kube.proposals.trees import Tree, UnreadableError, at, replaced

NAMED_AT_MOST = 10


def edit_for(change: Change, files: Mapping[str, str], folder: str = "", helm_values: Sequence[str] = ()) -> Edit:
    """`folder` holds what this cluster runs. The rest is read to see whom else an edit would touch."""
    builder = Builder(files)
    before = _workloads(builder, folder)
    own = builder.kustomizations.get(folder) if folder else None
    here = [one for one in before if (one.through[-1] == own if own else _is_in(one.through[-1], folder))]
    found = [one for one in here if one.identity == (change.kind, change.namespace, change.name)]
    found = found or [one for one in here if one.identity == (change.kind, "", change.name)]
    try:
        charts = [one for one in helm.charts_in(files) if _is_in(one, folder)]
        charts = [one for one in charts if not found and helm.makes(builder, one, change)]
        if candidates := [one.through[-1] for one in found] + [f"{one}Chart.yaml" for one in charts]:
            if candidates[1:]:
                remedy = "set `path` under `tool_settings.git` to this cluster's folder"
                places = some(candidates, NAMED_AT_MOST)
                raise ToolError(f"{change.workload} is defined more than once: {places}; {remedy}.")
            if charts:
                return helm.values_edit(builder, charts[0], change, helm_values)
            return _manifest_edit(change, found[0], before, files, folder)
    except UnreadableError as error:
        raise ToolError(f"I could not read the repository: {error}.") from None
    unread = f" I could not read all of it: {some(list(builder.unread), NAMED_AT_MOST)}." if builder.unread else ""
    problem = f"I found no manifest for {change.workload} in {folder or 'the repository'}"
    limits = "I read no file that is very large or not UTF-8, and no Helm chart or base that is kept elsewhere"
    raise ToolError(f"{problem}. {limits}.{unread}")


def _workloads(builder: Builder, folder: str) -> list[Built]:
    built = {file: builder.build(file) for file in builder.kustomizations.values()}
    tops = [file for file in built if file not in builder.used or (folder and posixpath.dirname(file) == folder)]
    templates = tuple(f"{chart}templates/" for chart in helm.charts_in(builder.files))
    loose = [
        file
        for file in builder.files
        if not (file in builder.used or file.startswith(templates) or posixpath.dirname(file) in builder.kustomizations)
    ]
    return [one for file in tops for one in built[file]] + [one for file in loose for one in builder.plain(file)]


def _manifest_edit(change: Change, target: Built, before: list[Built], files: Mapping[str, str], folder: str) -> Edit:
    if target.doubt:
        raise ToolError(f"I cannot tell which file decides {change.subject}: {target.doubt}. Change it by hand.")
    path = change.path_in(target.tree)
    change.check_current(at(target.tree, *path), target.through[-1])
    wanted = operated(target.tree, [_operations(change, target.tree)[-1] | {"value": change.value}])
    change.check_resources(at(wanted, *path[:-2]))
    expected = [wanted if _is_same(one, target) else one.tree for one in before]
    for edit in _edits(change, target, files):
        after = _workloads(Builder({**files, edit.file: edit.text}), folder)
        if [one.tree for one in after] == expected:
            return edit
    sharing = at(target.tree, *path).file or target.through[-1]
    raise ToolError(f"I found no edit of {sharing} that changes only {change.subject}; change it by hand.")


def _is_same(one: Built, target: Built) -> bool:
    """A Kustomization that only gathers others builds the same object again."""
    return one.identity == target.identity and one.through[: len(target.through)] == target.through


def _edits(change: Change, target: Built, files: Mapping[str, str]) -> Iterator[Edit]:
    """The smallest first."""
    leaf, top = at(target.tree, *change.path_in(target.tree)), target.through[-1]
    if leaf.file:
        yield Edit(leaf.file, replaced(files[leaf.file], leaf, change.value))
    if target.through[1:]:
        patch = yaml.safe_dump(_operations(change, target.tree), sort_keys=False)
        entry = [f"- target: {{kind: {change.kind}, name: {json.dumps(target.ids[0][1])}}}", "  patch: |-"]
        entry += [f"    {line}" for line in patch.splitlines()]
        note = "The present value is shared with other workloads, so this adds a patch for this one alone."
        yield Edit(top, _with_patch(files[top], entry), note)


def _operations(change: Change, tree: Tree) -> list[Tree]:
    """Not a strategic merge, which reorders containers. The test fails the build if they are ever moved."""
    operations, pointer = [], ""
    for step in change.path_in(tree):
        if isinstance(step, tuple):
            pointer += f"/{tree.index(at(tree, step))}"
            operations.append({"op": "test", "path": f"{pointer}/name", "value": step[0]})
        else:
            pointer += f"/{step}"
        tree = at(tree, step)
    value = int(change.value) if change.field == "replicas" else change.value
    return [*operations, {"op": "replace", "path": pointer, "value": value}]


def _with_patch(text: str, entry: list[str]) -> str:
    """As the last of `patches`, so that it has the last word."""
    newline = "\r\n" if "\r\n" in text else "\n"
    text += "" if text.endswith("\n") else newline
    listed = re.search(r"^patches:[ \t]*(#.*)?\r?\n((?:(?:[ #].*|- .*|-?\r?)\n)*)", text, re.MULTILINE)
    if not listed:
        return text + newline.join(["patches:", *entry, ""])
    first = re.search(r"^( *)-", listed[2], re.MULTILINE)
    lines = listed[2].splitlines(keepends=True)
    while lines and (not lines[-1].strip() or lines[-1].startswith("#")):  # these introduce the next key
        lines.pop()
    end = listed.start(2) + sum(map(len, lines))
    return text[:end] + "".join(f"{first[1] if first else ''}{line}{newline}" for line in entry) + text[end:]


def _is_in(file: str, folder: str) -> bool:
    return not folder or file.startswith(f"{folder}/")
