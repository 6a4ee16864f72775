"""Writing a file that holds people's memories."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from crux_memory.errors import InvalidInput, StoreError


@contextlib.contextmanager
def new_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty private file that takes the name `path` once it is complete and on disk. Nothing is overwritten."""
    target = Path(path).expanduser()
    if target.exists():
        raise InvalidInput(f"{target} already exists; remove it or choose another name")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".crux-") as folder:
            (draft := Path(folder, "draft")).touch(0o600)
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.rename(target)
    except OSError as error:
        raise StoreError(f"cannot write {target}: {error.strerror}") from error
