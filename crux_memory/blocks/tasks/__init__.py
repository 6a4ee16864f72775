"""Tasks, tracked from start to outcome, and what can be learned from them."""

from crux_memory.blocks.tasks.block import TaskEpisodes
from crux_memory.blocks.tasks.emotions import Emotion, Transition
from crux_memory.blocks.tasks.model import Decision, Step, Task
from crux_memory.blocks.tasks.patterns import Pattern, Stats
from crux_memory.blocks.tasks.tracking import Tracked

__all__ = ["Decision", "Emotion", "Pattern", "Stats", "Step", "Task", "TaskEpisodes", "Tracked", "Transition"]
