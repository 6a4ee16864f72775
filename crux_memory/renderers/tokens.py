"""Counting tokens."""

import functools
import logging
import re
import threading
import time
from collections.abc import Callable

import attrs

from crux_memory.errors import CruxError, InvalidInput
from crux_memory.renderers.estimate import estimate
from crux_memory.support.threads import after_fork
from crux_memory.support.validation import check_count

TokenizerChoice = str | Callable[[str], int] | None

DEFAULT = "o200k_base"
DEFAULT_WAIT_SECONDS = 3
NAMED_WAIT_SECONDS = 60

# No token of o200k_base or cl100k_base spans one of these line breaks, so the parts can be counted apart.
_BOUNDARY = re.compile(r"\n(?=[^\s/])")
_COUNTED_BY_LINE = ("o200k_base", "cl100k_base")
_LINES_KEPT = 50_000
_LONGEST_TOKEN = 128  # characters
_LONGEST_INPUT = 200_000  # a run of a million spaces makes tiktoken panic


@attrs.frozen
class Tokenizer:
    name: str
    count: Callable[[str], int]
    by_line: bool = False  # whether the counts of a text's parts between `_BOUNDARY`s add up to its count
    #: The counts of such parts, by their hashes: a user's next prompt has many of the lines of their last.
    known_lines: dict[int, int] = attrs.field(factory=dict, eq=False, repr=False)


_ESTIMATE = Tokenizer("estimate", estimate, by_line=True)


class _Vocabulary(threading.Thread):
    """Loads a tiktoken encoding, in a thread because its download has no time-out."""

    def __init__(self, encoding: str) -> None:
        super().__init__(name="crux-memory-vocabulary", daemon=True)
        self.encoding = encoding
        self.began = time.monotonic()
        self.tokenizer: Tokenizer | None = None
        self.problem = "the download stalled"
        self.start()

    def run(self) -> None:
        try:
            import tiktoken

            encode = tiktoken.get_encoding(self.encoding).encode_ordinary
        except Exception as error:
            self.problem = f"{type(error).__name__}: {error}"
            logging.getLogger("crux_memory").info("Cannot load %s: %s", self.encoding, self.problem)
            return

        def count(text: str) -> int:
            chunks = [text[at : at + _LONGEST_INPUT] for at in range(0, len(text), _LONGEST_INPUT)]
            # The uncut text may be spelled differently where two chunks meet, so each cut gets a spare token.
            cuts = max(0, len(chunks) - 1)
            return sum(len(encode(chunk)) for chunk in chunks) + cuts

        self.tokenizer = Tokenizer(self.encoding, count, by_line=self.encoding in _COUNTED_BY_LINE)

    def wait(self, seconds: float) -> Tokenizer | None:
        """The tokenizer, if it is ready within `seconds` of the start; a stall is waited for only once."""
        self.join(max(0, self.began + seconds - time.monotonic()))
        return self.tokenizer


_vocabulary = functools.cache(_Vocabulary)
after_fork(_vocabulary.cache_clear)


def check_tokenizer(choice: TokenizerChoice) -> TokenizerChoice:
    """`choice`, with a model's name turned into its encoding's."""
    if choice is None or choice == "bytes" or callable(choice):
        return choice
    from tiktoken import model  # not the registry, whose lock a stalled download holds

    encodings = [*model.MODEL_TO_ENCODING.values(), *model.MODEL_PREFIX_TO_ENCODING.values()]
    try:
        return choice if choice in encodings else model.encoding_name_for_model(choice)
    except (KeyError, AttributeError, TypeError):
        raise InvalidInput(
            f"unknown tokenizer {choice!r:.60}; give a tiktoken encoding or model, 'bytes', or a counting function"
        ) from None


def _load(choice: TokenizerChoice) -> Tokenizer:
    if choice is None:
        return _vocabulary(DEFAULT).wait(DEFAULT_WAIT_SECONDS) or _ESTIMATE
    if callable(choice):
        return Tokenizer("custom", lambda text: check_count(choice(text), "the tokenizer's result"))
    if choice == "bytes":
        return Tokenizer("bytes", lambda text: len(text.encode()))
    vocabulary = _vocabulary(choice)
    tokenizer = vocabulary.wait(NAMED_WAIT_SECONDS)
    if tokenizer is not None:
        return tokenizer
    _vocabulary.cache_clear()  # so that the next call tries again
    raise CruxError(
        f"cannot load the {choice} vocabulary ({vocabulary.problem}); point TIKTOKEN_CACHE_DIR at a copy,"
        " or leave tokenizer= unset to allow an estimate"
    )


def _parts(text: str) -> list[str]:
    """`text`, cut after each `_BOUNDARY`."""
    *lines, last = _BOUNDARY.split(text)
    return [*(f"{line}\n" for line in lines), last]


class Meter:
    """Measures the drafts of one prompt. It loads its tokenizer late, and counts each line once."""

    def __init__(self, choice: TokenizerChoice) -> None:
        self._choice = choice
        #: Whether a token is at least a byte. A user's function may count in any way.
        self.is_bounded_by_bytes = not callable(choice)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return _load(self._choice)

    def count(self, text: str) -> int:
        if not text:
            return 0
        if not self.tokenizer.by_line:
            return self.tokenizer.count(text)
        known, total = self.tokenizer.known_lines, 0
        if len(known) > _LINES_KEPT:
            known.clear()
        for line in _parts(text) if text.find("\n", 0, -1) >= 0 else (text,):
            count = known.get(hash(line))
            if count is None:
                count = known[hash(line)] = self.tokenizer.count(line)
            total += count
        return total

    def count_whole(self, text: str) -> int:
        """As `count`, for a text that will come again unchanged, as a conversation's messages do."""
        known, key = self.tokenizer.known_lines, hash((text,))
        count = known.get(key)
        if count is None:
            if len(known) > _LINES_KEPT:
                known.clear()
            count = known[key] = self.tokenizer.count(text)
        return count

    def fits(self, text: str, budget: int) -> bool:
        """Whether `text` has at most `budget` tokens. Its length alone often tells, with no tokenizer."""
        if self.is_bounded_by_bytes:
            if len(text) > budget * _LONGEST_TOKEN:
                return False
            if len(text.encode()) <= budget:
                return True
        return self.count(text) <= budget
