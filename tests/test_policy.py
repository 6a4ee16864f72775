import pytest

from crux_memory import (
    Declined,
    InvalidInput,
    Policy,
    Scope,
    episodes,
    facts,
    recent_messages,
    redact_secrets,
    working_state,
)

KEY = "sk-proj-" + "A1b2" * 8


def test_redaction_runs_on_every_way_in_before_storing_and_embedding(compose, store):
    seen = []

    def embed(texts):
        seen.extend(texts)
        return [[1.0, 2.0]] * len(texts)

    log, state = episodes(embed=embed), working_state()
    known = facts(embed=embed, extract=lambda turn: seen.append(turn.text) or [f"Extracted {KEY}"])
    app = compose(log, known, state, recent_messages(), policy=Policy(redact=redact_secrets))
    ann = app.scope(user="ann")
    entry = log.record(ann, f"key {KEY}", metadata={KEY: [KEY]}, tags=[KEY], name=KEY)
    log.record_many(ann, [KEY])
    known.update(ann, known.record(ann, "plain", subject=KEY).id, lambda fact: fact.replace(content=KEY))
    state.set(ann, {"a": {"b": KEY}})
    state.patch(ann, lambda old: {"c": KEY})
    ann.chat(
        lambda m: [{"type": "tool_use", "id": "t", "name": "pay", "input": {"k": KEY}}],
        [{"role": "user", "content": KEY}],
    )
    app.flush()  # the exchange was waiting for its tool's result
    ann.proposals.edit(ann.proposals.list()[0].id, f"Edited {KEY}")
    assert not ann.tools().call("remember_facts", {"content": f"Tool {KEY}"}).failed
    assert not ann.tools().call("update_working_state", {"changes": {"d": KEY}}).failed
    bodies = [record.body for partition in store.partitions() for record in store.scan(partition)]
    assert entry.content == "key [API key]" and len(seen) > 5 and KEY not in repr([bodies, seen])
    with pytest.raises(InvalidInput, match="policy"):
        log.record(Scope(store, "app", "ann"), KEY)


def test_a_card_given_as_a_number_is_redacted_and_arguments_stay_json(compose):
    recent = recent_messages()
    ann = compose(recent, policy=Policy(redact=redact_secrets)).scope(user="ann")
    (call,) = ann.capture([{"type": "function_call", "name": "pay", "arguments": '{"card": 4111111111111111}'}])
    assert call.calls[0].arguments == '{"card":"[card number]"}' and "4111" not in call.content
    assert recent.record(ann, "x", metadata={"card": 4111111111111111}).metadata == {"card": "[card number]"}


def test_should_remember_leaves_out_and_validate_refuses(compose):
    log, state = episodes(), working_state()
    policy = {
        "should_remember": lambda entry: "skip" not in entry.content,
        "validate": lambda entry: "bad" not in entry.content,
    }
    ann = compose(log, state, policy=policy).scope(user="ann")
    with pytest.raises(Declined):
        log.record(ann, "skip")
    assert len(log.record_many(ann, ["one", "skip"])) == 1
    assert len(ann.capture([{"role": "user", "content": text} for text in ("skip", "two")])) == 1
    for refused in (lambda: log.record_many(ann, ["three", "bad"]), lambda: state.set(ann, {"k": "bad"})):
        with pytest.raises(InvalidInput, match="invalid"):
            refused()
    assert (log.count(ann), state.get(ann)) == (2, None)


@pytest.mark.parametrize("policy", [redact_secrets, {"redcat": str}, {"redact": "yes"}])
def test_a_policy_that_would_do_nothing_is_refused(compose, policy):
    with pytest.raises(InvalidInput):
        compose(episodes(), policy=policy)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (f'{{"k":"a\\n{KEY}"}}', '{"k":"a\\n[API key]"}'),
        (f"密钥是{KEY}。", "密钥是[API key]。"),
        ("AKIA" + "Z" * 16 + " ghp_" + "a" * 36, "[API key] [API key]"),
        ("pay 4111 1111 1111 1111 12 29", "pay [card number] 12 29"),
        ("2026 4111-1111-1111-1111, 3782 822463 10005", "2026 [card number], [card number]"),
        ("card:\\n4111111111111111", "card:\\n[card number]"),
        ("卡号5555555555554444", "卡号[card number]"),
        *((same, same) for same in ["order 4111111111111112", "at 1767225600000", "task-management-system-overview"]),
    ],
)
def test_the_shipped_redactor(text, wanted):
    assert redact_secrets(text) == wanted == redact_secrets(wanted)
