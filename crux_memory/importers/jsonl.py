"""JSON Lines of messages."""

import contextlib
import json
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crux_memory.blocks import Block
from crux_memory.errors import InvalidInput
from crux_memory.messages import field, read_message
from crux_memory.scope import Scope
from crux_memory.stores.links import digest


def import_jsonl(scope: Scope, block: Block[Any], path: Path) -> Counter[str]:
    """Record each message in the file, or none. Importing it again adds only what is new."""
    counts = Counter[str](added=0)
    previous = ""
    with scope.transaction():
        for number, line in _lines(path):
            with _at(f"{path.name}, line {number}"):
                value = json.loads(line)
                for raw in field(value, "messages") or [value]:
                    messages = list(read_message(raw, scope.now()))
                    counts["not a turn"] += not messages
                    for message in messages:
                        at = field(raw, "at", "timestamp", "created_at")
                        # With no id, a turn is known by all that came before it: "yes" can be said twice.
                        own = (message.id, message.role) if message.id else (previous, str(at), message.content)
                        id = previous = str(uuid.UUID(bytes=digest(*own)))
                        counts["already there" if block.shelf(scope).get(id) else "added"] += 1
                        fields = {name: field(raw, name) for name in ("metadata", "tags")}
                        block.record(
                            scope,
                            message.content,
                            id=id,
                            at=at,
                            role=message.role,
                            name=message.name,
                            **fields,
                        )
    return counts


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with _at(path.name), path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    with _at(path.name), path.open(encoding=encoding) as text:
        yield from ((number, line) for number, line in enumerate(text, 1) if line.strip())


@contextlib.contextmanager
def _at(position: str) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise InvalidInput(f"{position}: not JSON ({error.msg} at column {error.colno})") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{position}: not UTF-8 or UTF-16 text; save it as UTF-8") from None
    except (ValueError, TypeError, OSError, RecursionError) as error:
        raise InvalidInput(f"{position}: {error}") from None
