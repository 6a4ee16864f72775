"""Words that case or punctuation make: identifiers, acronyms, numbers with separators, and names such as C++.

Splitting a text into lower-case words loses these, so they are found first and count as further words.
"""

import functools
import re

from crux_memory.recall.text import letters

#: Names that only look like identifiers. JavaScript is not about Java.
_NAMES = frozenset(
    re.findall(
        r"\S+",
        """javascript typescript youtube linkedin paypal whatsapp powerpoint playstation tiktok wordpress airpods
        macbook facetime fedex github gitlab doordash snapchat soundcloud mastercard wifi phd latex""",
    )
)
_SURNAME = re.compile("(?:Ma?c|De|Di|La|Le)[A-Z][a-z]+")
_LONGEST_IDENTIFIER = 100
_LONGEST_CACHED_RUN = 200
_MOST_VERSION_PARTS = 4

# Most words need no closer look. This finds a sign of one that does, and takes in the rest of it.
_CLUE = re.compile(
    r"""[A-Z_+\#.,'’٬٫0-9] (?!(?<=[.,])\s) (?:
        (?<=[A-Za-z0-9][A-Z])                    # a capital within a word
      | (?<=\w[_+\#])
      | (?<=\d[.,'’٬٫]) \d
      | (?<=\.) [A-Za-z]
      | (?<=\d\ \d) (?P<spaced>\d\d)
    ) \S*""",
    re.VERBOSE,
)
# The patterns start only where a word starts and never step back, which keeps them linear on any text.
_CAMEL_CASE = re.compile(r"(?<![^\W_])(?=[^\W_]*?(?:[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}))[^\W_]++")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SNAKE_CASE = re.compile(r"(?<![^\W_])[^\W_]++(?:_[^\W_]++)++")
# Acronyms that are spelt like everyday words. They stay in capitals, so that they are no stop words.
_ACRONYM = re.compile(r"\b(?:IT|US|WHO|OR|ME|IN|AS|AT|IS|ON|AN|BE|DO)\b", re.ASCII)
_SHOUTING_REACH = 20  # characters
_DOTTED_ACRONYM = re.compile(r"(?<![\w.])[A-Z](?:\.[A-Z]){1,4}\b")
_WITH_SIGNS = re.compile(r"(?<![a-z0-9+#])(?:[a-z]{1,12}\+\+(?!\+)|[a-z]#(?![a-z#]))", re.IGNORECASE)
_WITH_LEADING_DOT = re.compile(r"\.(?:(?<![\w.)\]]\.)[A-Za-z]{2,12}|NET)\b")
_DIGITS_WITH_SEPARATORS = re.compile(r"\d(?<!\d\d)\d*+(?:[.,'’٬٫]\d++)++")
_SPACED_THOUSANDS = re.compile(r"[1-9](?<![\d.,].)\d{0,2}(?: \d{3}){1,4}(?!\d)")
# Groups of three digits, or of two and then three as in India, and perhaps a fraction after another separator.
_THOUSANDS = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<separator>[.,'’٬])(?:\d{3}(?P=separator)|\d\d,){0,4}\d{3})"
    r"(?:(?!(?P=separator))[.,٫](?P<fraction>\d+))?"
)
_SEPARATOR = re.compile(r"\D")
_IP_ADDRESS_DOTS = 3


def _camel_case(text: str) -> list[str]:
    """The parts of `fetchInvoiceTotal` or `HTTPServer`."""
    found: list[str] = []
    for identifier in _CAMEL_CASE.findall(text):
        if len(identifier) > _LONGEST_IDENTIFIER or identifier.lower() in _NAMES or _SURNAME.fullmatch(identifier):
            continue
        parts = [part for part in _HUMP.split(identifier) if len(part) > 1]
        if len(parts) > 1:  # "eBay" is not about a bay
            found += letters.folded(" ".join(parts)).split()
    return found


