"""Reading a project's YAML files, with the line of every key kept for errors.

Apart from null, true and false, a scalar stays text until its field says what it is. So `model: 4.10`,
`password: 0123` and `regions: [NO]` mean what they look like, and `${NAME}` works in a field of any type.
No error quotes a value: any of them may be a secret.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from towpath.errors import ProjectError
from towpath.settings.fields import NAME, PROMPT_REF, TOPIC, Section, alternatives
from towpath.settings.problems import Problems, located, suggestion

MAX_FILE_BYTES = 256 * 1024
MAX_NESTING_LEVELS = 16
MAX_VALUES = 20_000  # with aliases expanded, so that a small file cannot become a huge one

YAML_SUFFIXES = (".yaml", ".yml")

Keys = tuple[str | int, ...]
S = TypeVar("S", bound=Section)

_TAG = "tag:yaml.org,2002:"
_VARIABLE = re.compile(r"\$(\$?)\{([^}]*)\}")
# As in "Order #1182" or "ask in #billing". Any other `#` after a value is taken for the comment that YAML says it is.
_CUTS_A_WORD, _CUTS_PROSE = re.compile(r" #\d"), re.compile(r" #(?:\S| \d)")
_NO_BREAK_SPACE = "has a no-break space, as text copied from a web page does; use plain spaces"
_REMEDIES = {
    "missing": "is missing; add it",
    "model_type": "must hold keys, as in `key: value`",
    "dict_type": "must hold keys, as in `key: value`",
    "tuple_type": "must be a list, as in [one, two]",
    "string_type": "must be text; put it in quotes",
    "int_parsing": "must be a whole number, in digits alone",
    "float_parsing": "must be a number, such as 0.5",
    "bool_parsing": "must be true or false",
}
_PATTERN_REMEDIES = {
    f"^{NAME}$": "must be 1 to 64 letters, digits, `-` or `_`, and start with a letter or digit",
    f"^{TOPIC}$": "must be 1 to 200 letters, digits, `.`, `-` or `_`",
    f"^{PROMPT_REF}$": "must be NAME@VERSION, as in support@1",
}


def read_text(root: Path, file: Path) -> str:
    """A project file's text, with no byte-order mark and with Unix line endings."""
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ProjectError(located(root, file, 1, f"is over {MAX_FILE_BYTES // 1024} KiB; shorten it"))
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ProjectError(located(root, file, line, "is not UTF-8; save the file as UTF-8")) from None
    except OSError as error:
        raise ProjectError(located(root, file, 1, f"cannot be read ({error.strerror}); check the file")) from None


def write_whole(file: Path, content: bytes) -> None:
    """A reader finds the old content or the new, never a part."""
    draft = file.with_name(f".{file.name}.tmp")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(file)
    except OSError as error:
        raise ProjectError(f"{file} cannot be written ({error.strerror}); check its folder") from None


