"""The tools that are built into OpenAI's Responses API. Their calls have a type of their own, and no name."""

from collections.abc import Mapping
from typing import Any

#: The calls that a result answers, and the field that holds the arguments of each.
ANSWERED = {"shell_call": "action", "local_shell_call": "action", "apply_patch_call": "operation"}
#: The same for the calls that the provider runs, to which no result is owed.
HOSTED = {"web_search_call": "action", "file_search_call": "queries", "code_interpreter_call": "code"}
ARGUMENTS = ANSWERED | HOSTED
RESULTS = tuple(f"{kind}_output" for kind in ANSWERED)


def name_of(kind: str) -> str:
    return kind.removesuffix("_call")


def as_data(value: Any) -> Any:
    """Arguments or an output as plain data, the same from an SDK's objects as from their dumps."""
    if isinstance(value, list | tuple):
        return [_fields_given(item) for item in value]
    return _fields_given(value)


def _fields_given(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        value = value.model_dump(warnings=False)
    if not isinstance(value, Mapping):
        return value
    # A search's `sources` are what it found, and `created_by` is refused in a request.
    return {name: held for name, held in value.items() if held is not None and name not in ("sources", "created_by")}
