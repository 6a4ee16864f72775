"""Asking a memory each question of some histories, and scoring what it recalls and renders."""

import bisect
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from crux_memory.blocks import BaseBlock, Block
from crux_memory.composer.scope import Scope
from crux_memory.evaluation import evidence
from crux_memory.evaluation.histories import History, Question, Tally, read_histories, replay
from crux_memory.evaluation.misses import DEPTH, HITS, Inquiry
from crux_memory.evaluation.results import WORST, Answer, Evaluation
from crux_memory.model.entries import Hit
from crux_memory.recall.vectors.embedding import sharing_queries
from crux_memory.renderers.formats import RendererChoice
from crux_memory.renderers.tokens import TokenizerChoice
from crux_memory.support.progress import Progress, shown


def evaluate(
    histories: Iterable[Mapping[str, Any]],
    blocks: Iterable[BaseBlock],
    *,
    budget: int = 2000,
    renderer: RendererChoice = "markdown",
    tokenizer: TokenizerChoice = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Replay each history into a scratch memory of `blocks`, and score each question when its time comes.

    A long run shows a bar in a notebook or on a terminal, unless you give a function for its `progress`.
    """
    read, answers, worst = read_histories(histories), list[Answer](), _WorstSoFar()
    composed = list(blocks) if isinstance(blocks, Iterable) else blocks  # `memory` refuses what is not a list
    options = {"budget": budget, "renderer": renderer, "tokenizer": tokenizer}
    with shown("Evaluating", progress) as advance:
        tally = Tally(read, advance)
        for history in read:
            by_question = {
                question: _answer(history, question, scope, worst)
                for question, scope in replay(history, composed, tally, **options)
            }
            answers += [by_question[question] for question in history.questions]
    return Evaluation(answers)


class _WorstSoFar:
    """Tells which questions may be displayed as the worst. Only those are worth a long search for their misses."""

    def __init__(self) -> None:
        self._scores: list[tuple[float, float, int, int]] = []

    def admits(self, in_prompt: float, recall: float, place: tuple[int, int]) -> bool:
        score = (in_prompt, recall, *place)
        bisect.insort(self._scores, score)
        del self._scores[WORST:]
        return score in self._scores


def _answer(history: History, question: Question, scope: Scope, worst: _WorstSoFar) -> Answer:
    prompt = scope.render(question.text)
    is_shown = evidence.shown(prompt.text, [history.turns[position].content for position in question.evidence])
    missed = tuple(position for position, found in zip(question.evidence, is_shown, strict=True) if not found)

    def score() -> Answer:
        ranked = [block for block in scope.blocks if isinstance(block, Block)]
        hits = {block: block.recall(scope, question.text, limit=DEPTH if missed else HITS) for block in ranked}
        recalled = _recalled(hits.values())
        recall, in_prompt = fmean(str(position) in recalled for position in question.evidence), fmean(is_shown)
        is_among_worst = bool(missed) and worst.admits(in_prompt, recall, question.place)
        inquiry = Inquiry(scope, question.text, prompt, hits, is_thorough=is_among_worst)
        return Answer(
            history=history.id,
            question=question.text,
            kind=question.kind,
            recall=recall,
            in_prompt=in_prompt,
            tokens=prompt.tokens,
            missed=missed,
            misses=tuple(inquiry.miss(position, history.as_given(position)) for position in missed),
            key=history.key_of(question),
        )

    return sharing_queries(score)  # explaining a miss must not pay for the question's vector again


def _recalled(hits_of_blocks: Iterable[Sequence[Hit[Any]]]) -> set[str]:
    """The ids of the ten best hits of all the ranked blocks, and of what those hits were drawn from."""
    hits = [hit for of_block in hits_of_blocks for hit in of_block[:HITS]]
    best = {hit.entry.id: hit.entry for hit in sorted(hits, key=lambda hit: -hit.score)}
    return {id for entry in list(best.values())[:HITS] for id in (entry.id, *entry.sources)}
