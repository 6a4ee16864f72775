"""Giving each captured message its id, and leaving out those that were captured before."""

import uuid
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from crux_memory.blocks.bookkeeping import BOOKKEEPER, Receipt
from crux_memory.blocks.workspace import Workspace
from crux_memory.model.messages import Message
from crux_memory.records import derivation
from crux_memory.support.hashing import digest


class Identified(NamedTuple):
    message: Message
    #: The id that it gets if it came with none, or with one that is taken.
    own_id: str
    #: Whether it came with an id or a `turn_id`, by which a retry is known.
    is_named: bool


def identify(messages: Sequence[Message], thread: str | None, turn_id: str | None) -> list[Identified]:
    """A retry has the same id or `turn_id`, and says the same. Servers do reuse ids, which must not cost a message."""
    identified, times_said = [], Counter[tuple[str, ...]]()
    for message in messages:
        said = (thread or "", message.id or turn_id or "", message.role or "", message.content)
        is_named = bool(message.id or turn_id)
        if is_named and not message.id:  # one turn may say "yes" twice
            times_said[said] += 1
        own_id = uuid.UUID(bytes=digest(*said, str(times_said[said]))) if is_named else uuid.uuid4()
        identified.append(Identified(message, str(own_id), is_named))
    return identified


def id_for(own_id: str) -> str:
    return digest(own_id).hex()


def new_messages(workspace: Workspace, identified: Sequence[Identified]) -> dict[str, Message]:
    """Within a step: the messages that have no receipt, by `own_id`. A named one's receipt outlasts its deletion."""
    scope = workspace.scope
    receipts, tombstones = BOOKKEEPER.receipts(scope), BOOKKEEPER.tombstones(scope)
    given = {one.message.id for one in identified} - {""}
    taken = workspace.present(given) if given else set()
    taken |= {id for id in given if tombstones.get(derivation.tombstone_id(id))}
    fresh = {}
    for message, own_id, is_named in identified:
        receipt_id = id_for(own_id)
        if is_named and receipts.get(receipt_id):
            continue
        id = message.id if message.id and message.id not in taken else own_id
        taken.add(id)
        fresh[own_id] = message.replace(id=id)
        if is_named:
            tombstone = derivation.tombstone_id(id)
            receipts.add(
                Receipt(id=receipt_id, content="captured", at=message.at, created_at=message.at, tombstone=tombstone)
            )
    return fresh


def was_deleted(workspace: Workspace, identified: Identified) -> bool:
    """Whether a message is a retry of one that was captured and has since been deleted."""
    receipt = BOOKKEEPER.receipts(workspace.scope).get(id_for(identified.own_id)) if identified.is_named else None
    return bool(receipt and receipt.tombstone and BOOKKEEPER.tombstones(workspace.scope).get(receipt.tombstone))
