"""What a step's output says: whether it failed, and with which error."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

_LONGEST_LINE = 400
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")

# The fields of a result in JSON, in lower case and with no underscores.
_CODE_FIELDS = ("exitcode", "returncode", "exitstatus", "rc")
_HTTP_FIELDS = ("status", "statuscode", "httpstatus")
_FAILED_STATES = ("error", "failed", "failure", "timeout")

_EXIT_CODE = re.compile(
    r"^\W*(?:(?:process|command|script) )?(?:(?:exited|failed|finished) with )?"
    r"(?:exit[ _]?(?:code|status)?|return[ _]?code|code|status|rc)[ :=>]+(-?\d{1,3})(?:\W*|</\w+>)$",
    re.IGNORECASE,
)
_OPENS_WITH_ERROR = re.compile(
    r"\s*(?:[\w.]*(?:error|exception|fehler|erreur|erro|errore|ошибка|错误|エラー|오류) ?[:：]|traceback \("
    r"|<(?:tool_use_)?error>|error (?:executing|calling)|an error occurred|failed to |apply_patch\b.{0,20}failed"
    r'|\{\s*"error"\s*:\s*(?!null|false|""|\s))',
    re.IGNORECASE,
)
_FAILED_COUNT = re.compile(
    r"\b([1-9]\d{0,5}) (?:failed|failing|failures?|errors?)\b|\b(?:Failures|Errors|Failed): (?=\d+(?:,|$))([1-9]\d*)"
)
_PASSED_COUNT = re.compile(r"\b[1-9]\d{0,5} (?:passed|passing)\b|^OK$|^Successfully (?:installed|built)")
_FAILING_LINE = re.compile(
    r"(?:--- )?FAIL(?:ED|URE)?\b|Traceback \(|[\w.]*(?:Error|Exception)(?: \[\w+\])?:|(?:fatal|panic|FATAL|ERROR):"
    r"|error(?:\[\w+\])?:|npm (?:ERR!|error)|E: |make.{0,12}: \*\*\*|curl: \(\d|HTTP/[\d.]+ [45]\d\d|Error from server"
    r"|.*(?:BUILD FAIL|: command not found|: (?:fatal )?error\b|: Permission denied|Segmentation fault|\[emerg\])"
    r"|Error (?:response|while)|Failed!|.*(?:Fatal error:|: No such file or directory$)"
)

#: Lines that frame an error or count errors, and say nothing of the cause.
_FRAME = re.compile(
    r"Traceback \(|File \".*\", line|at \S+.*[:(]|raise |throw |except |During handling|The above exception|>\s"
    r"|(?:note|hint|help|warning|warn|info|debug)\b|\W*$|(?:Wall time|Output|Chunk ID|Original token count):"
    r"|[=_-]{3,} .* [=_-]{3,}$|\d+\s*[|→]",
    re.IGNORECASE,
)
_GENERIC = re.compile(
    r"exit(?:ed)? (?:with )?(?:code|status)|non-zero|subprocess-exited|generation-failed|could not compile|aborting due"
    r"|build fail|\*\*\*|complete log|did not (?:run|complete) successfully|^\W*FAIL(?:ED)?:?\s*\S*(?: \(?[\d.]+s\)?)?$"
    r"|\b\d+ (?:failed|failing|errors?)\b|failed building|error while generating|^npm \S+ code",
    re.IGNORECASE,
)
_NAMED_ERROR = re.compile(
    r"(?:Error|Exception)(?: \[\w+\])?: ?\S|^E {2,}\S|\b(?i:error|fatal|panic)(?:\[\w+\]| [A-Z]+\d+)?: ?\S|\[emerg\]"
)
_STATUS_OR_CLASS = re.compile(r"HTTP/[\d.]+ [45]\d\d|(?:[a-z_]\w*\.)+[A-Z]\w+: |.*Permission denied")
_TROUBLE = re.compile(
    r"\b(?:errors?|fail\w*|fatal|cannot|can't|could not|unable|not found|no such|denied|refused|timed? ?out|invalid"
    r"|missing|undefined|unknown|expected|expired|exceeded|killed|no space|conflict|forbidden|unauthorized|assert\w*"
    r"|not exist|already|deadlock|fehler|erreur|ошибка)\b|错误|失败|エラー|失敗",
    re.IGNORECASE,
)
_VARYING = re.compile(
    r"(?<![\w.~:@-])[\w.~:@-]*[/\\][\w.~:@/\\-]+"  # paths and URLs
    r"|(?<![\w-])[\w-]+\.(?:py|[jt]sx?|go|rs|java|rb|c|cpp|ya?ml|json|csv|log|txt|sql|conf)\b"
    r"|\b0x[0-9a-f]+|(?<![\w-])(?=[\w-]*\d)(?:[\w-]{8,}|\w+[-_][\w-]+)"  # addresses and ids
    r"|(?<![a-z\d])\d[\d.,:]*[a-z]{0,3}\b"  # numbers with their units, but no codes such as TS2345
)
_FAILED_TEST = re.compile(r"(?:--- )?FAIL(?:ED)?:? +(\S+)")


def clip(text: str, most: int = 240) -> str:
    text = " ".join(text[: 2 * most].split())
    return text if len(text) <= most else f"{text[:most]}…"


def parse_json(text: str) -> Any:
    """The object or list that a text is, or None."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def fields(value: Any, name: str = "", depth: int = 4) -> Iterator[tuple[str, Any]]:
    """The plain values within JSON, each with its key in lower case and with no underscores."""
    if not isinstance(value, dict | list):
        yield name, value
    elif depth and isinstance(value, dict):
        for key, inner in value.items():
            yield from fields(inner, "error" if name == "error" else key.lower().replace("_", ""), depth - 1)
    elif depth:
        for inner in value:
            yield from fields(inner, name, depth - 1)


