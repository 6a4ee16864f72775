"""What a step does, whichever tool took it: looking, testing, changing or undoing."""

import functools
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import attrs

from crux_memory.blocks.tasks import vocabulary as known
from crux_memory.blocks.tasks.outputs import Output, clip, fields, parse_json
from crux_memory.blocks.tasks.steps import Step

#: An "act" is any other step. It is a change, unless the order of the steps shows it to be a check.
Role = Literal["look", "test", "edit", "act"]

_LONGEST_ACTION = 4000
_PATH_FIELDS = ("filepath", "path", "file", "filename", "targetfile", "notebookpath")
_OLD_FIELDS = ("oldstring", "oldstr", "oldtext", "old", "search", "find")
_NEW_FIELDS = ("newstring", "newstr", "newtext", "new", "replace", "replacement", "content", "filetext", "newsource")
_REMARK_FIELDS = ("description", "explanation", "justification", "timeout", "timeoutms")
_PATCHED_FILE = re.compile(r"^(?:\*\*\* (?:Update|Add|Delete) File: |\+\+\+ b/)(.+)", re.MULTILINE)
_DISPLAY_ONLY = re.compile(
    r" 2>&1| 2>/dev/null| \| ?(?:tail|head|grep|tee|cat)\b.*| (?:-[qvxs]+|--(?:verbose|quiet|tb=\w+))(?!\S)"
)
_LAUNCHERS = re.compile(r"^(?:sudo |timeout \d+ |[A-Z_]+=\S* )+")
_WRITES = re.compile(r"(?<![\d>=-])>>? ?(?!/dev/null|&)[\w/.~]|^sed .*?(?<!\S)-i| -delete\b| -exec |--vacuum")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")


@attrs.frozen(eq=False, slots=False)
class Move:
    """A step, or one part of a step such as `pip install x && pytest`."""

    step: Step
    role: Role
    #: As a lesson shows it.
    text: str
    #: The same for each time that it is run.
    key: str
    is_last_part: bool = True
    is_command: bool = False
    #: For a test, what runs it, whatever the arguments.
    runner: str = ""
    # For an edit, as far as its arguments tell.
    path: str = ""
    old: str = ""
    new: str = ""
    #: For an edit that gives a file's whole text, that text.
    written: str = ""

    @functools.cached_property
    def output(self) -> Output:
        return Output(self.step.output if self.is_last_part else None)

    @functools.cached_property
    def has_failed(self) -> bool:
        """An outcome that the caller stated stands. That of a captured call is only a reading of its result."""
        if self.step.outcome == "failure":
            return self.is_last_part
        if self.step.outcome and not self.step.call:  # for tests, "success" may only mean that they ran
            return self.role == "test" and self.step.outcome == "success" and bool(self.output.failed_count)
        return self.output.reports_failure(quotes_others=self.role in ("look", "edit"))

    @functools.cached_property
    def key_without_numbers(self) -> str:
        return re.sub(r"\d+", "", self.key)

    @property
    def has_passed(self) -> bool:
        return not self.has_failed and self.step.outcome == "success"

    @functools.cached_property
    def errors(self) -> list[str]:
        return self.output.errors(has_failed=self.has_failed or self.step.outcome == "partial")

    @property
    def error(self) -> str:
        return self.errors[0] if self.errors else ""

    @property
    def was_not_applied(self) -> bool:
        """Whether it is an edit that never reached its file, which says nothing of the idea behind it."""
        if not self.has_failed or self.role == "test":
            return False
        return (self.role == "edit" and bool(self.step.call)) or bool(known.NOT_APPLIED.search(self.error))


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text[:_LONGEST_ACTION].lower())) - known.FILLER


def tool_words(tool: str | None) -> list[str]:
    """The words of a name such as `WebSearch` or `mcp__files__read_file`."""
    name = (tool or "").rpartition("__")[2]
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def tool_role(tool: str | None) -> Role:
    named = tool_words(tool)
    if {"todo", "plan"}.intersection(named):
        return "look"
    if known.EDITING_TOOLS.intersection(named):
        return "edit"
    if known.CHANGING.intersection(named):
        return "act"
    if {"test", "tests", "pytest", "lint"}.intersection(named) and not known.LOOKING.intersection(named):
        return "test"
    return "look" if known.LOOKING.intersection(named) or {"logs", "status"}.intersection(named) else "act"


