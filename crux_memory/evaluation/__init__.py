"""Measuring and tuning a memory on conversations with labelled questions."""

from crux_memory.evaluation.comparing import Comparison, compare
from crux_memory.evaluation.evaluating import evaluate
from crux_memory.evaluation.results import Evaluation
from crux_memory.evaluation.tables import histories_from
from crux_memory.evaluation.tuning import tune

__all__ = ["Comparison", "Evaluation", "compare", "evaluate", "histories_from", "tune"]
