"""A token count for when the vocabulary cannot be had. It errs high, by about half on English prose.

Each character costs by its class and that of the one before it: a tokenizer cuts where a pair is unusual.
No such rule can bound every possible text; `tokenizer="bytes"` does.
"""

import functools
import math
import re
import string

import numpy as np
from numpy.typing import NDArray

# Each letter, then the letters that commonly follow it in English.
_USUAL = (
    "a:bcdgiklmnprstvy b:elouy c:aehiklortu d:eiosy e:acdelmnprstvwxy f:efioru g:ehors h:aeiot i:cdefglmnorstv"
    " j:ou k:eis l:adeilosy m:aeimopuy n:cdegiklnosty o:cdfklmnoprstuvw p:aeloprt q:u r:aeikmnorsty s:aehiopstu"
    " t:aehiorstuy u:cdeglmnprst v:ei w:aehio x:pt y:eos"
)
# Scripts that the vocabulary knows well: first and last code point, and tokens for each letter.
_SCRIPTS = (
    (0x00C0, 0x017F, 1.3),  # Latin with accents
    (0x03AC, 0x03CE, 0.7),  # Greek, lower case
    (0x0410, 0x042F, 1.1),  # Cyrillic, upper case
    (0x0430, 0x044F, 0.72),
    (0x05D0, 0x05EA, 0.75),  # Hebrew
    (0x0621, 0x064A, 0.7),  # Arabic
    (0x0900, 0x09FF, 0.8),  # Devanagari, Bengali
    (0x0E01, 0x0E4C, 0.8),  # Thai
    (0x2013, 0x2014, 1.0),  # dashes
    (0x2018, 0x201D, 1.0),  # quotes
    (0x3001, 0x3002, 1.0),  # ideographic comma and full stop
    (0x3041, 0x30FC, 1.15),  # kana
    (0xFF0C, 0xFF0C, 1.0),
)
# The rows of national character sets that hold each language's everyday Han or Hangul, and tokens for each.
_EVERYDAY = (
    ("big5", 0xA4, 0xC6, 1.8),
    ("euc_jp", 0xB0, 0xCF, 1.8),
    ("euc_kr", 0xB0, 0xC8, 1.5),
    ("gb2312", 0xB0, 0xD7, 1.4),
)
_PAST_EIGHT_LETTERS = re.compile("[a-z]{8}([a-z]+)")
_OTHER = 128  # the class of everything outside ASCII


@functools.cache
def _tables() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The cost of an ASCII character after each class, and the cost of any other character."""
    pairs = np.ones((_OTHER + 1, _OTHER + 1))

    def price(before: str, after: str, cost: float) -> None:
        pairs[np.ix_(list(before.encode()), list(after.encode()))] = cost

    price(string.ascii_letters, string.ascii_lowercase, 0.75)
    price(string.ascii_uppercase, string.ascii_uppercase, 0.75)
    for first, followers in (item.split(":") for item in _USUAL.split()):
        price(first, followers, 0.08)
        price(first.upper(), followers, 0.25)
    price(string.digits, string.digits, 0.4)
    price(" ", string.ascii_letters + string.punctuation, 0.0)  # the space has paid for the token
    price(" ", " ", 0.2)
    pairs[:, _OTHER] = 0

    alone = np.repeat([0.0, 2.0, 3.0, 4.0], [0x80, 0x780, 0xF800, 1])  # unknown characters cost their bytes
    for first_code, last_code, cost in _SCRIPTS:
        alone[first_code : last_code + 1] = cost
    for encoding, first_row, last_row, cost in _EVERYDAY:
        cells = [*range(0x40, 0x7F)] * (encoding == "big5") + [*range(0xA1, 0xFF)]
        rows = b"\n".join(bytes((row, cell)) for row in range(first_row, last_row + 1) for cell in cells)
        alone[[code for code in map(ord, rows.decode(encoding, "ignore")) if code >= 0x4E00]] = cost
    return pairs, alone


def estimate(text: str) -> int:
    pairs, alone = _tables()
    codes = np.frombuffer(f"\n{text}".encode("utf-32-le"), "<u4")
    classes = np.minimum(codes, _OTHER)
    cost = pairs[classes[:-1], classes[1:]].sum() + alone.take(codes, mode="clip").sum()
    cost += 0.3 * len("".join(_PAST_EIGHT_LETTERS.findall(text)))  # long words are cut, however usual their pairs
    return min(math.ceil(cost) + 1, len(text.encode()))
