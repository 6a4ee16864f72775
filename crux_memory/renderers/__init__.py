"""Renderers: from blocks' entries to a prompt that fits a token budget."""

from crux_memory.renderers.formats import Renderer
from crux_memory.renderers.prompt import Prompt, Section

__all__ = ["Prompt", "Renderer", "Section"]
