"""Fitting the ranker to a user's own histories."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from crux_memory.blocks import Block
from crux_memory.blocks.scope import workspace_of
from crux_memory.composer.scope import Scope
from crux_memory.evaluation.fitting import Example, fit
from crux_memory.evaluation.histories import History, Question, Tally, read_histories, replay
from crux_memory.evaluation.misses import HITS
from crux_memory.recall.index import cache
from crux_memory.recall.index.index import Index
from crux_memory.recall.index.table import Floats
from crux_memory.recall.ranking import signals
from crux_memory.recall.ranking.candidates import Candidates
from crux_memory.recall.ranking.match import Match
from crux_memory.recall.ranking.situations import situation
from crux_memory.recall.ranking.weighting import Ranker, as_data, read_ranker
from crux_memory.recall.vectors.adapters import Embed
from crux_memory.support.progress import Progress, shown

_FOLDS = 4
_FEWEST_QUESTIONS = 8  # with fewer, held-out questions could show nothing
_DEPTHS = (1, 3, HITS, 50)  # new weights are judged by the evidence among so many hits
_SURE = 2  # their gain must be so many standard errors


def tune(
    histories: Iterable[Mapping[str, Any]],
    embed: Embed | None = None,
    *,
    start: Ranker | None = None,
    progress: Progress | None = None,
) -> dict[str, dict[str, dict[str, float]]]:
    """A ranker for `ranker=`, fitted to the histories' questions. Give `embed` if the block will have it.

    The weights stay those of `start`, or the defaults, unless fitted ones clearly do better on held-out histories.
    """
    starts, read = read_ranker(start, "start"), read_histories(histories)
    # A block with an embedder ranks by words too: on the command line, and when the embedder fails.
    by_table: dict[str, list[Example]] = {"words_only": [], "with_vectors": []} if embed else {"words_only": []}
    with shown("Tuning", progress) as advance:
        tally = Tally(read, lambda share: advance(0.9 * share))
        for history in read:
            for table, found in examples(history, embed, tally).items():
                by_table[table] += found
        ranker = {table: as_data(tuned(found, getattr(starts, table))) for table, found in by_table.items()}
        advance(1.0)
    return ranker


def examples(history: History, embed: Embed | None, tally: Tally | None = None) -> dict[str, list[Example]]:
    """The history's questions as the ranker sees them, by the table of weights that they are for."""
    block: Block[Any] = Block("turns", embed=embed)
    found: dict[str, list[Example]] = {}
    for question, scope in replay(history, [block], tally):
        for table, example in _examples_of(history, question, block, scope):
            found.setdefault(table, []).append(example)
    return found


def _examples_of(history: History, question: Question, block: Block[Any], scope: Scope) -> list[tuple[str, Example]]:
    vectors = {"words_only": None} | ({"with_vectors": block._embedder.query(question.text)} if block._embedder else {})
    # A history with many questions counts for more than one with few, but not in proportion.
    importance = len(history.questions) ** -0.5

    def measure(index: Index) -> Iterator[tuple[str, Example]]:
        for table, vector in vectors.items():
            match = Match(index, question.text, vector, index.alive, history.times[question.after - 1])
            found = Candidates(match)
            if len(found.rows):
                values = signals.measure(found).astype(np.float32)
                positions = found.rows - 1  # rows are numbered from 1, in the order of recording
                evidence = np.isin(positions, question.evidence) / len(question.evidence)
                yield table, Example(history.id, situation(index, match.question), values, evidence, importance)

    transaction, partition = workspace_of(scope).transaction(), block.shelf(scope)._partition
    return cache.with_index(transaction, partition, block.entry_type, lambda index: list(measure(index)))


def tuned(found: Sequence[Example], start: Floats) -> Floats:
    """The fitted table if it beats `start` on questions that it was not fitted to, and otherwise `start`."""
    if len(found) < _FEWEST_QUESTIONS:
        return start
    found = evenly_weighed(found)
    fitted, folds = fit(found, start), _folds(found)
    gains = []
    for held_out in set(folds):
        others = [example for example, fold in zip(found, folds, strict=True) if fold != held_out]
        table = fit(others, start, guess=fitted)
        held = [example for example, fold in zip(found, folds, strict=True) if fold == held_out]
        gains += [[one.recall(table, depth) - one.recall(start, depth) for depth in _DEPTHS] for one in held]
    by_question = np.mean(gains, 1)
    is_better = by_question.mean() > _SURE * by_question.std() / math.sqrt(len(gains))
    loses_recall = np.mean(gains, 0)[_DEPTHS.index(HITS)] < 0
    return fitted.round(2) if is_better and not loses_recall else start


def evenly_weighed(found: Sequence[Example]) -> list[Example]:
    """The examples with a mean importance of 1, so that the pull towards the start fades with their number."""
    mean = sum(example.importance for example in found) / len(found)
    return [example._replace(importance=example.importance / mean) for example in found]


def _folds(found: Sequence[Example]) -> list[int]:
    """A fold for each example: by its history or, if there is only one, by when it was asked."""
    number_of = {id: number for number, id in enumerate(dict.fromkeys(example.history for example in found))}
    if len(number_of) == 1:
        return [position * _FOLDS // len(found) for position in range(len(found))]
    return [number_of[example.history] % _FOLDS for example in found]
