"""From a query's words to the terms that one index has for them: as written, in another form, or spelt right."""

import itertools

import numpy as np

from crux_memory.model import passages
from crux_memory.recall.index.index import Index
from crux_memory.recall.index.postings import LooseTerm
from crux_memory.recall.index.table import Ints
from crux_memory.recall.text import inflections, typos, words
from crux_memory.recall.text.detection import Guess
from crux_memory.records import codec

_MOST_INFLECTED = 48  # words of one query whose other forms are looked for
_MOST_TYPOS = 2
_PASSAGES_READ = 3  # to see that a correction's term stands for that very word
_MOST_UNKNOWN = 3  # a query with more unknown words is about something new, and not misspelt
_MARKERS = list(inflections.MARKERS.values())


def widened(index: Index, terms: list[int], query_words: list[str], guessed: Guess, is_personal: bool) -> list[int]:
    """`terms`, of which some now match other forms of their word, and some are replaced by their right spelling.

    `is_personal` says that the query is clearly about the user, and no question of general knowledge.
    """
    replaced: dict[int, int] = {}
    # An English sentence may quote a foreign word, but only its letters can tell us so.
    is_english = guessed.is_english and guessed.is_sure
    inflected = list(itertools.filterfalse(str.isascii, query_words)) if is_english else query_words
    if inflected:
        replaced |= _other_forms(index, _words_by_term(inflected, terms))
    unknown = set(terms).difference(replaced, _held(index, terms))
    if 0 < len(unknown) <= _MOST_UNKNOWN:
        replaced |= _corrections(index, unknown, query_words, is_personal)
    return list(dict.fromkeys(replaced.get(term, term) for term in terms)) if replaced else terms


def _words_by_term(query_words: list[str], terms: list[int]) -> dict[int, str]:
    """A word for each of `terms` that stands for a whole word."""
    wanted, found = set(terms), {}
    for word in dict.fromkeys(query_words):
        word_terms = words.terms([word])
        if len(word_terms) == 1 and word_terms[0] in wanted:
            found[word_terms[0]] = word
            if len(found) == _MOST_INFLECTED:
                break
    return found


def _other_forms(index: Index, word_of: dict[int, str]) -> dict[int, int]:
    """A loose term for each word that some passage has only in another form."""
    markers = _held(index, _MARKERS)
    names = [name for name, marker in inflections.MARKERS.items() if marker in markers]
    sought = {term: inflections.sought(word, names) for term, word in word_of.items()}
    held = _held(index, [form for forms in sought.values() for form in forms])
    found: dict[int, int] = {}
    for term, forms in sought.items():
        others = [form for form in forms if form in held]
        if not others:
            bare_forms = inflections.bare_forms(word_of[term])
            if bare_forms and not _held(index, [term]):
                others = sorted(_held(index, bare_forms))
        if others and not np.isin(_passages(index, others), _passages(index, [term])).all():
            found[term] = LooseTerm(term, others)
    return found


def _corrections(index: Index, unknown: set[int], query_words: list[str], is_personal: bool) -> dict[int, int]:
    """The term that each unknown word was meant as.

    In "Which desert is the driest?" no word is misspelt, though the user may have spoken of a dessert. So unless the
    query is personal, corrections count only if they leave no word unknown.
    """
    long_words = [word for word in query_words if len(word) >= typos.SHORTEST_WORD]
    word_of = _words_by_term(long_words, list(unknown))
    suspects = [term for term, word in word_of.items() if typos.may_be_one(word)][:_MOST_TYPOS]
    if not is_personal and len(suspects) < len(unknown):
        return {}
    found = {}
    for term in suspects:
        if (meant := _meant(index, word_of[term])) is not None:
            found[term] = meant
        elif not is_personal:
            return {}
    return found


def _meant(index: Index, word: str) -> int | None:
    """The commonest term of a word that the entries have and that is one edit from `word`."""
    spellings, terms = typos.corrections(word)
    holders = {term: _passages(index, [term]) for term in sorted(_held(index, terms))}
    for term in sorted(holders, key=lambda term: -len(holders[term])):
        with_term = [spelling for spelling, its_term in zip(spellings, terms, strict=True) if its_term == term]
        newest = np.sort(holders[term])[::-1][:_PASSAGES_READ].tolist()
        if any(typos.is_among(with_term, _text(index, passage)) for passage in newest):
            return term
    return None


def _text(index: Index, passage: int) -> str:
    row = index.owner[passage]
    entry = codec.decode(index.bodies[row], index.kind).entry
    text = passages.split(entry.content)[int(passage - index.first_passage[row])]
    return f"{text} {entry.keywords}"


def _held(index: Index, terms: list[int]) -> set[int]:
    """Those of `terms` that some living entry has."""
    held = index.postings.held(terms)
    if not index.removed:
        return set(held)
    return {
        term for term, passage in held.items() if index.alive[index.owner[passage]] or len(_passages(index, [term]))
    }


def _passages(index: Index, terms: list[int]) -> Ints:
    """The living passages that have any of `terms`."""
    _, found, _ = index.postings.find(terms)
    return found[index.alive[index.owner[found]]]
