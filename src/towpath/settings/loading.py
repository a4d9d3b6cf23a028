"""Finding and reading a project's towpath.yaml, without its agents."""

import os
from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from towpath.errors import ProjectError
from towpath.settings import consistency
from towpath.settings.files import YAML_SUFFIXES, YamlFile
from towpath.settings.problems import Problems, located
from towpath.settings.project import Settings
from towpath.settings.servers import Tls

STATE_FOLDER = ".towpath"


def settings_files(root: Path) -> list[Path]:
    return sorted(one for one in root.glob("towpath.*") if one.name.lower().removeprefix("towpath") in YAML_SUFFIXES)


def settings_file(root: Path) -> Path:
    files = settings_files(root)
    if not files:
        if above := next(filter(settings_files, root.parents), None):
            raise ProjectError(f"{root} has no towpath.yaml; go up to the project's folder, {above}")
        raise ProjectError(f"{root} has no towpath.yaml; go to a project's folder, or make one: `towpath init DIR`")
    if len(files) > 1:
        raise ProjectError(located(root, files[1], 1, f"{files[0].name} is here too; keep one"))
    return files[0]


def load_settings(root: Path, environ: Mapping[str, str] = os.environ, *, offline: bool = False) -> Settings:
    """For a command that calls no model, and so needs none of their keys. `offline` is as for `load_project`."""
    root = root.resolve()
    problems = Problems()
    file = YamlFile(root, settings_file(root), environ, offline=offline, unused="models")
    settings = read_settings(file, problems, offline=offline)
    problems.raise_any()
    return settings


def read_settings(file: YamlFile, problems: Problems, *, offline: bool) -> Settings:
    settings = file.as_section(Settings)
    servers = () if offline else consistency.server_problems(settings, file.root)
    for keys, text in chain(consistency.model_problems(settings), consistency.topic_problems(settings), servers):
        problems.add(file.at(keys, text))
    if settings.kafka and isinstance(tls := settings.kafka.tls, Tls):
        # librdkafka would look for these in the working folder, which need not be the project's.
        paths = {key: file.root / value for key, value in tls if isinstance(value, Path)}
        kafka = settings.kafka.model_copy(update={"tls": tls.model_copy(update=paths)})
        return settings.model_copy(update={"kafka": kafka})
    return settings
