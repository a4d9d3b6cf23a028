"""Running a project's Python files, and finding the tools in them."""

import hashlib
import inspect
import sys
import traceback
from pathlib import Path
from types import ModuleType

from towpath.errors import ProjectError
from towpath.harness.tools.definition import Tool
from towpath.settings.problems import located


def tools_in(root: Path, file: Path) -> list[Tool]:
    return [value for value in vars(module_of(root, file)).values() if isinstance(value, Tool)]


def module_of(root: Path, file: Path, *, reuse: bool = False) -> ModuleType:
    """Run the file. It can import what lies beside it or in the project's folder.

    With `reuse`, a file that has run, and has not changed since, does not run again.
    """
    module = ModuleType(f"towpath_tools_{hashlib.sha256(bytes(file)).hexdigest()[:12]}")
    module.__file__ = str(file)
    if reuse and (earlier := sys.modules.get(module.__name__)) and earlier.__source__ == file.read_bytes():
        return earlier
    sys.modules[module.__name__] = module  # dataclasses and pydantic look a class's module up there
    # Last on the path, so that a project's agents/ or prompts/ hides no installed package.
    sys.path.extend(folder for folder in (str(root), str(file.parent)) if folder not in sys.path)
    try:
        vars(module)["__source__"] = file.read_bytes()
        exec(compile(module.__source__, file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        raise ProjectError(_import_problem(root, file, error)) from None
    return module


def origin(tool: Tool) -> tuple[Path, int]:
    """The file and line that define a tool. A file that another imports runs twice, so identity cannot tell."""
    code = getattr(inspect.unwrap(tool.function), "__code__", None)
    return (Path(code.co_filename), code.co_firstlineno) if code else (Path(tool.name), 1)


def _import_problem(root: Path, file: Path, error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        place = Path(error.filename or file)
        return located(root, place, error.lineno or 1, f"is not valid Python ({error.msg}); correct it")
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    if isinstance(error, ProjectError):
        problem = str(error)
    elif isinstance(error, ModuleNotFoundError):
        problem = f"there is no module `{error.name}`; install it where Towpath is installed"
    elif isinstance(error, ImportError | NameError):
        problem = f"{str(error).splitlines()[0] if str(error) else type(error).__name__}; correct it"
    else:  # the message of any other may quote a credential that the file was reading
        problem = f"importing it raised {type(error).__name__}; run `python {file.name}` to see why"
    return located(root, file, (lines[-1] if lines else None) or 1, problem)
