"""Which messages and earlier facts a model may have drawn a fact from, judged by their words.

An entry is a source if it has a word of the fact that the likelier sources lack. Where that errs, it errs towards
more sources, and so towards erasing.
"""

import itertools
from collections.abc import Iterable, Sequence

from crux_memory.model.entries import Entry
from crux_memory.recall.text import languages, words

_READ_CHARACTERS = 100_000
# Words with which facts are framed, whatever they are about.
_FRAMING = frozenset(
    words.terms(
        words.split(
            "user person now currently still longer often usually always never live work like love enjoy prefer want"
            " need use keep own favourite favorite name named called allergic old age year based said say 用 户 用户"
            " noted ok okay sure yes got thanks thank saved done understood great good hello hi sorry"
        )
    )
)
_FOREIGN_STOP_WORDS = frozenset(words.terms(words.split(" ".join(language.stop_words for language in languages.ALL))))


def content_words(text: str) -> frozenset[int]:
    return frozenset(words.terms(words.split(text[:_READ_CHARACTERS]))) - _FRAMING


def _words_of(entries: Iterable[Entry]) -> frozenset[int]:
    return frozenset().union(*(content_words(entry.content) for entry in entries))


def _lenders(wanted: frozenset[int], entries: Iterable[Entry]) -> list[Entry]:
    """Those of `entries`, likeliest first, that each have a wanted word which none before it has."""
    found = []
    for entry in entries:
        if lent := wanted and wanted & content_words(entry.content):
            found.append(entry)
            wanted -= lent
    return found


def in_turn(text: str, messages: Sequence[Entry]) -> list[Entry]:
    """The messages of one turn that `text` may come from. A reply does not count if the others account for it all."""
    told = [message for message in messages if message.role != "assistant"]
    if not told:
        return list(messages)
    told_words = _words_of(told)
    if content_words(text) <= told_words:
        return told
    replies = [message for message in messages if message.role == "assistant"]
    return told + [reply for reply in replies if content_words(reply.content) - told_words]


def in_thread(text: str, earlier: Sequence[Entry], turn: Sequence[Entry]) -> list[Entry]:
    """As `in_turn`, for a model that could also see `earlier` messages, which are given newest first."""
    wanted, current = content_words(text), in_turn(text, turn)
    told_first = sorted(earlier, key=lambda message: message.role == "assistant")
    older = _lenders(wanted - _words_of(current), told_first)
    is_all_older = older and wanted <= _words_of(older) and not shares_words(text, current)
    return older if is_all_older else current + older


def shares_words(text: str, entries: Sequence[Entry]) -> bool:
    return not content_words(text).isdisjoint(_words_of(entries))


def in_context(text: str, messages: Sequence[Entry], earlier: Sequence[Entry]) -> list[Entry]:
    """Those of the `earlier` messages, given oldest first, without which `messages` would not say `text`."""
    return _carrying(content_words(text) - _words_of(messages) - _FOREIGN_STOP_WORDS, text, earlier[::-1])


def is_only_in(text: str, earlier: Sequence[Entry], turn: Sequence[Entry]) -> bool:
    """Whether all the words of `text` are in the earlier messages, and none is in the turn."""
    wanted = content_words(text)
    return bool(wanted) and wanted <= _words_of(earlier) and not shares_words(text, turn)


def merged_from(text: str, messages: Sequence[Entry], known: Sequence[Entry]) -> list[Entry]:
    """The known facts from which `text` carries over words that the messages do not have."""
    return _carrying(content_words(text) - _words_of(messages), text, known)


def _carrying(wanted: frozenset[int], text: str, known: Sequence[Entry]) -> list[Entry]:
    found = []
    for fact in known:
        carried = wanted & content_words(fact.content) - content_words(fact.keywords) - _shared_opening(text, fact)
        if carried:
            found.append(fact)
            wanted -= carried
    return found


def _shared_opening(text: str, fact: Entry) -> frozenset[int]:
    """The verb of "Wohnt in Paris" and "Wohnt in Berlin", which is a pattern and no detail of either."""
    new, old = words.split(text), words.split(fact.content)
    if new and old and words.is_unspaced(old[0]):
        verb_length = 2  # characters
        return content_words(old[0][:verb_length]) if new[0].startswith(old[0][:verb_length]) else frozenset()
    shared = list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(new, old, strict=False)))
    goes_on_differently = 2 <= len(shared) < len(old)
    return content_words(old[0]) if goes_on_differently else frozenset()