def _snake_case(text: str) -> list[str]:
    """The whole of `invoice_total`, which is the same word as `invoiceTotal`."""
    return letters.folded(" ".join(_SNAKE_CASE.findall(text)).replace("_", "")).split()


def _is_shouted(text: str, start: int, end: int) -> bool:
    """Whether a word in capitals stands among others, with no small letters near."""
    before = text[max(start - _SHOUTING_REACH, 0) : start]
    after = text[end : end + _SHOUTING_REACH]
    around = f"{before} {after}"
    return around.isupper() and len(around.split()) > 1


def _dotted_acronyms(text: str) -> list[str]:
    """What "U.S." would give without its dots."""
    acronyms = [dotted.replace(".", "") for dotted in _DOTTED_ACRONYM.findall(text)]
    return [acronym.lower() for acronym in acronyms] + list(filter(_ACRONYM.fullmatch, acronyms))


def _with_signs(text: str) -> list[str]:
    """C++ and C#."""
    return [name.lower() for name in _WITH_SIGNS.findall(text)]


def _with_leading_dot(text: str) -> list[str]:
    """.NET and .env."""
    return [name.lower() for name in _WITH_LEADING_DOT.findall(text)]


def _numbers(text: str) -> list[str]:
    """1450 for "1,450" or "1.450", 2.5 for "2,5", and both 2.1 and 2.1.4 for "2.1.4"."""
    found = []
    for number in _DIGITS_WITH_SEPARATORS.findall(text):
        parts = letters.folded(_SEPARATOR.sub(" ", number)).split()
        if amount := _amount(number):
            found.append("".join(parts[:-1] if amount["fraction"] else parts))
            if amount["fraction"]:
                found.append(f"{found[-1]}.{parts[-1]}")
        elif len(parts) == 2 or "," not in number:  # "1,2,3" is a list
            found += (".".join(parts[:count]) for count in range(2, min(len(parts), _MOST_VERSION_PARTS) + 1))
    return found


def _spaced_thousands(text: str) -> list[str]:
    """1450 for "1 450"."""
    return [letters.folded(number.replace(" ", "")) for number in _SPACED_THOUSANDS.findall(text)]


def _amount(number: str) -> re.Match[str] | None:
    """The parts of a number whose separators mark thousands."""
    return None if number.count(".") == _IP_ADDRESS_DOTS else _THOUSANDS.fullmatch(number)


def find(text: str) -> list[str]:
    """The further words of a normalised text."""
    found: list[str] = []
    has_spaced_thousands, end = False, 0
    for clue in _CLUE.finditer(text):
        start = max(text.rfind(" ", end, clue.start()) + 1, end)
        end = clue.end()
        in_run = _cached_in_run if end - start <= _LONGEST_CACHED_RUN else _in_run
        further_words, acronyms = in_run(text[start:end])
        found += further_words
        if acronyms and not _is_shouted(text, start, end):
            found += acronyms
        if clue.lastgroup == "spaced":
            has_spaced_thousands = True
    return found + _spaced_thousands(text) if has_spaced_thousands else found


def _in_run(run: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The further words of a run of characters without spaces, and its acronyms.

    They are tuples, which the garbage collector need not visit again while they are in the cache.
    """
    finders = (_camel_case, _snake_case, _dotted_acronyms, _with_signs, _with_leading_dot, _numbers)
    return tuple(word for finder in finders for word in finder(run)), tuple(_ACRONYM.findall(run))


_cached_in_run = functools.lru_cache(1 << 14)(_in_run)


def without_thousands_separators(text: str) -> str:
    """`text` with 1450 for "1,450". A query for that amount is not about 1 or 450."""

    def joined(number: re.Match[str]) -> str:
        amount = _amount(number[0])
        return number[0].replace(amount["separator"], "") if amount else number[0]

    return _DIGITS_WITH_SEPARATORS.sub(joined, text)
