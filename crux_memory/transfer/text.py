"""A file's text, a line at a time."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from crux_memory.errors import InvalidInput


def numbered_lines(path: str | os.PathLike[str]) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, with its position."""
    file = Path(path).expanduser()
    try:
        with file.open("rb") as raw:
            encoding = json.detect_encoding(raw.read(4))
        with file.open(encoding=encoding) as text:
            yield from ((f"{file.name}, line {number}", line) for number, line in enumerate(text, 1) if line.strip())
    except (OSError, UnicodeDecodeError) as error:
        raise InvalidInput(f"cannot read {file}: {error}") from None
