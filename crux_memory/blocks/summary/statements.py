"""Picking out, with no model, what a user said that must outlast the window."""

import re
from collections.abc import Callable, Iterator, Sequence

from crux_memory.blocks.summary import cues
from crux_memory.blocks.summary.model import Note
from crux_memory.recall.evidence import messages
from crux_memory.recall.text import words

#: The weights. What lifts an instruction outweighs it, so that no instruction is shown without that.
LIFTING, OPENING_INSTRUCTION, INSTRUCTION, OPENING, WISH, ABOUT_THE_USER, STATEMENT = 7, 6, 5, 4, 3, 2, 1
#: Sentences that start with the same few words, so many times or more, are chatter.
_SAME_START, _CHATTER = 4, 4
_RARE = 3  # a topic that no more notes than this have

_SENTENCE = re.compile(r"[^\n]+?(?:[.!?](?=\s)|[。！？]|$)", re.MULTILINE)
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_LIST_ITEM = re.compile(r"(?:[-*•]|\d+[.)])\s")
_QUESTION_MARKS = ("?", "？", "؟")
_WHOLE_CHARACTERS = 240  # an instruction in a message this short keeps the rest, which may be what it refers to
_LONGEST_SENTENCE = 400
#: Only the ends of a longer message are read. Its middle is likely something pasted, and not the user's own words.
_LONGEST_MESSAGE, _END_CHARACTERS = 3000, 700
_LINE_TOKENS = 5  # what a format adds


def statements_in(text: str, *, is_opening: bool) -> Iterator[tuple[str, int]]:
    """The parts of a user's message that may be worth keeping word for word, each with its weight."""
    weighed = list(_weighed_sentences(text))
    if len(text) <= _WHOLE_CHARACTERS and any(weight >= INSTRUCTION or is_opening for _, weight in weighed):
        weighed = [(text.strip(), max(weight for _, weight in weighed))]
    for sentence, weight in weighed:
        if is_opening:
            weight = OPENING_INSTRUCTION if weight >= INSTRUCTION else OPENING
        if weight:
            yield sentence, weight


def _weighed_sentences(text: str) -> Iterator[tuple[str, int]]:
    if len(text) > _LONGEST_MESSAGE:
        text = f"{text[:_END_CHARACTERS].rpartition('.')[0]}.\n{text[-_END_CHARACTERS:].partition('.')[2]}"
    heading_weight = 0
    for line in _CODE.sub("\n", text).splitlines():
        is_item = bool(_LIST_ITEM.match(line.strip()))
        sentences = [line] if is_item else _SENTENCE.findall(line)
        for sentence in (sentence.strip() for sentence in sentences):
            if 0 < len(sentence) <= _LONGEST_SENTENCE and not messages.is_small_talk(sentence):
                weight = max(_weight(sentence), heading_weight if is_item else 0)
                heading_weight = heading_weight if is_item else weight * sentence.endswith((":", "："))
                yield sentence, weight


def _weight(sentence: str) -> int:
    lowered = cues.HABIT.sub("", sentence.lower().replace("’", "'"))
    is_question = sentence.endswith(_QUESTION_MARKS)
    if not is_question or cues.REQUEST.match(lowered):
        if cues.LIFTING.search(lowered):
            return LIFTING
        if cues.INSTRUCTION.search(lowered) or messages.takes_back(sentence):
            return INSTRUCTION
    if is_question or (len(words.split(sentence)) < 2 and sentence.isascii()):
        return 0
    if cues.WISH.search(lowered):
        return WISH
    return ABOUT_THE_USER if cues.FIRST_PERSON.search(lowered) else STATEMENT


def reweighed(notes: Sequence[Note]) -> list[Note]:
    """Notes in the order in which they were said, each once, weighed in the light of the others."""
    latest: dict[str, Note] = {}
    for note in notes:
        key = " ".join(note.content.casefold().split())
        earlier = latest.pop(key, note)
        latest[key] = note.replace(weight=max(note.weight, earlier.weight))
    return _with_follow_ups(_without_chatter(list(latest.values())))


def _without_chatter(notes: list[Note]) -> list[Note]:
    """Chatter is dropped, but for its first line. A list of instructions may start alike too, and is left alone."""
    by_start: dict[tuple[str, ...], list[int]] = {}
    for position, note in enumerate(notes):
        plain_words = [word for word in words.split(note.content) if word.isalpha()]
        # An instruction is chatter only if it differs from the others in no more than its numbers.
        start = plain_words if note.weight >= INSTRUCTION else plain_words[:_SAME_START]
        by_start.setdefault(tuple(start), []).append(position)
    for positions in by_start.values():
        if len(positions) >= _CHATTER:
            is_instruction = notes[positions[0]].weight >= INSTRUCTION
            for position in positions[:-1] if is_instruction else positions[1:]:
                notes[position] = notes[position].replace(weight=STATEMENT if is_instruction else 0)
    return notes


def _with_follow_ups(notes: list[Note]) -> list[Note]:
    """A later statement on an instruction's own topic may have changed it in words that no list holds."""
    terms = [set(words.terms(messages.topic_words(note.content))) for note in notes]
    holders: dict[int, list[int]] = {}
    for position, own in enumerate(terms):
        for term in own:
            holders.setdefault(term, []).append(position)
    raised = list(notes)
    for positions in holders.values():
        instructions = [position for position in positions[:-1] if notes[position].weight >= INSTRUCTION]
        last = positions[-1]
        if instructions and len(positions) <= _RARE and 0 < notes[last].weight < INSTRUCTION:
            raised[last] = notes[last].replace(weight=INSTRUCTION)
    return raised


def chosen(notes: Sequence[Note], tokens: int, count: Callable[[str], int]) -> list[Note]:
    """Of notes in the order in which they were said: those that fit, in that order.

    The weightiest go first. Among equals, the earliest and the latest take turns: the former set the terms of a
    conversation, and the latter may have changed them.
    """
    kept: list[int] = []
    spent_on_lifting, most_on_lifting = 0, tokens // 3
    for weight in sorted({note.weight for note in notes} - {0}, reverse=True):
        equals = [position for position, note in enumerate(notes) if note.weight == weight]
        for _, position in sorted((min(rank, len(equals) - 1 - rank), at) for rank, at in enumerate(equals)):
            if tokens < 2 * _LINE_TOKENS or (weight == LIFTING and spent_on_lifting > most_on_lifting):
                break
            price = count(notes[position].content) + _LINE_TOKENS
            if price <= tokens:
                kept.append(position)
                tokens -= price
                spent_on_lifting += price
    return [notes[position] for position in sorted(kept)]