class YamlFile:
    """`${NAME}` is expanded only where `environ` is given. A name that is not set is no error with `offline`, nor in
    the section `unused`.
    """

    def __init__(
        self,
        root: Path,
        file: Path,
        environ: Mapping[str, str] | None = None,
        *,
        offline: bool = False,
        unused: str = "",
    ) -> None:
        self.root, self.file = root, file
        self._environ, self._offline, self._unused = environ, offline, unused
        self._problems = Problems()
        self._lines: dict[Keys, int] = {}
        self._unset: set[Keys] = set()
        self._values = 0
        tree = self._compose(read_text(root, file))
        self._data = None if tree is None else self._plain(tree, (), 0)

    @property
    def data(self) -> Any:
        """Mappings, lists, text, booleans and None, with aliases expanded."""
        return self._data

    def at(self, keys: Keys, text: str) -> str:
        """`text`, placed at the line of `keys`, or of the nearest section around them that the file has."""
        while keys and keys not in self._lines:
            keys = keys[:-1]
        return self._on_line(self._lines.get(keys, 1), text)

    def as_section(self, section: type[S]) -> S:
        while True:  # each further pass has a stand-in fewer
            try:
                parsed = section.model_validate(self._data)
            except ValidationError as error:
                faults = self._faults(error)
                if (self._offline or self._unused) and self._replace_stand_in(faults):
                    continue
                for keys, fault in faults.items():
                    if self._offline or keys not in self._unset:
                        self._problems.add(self.at(keys, _explain(section, keys, fault)))
                self._problems.raise_any()
                raise
            self._problems.raise_any()
            return parsed

    def _on_line(self, line: int, text: str) -> str:
        return located(self.root, self.file, line, text)

    def _compose(self, text: str) -> Node | None:
        try:
            tree: Node | None = YAML(typ="safe", pure=True).compose(text)
        except MarkedYAMLError as error:
            raise ProjectError(self._on_line(*_syntax_problem(error, text))) from None
        except ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise ProjectError(self._on_line(line, "has a control character; remove it, and save as UTF-8")) from None
        except RecursionError:
            raise self._too_deep(1) from None
        except (AssertionError, ValueError, OverflowError):  # how ruamel refuses a %YAML version or a \U escape
            raise ProjectError(self._on_line(1, "is not valid YAML; check its directives and escapes")) from None
        return tree

    def _too_deep(self, line: int) -> ProjectError:
        return ProjectError(self._on_line(line, f"is nested over {MAX_NESTING_LEVELS} levels deep; flatten it"))

    def _plain(self, node: Node, keys: Keys, level: int) -> Any:
        line = _line(node)
        self._lines.setdefault(keys, line)
        self._values += 1
        if level > MAX_NESTING_LEVELS:
            raise self._too_deep(line)
        if self._values > MAX_VALUES:
            raise ProjectError(self._on_line(line, f"has over {MAX_VALUES} values; use fewer aliases, or shorten it"))
        if not str(node.tag).startswith(_TAG):
            self._problems.add(self._on_line(line, "a value that starts with `!` is a YAML tag; put it in quotes"))
        if isinstance(node, MappingNode):
            return self._mapping(node, keys, level)
        if isinstance(node, SequenceNode):
            return [self._plain(item, (*keys, index), level + 1) for index, item in enumerate(node.value)]
        if isinstance(node, ScalarNode) and _is_cut_by_a_comment(node):
            remedy = "put the value in quotes, or two spaces before a comment"
            self._problems.add(self._on_line(node.end_mark.line + 1, f"`#` would cut this value short; {remedy}"))
        if node.tag == _TAG + "null":
            return None
        if node.tag == _TAG + "bool":
            return node.value.lower() in ("true", "yes", "on", "y")
        return node.value if self._environ is None else self._expanded(node.value, keys, self._environ)

    def _mapping(self, node: MappingNode, keys: Keys, level: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: list[Node] = []
        for key, value in node.value:
            line = _line(key)
            if not isinstance(key, ScalarNode):
                self._problems.add(self._on_line(line, "a value that starts with `{` or `[` needs quotes around it"))
            elif "\u00a0" in key.value:
                self._problems.add(self._on_line(line, _NO_BREAK_SPACE))
                self._problems.raise_any()  # the nesting is wrong from here on
            elif key.tag == _TAG + "merge":
                merged += value.value if isinstance(value, SequenceNode) else [value]
            elif node.flow_style and value.tag == _TAG + "null" and value.value == "" and _adjoins(key, value):
                # The tail of `{password: a,b}`, or all of `{password:ab}`: a value that YAML took for a key.
                remedy = "put a space after each colon, and quotes around a value with a comma"
                self._problems.add(self._on_line(line, f"an entry between braces has no value; {remedy}"))
            elif key.value in own:
                first = self._lines[(*keys, key.value)]
                remedy = "move these entries under that one" if isinstance(value, MappingNode) else "keep one"
                self._problems.add(self._on_line(line, f"`{key.value}` is already on line {first}; {remedy}"))
            else:
                self._lines.setdefault((*keys, key.value), line)
                own[key.value] = self._plain(value, (*keys, key.value), level + 1)
        for source in merged:
            inherited = self._plain(source, keys, level + 1)
            if isinstance(inherited, dict):
                own = inherited | own
            else:
                self._problems.add(self._on_line(_line(source), "`<<` must name a section; point it at one"))
        return own

    def _expanded(self, text: str, keys: Keys, environ: Mapping[str, str]) -> str:
        def value(match: re.Match[str]) -> str:
            escaped, name = match.groups()
            if escaped:
                return match[0][1:]
            if name in environ:
                return environ[name]
            self._unset.add(keys)
            if not name.isidentifier():
                self._problems.add(self.at(keys, "write a variable as ${NAME}, or $${ for a literal ${"))
            elif not self._offline and keys[:1] != (self._unused,):
                self._problems.add(self.at(keys, f"${{{name}}} is not set; export {name}, or write the value here"))
            return name

        return _VARIABLE.sub(value, text)

    def _replace_stand_in(self, faults: Mapping[Keys, ErrorDetails]) -> bool:
        """Offline, a variable's name stands in for its value. Where a field refuses that, find what it accepts."""
        for keys, fault in faults.items():
            if not keys or keys not in self._unset or fault["type"] == "extra_forbidden":
                continue
            holder: Any = self._data
            for key in keys[:-1]:
                holder = holder[key]
            if fault["type"] == "missing":  # it has no default, so its section goes too
                self._unset.remove(keys)
                keys = keys[:-1]
                self._unset.add(keys)
                return self._replace_stand_in({keys: {**fault, "type": "model_type"}})
            choice = re.match(r"'(.+?)'", fault["ctx"]["expected"]) if fault["type"] == "literal_error" else None
            if choice and holder[keys[-1]] != choice[1]:
                holder[keys[-1]] = choice[1]
            else:
                del holder[keys[-1]]
            return True
        return False

    def _faults(self, error: ValidationError) -> dict[Keys, ErrorDetails]:
        """One for each place. A field of several types fails once for each; the deepest was the one meant."""
        faults: dict[Keys, ErrorDetails] = {}
        for fault in error.errors(include_input=False, include_url=False):
            keys: Keys = ()
            for step in fault["loc"]:  # it also names the members of unions
                if (*keys, step) in self._lines:
                    keys = (*keys, step)
            if fault["type"] == "missing" and keys[-1:] != fault["loc"][-1:]:
                keys = (*keys, fault["loc"][-1])
            faults.setdefault(keys, fault)
        around = {keys[:length] for keys in faults for length in range(len(keys))}
        return {keys: fault for keys, fault in faults.items() if keys not in around}


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1


def _is_cut_by_a_comment(node: ScalarNode) -> bool:
    is_prose = " " in node.value
    if node.style or not (is_prose or node.value[:1].isalpha()):  # in `6 #12`, the other number is commented out
        return False
    cut = _CUTS_PROSE if is_prose else _CUTS_A_WORD
    return cut.match(node.end_mark.buffer, node.end_mark.pointer) is not None


def _adjoins(key: Node, value: Node) -> bool:
    """Whether a key has no colon after it."""
    return not key.end_mark.buffer[key.end_mark.pointer : value.end_mark.pointer + 1].lstrip().startswith(":")


def _syntax_problem(error: MarkedYAMLError, text: str) -> tuple[int, str]:
    # An unclosed quote or bracket, or a missing colon, is noticed late; the context is where it began.
    began = error.context_mark if "block" not in (error.context or "") else None
    line = (began or error.problem_mark).line + 1
    source = "".join(text.split("\n")[line - 1 : line])
    for number in (line, line - 1):  # after a colon, one is noticed a line late
        if "\u00a0" in "".join(text.split("\n")[number - 1 : number]):
            return number, _NO_BREAK_SPACE
    if source.startswith("```"):
        return line, "has a Markdown fence; remove the lines that start with ```"
    if "\t" in source:
        return line, "has a tab; use spaces"
    if "single document" in (error.context or ""):
        return error.problem_mark.line + 1, "starts a second YAML document; keep one in each file"
    if "${" in source and "flow" in (error.context or ""):
        return line, 'is not valid YAML; between braces or brackets, write "${NAME}" in quotes'
    problem = re.sub(r""" (['"])(?!<)[^'"]{2,}.*""", "", error.problem or "")
    return line, f"is not valid YAML ({problem}); check the indentation, and quote a value that has punctuation"


def _explain(section: type[Section], keys: Keys, fault: ErrorDetails) -> str:
    kind, context = fault["type"], fault.get("ctx", {})
    if kind == "extra_forbidden":
        key = re.split(r"[:=]", str(keys[-1]))[0]
        return f"unknown key `{key}`; {suggestion(key, _known_keys(section, keys[:-1]), 'remove it')}"
    if kind == "value_error":
        remedy = f"is not valid; {context['error']}"
    elif kind == "string_pattern_mismatch" and context["pattern"] in _PATTERN_REMEDIES:
        remedy = _PATTERN_REMEDIES[context["pattern"]]
    elif kind == "model_type" and keys and (first := next(_known_keys(section, keys), None)):
        remedy = f"must hold keys, as in `{keys[-1]}: {{{first}: ...}}`"
    elif kind == "too_short" and context.get("field_type") == "Value":
        remedy = f"must have at least {context['min_length']} characters"
    else:
        remedy = _REMEDIES.get(kind) or re.sub(r"^\w+ should", "must", fault["msg"])
    name = ".".join(key for key in keys if isinstance(key, str))
    return f"`{name}` {remedy}" if name else f"the file {remedy}"


def _known_keys(annotation: Any, keys: Keys) -> Iterator[str]:
    for kind in alternatives(annotation):
        if get_origin(kind) in (dict, tuple):
            yield from _known_keys(get_args(kind)[get_origin(kind) is dict], keys[1:])
        elif isinstance(kind, type) and issubclass(kind, Section):
            yield from _known_keys(kind.key_types().get(str(keys[0])), keys[1:]) if keys else kind.key_types()
