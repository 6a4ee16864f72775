"""The knowledge graph of the reference MCP memory server: its `memory.jsonl`, or a reply of `read_graph`."""

from collections.abc import Iterator
from typing import Any

import msgspec

from crux_memory.llm.shapes import FromFile, type_of
from crux_memory.transfer.formats.said import Place, Said, Wording, objects


class _Entity(msgspec.Struct, rename="camel"):
    name: str
    entity_type: str | None = None
    observations: list[str] | None = None

    def facts(self) -> list[str]:
        label = f"{self.name} ({self.entity_type})" if self.entity_type else self.name
        observed = [f"{label}: {text.strip()}" for text in self.observations or () if text.strip()]
        return observed or [label]


class _Relation(msgspec.Struct, rename={"source": "from", "relation_type": "relationType"}):
    source: str
    to: str
    relation_type: str

    def facts(self) -> list[str]:
        return [f"{self.source} {self.relation_type.replace('_', ' ')} {self.to}"]


def holds(data: dict[str, Any]) -> bool:
    if "role" in data or "content" in data:
        return False
    return type_of(data).lower() in ("entity", "relation") or data.keys() == {"entities", "relations"}


def read(data: dict[str, Any], place: Place) -> Iterator[Said]:
    """A fact for each observation and each relation. Each names its entity, so that it stands alone in a prompt."""
    if kind := type_of(data).lower():
        entities, relations = ([data], []) if kind == "entity" else ([], [data])
    else:
        entities, relations = objects(data["entities"]), objects(data["relations"])
    records: list[_Entity | _Relation] = [*msgspec.convert(entities, list[_Entity])]
    records += msgspec.convert(relations, list[_Relation])
    for record in records:
        for fact in record.facts():
            yield Said(Wording(FromFile(role="user", content=fact)), None, place.position, user=place.user, fact="mcp:")
