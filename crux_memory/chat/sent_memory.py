"""The memory that one message was sent with: noted as references to entries, and written again from them."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from crux_memory.blocks import BaseBlock
from crux_memory.blocks.workspace import Workspace
from crux_memory.model.entries import Entry
from crux_memory.recall.index import renewal
from crux_memory.recall.index.index import Index
from crux_memory.records import codec, sent_log
from crux_memory.renderers import Section, excerpts
from crux_memory.renderers.lines import Line, with_note
from crux_memory.stores import Partition
from crux_memory.support.hashing import digest

#: Notes of the framework's own, which need no keeping.
CHANGED = "changed since it was sent above"
OUTDATED = "sent above, but no longer true"
_MANY = 4  # entries


def name_of(*texts: str) -> str:
    return digest(*texts).hex()[:16]


class Reference(msgspec.Struct, array_like=True, gc=False):
    """Some of a stored entry's content, and the marks that were put around it."""

    shelf: str
    version: int
    start: int
    end: int
    before: str
    after: str


class SentLine(msgspec.Struct, array_like=True, gc=False):
    id: str
    #: Changes whenever the block offers something else under this id.
    edition: int
    #: Its time, in the zone of the user at the time.
    at: datetime
    #: A reference, or else the name of a kept text.
    text: Reference | str
    #: The name of a kept text, or "".
    note: str
    follows_a_gap: bool


class SentSection(msgspec.Struct, array_like=True):
    block: str
    title: str
    dated: bool
    lines: list[SentLine]


class SentMemory(msgspec.Struct, array_like=True):
    #: The mark of the exchange whose message carried it, and its place in that message.
    mark: str
    place: int | None
    #: The name of the whole text, by which it is checked.
    name: str
    sections: list[SentSection]
    #: The blocks and ids of entries that it said were no longer true.
    outdates: list[tuple[str, str]]


class Restored(NamedTuple):
    sent: SentMemory
    text: str
    sections: list[Section]


class Found(NamedTuple):
    shelf: str
    version: int
    entry: Entry


class Lost(Exception):
    """Something that was sent has been removed or overwritten since."""


