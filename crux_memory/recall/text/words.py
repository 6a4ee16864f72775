"""Text to terms, in any script. Changing the terms that a text gives means raising `analysis._REVISION`."""

import functools
import itertools
import operator
import re
import threading
import zlib

import Stemmer

from crux_memory.recall.text import compounds, letters

STOP_WORDS = frozenset(
    re.findall(
        r"\S+",
        """a about after again all also am an and any are as at be because been before being both but by can
        cannot could did do does doing each for from had has have having he her here hers herself him himself his
        how i if in into is it its itself just me more most my myself no nor not of on or other our ours
        ourselves she should so some such than that the their theirs them themselves then there these they this
        those to too very was we were what when where which while who whom why with would you your yours
        yourself aren't can't couldn't didn't doesn't don't hadn't hasn't haven't isn't let's shouldn't wasn't
        weren't won't wouldn't""",
    )
)
# Irregular forms, which a stemmer cannot reach: "When did she go?" should find "I went".
_BASE_FORMS = {
    form: forms.split("/")[0]
    for forms in re.findall(
        r"\S+",
        """become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught
        child/children choose/chose/chosen come/came draw/drew/drawn drink/drank drive/drove/driven eat/ate/eaten
        fall/fell/fallen feel/felt find/found fly/flew/flown forget/forgot/forgotten get/got/gotten give/gave/given
        go/went/gone/goes grow/grew/grown hear/heard hold/held keep/kept know/knew/known learn/learnt lose/lost
        make/made meet/met pay/paid ride/rode/ridden run/ran say/said see/saw/seen sell/sold send/sent sing/sang/sung
        sleep/slept speak/spoke/spoken spend/spent swim/swam take/took/taken teach/taught tell/told think/thought
        wear/wore/worn win/won write/wrote/written
        allergy/allergic asthma/asthmatic epilepsy/epileptic pregnant/pregnancy marry/marriage""",
    )
    for form in forms.split("/")[1:]
}
# What an apostrophe joins to a word: "Ann's" in English, "l'école" in French or Italian, "Ankara'da" in Turkish.
_CLITIC = re.compile(
    r"'(?:s|d|m|ll|re|ve)$"
    r"|^(?:[cdjlmnst]|qu|un|(?:a|da|de|ne|su)ll)'(?=\w{2})"
    r"|(?<=\w{3})'(?:n?[dt][ae](?:n|ki)?|[ny]?[aeiıuü]|n?[iıuü]n|y?l[ae]|l[ae]r)$"
)
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: scripts with no spaces, or with particles joined to words.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af]+)"
)
LONGEST_CACHED_WORD = 64
_MOST_CACHED_WORDS = 1 << 16


def split(text: str) -> list[str]:
    """The words of `text` in lower case, followed by those that its case and punctuation make, such as "c++"."""
    text = letters.normalised(text)
    return letters.folded(text).split() + compounds.find(text)


def is_unspaced(word: str) -> bool:
    return bool(_UNSPACED.match(word))


def has_stop_word(words: list[str]) -> bool:
    return not STOP_WORDS.isdisjoint(words)


def without_clitics(word: str) -> str:
    return _CLITIC.sub("", word.strip("'")) if "'" in word else word


def terms(words: list[str]) -> list[int]:
    """A 32-bit hash for each stem, and for each character and adjacent pair in a script without spaces."""
    return functools.reduce(operator.iadd, map(_TERMS_OF_WORD.__getitem__, words), [])  # the quickest way to flatten


def _terms(word: str) -> tuple[int, ...]:
    found: list[str] = []
    for position, run in enumerate([word] if word.isascii() else _UNSPACED.split(word)):
        is_unspaced_run = position % 2 == 1  # `split` puts what the pattern matched at the odd positions
        if is_unspaced_run:
            found += run
            found += map("".join, itertools.pairwise(run))
        else:
            found += _stems(run.strip("'"))
    return tuple(map(zlib.crc32, map(str.encode, found)))


def _stems(word: str) -> list[str]:
    """The stem of a word, or of each part of one such as "o'clock". A stop word has none."""
    if not word or word in STOP_WORDS:
        return []
    parts = without_clitics(word).split("'")
    return _english_stems([letters.plain(part) for part in parts if part and part not in STOP_WORDS])


class _PerThread(threading.local):
    """Threads must not share a stemmer."""

    def __init__(self) -> None:
        self.stemmer = Stemmer.Stemmer("english", 0)


_OWN = _PerThread()


def _english_stems(plain_words: list[str]) -> list[str]:
    stems: list[str] = _OWN.stemmer.stemWords(map(_BASE_FORMS.get, plain_words, plain_words))
    return stems


def uncached_terms(plain_words: list[str]) -> list[int]:
    """The term of each of many words of plain letters, which are mostly no real words and would spoil the cache."""
    return list(map(zlib.crc32, map(str.encode, _english_stems(plain_words))))


class _TermsOfWord(dict[str, tuple[int, ...]]):
    """A cache of `_terms`. Every word of every text passes through it, and a dict is faster than `lru_cache`."""

    def __missing__(self, word: str) -> tuple[int, ...]:
        found = _terms(word)
        # In a script without spaces a "word" may be a whole passage, and the cache must not fill with those.
        if len(word) <= LONGEST_CACHED_WORD:
            if len(self) >= _MOST_CACHED_WORDS:
                self.clear()
            self[word] = found
        return found


_TERMS_OF_WORD = _TermsOfWord()