class Output:
    """A step's output as lines, taken out of the JSON that a tool may have put around them."""

    def __init__(self, text: str | None) -> None:
        self._text = text or ""
        self._json = parse_json(self._text)
        self._fields = list(fields(self._json)) if self._json else []
        texts = [
            f"Error: {value}" if name == "error" and not _NAMED_ERROR.search(value) else value
            for name, value in self._fields
            if isinstance(value, str) and value and name not in ("type", "status", "command", "cmd")
        ]
        lines = _COLOUR.sub("", "\n".join(texts) or self._text).splitlines()
        self.lines = [line.strip()[:_LONGEST_LINE] for line in lines if line.strip()]

    def reports_failure(self, *, quotes_others: bool) -> bool:
        """Whether the step failed. One that `quotes_others`, as reading a log does, may show errors and be fine."""
        codes = self._exit_codes(quotes_others)
        if any(codes) or self._has_failure_field():
            return True
        opens_with_error = not codes and bool(_OPENS_WITH_ERROR.match(self._text))
        if quotes_others:
            return opens_with_error
        if self.failed_count:  # a pipe into `tail` hides the exit code of a test run
            return True
        if self.reports_success:
            return False
        return opens_with_error or any(map(_FAILING_LINE.match, self.lines))

    @property
    def reports_success(self) -> bool:
        """For an output that reports no failure: whether it says so, with an exit code or a count of passed tests."""
        return bool(self._exit_codes(quotes_others=False)) or any(map(_PASSED_COUNT.search, self.lines[-5:]))

    def _exit_codes(self, quotes_others: bool) -> list[int]:
        codes = [value for name, value in self._fields if name in _CODE_FIELDS and type(value) is int]
        if not codes:
            edges = self.lines[:3] if quotes_others else [*self.lines[:4], *self.lines[-2:]]
            codes = [int(found[1]) for line in edges if (found := _EXIT_CODE.match(line)) and found[1] != "200"]
        return codes

    def _has_failure_field(self) -> bool:
        if isinstance(self._json, list):  # the Responses API's shell gives an outcome for each command
            return ("type", "timeout") in self._fields
        for name, value in fields(self._json, depth=1):
            if name in ("success", "ok", "passed") and value is False:
                return True
            if name in ("error", "iserror", "failed", "timedout") and value:
                return True
            if name in _HTTP_FIELDS and (value in range(400, 600) or str(value).lower() in _FAILED_STATES):
                return True
        return False

    @property
    def failed_count(self) -> int | None:
        """How many tests failed, by the summary at the end."""
        found = next(filter(None, map(_FAILED_COUNT.search, reversed(self.lines[-6:]))), None)
        return int(found[1] or found[2][:6]) if found else None

    @property
    def failed_tests(self) -> set[str]:
        return {found[1] for line in self.lines if (found := _FAILED_TEST.match(line))}

    def errors(self, *, has_failed: bool = True) -> list[str]:
        """The lines that tell of an error, the most telling first. A failure has one, even in unknown words."""
        said = [line for line in self.lines if not _FRAME.match(line) and not _EXIT_CODE.match(line)]
        said = [
            f"{line} {following}" if line.endswith(("Error:", "Exception:", "went wrong:")) else line
            for line, following in itertools.pairwise([*said, ""])
        ]
        # Python and Java print the cause last. Compilers and most other tools print it first.
        if any(line.startswith(("Traceback (", "Caused by")) for line in self.lines):
            said.reverse()
        weights = {line: _weight(line) for line in said}
        telling = sorted((line for line in weights if weights[line] > 0), key=lambda line: -weights[line])
        if has_failed and (not telling or weights[telling[0]] == 1):
            plain = [line for line in said if not weights[line]]
            telling = [*plain[-1:], *telling, *plain[:1]] if len(plain) < 4 or not telling else telling + plain[-1:]
        return list(dict.fromkeys(clip(re.sub(r"^E {2,}|</?(?:tool_use_)?error>", "", line), 200) for line in telling))


def _weight(line: str) -> int:
    if _GENERIC.search(line) and len(line) < 120 and not re.match(r".{0,60}(?:Error|Exception): ", line):
        return 1
    if _NAMED_ERROR.search(line) or _STATUS_OR_CLASS.match(line):
        return 3 if line.startswith("FAILED") else 4  # a test run's summary cuts the error short
    return 2 if _TROUBLE.search(line) else 0


def error_key(error: str) -> str:
    """What is left of an error without its paths, numbers and ids, which differ from one time to the next."""
    return " ".join(re.findall(r"\w+", _VARYING.sub(" ", error.lower()))).removeprefix("error ")
