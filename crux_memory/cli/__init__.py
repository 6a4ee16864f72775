"""The `crux-memory` command."""

from crux_memory.cli import data, entries, proposals, servers, tasks, threads
from crux_memory.cli.command import main

__all__ = ["data", "entries", "main", "proposals", "servers", "tasks", "threads"]
