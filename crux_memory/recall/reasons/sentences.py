"""From a score's signals, and the words that were found, to what can truly be said of a hit."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from crux_memory.model.entries import Hit
from crux_memory.model.why import listed, quoted
from crux_memory.recall.ranking import signals

_MOST_CLAUSES, _MOST_WORDS = 3, 5
#: A signal that earns less than this share of the score is not worth a clause.
_TELLING_SHARE = 0.1
#: A hit is among the closest in meaning if it earns this share of the most that any hit earns by meaning.
_CLOSE_SHARE = 0.7
_OF_THE_SITTING = ("nearby_words", "exchange_words", "sitting_words", "best_words_in_sitting", "first_mention")
_MEANING_AROUND = ("nearby_meaning", "best_meaning_in_sitting", "answers_meaning", "continues_meaning", "reply_meaning")
_PLAIN_CLAUSES = {
    ("date", "relative_date"): "is from the time that the query names",
    ("soon_after_date",): "is from after the time that the query names",
    ("instruction",): "reads like a standing instruction",
}


class Mentions(NamedTuple):
    """The words that the query matches in an entry and around it, each as that entry spells them."""

    own: Sequence[str] = ()
    keywords: Sequence[str] = ()
    before: Sequence[str] = ()
    two_before: Sequence[str] = ()
    after: Sequence[str] = ()
    #: Those of the nearest other turn of its sitting that has any.
    nearest: Sequence[str] = ()
    is_own_question: bool = False


def clauses(hit: Hit[Any], mentions: Mentions, best_meaning: float, has_query: bool) -> tuple[str, ...]:
    """What matches in the entry itself comes first, and then what it owes to its surroundings."""
    if "recent" in hit.reasons:
        return ("is ranked by its age alone, since nothing matches the query" if has_query else "is among the latest",)
    found = list(_own_words(mentions))
    if hit.reasons.get("meaning", 0) >= _CLOSE_SHARE * best_meaning > 0:
        found.append("is among the closest in meaning to the query")
    found += _words_around(hit, mentions)
    if "speaker" in hit.reasons and hit.entry.name:
        found.append(f"was said by {quoted(hit.entry.name)}, whom the query names")
    found += [clause for names, clause in _PLAIN_CLAUSES.items() if _share(hit, names) >= _TELLING_SHARE]
    found = found[:_MOST_CLAUSES] or [_last_resort(hit)]
    if change := hit.reasons.get("rerank"):
        found.append(f"had its score {'raised' if change > 0 else 'lowered'} by the reranker")
    return tuple(found)


def _own_words(mentions: Mentions) -> Iterator[str]:
    if mentions.own:
        yield f"mentions {_named(mentions.own)}"
    if keywords := _beyond(mentions.keywords, mentions.own):
        yield f"is filed under {_named(keywords)}"


def _words_around(hit: Hit[Any], mentions: Mentions) -> Iterator[str]:
    """A neighbour is named only if it added to the score, and only for words that have not been named yet."""
    answers = "follows its speaker's own question that" if mentions.is_own_question else "answers a message that"
    neighbours = (
        (("answers_words", "short_answer"), mentions.before, answers),
        (("reply_words",), mentions.after, "is followed by a message that"),
        (("continues_words",), mentions.two_before, "comes two turns after a message that"),
        (_OF_THE_SITTING, mentions.nearest, "is in a conversation that"),
    )
    named = [*mentions.own, *mentions.keywords]
    for names, words, relation in neighbours:
        new = _beyond(words, named)
        if new and _share(hit, names) > 0 and not (named and names is _OF_THE_SITTING):
            named += new
            yield f"{relation} mentions {_named(new)}"


def _last_resort(hit: Hit[Any]) -> str:
    if not hit.reasons or not hit.reasons.keys() <= {*signals.NAMES, "rerank"}:
        return "was chosen by its block's own search"
    own_meaning, meaning_around = _share(hit, ("meaning",)), _share(hit, _MEANING_AROUND)
    if meaning_around > own_meaning:
        return "ranks by the meaning of the turns around it"
    if own_meaning:
        return "ranks by meaning, though others are closer to the query"
    if _share(hit, ("words", *_OF_THE_SITTING)):  # the words are in an entry that it stands for, or that is gone
        return "goes with an entry that matches the query"
    return "has none of the query's words, and ranks by when and how it was said"


def _share(hit: Hit[Any], names: Sequence[str]) -> float:
    return sum(hit.reasons.get(name, 0) for name in names) / (hit.score or 1)


def _beyond(words: Sequence[str], named: Sequence[str]) -> list[str]:
    known = {word.casefold() for word in named}
    return [word for word in words if word.casefold() not in known]


def _named(words: Sequence[str]) -> str:
    more = [f"{len(words) - _MOST_WORDS} more"] if len(words) > _MOST_WORDS else []
    return listed([*map(quoted, words[:_MOST_WORDS]), *more])