def moves_in(steps: Iterable[Step]) -> Iterator[Move]:
    """A task's moves. A file that is written whole for a second time is shown by what differs."""
    files: dict[str, str] = {}
    for move in (move for step in steps for move in moves_of(step)):
        earlier = files.get(move.path)
        if move.path and not move.was_not_applied:
            files[move.path] = move.written
        yield _edit(move.step, move.path, earlier, move.written) if earlier and move.written else move


def without_old_text(move: Move) -> Move:
    return attrs.evolve(move, text=_edit(move.step, move.path, "", move.new).text) if move.new else move


def moves_of(step: Step) -> list[Move]:
    if step.tool and step.action.startswith(f"{step.tool}(") and step.action.endswith(")"):
        return _of_call(step, step.tool, step.action[len(step.tool) + 1 : -1])
    action = clip(step.action, _LONGEST_ACTION)
    if "&&" in action:
        return _of_command(step, action)
    undoing, _, doing = action.partition(" and ")
    if doing and known.UNDO.search(undoing):
        return [attrs.evolve(_of_prose(step, undoing), is_last_part=False), _of_prose(step, doing)]
    return [_of_prose(step, action)]


def _of_prose(step: Step, action: str) -> Move:
    bare = known.RUN_PREFIX.sub("", known.AGAIN.sub("", action)).strip("`.。 ") or action
    move, by_tool = _of_simple_command(step, bare), tool_role(step.tool)
    role = move.role
    if by_tool != "edit" and role == "act" and known.RUNNING.search(action) and known.TESTS.search(action):
        role, move = "test", attrs.evolve(move, runner="tests")
    elif by_tool == "edit" or (role == "act" and by_tool != "act"):
        role = by_tool
    elif role == "act" and _reads_as_looking(bare.lower()):
        role = "look"
    named_tool = f" [{step.tool}]" if step.tool and not action.startswith(step.tool) else ""
    is_command = bool(known.SHELL_TOOLS.intersection(tool_words(step.tool)))
    key = move.key.lower().removeprefix("the ")
    return attrs.evolve(move, role=role, text=clip(action) + named_tool, key=key, is_command=is_command)


def _reads_as_looking(action: str) -> bool:
    if known.LOOKING_UNSPACED.search(action):
        return True
    first, *rest = action.split()
    later_verbs = re.findall(r"\b(?:and|then) (\w+)", action)
    if first in known.CHANGING or known.CHANGING.intersection(later_verbs) or known.NOT_LOOKING.search(action):
        return False
    stems = {first, first.removesuffix("ed"), first.removesuffix("d"), first.removesuffix("ing")}
    german_verb = [word for word in rest[-1:] if word.endswith("en") and word != "open"]
    return bool(known.LOOKING.intersection([*stems, *german_verb]))


def _of_call(step: Step, tool: str, arguments: str) -> list[Move]:
    parsed = parse_json(arguments)
    given = list(fields(parsed)) if parsed is not None else [("input", arguments)]
    texts = [(name, value) for name, value in given if isinstance(value, str)]

    def text_of(names: tuple[str, ...]) -> str:
        return "\n".join(value for name, value in texts if name in names)

    role, path = tool_role(tool), text_of(_PATH_FIELDS)
    patch = next((value for name, value in texts if name == "diff" or _PATCHED_FILE.search(value)), None)
    if patch and role != "look":
        lines = [line for line in patch.splitlines() if not line.startswith(("+++", "---"))]
        old, new = ("\n".join(line[1:] for line in lines if line.startswith(sign)) for sign in "-+")
        return [_edit(step, path or ", ".join(_PATCHED_FILE.findall(patch)), old, new)]
    old, new = text_of(_OLD_FIELDS), text_of(_NEW_FIELDS)
    if path and role != "look" and (old or new):
        return [attrs.evolve(_edit(step, path, old, new), written="" if old else text_of(("content", "filetext")))]
    command = _command_in(parsed, is_shell=bool(known.SHELL_TOOLS.intersection(tool_words(tool))))
    if path and text_of(("command",)) == "view":
        role = "look"
    elif command and role != "edit":
        return _of_command(step, command)
    shown = ", ".join(f"{name}={value}" for name, value in given if name not in _REMARK_FIELDS)
    text = step.action if len(step.action) <= 160 else f"{tool}({clip(shown, 160)})"
    key = f"{tool} {sorted(str(field) for field in given if field[0] not in _REMARK_FIELDS)}"
    return [Move(step, role, clip(text), key, runner=tool if role == "test" else "")]


