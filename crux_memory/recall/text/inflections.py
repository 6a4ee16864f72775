"""Loose terms, by which the forms of a word match in languages other than English.

An entry has enough words to show its language, and a query often has not. So an entry stores stems for the languages
that it may be in, each marked with its language, and a query tries every language that the index has. English text
stores none, so it never matches by another language's rules.
"""

import functools
import zlib
from collections.abc import Iterable

import Stemmer

from crux_memory.recall.text import detection, languages, letters, words
from crux_memory.recall.text.languages import Language

_SNOWBALL = frozenset(Stemmer.algorithms())
_BY_NAME = {language.name: language for language in languages.ALL}
_LONGEST_WORD = 40
_SHORTEST_STEM = 3
_SHORTEST_STEMS = {"turkish": 2, "hindi": 2}  # these have everyday words of two letters
_SHORTEST_UNSURE_STEM = 4
_MOST_ENDINGS = {"turkish": 4}  # one after another; other languages have one
_VOWELS = "aeiouyаеиоуыэюяіїєйьαεηιουω"
#: Consonants that change before an ending, each with the one that it stands for.
_SOFTENED = {
    "spanish": {"c": "z"},
    "turkish": {"b": "p", "d": "t", "g": "k"},
    "dutch": {"z": "s", "v": "f"},
    "ukrainian": {"ц": "к"},
}
_TELLING_ENDINGS = frozenset(languages.TELLING_ENDINGS.split())
_VOWEL_ENDINGS = frozenset(languages.VOWEL_ENDINGS.split())
_ENGLISH_ENDINGS = ("ular", "pler", "dler")
_NOT_INFLECTED = frozenset(languages.NOT_INFLECTED.split())

#: The name under which stems are stored for a text whose language does not show.
UNSURE = "unsure"


def _term(language: str, stem: str) -> int:
    return zlib.crc32(f"{language}:{stem}".encode())


#: For each language, a term that every passage with its stems has.
MARKERS = {name: _term(name, "") for name in (*_BY_NAME, UNSURE)}


def stored(passage_words: list[str]) -> set[int]:
    """The loose terms of a passage."""
    guessed = detection.guess(passage_words)
    if guessed.is_english and not guessed.languages:
        return set()
    names = [language.name for language in guessed.languages]
    if not guessed.is_english and not guessed.is_sure:
        names.append(UNSURE)
    found: set[int] = set()
    for name in names:
        terms = [term for word in set(passage_words) if len(word) <= _LONGEST_WORD for term in _stored(word, name)]
        if terms:
            found.update(terms, [MARKERS[name]])
    return found


def sought(word: str, names: Iterable[str]) -> list[int]:
    """The terms that other forms of a query's word would have in these languages."""
    if len(word) > _LONGEST_WORD:
        return []
    return [term for name in names for term in _sought(word, name)]


@functools.lru_cache(1 << 16)
def _stored(word: str, name: str) -> tuple[int, ...]:
    word = words.without_clitics(word)
    if name != UNSURE:
        return tuple(_term(name, stem) for stem in _stems(word, _BY_NAME[name]))
    telling, by_vowel = _unsure_stems(word)
    # A telling stem is stored a second time with a mark, which is what a word with no ending looks for.
    return tuple(_term(name, stem) for stem in (*telling, *by_vowel, *(f"{stem}!" for stem in telling)))


@functools.lru_cache(1 << 14)
def _sought(word: str, name: str) -> tuple[int, ...]:
    if name != UNSURE:
        return _stored(word, name)
    word = words.without_clitics(word)
    telling, by_vowel = _unsure_stems(word)
    bare = letters.plain(word).removesuffix("e")
    return tuple(_term(name, stem) for stem in (*telling, *by_vowel, f"{bare}!"))


def bare_forms(word: str) -> list[int]:
    """The ordinary terms of a word without its telling ending, by which "Katzen" finds a note of just "Katze"."""
    telling, _ = _unsure_stems(word)
    return words.terms([stem + vowel for stem in telling for vowel in ("", "e")])


def _unsure_stems(word: str) -> tuple[list[str], list[str]]:
    """What is left of a word without a telling ending, and without a vowel ending."""
    plain = letters.plain(word)
    if len(plain) > _LONGEST_WORD:
        return [], []
    if plain in _NOT_INFLECTED or plain.endswith(_ENGLISH_ENDINGS) or not plain.isascii() or not plain.isalpha():
        return [], []
    vowel_endings = _VOWEL_ENDINGS if word[-1].isascii() else {plain[-1]}  # English has no "compré"
    return _cut(plain, _TELLING_ENDINGS, _SHORTEST_UNSURE_STEM), _cut(plain, vowel_endings, _SHORTEST_UNSURE_STEM)


def _cut(word: str, endings: set[str] | frozenset[str], shortest: int) -> list[str]:
    """`word` without each of the endings that it has, from the shortest stem to the longest."""
    return [word[:length] for length in range(shortest, len(word)) if word[length:] in endings]


def _stems(word: str, language: Language) -> set[str]:
    """A word's stems in one language, without accents. Two words match if they share any."""
    is_stop_word = word in detection.STOP_WORDS[language.name] or word in words.STOP_WORDS
    if is_stop_word or detection.script_of(word) != language.script:
        return set()
    plain = letters.plain(word)
    shortest = _SHORTEST_STEMS.get(language.name, _SHORTEST_STEM)
    unprefixed = [plain.removeprefix(prefix) for prefix in language.prefixes.split() if plain.startswith(prefix)]
    stems = {plain, *(_light_stem(form, language) for form in (plain, *unprefixed))}
    if language.name in _SNOWBALL:
        stems.add(letters.plain(Stemmer.Stemmer(language.name, 0).stemWord(word)))
    return {stem for stem in stems if len(stem) >= shortest}


def _light_stem(plain: str, language: Language) -> str:
    """A word without its longest ending, and then without its last vowels."""
    stem = plain
    for _ in range(_MOST_ENDINGS.get(language.name, 1)):
        shorter = _cut(stem, _endings(language.name), _SHORTEST_STEM)
        if not shorter:
            break
        stem = shorter[0]
    stem = stem[: max(len(stem.rstrip(_VOWELS)), _SHORTEST_STEM)]
    last = stem[-1:]
    return stem[:-1] + _SOFTENED.get(language.name, {}).get(last, last)


@functools.cache
def _endings(name: str) -> frozenset[str]:
    return frozenset(_BY_NAME[name].endings.split())
