import dataclasses
from datetime import date

import attrs
import msgspec
import pytest

from crux_memory import InvalidInput, working_state


@dataclasses.dataclass
class Place:
    city: str = ""


@attrs.define
class WithAttrs:
    goal: str
    due: date | None = None
    stops: list[Place] = attrs.Factory(list)


@dataclasses.dataclass
class WithDataclass:
    goal: str
    due: date | None = None
    stops: list[Place] = dataclasses.field(default_factory=list)


class WithStruct(msgspec.Struct, omit_defaults=True):
    goal: str
    due: date | None = None
    stops: list[Place] = []


@pytest.mark.parametrize("schema", [WithAttrs, WithDataclass, WithStruct])
def test_a_typed_value_is_validated(compose, schema):
    state = working_state(schema=schema)
    ann = compose(state).scope(user="ann")
    assert state.get(ann) is None
    state.set(ann, schema("move"))
    wanted = schema("move", date(2026, 5, 1), [Place("Oslo")])
    assert state.patch(ann, {"due": date(2026, 5, 1), "stops": [{"city": "Oslo"}]}) == wanted
    for bad in ({"goal": 7}, {"gaol": "x"}, {"stops": [{"ctiy": "Rome"}]}, ["goal"]):
        with pytest.raises(InvalidInput):
            state.patch(ann, bad)
    with pytest.raises(InvalidInput):
        state.set(ann, schema(7))
    assert state.get(ann) == wanted
    assert state.patch(ann, lambda old: schema(old.goal + "!")) == schema("move!")


def test_an_untyped_value_is_copied_per_thread_and_rendered_as_written(compose):
    state = working_state()
    app = compose(state)
    ann, value = app.scope(user="ann"), {"目标": "搬家", "stops": ["Malmö"], "none": None}
    state.set(ann, value)
    value["stops"].append("changed")
    state.get(ann)["stops"].append("changed")
    assert ann.render().text == '## Working state\n- 目标: 搬家\n- stops: ["Malmö"]'
    assert state.get(app.scope(user="ann", thread="other")) is None
    state.clear(ann)
    assert (state.get(ann), ann.render().text) == (None, "")


def test_ttl_counts_from_the_last_write(compose, clock):
    state = working_state(ttl="1h")
    app = compose(state)
    ann = app.scope(user="ann")
    for key in "ab":
        state.patch(ann, {key: 1})
        clock.advance(minutes=50)
    assert state.get(ann) == {"a": 1, "b": 1}
    clock.advance(minutes=11)
    assert (state.get(ann), ann.render().text) == (None, "")
    assert state.patch(ann, {"c": 1}) == {"c": 1}
    clock.advance(hours=2)
    assert [app.sweep(dry_run=True), app.sweep(), app.sweep()] == [{"working_state": n} for n in (1, 1, 0)]
