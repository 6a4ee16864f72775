"""Blocks: each is one kind of memory."""

from crux_memory.blocks.base import BaseBlock
from crux_memory.blocks.block import Block
from crux_memory.blocks.episodes import Episodes
from crux_memory.blocks.facts import Fact, Facts
from crux_memory.blocks.shelf import Shelf
from crux_memory.blocks.working_state import WorkingState

__all__ = ["BaseBlock", "Block", "Episodes", "Fact", "Facts", "Shelf", "WorkingState"]
