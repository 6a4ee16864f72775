"""Picking out, with no model, what a user said that must outlast the window."""

import re
from collections.abc import Callable, Iterator, Sequence

from crux_memory.blocks.summary.model import Note
from crux_memory.recall.evidence import messages
from crux_memory.recall.text import words

#: The weights. A model's account takes the place of what weighs less than an instruction.
OPENING_INSTRUCTION, INSTRUCTION, OPENING, ABOUT_THE_USER, STATEMENT = 5, 4, 3, 2, 1

#: Words that say how long a request holds, or that it cannot be bent.
_STANDING = re.compile(
    r"\b(?:never|always|from (?:now|here) on|going forward|in (?:the )?future|henceforth|at all times|every time"
    r"|whenever|for the rest of|throughout|no matter|under (?:no|any) circumstances?|(?:ground|house|one|a|my"
    r"|new) rules?"
    r"|remember(?: that| to| i|[:,])|(?:keep|bear) in mind|call me|address me|refer to me|allerg\w+"
    r"|intoleran\w+|off.limits"
    r"|nie(?:mals)?|immer|stets|ab (?:jetzt|sofort)|künftig|nunca|jamás|siempre|sempre"
    r"|(?:de )?ahora en adelante|alérgic\w+"
    r"|jamais|toujours|désormais|dorénavant|mai|d'ora in poi|nooit|altijd|voortaan|nigdy|zawsze|aldrig|all?tid|asla"
    r"|daima|никогда|всегда|впредь|аллерг\w+|ніколи|завжди)\b"
    r"|永远|永遠|以后|以後|今后|始终|总是|一律|务必|千万|从现在|记住|过敏|绝对不|絶対|必ず|常に|今後|これからは|アレルギー"
    r"|절대|항상|앞으로|알레르기|أبد|دائم|कभी|हमेशा|לעולם|תמיד"
)
#: A sentence that forbids something, or says how to answer.
_DIRECTING = re.compile(
    r"(?:^\W*|[,:;] |\b(?:please|and|but|so|just|also) )(?:don't|do not|avoid|stop|no more|only (?:use|give"
    r"|suggest|ever)"
    r"|stick (?:to|with)|(?:answer|reply|respond|write|speak|talk)(?: \w+){0,2} (?:only|in|like)|keep (?:your"
    r"|all|the|it|answers|replies)"
    r"|act as|you are (?:my|a|an)|be (?:brief|concise|blunt|formal|polite)|leave out|skip|assume)\b"
    r"|\b(?:you|answers?|replies|everything|recipes?|code) (?:must|mustn't|should(?:n't)?|ha(?:s|ve) to)\b"
    r"|\b(?:i|we) (?:can't|cannot|don't|do not|won't|mustn't) (?:eat|drink|have|take|stand|want|use)\b"
    r"|\b(?:bitte (?:keine?|nicht|nur)|vermeide|antworte|evita|responde|évite|réponds|rispondi|не (?:предлагай"
    r"|используй)|отвечай)"
    r"|不要|别给|请勿|禁止|不能吃|ないで|하지 ?마"
)
_FIRST_PERSON = re.compile(
    r"\b(?:i|my|we|our|let's|ich|mein\w*|wir|unser\w*|yo|mis?|soy|tengo|nuestr\w+|je|j'\w+|mon|ma|mes|nous"
    r"|notre|sono|mi[oa]"
    r"|eu|meu|minha|ik|mijn|я|мо[йяёи]|меня|мы|наш\w*)\b|[我私僕]|나는|저는|제 "
)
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
    if len(text) <= _WHOLE_CHARACTERS and any(weight == INSTRUCTION or is_opening for _, weight in weighed):
        weighed = [(text.strip(), max(weight for _, weight in weighed))]
    for sentence, weight in weighed:
        if is_opening:
            weight = OPENING_INSTRUCTION if weight == INSTRUCTION else OPENING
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
    lowered = sentence.lower().replace("’", "'")
    is_question = sentence.endswith(_QUESTION_MARKS)
    is_request = not is_question or re.match(r"\W*(?:please|(?:can|could|would|will) you)\b", lowered)
    if is_request and (_STANDING.search(lowered) or _DIRECTING.search(lowered)):
        return INSTRUCTION
    if messages.takes_back(sentence):  # an instruction must not outlast what ended it
        return INSTRUCTION
    if is_question or (len(words.split(sentence)) < 2 and sentence.isascii()):
        return 0
    return ABOUT_THE_USER if _FIRST_PERSON.search(lowered) else STATEMENT


def chosen(notes: Sequence[Note], tokens: int, count: Callable[[str], int]) -> list[Note]:
    """Of notes in the order in which they were said: those that fit, in that order.

    The weightiest go first. Among equals, the earliest and the latest take turns: the former set the terms of a
    conversation, and the latter may have changed them.
    """
    latest, weights = dict[str, int](), dict[str, int]()  # by the words, which may have been said more than once
    for position, note in enumerate(notes):
        key = " ".join(note.content.casefold().split())
        latest[key], weights[key] = position, max(weights.get(key, 0), note.weight)
    kept: dict[int, Note] = {}
    for weight in sorted(set(weights.values()), reverse=True):
        equals = sorted(latest[key] for key in latest if weights[key] == weight)
        for _, position in sorted((min(rank, len(equals) - 1 - rank), at) for rank, at in enumerate(equals)):
            if tokens < 2 * _LINE_TOKENS:
                break
            price = count(notes[position].content) + _LINE_TOKENS
            if price <= tokens:
                kept[position] = notes[position].replace(weight=weight)
                tokens -= price
    return [kept[position] for position in sorted(kept)]
