"""Memory for LLM apps."""

from crux_memory.blocks import BaseBlock, Block, Fact
from crux_memory.blocks import Episodes as episodes
from crux_memory.blocks import Facts as facts
from crux_memory.blocks import WorkingState as working_state
from crux_memory.composer import Memory, memory
from crux_memory.entries import Entry, EntryFields, Hit
from crux_memory.errors import Conflict, CruxError, EmbeddingError, InvalidInput, NotFound, StoreError
from crux_memory.events import Event
from crux_memory.recall.embedders import local_embedder, openai_embedder
from crux_memory.renderers import Prompt, Section
from crux_memory.scope import Scope

__all__ = [
    "BaseBlock",
    "Block",
    "Conflict",
    "CruxError",
    "EmbeddingError",
    "Entry",
    "EntryFields",
    "Event",
    "Fact",
    "Hit",
    "InvalidInput",
    "Memory",
    "NotFound",
    "Prompt",
    "Scope",
    "Section",
    "StoreError",
    "episodes",
    "facts",
    "local_embedder",
    "memory",
    "openai_embedder",
    "working_state",
]
