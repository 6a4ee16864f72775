"""The shorter forms in which a long entry may appear. Each marks what it leaves out with an ellipsis."""

import functools
import re

from crux_memory.model import passages
from crux_memory.model.entries import Hit
from crux_memory.recall.text import words

#: An excerpt is whole sentences with at least this many letters and digits: enough to make sense by itself.
_EXCERPT_LETTERS = 290
_SNIPPET_LETTERS = 80
_ENDING_LETTERS = 60
STUB_CHARACTERS = 200
_SENTENCE_CHARACTERS = 200  # a longer one is cut between words
_LONGEST_WORD = 16
_QUERY_CHARACTERS, _QUERY_WORDS = 2000, 40
_STEM_CHARACTERS = 5

_SENTENCE = re.compile(
    rf"(?s).{{1,{_SENTENCE_CHARACTERS}}}?(?:[.!?:]\s+|[。！？]|\n\s*|\Z)|.{{1,{_SENTENCE_CHARACTERS}}}\s|.{{1,80}}"
)
_ENDING_MARK = re.compile(r" …(?: \[cut from [\d,]+ characters\])?\Z")
_NOT_LETTERS = re.compile(r"[\W_]+")


class Query:
    """Finds the sentences of a hit that bear on a query."""

    def __init__(self, text: str) -> None:
        self._text = text[:_QUERY_CHARACTERS]

    @functools.cached_property
    def _stems(self) -> list[str]:
        """The starts of its content words, or pairs of characters. This is rougher than recall, and much quicker."""
        stems = []
        for word in re.findall(r"\w+", self._text.lower()):
            if words.is_unspaced(word):
                stems += [word[start : start + 2] for start in range(max(len(word) - 1, 1))]
            elif len(word) > 2 and not words.has_stop_word([word]):
                stems.append(word[:_STEM_CHARACTERS])
        return list(dict.fromkeys(stems))[-_QUERY_WORDS:]

    def excerpt(self, hit: Hit) -> str:
        return self._best_sentences(hit, _EXCERPT_LETTERS)

    def snippet(self, hit: Hit) -> str:
        return self._best_sentences(hit, _SNIPPET_LETTERS)

    def _best_sentences(self, hit: Hit, letters: int) -> str:
        """The run of sentences that starts in the best passage and has the most of the query. Earlier ones win ties."""
        text = hit.entry.content
        start, end = passages.span(text, hit.passage_number or 0)
        passage = text[start:end].lower()
        stems = [stem for stem in self._stems if stem in passage]
        best, best_count = (start, end), -1
        for sentence in _SENTENCE.finditer(text, start, end):
            first = sentence.start()
            last = _after(text, first, letters)
            run = text[first:last].lower()
            count = sum(stem in run for stem in stems)
            if count > best_count:
                best, best_count = (first, last), count
            if count == len(stems) or last >= end:
                break
        first, last = best
        return _marked(text, min(first, _before(text, last, letters)) if last == len(text) else first, last)


def _count(text: str) -> int:
    return len(_NOT_LETTERS.sub("", text))


def _after(text: str, start: int, letters: int) -> int:
    """The end of the first sentence by which the text from `start` has that many letters."""
    stop = min(start + 4 * letters + _SENTENCE_CHARACTERS, len(text))
    for sentence in _SENTENCE.finditer(text, start, stop):
        letters -= _count(sentence[0])
        if letters <= 0:
            return sentence.end()
    return stop


def _before(text: str, end: int, letters: int) -> int:
    """The start of the last sentence from which the text up to `end` has that many letters."""
    start = max(end - 4 * letters - _SENTENCE_CHARACTERS, 0)
    for sentence in reversed(list(_SENTENCE.finditer(text, start, end))):
        letters -= _count(sentence[0])
        if letters <= 0:
            return sentence.start()
    return start


def ending(hit: Hit) -> str:
    """The last sentences, where a long turn puts its question."""
    text = hit.entry.content
    return _marked(text, _before(text, len(text), _ENDING_LETTERS), len(text))


def passages_around(hit: Hit, reach: int) -> str:
    """The best passage, and `reach` passages on each side."""
    text, number = hit.entry.content, hit.passage_number or 0
    return _marked(text, passages.span(text, max(number - reach, 0))[0], passages.span(text, number + reach)[1])


def start(text: str, length: int) -> str:
    """At most the first `length` characters, cut between words if a space is near."""
    space = text.rfind(" ", max(length - _LONGEST_WORD, 1), length)
    return _marked(text, 0, length if space < 0 else space)


def stub(text: str) -> str:
    """Enough of a message to show what it was, and that it was long."""
    return f"{start(text, STUB_CHARACTERS // 2)} [cut from {len(text):,} characters]"


def marks_around(excerpt: str) -> tuple[str, str, str]:
    """An excerpt as what was put before the entry's own words, those words, and what was put after."""
    before = "… " if excerpt.startswith("… ") else ""
    ending = _ENDING_MARK.search(excerpt, max(len(excerpt) - 50, 0))
    after = ending[0] if ending else ""
    return before, excerpt[len(before) : len(excerpt) - len(after)], after


def _marked(text: str, start: int, end: int) -> str:
    before, after = "… " if start else "", " …" if end < len(text) else ""
    return f"{before}{text[start:end].strip()}{after}"
