"""Commands for a person to paste, which reach this process's store and namespace from any folder."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import attrs

from crux_memory.composer.scope import Scope
from crux_memory.stores import SQLiteStore
from crux_memory.support.files import check_path


@attrs.frozen
class ShellCommands:
    scope: Scope
    #: `--store` and `--app`, as they were given.
    place: str | None
    app: str | None

    def __call__(self, subcommand: str, *ids: str) -> str:
        words = [*_program(), *subcommand.split()]
        if any(id.startswith("-") for id in ids):
            words += [*self._options(), "--", *ids]
        else:
            words += [*ids, *self._options()]
        return _where_the_app_loads(_joined(words)) if self.app else _joined(words)

    def _options(self) -> list[str]:
        options = {
            "--store": self._store(),
            "--memory": self.scope.memory_id,
            "--namespace": self.scope.namespace,
            "--app": self.app,
        }
        return [word for name, value in options.items() if value for word in (name, value)]

    def _store(self) -> str | None:
        """None where only the app knows how to open it."""
        if isinstance(self.scope.store, SQLiteStore):
            return str(self.scope.store.path)
        if self.place is None:
            return None
        return without_passwords(self.place) if "://" in self.place else str(check_path(self.place))


def _program() -> list[str]:
    """By its full path, since it is often in an environment that the user's shell has not activated."""
    script = Path(sys.argv[0])
    if script.stem == "crux-memory":
        return [str(script.absolute())]
    return [sys.executable, "-m", "crux_memory.cli"]


def _joined(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _where_the_app_loads(command: str) -> str:
    folder, search_path = _joined([str(Path.cwd())]), os.environ.get("PYTHONPATH")
    if os.name == "nt":
        setting = f'set "PYTHONPATH={search_path}" && ' if search_path else ""
        return f"cd /d {folder} && {setting}{command}"
    setting = f"PYTHONPATH={shlex.quote(search_path)} " if search_path else ""
    return f"(cd {folder} && {setting}{command})"


def without_passwords(url: str) -> str:
    """A Postgres URL that a model may read. A password comes after the user's name, or as a parameter."""
    address, _, query = re.sub(r"^(\w+://[^:@/]*):[^@/]*@", r"\1@", url).partition("?")
    kept = [pair for pair in query.split("&") if pair and not re.match(r"\w*(password|secret|_key)=", unquote(pair))]
    return f"{address}?{'&'.join(kept)}" if kept else address
