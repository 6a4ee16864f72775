"""Memory for LLM apps."""

from crux_memory.blocks import BaseBlock, Block, BlockScope, Offer, Shelf, SideShelf
from crux_memory.blocks.episodes import Episodes as episodes
from crux_memory.blocks.facts.block import Facts as facts
from crux_memory.blocks.facts.block import Procedures as procedures
from crux_memory.blocks.facts.model import Fact, Proposal
from crux_memory.blocks.recent_messages import RecentMessages as recent_messages
from crux_memory.blocks.reflections import Reflections as reflections
from crux_memory.blocks.summary.block import ThreadSummary as thread_summary
from crux_memory.blocks.tasks.block import TaskEpisodes as task_episodes
from crux_memory.blocks.tasks.model import Task
from crux_memory.blocks.working_state import WorkingState as working_state
from crux_memory.composer.memory import Memory, memory
from crux_memory.composer.scope import Scope
from crux_memory.composer.store_import import import_store
from crux_memory.errors import (
    Conflict,
    CruxError,
    Declined,
    EmbeddingError,
    Erased,
    ExtractionError,
    InvalidInput,
    NotFound,
    ReadOnly,
    StoreError,
)
from crux_memory.llm.extraction import llm_extractor
from crux_memory.llm.tools import Tool
from crux_memory.model.entries import Entry, EntryFields, Hit
from crux_memory.model.events import Event
from crux_memory.model.folds import Folded, ToFold
from crux_memory.model.messages import Message
from crux_memory.model.offers import Offered
from crux_memory.model.policy import Policy
from crux_memory.model.results import Results
from crux_memory.model.secrets import redact_secrets
from crux_memory.model.threads import Deletion, Thread
from crux_memory.model.turns import Turn
from crux_memory.recall.selection import RecallOptions
from crux_memory.recall.vectors.embedders import local_embedder, openai_embedder
from crux_memory.renderers import Prompt, Section
from crux_memory.transfer.exporting import export_store

__all__ = [
    "BaseBlock",
    "Block",
    "BlockScope",
    "Conflict",
    "CruxError",
    "Declined",
    "Deletion",
    "EmbeddingError",
    "Entry",
    "EntryFields",
    "Erased",
    "Event",
    "ExtractionError",
    "Fact",
    "Folded",
    "Hit",
    "InvalidInput",
    "Memory",
    "Message",
    "NotFound",
    "Offer",
    "Offered",
    "Policy",
    "Prompt",
    "Proposal",
    "ReadOnly",
    "RecallOptions",
    "Results",
    "Scope",
    "Section",
    "Shelf",
    "SideShelf",
    "StoreError",
    "Task",
    "Thread",
    "ToFold",
    "Tool",
    "Turn",
    "episodes",
    "export_store",
    "facts",
    "import_store",
    "llm_extractor",
    "local_embedder",
    "memory",
    "openai_embedder",
    "procedures",
    "recent_messages",
    "redact_secrets",
    "reflections",
    "task_episodes",
    "thread_summary",
    "working_state",
]