def _command_in(arguments: Any, *, is_shell: bool) -> str:
    if not isinstance(arguments, dict):
        return ""
    if isinstance(arguments.get("commands"), list):
        return " && ".join(map(str, arguments["commands"]))
    command = arguments.get("command") or arguments.get("cmd") or (is_shell and arguments.get("script"))
    if isinstance(command, list):
        parts = list(map(str, command))
        return parts[2] if len(parts) == 3 and parts[1] in ("-c", "-lc", "-Command") else shlex.join(parts)
    return command if isinstance(command, str) else ""


def _edit(step: Step, path: str, old: str, new: str) -> Move:
    """An edit, shown by the lines that it changes."""
    before, after = ([line.strip() for line in text.splitlines()] for text in (old, new))
    kept = set(before) & set(after)
    removed, added = (" ".join(line for line in lines if line not in kept).strip() for lines in (before, after))
    if removed and added:
        change = f"`{clip(removed, 80)}` to `{clip(added, 200)}`"
    else:
        change = f"remove `{clip(removed, 120)}`" if removed else f"write `{clip(added or new, 200)}`"
    text = f"Edit {clip(path[-120:])}: {change}"
    return Move(step, "edit", text, f"{path}\n{old}\n{new}", path=path, old=removed, new=added)


def _of_command(step: Step, command: str) -> list[Move]:
    """A chain that ends in a test is a change and a check. Any other is one move."""
    parts = [_of_simple_command(step, part) for part in _split(clip(command, _LONGEST_ACTION), r"&&|;")]
    parts = [part for part in parts if part.role != "look"] or parts[-1:] or [_of_simple_command(step, command)]
    groups = [parts[:-1], parts[-1:]] if len(parts) > 1 and parts[-1].role == "test" else [parts]
    return [
        attrs.evolve(
            next((part for part in group if part.role != "test"), group[0]),
            text=clip(" && ".join(part.text for part in group)),
            key=" && ".join(part.key for part in group),
            is_last_part=group is groups[-1],
        )
        for group in groups
    ]


def _masked(command: str) -> str:
    return _QUOTED.sub(lambda found: "x" * len(found[0]), command)


def _split(command: str, separator: str) -> Iterator[str]:
    """The parts of a command between separators that are not in quotes."""
    start = 0
    for found in re.finditer(f"{separator}|$", _masked(command)):
        if part := command[start : found.start()].strip():
            yield part
        start = found.end()


def _of_simple_command(step: Step, command: str) -> Move:
    bare = _LAUNCHERS.sub("", command)
    test = known.TEST_COMMAND.match(bare)
    is_looking = not _WRITES.search(_masked(bare)) and all(map(_only_looks, _split(bare, r"\|")))
    role: Role = "test" if test else "look" if is_looking else "act"
    key = _DISPLAY_ONLY.sub("", command)
    return Move(step, role, command, key, is_command=True, runner=test[1].lower() if test else "")


def _only_looks(command: str) -> bool:
    program, *arguments = command.split()
    if program in known.SUBCOMMANDED:
        return bool(known.LOOKING_SUBCOMMANDS.intersection(arguments[:3]))
    is_query = program in ("psql", "mysql", "sqlite3") and re.search(
        r"(?i)['\"](?:select (?!pg_|setval)|explain|show|\\d)", command
    )
    return program in known.LOOKING_PROGRAMS or arguments == ["--version"] or bool(is_query)
