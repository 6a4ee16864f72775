"""How a long job says how far it has come."""

import contextlib
import html
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

#: Called with the share that is done, from 0 to 1.
Progress = Callable[[float], object]

_QUIET_SECONDS = 2.0  # a job that ends sooner shows nothing
_REDRAW_SECONDS = 0.2
_BAR_CHARACTERS = 20

_is_within_a_job: ContextVar[bool] = ContextVar("is_within_a_job", default=False)


def no_progress(share: float) -> None:
    pass


@contextlib.contextmanager
def shown(label: str, instead: Progress | None = None) -> Iterator[Progress]:
    """A bar for a job, unless its caller has given a function to call `instead`.

    It appears only in a notebook or on a terminal, once the job has proved long, and it goes when the job ends.
    A job that is part of another has none.
    """
    bar = None if instead is not None or _is_within_a_job.get() else _bar_for_here(label)
    next_drawing = time.monotonic() + _QUIET_SECONDS

    def advance(share: float) -> None:
        nonlocal next_drawing
        if bar and share < 1 and time.monotonic() >= next_drawing:
            bar.draw(share)
            next_drawing = time.monotonic() + _REDRAW_SECONDS

    token = _is_within_a_job.set(True)
    try:
        yield advance if instead is None else instead
    finally:
        _is_within_a_job.reset(token)
        if bar:
            bar.clear()


class _TerminalBar:
    def __init__(self, label: str) -> None:
        self._label, self._drawn = label, ""

    def draw(self, share: float) -> None:
        filled = "#" * int(share * _BAR_CHARACTERS)
        line = f"{share:4.0%} [{filled:-<{_BAR_CHARACTERS}}] {self._label}"
        self._drawn = line[: shutil.get_terminal_size().columns - 1]  # a line that wraps cannot be drawn over
        print(f"\r{self._drawn}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._drawn:
            print(f"\r{' ' * len(self._drawn)}\r", end="", file=sys.stderr, flush=True)


class _NotebookBar:
    """Plain HTML that is updated in place, so that it needs no widgets."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._output: Any = None

    def draw(self, share: float) -> None:
        text = f"{share:.0%} {self._label}"
        forms = {"text/plain": text, "text/html": f'<progress value="{share:.3f}"></progress> {html.escape(text)}'}
        if self._output is None:
            self._output = sys.modules["IPython.display"].display(forms, raw=True, display_id=True)
        else:
            self._output.update(forms, raw=True)

    def clear(self) -> None:
        if self._output is not None:
            self._output.update({"text/plain": "", "text/html": ""}, raw=True)


def _bar_for_here(label: str) -> _TerminalBar | _NotebookBar | None:
    if "IPython.display" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        return _NotebookBar(label)
    return _TerminalBar(label) if sys.stderr is not None and sys.stderr.isatty() else None
