"""What the newest message adds to the memory that a request already holds."""

import itertools
import zlib
from collections.abc import Iterator, Mapping, Sequence

import attrs

from crux_memory.blocks import Block
from crux_memory.blocks.workspace import Workspace
from crux_memory.chat.sent_memory import CHANGED, OUTDATED, Memories, Reference, Restored, SentMemory, name_of
from crux_memory.model.entries import Entry
from crux_memory.model.offers import Offered
from crux_memory.records import codec
from crux_memory.renderers import Prompt, excerpts
from crux_memory.renderers.fitting import Fitting
from crux_memory.renderers.lines import Line
from crux_memory.renderers.offers import Part
from crux_memory.renderers.selection import Bid, Choice
from crux_memory.support.hashing import digest

_Key = tuple[str, str]  # a block's id and an entry's
_OUTDATED_EDITION = -1


@attrs.define
class _Held:
    """What a request says under one id, in the edition that was sent last."""

    edition: int
    texts: list[str] = attrs.Factory(list)


class Additions:
    def __init__(self, workspace: Workspace, memories: Memories, earlier: Sequence[Restored]) -> None:
        self._workspace, self._memories = workspace, memories
        self._held: dict[_Key, _Held] = {}
        self._ranked: set[_Key] = set()  # those that were among their blocks' ranked entries when they were sent
        #: For an entry that tells of a change, the ones that it outdates.
        self._outdated_by: dict[_Key, list[_Key]] = {}
        self._editions: dict[str, dict[str, int]] = {}  # by block and id
        self._lines: dict[int, Line] = {}  # by the identity of the form that was chosen
        for restored in earlier:
            self._note(restored)

    def _note(self, restored: Restored) -> None:
        for sent, section in zip(restored.sent.sections, restored.sections, strict=True):
            for line, entry in zip(sent.lines, section.entries, strict=True):
                key = (sent.block, _group(sent.block, line.id, entry.content))
                if key not in self._held or self._held[key].edition != line.edition:
                    self._held[key] = _Held(line.edition)
                self._held[key].texts.append(entry.content)
                if isinstance(line.text, Reference) and line.text.shelf == codec.ENTRIES:
                    self._ranked.add(key)
        for key in restored.sent.outdates:
            self._held[key] = _Held(_OUTDATED_EDITION)
            self._ranked.discard(key)

    def prompt(self, fitting: Fitting, parts: Sequence[Part], most: int, *, fills_with_background: bool) -> Prompt:
        """Choose for the whole budget as if nothing had been sent, and give up to `most` tokens of what is lacking."""
        parts = [self._with_changes(part) for part in parts]
        editions = self._editions = {part.blank.block: _editions(part) for part in parts}
        parts = [self._titled(part, editions[part.blank.block]) for part in parts]
        blocks = {part.lot: part.blank.block for part in parts}
        lacking, held = list[Choice](), set[object]()
        for choice in fitting.choose(parts, fills_with_background=fills_with_background):
            block = blocks[choice.lot]
            forms = tuple(one for one in choice.forms if not self._holds(block, editions[block], *one))
            if forms:
                lacking.append(choice._replace(forms=forms))
            else:
                held.update(line.key for line, _ in choice.forms)
        self._lines = {id(form): line for choice in lacking for line, form in choice.forms}
        return attrs.evolve(fitting, budget=most, given=frozenset(held)).prompt(parts, lacking)

    def noted(self, prompt: Prompt, mark: str, place: int | None) -> SentMemory:
        """What `prompt` gave, as references."""
        sections, outdates = [], list[_Key]()
        for section in (section for section in prompt.sections if section.entries):
            lines = [self._lines[id(form)] for form in section.entries]
            sections.append(self._memories.noted(section, lines, self._editions[section.block]))
            outdates += [key for form in section.entries for key in self._outdated_by.get((section.block, form.id), ())]
        return SentMemory(mark, place, name_of(prompt.text), sections, outdates)

    def _holds(self, block: str, editions: Mapping[str, int], line: Line, form: Entry) -> bool:
        held = self._held.get((block, _group(block, form.id, line.whole.content)))
        if held is None or held.edition != editions[form.id] or line.note in (CHANGED, OUTDATED):
            return False
        _, words, _ = excerpts.marks_around(line.text_of(form))
        return any(words in text for text in held.texts)

    def _titled(self, part: Part, editions: Mapping[str, int]) -> Part:
        """A section says so if it has something else under an id than was sent, as working state does."""
        block = part.blank.block
        if not any((block, id) in self._held and self._held[block, id].edition != new for id, new in editions.items()):
            return part
        return attrs.evolve(part, blank=attrs.evolve(part.blank, title=f"{part.blank.title} ({CHANGED})"))

    def _with_changes(self, part: Part) -> Part:
        notices = []
        for offered in self._changes(part.blank.block):
            line = Line(offered, self._workspace.local(offered.entry.at), excerpts.Query(""), may_be_stub=False)
            notices.append(Bid((line,), "pinned", is_ranked=False))
        return attrs.evolve(part, lot=attrs.evolve(part.lot, bids=[*notices, *part.lot.bids])) if notices else part

    def _changes(self, block_id: str) -> Iterator[Offered]:
        """For each sent entry that its block has put aside since: the one that took its place, or else itself."""
        block = self._workspace.block(block_id)
        for key in sorted(key for key in self._ranked if key[0] == block_id):
            found = self._memories.find(*key)
            if found is None or found.shelf == codec.ENTRIES or not isinstance(block, Block):
                continue
            successor = block.successor(self._workspace.scope, found.entry)
            notices = [Offered(successor, "pinned", note=CHANGED)] if successor else []
            if successor is None or not self._is_plain_what_changed(key, found.entry, successor):
                notices.insert(0, Offered(found.entry, "pinned", note=OUTDATED))
            is_new = [(block_id, notice.entry.id) not in self._outdated_by for notice in notices]
            for notice in notices:
                self._outdated_by.setdefault((block_id, notice.entry.id), []).append(key)
            yield from itertools.compress(notices, is_new)

    def _is_plain_what_changed(self, key: _Key, old: Entry, new: Entry) -> bool:
        """Whether the two have a caption, such as a fact's subject, that nothing else in the request has."""
        others = (self._memories.find(*other) for other in self._ranked if other[0] == key[0] and other != key)
        is_shared = any(other and other.entry.caption == old.caption for other in others)
        return bool(old.caption) and old.caption == new.caption and not is_shared


def _group(block: str, id: str, content: str) -> str:
    """Plain text has no id but a hash of itself, so all of a block's plain text stands or changes together."""
    return "" if len(id) == 32 and id == digest(block, content).hex() else id


def _editions(part: Part) -> dict[str, int]:
    """For each id on offer, a hash of all that is offered under it."""
    block, groups = part.blank.block, dict[str, dict[str, None]]()
    group_of = {}
    for line in (line for bid in part.lot.bids for line in bid.lines):
        group = group_of[line.whole.id] = _group(block, line.whole.id, line.whole.content)
        groups.setdefault(group, {})[line.whole.content] = None
    names = {group: zlib.crc32("\0".join(texts).encode()) for group, texts in groups.items()}
    return {id: names[group] for id, group in group_of.items()}
