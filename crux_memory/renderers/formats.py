"""How sections become text. In every format, stored text cannot open or close a section."""

import html
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias, runtime_checkable

import attrs

from crux_memory.entries import Entry
from crux_memory.errors import InvalidInput
from crux_memory.renderers.prompt import Section

if TYPE_CHECKING:
    import jinja2


@runtime_checkable
class Renderer(Protocol):
    def render(self, sections: Sequence[Section]) -> str:
        """The text for these sections, none of them empty. Called for each draft while a prompt is fitted."""


RendererChoice: TypeAlias = "str | jinja2.Template | Renderer"
Format = Callable[[Sequence[Section]], str]

_CONTROLS = re.compile("[\x00-\x08\x0e-\x1b\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
# After any quote or list markers: a heading, a heading's underline, or a code fence.
_STRUCTURE = re.compile(r"^((?:[\s>]|[-+*]\s|\d+[.)]\s)*+)(?=#+(?:\s|$)|=+\s*$|-+\s*$|```|~~~)")
_HEADING_TAG = re.compile(r"<(?=/?h[1-6]\b)", re.IGNORECASE)
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def _lines(text: str) -> list[str]:
    return _CONTROLS.sub("\ufffd", text).splitlines()


def contained(text: str) -> str:
    """Text that stays inside one Markdown list item: later lines are indented, and headings escaped."""
    if text.isprintable() and text[:1].isalpha() and "<" not in text:
        return text
    lines = [_STRUCTURE.sub(r"\1\\", line) for line in _lines(_HEADING_TAG.sub("&lt;", text).strip())]
    return "\n  ".join(lines)


def _day(entry: Entry) -> str:
    return f"{_WEEKDAYS[entry.at.weekday()]} {entry.at.date()}"


class _Format:
    """A built-in format, which writes each entry once however many drafts it appears in."""

    def __init__(self) -> None:
        self._written: dict[tuple[int, bool], tuple[Entry, str]] = {}

    def __call__(self, sections: Sequence[Section]) -> str:
        return "\n\n".join([self.section(section, self._entries(section)) for section in sections])

    def _entries(self, section: Section) -> str:
        lines = []
        for entry in section.entries:
            key = (id(entry), section.dated)
            if key not in self._written:
                self._written[key] = (
                    entry,
                    self.entry(entry, section.dated),
                )  # holding it keeps its id its own
            lines.append(self._written[key][1])
        return "\n".join(lines)

    def section(self, section: Section, entries: str) -> str:
        raise NotImplementedError

    def entry(self, entry: Entry, dated: bool) -> str:
        raise NotImplementedError


class _Markdown(_Format):
    def section(self, section: Section, entries: str) -> str:
        return f"## {section.title}\n{entries}"

    def entry(self, entry: Entry, dated: bool) -> str:
        text = contained(f"{entry.caption}: {entry.content}" if entry.caption else entry.content)
        return f"- [{_day(entry)}] {text}" if dated else f"- {text}"


class _Xml(_Format):
    def section(self, section: Section, entries: str) -> str:
        return f'<section title="{_xml(section.title, quote=True)}">\n{entries}\n</section>'

    def entry(self, entry: Entry, dated: bool) -> str:
        date = f' date="{_day(entry)}"' if dated else ""
        caption = f"{entry.caption}: " if entry.caption else ""
        return f"<entry{date}>{_xml(caption + entry.content)}</entry>"


def _xml(text: str, quote: bool = False) -> str:
    return html.escape("\n".join(_lines(text)), quote)


BUILT_IN: dict[str, Callable[[], Format]] = {"markdown": _Markdown, "xml": _Xml}


def make_format(choice: RendererChoice) -> Callable[[], Format]:
    """A function that gives the format for one prompt."""
    if isinstance(choice, str) and choice in BUILT_IN:
        return BUILT_IN[choice]
    import jinja2

    if isinstance(choice, str) and ("{{" in choice or "{%" in choice):
        try:
            choice = jinja2.Template(choice, autoescape="</" in choice, undefined=jinja2.StrictUndefined)
        except jinja2.TemplateSyntaxError as error:
            raise InvalidInput(f"the renderer's template is broken at line {error.lineno}: {error}") from None
    if isinstance(choice, jinja2.Template):
        return lambda: lambda sections: choice.render(sections=[*map(_contained_section, sections)])
    if isinstance(choice, Renderer):
        return lambda: choice.render
    raise InvalidInput(
        f"renderer must be 'markdown', 'xml', a Jinja2 template or an object with render(sections), not {choice!r:.60}"
    )


def _contained_section(section: Section) -> Section:
    return attrs.evolve(section, entries=[entry.replace(content=contained(entry.content)) for entry in section.entries])