class Memories:
    """Notes and restores the memory of one request."""

    def __init__(
        self,
        workspace: Workspace,
        write: Callable[[Sequence[Section]], str],
        on_offer: Callable[[], Iterable[tuple[str, Line]]],
    ) -> None:
        """`on_offer` gives what the blocks offer now, each line with its block's id."""
        self._workspace, self._write, self._on_offer = workspace, write, on_offer
        self._blocks: Mapping[str, BaseBlock] = {block.id: block for block in workspace.environment.blocks}
        self._found: dict[tuple[str, str], Found | None] = {}
        #: The texts that no stored entry holds, and that the request needs.
        self.to_keep: dict[str, str] = {}

    # Finding entries

    def find(self, block: str, id: str) -> Found | None:
        """An entry, on whichever shelf its block has it now."""
        if (block, id) not in self._found:
            self._found[block, id] = self._look_up(self._blocks[block], id) if block in self._blocks else None
        return self._found[block, id]

    def _look_up(self, block: BaseBlock, id: str) -> Found | None:
        transaction = self._workspace.transaction()
        for name, shelf in block.all_shelves().items():
            if record := transaction.get(self._partition(block, name), id):
                return Found(name, record.version, codec.decode(record.body, shelf.entry_type).entry)
        return None

    def _find_in_index(self, id: str, versions: Mapping[str, int]) -> None:
        """Find many of a block's entries at once, from their versions, without a query for each."""
        block = self._blocks.get(id)
        shelf = block.all_shelves().get(codec.ENTRIES) if block else None
        if block is None or shelf is None or not versions:
            return
        partition = self._partition(block, codec.ENTRIES)
        read = functools.partial(Index.bodies_of, versions=list(versions.values()))
        bodies = renewal.with_index(self._workspace.transaction(), partition, shelf.entry_type, read)
        for version, body in zip(versions.values(), bodies, strict=True):
            if body:
                entry = codec.decode(body, shelf.entry_type).entry
                self._found[id, entry.id] = Found(codec.ENTRIES, version, entry)

    def _find_among_newest(self, id: str, wanted: set[str]) -> None:
        """What a block offers without a match is mostly its latest entries, which one query gives."""
        block = self._blocks[id]
        shelf, missing = block.all_shelves().get(codec.ENTRIES), {one for one in wanted if (id, one) not in self._found}
        if shelf is None or len(missing) < _MANY:
            return
        partition = self._partition(block, codec.ENTRIES)
        for record in self._workspace.transaction().scan(partition, limit=len(wanted) + _MANY, guarded=False):
            if record.key in missing:
                entry = codec.decode(record.body, shelf.entry_type).entry
                self._found[id, record.key] = Found(codec.ENTRIES, record.version, entry)

    def _partition(self, block: BaseBlock, shelf: str) -> Partition:
        return Partition(self._workspace.memory_id, self._workspace.namespace_of(block), block.id, shelf)

    # Noting

    def noted(self, section: Section, lines: Sequence[Line], editions: Mapping[str, int]) -> SentSection:
        """`lines` are those of the section's entries."""
        self._find_in_index(section.block, {line.whole.id: line.hit.version for line in lines if line.hit})
        self._find_among_newest(section.block, {line.whole.id for line in lines})
        sent = [
            SentLine(
                form.id,
                editions[form.id],
                form.at,
                self._reference(section.block, line, form) or self._keep(section.block, _as_kept(line, form)),
                self._keep(section.block, line.note) if line.note else "",
                form.id in section.gaps,
            )
            for line, form in zip(lines, section.entries, strict=True)
        ]
        return SentSection(section.block, section.title, section.dated, sent)

    def _reference(self, block: str, line: Line, form: Entry) -> Reference | None:
        found = self.find(block, form.id)
        if found is None or (found.entry.content, found.entry.caption) != (line.whole.content, form.caption):
            return None
        before, words, after = excerpts.marks_around(line.text_of(form))
        start = found.entry.content.find(words)
        return Reference(found.shelf, found.version, start, start + len(words), before, after) if start >= 0 else None

    def _keep(self, block: str, text: str) -> str:
        """A shared block's text is not kept, since a removal in its namespace would not reach the copy."""
        if self._workspace.namespace_of(self._blocks[block]) == self._workspace.namespace:
            self.to_keep[name_of(text)] = text
        return name_of(text)

    def keep_whole_if_needed(self, sent: SentMemory, text: str) -> None:
        """A template may show more of an entry than a reference brings back."""
        is_own = all(self._blocks[section.block].namespace is None for section in sent.sections)
        with contextlib.suppress(Exception):
            if self._write([self._section(section) for section in sent.sections]) == text:
                return
        if is_own:
            self.to_keep[sent.name] = text

    # Restoring

    def restored(self, memories: Sequence[SentMemory]) -> list[Restored]:
        """The memories as they were sent, up to the first that cannot be had any more."""
        versions: dict[str, dict[str, int]] = {}
        for section in (section for memory in memories for section in memory.sections):
            for line in section.lines:
                if isinstance(line.text, Reference) and line.text.shelf == codec.ENTRIES:
                    versions.setdefault(section.block, {})[line.id] = line.text.version
        for block, wanted in versions.items():
            self._find_in_index(block, wanted)
        restored = []
        with contextlib.suppress(Lost):
            for memory in memories:
                sections = [self._section(section) for section in memory.sections]
                restored.append(Restored(memory, self._text(memory, sections), sections))
        return restored

    def _text(self, memory: SentMemory, sections: Sequence[Section]) -> str:
        with contextlib.suppress(Exception):  # a template may ask for a field that a kept text lacks
            text = self._write(sections)
            if name_of(text) == memory.name:
                return text
        if memory.name not in self._kept:
            raise Lost
        return self._kept[memory.name]

    def _section(self, sent: SentSection) -> Section:
        block = self._blocks.get(sent.block)
        if block is None or not block.render or (block.purpose == "state" and sent.block not in self._with_state):
            raise Lost
        entries = [self._entry(sent.block, line) for line in sent.lines]
        gaps = frozenset(line.id for line in sent.lines if line.follows_a_gap)
        return Section(sent.block, sent.title, entries, dated=sent.dated, gaps=gaps)

    def _entry(self, block: str, line: SentLine) -> Entry:
        note = self._text_named(line.note) if line.note else ""
        if isinstance(line.text, str):
            caption, text = msgspec.json.decode(self._text_named(line.text))
            return Entry(id=line.id, content=with_note(text, note), at=line.at, created_at=line.at, name=caption)
        found, reference = self.find(block, line.id), line.text
        if found is None:
            raise Lost
        text = f"{reference.before}{found.entry.content[reference.start : reference.end]}{reference.after}"
        return found.entry.replace(content=with_note(text, note), at=line.at)

    def _text_named(self, name: str) -> str:
        """A kept text. If it has gone with a removal, it is as good as kept for as long as its block offers it."""
        text = _OWN_NOTES.get(name) or self.to_keep.get(name) or self._kept.get(name)
        if text is None:
            if name not in self._offered_texts:
                raise Lost
            block, text = self._offered_texts[name]
            self._keep(block, text)
        return text

    @functools.cached_property
    def _kept(self) -> Mapping[str, str]:
        return sent_log.texts(self._workspace.transaction())

    @functools.cached_property
    def _offered_texts(self) -> Mapping[str, tuple[str, str]]:
        texts = ((block, text) for block, line in self._on_offer() for text in (_as_kept(line, line.usual), line.note))
        return {name_of(text): (block, text) for block, text in texts}

    @functools.cached_property
    def _with_state(self) -> set[str]:
        """State that has outlived its time is as good as evicted, though it is stored until the next sweep."""
        blocks = (block for block in self._blocks.values() if block.purpose == "state")
        return {block.id for block in blocks if any(True for _ in block.section(self._workspace.scope, ""))}


_OWN_NOTES = {name_of(note): note for note in (CHANGED, OUTDATED)}


def _as_kept(line: Line, form: Entry) -> str:
    return msgspec.json.encode((form.caption, line.text_of(form))).decode()
