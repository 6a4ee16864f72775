"""Finding a query's terms in a text as it was written. The index keeps only their hashes, and no positions."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from crux_memory.model.why import Span
from crux_memory.recall.index.postings import LooseTerm
from crux_memory.recall.text import inflections, letters, words

_BETWEEN_SPACES = re.compile(r"\S+")
_PUNCTUATION = ".,;:!?()[]{}<>\"'“”‘’«»"


class Marker:
    def __init__(self, terms: Iterable[int]) -> None:
        self._terms: set[int] = set()
        #: The terms by which other forms of the query's words are found.
        self._other_forms: set[int] = set()
        for term in terms:
            self._terms.add(int(term))
            self._other_forms.update(term.others if isinstance(term, LooseTerm) else ())
        self._terms |= self._other_forms

    def spans(self, text: str) -> list[Span]:
        """Where the matches are, in order. Those that touch or overlap are joined."""
        found: list[Span] = []
        # A long text repeats its words.
        in_chunk = functools.cache(functools.partial(self._in_chunk, matches=functools.cache(self._matches)))
        for chunk in _BETWEEN_SPACES.finditer(text) if self._terms else ():
            for start, end in in_chunk(chunk[0]):
                start, end = chunk.start() + start, chunk.start() + end
                if found and start <= found[-1][1]:
                    found[-1] = (found[-1][0], max(end, found[-1][1]))
                else:
                    found.append((start, end))
        return found

    def words(self, text: str) -> tuple[str, ...]:
        """The matches, each once, as the text first spells them."""
        spellings: dict[str, str] = {}
        for start, end in self.spans(text):
            spellings.setdefault(text[start:end].casefold(), text[start:end])
        return tuple(spellings.values())

    def _may_be_in(self, chunk: str) -> bool:
        """Most chunks are common words that match nothing, which one look-up shows."""
        is_beyond_the_cache = bool(self._other_forms) or len(chunk) > words.LONGEST_CACHED_WORD
        return is_beyond_the_cache or not self._terms.isdisjoint(_all_terms(chunk))

    def _in_chunk(self, chunk: str, matches: Callable[[str], bool]) -> list[Span]:
        if not self._may_be_in(chunk):
            return []
        found = [(start, end) for start, end in _pieces(chunk) if matches(chunk[start:end])]
        if not found and not self._terms.isdisjoint(words.terms(words.split(chunk))):
            # Only its punctuation makes it a match, as in "U.S." or "1,000".
            return [(len(chunk) - len(chunk.lstrip(_PUNCTUATION)), len(chunk.rstrip(_PUNCTUATION)))]
        return found

    def _matches(self, piece: str) -> bool:
        forms = words.split(piece)
        terms = words.terms(forms)
        if forms and words.is_unspaced(forms[0]):
            return not self._terms.isdisjoint(terms[-1:])  # a pair's own term comes after those of its characters
        if not self._terms.isdisjoint(terms):
            return True
        if not self._other_forms:
            return False
        stems = [stem for form in forms for stem in inflections.sought(form, inflections.MARKERS)]
        return not self._other_forms.isdisjoint([*stems, *inflections.stored(forms)])


@functools.lru_cache(1 << 14)
def _all_terms(chunk: str) -> tuple[int, ...]:
    """The terms of a chunk, taken whole and piece by piece."""
    texts = {chunk, *(chunk[start:end] for start, end in _pieces(chunk))}
    return tuple({term for text in texts for term in words.terms(words.split(text))})


def _pieces(chunk: str) -> Iterator[Span]:
    """The words, but for a script without spaces its characters and their pairs."""
    end = 0
    for kind, characters in itertools.groupby(chunk, _kind_of):
        run = "".join(characters)
        start, end = end, end + len(run)
        if kind == "word":
            yield end - len(run.lstrip(_PUNCTUATION)), start + len(run.rstrip(_PUNCTUATION))
        elif kind != "gap":
            for position in range(start, end):
                yield position, position + 1
                if kind == "unspaced" and position + 1 < end:
                    yield position, position + 2


@functools.lru_cache(1 << 12)
def _kind_of(character: str) -> str:
    folded = letters.folded(letters.normalised(character))
    if folded.isspace():
        return "gap"
    if folded.startswith(" "):  # an emoji is a word by itself
        return "symbol"
    return "unspaced" if words.is_unspaced(folded) else "word"
