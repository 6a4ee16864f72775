import json
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

from crux_memory import InvalidInput, Policy, episodes, facts, limits, redact_secrets
from crux_memory.chat.injection import delimited
from crux_memory.transfer import importing, reading

SAMPLES = Path(__file__).with_name("exports")
log, known = episodes(), facts()


@pytest.fixture
def ann(compose):
    return compose(known, log).scope(user="ann")


@pytest.fixture
def save(tmp_path):
    def write(content, encoding="utf-8"):
        text = (
            content if isinstance(content, str) else "\n".join(json.dumps(line, ensure_ascii=False) for line in content)
        )
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return tmp_path / "file"

    return write


def turns(scope):
    return [(entry.role, entry.content[:14]) for entry in log.list(scope)][::-1]


def user(content, **more):
    return {"role": "user", "content": content, **more}


WANTED = {
    "chatgpt.json": [("user", "Why are the le"), ("assistant", "Most likely to"), ("user", "Thanks. It sta")],
    "claude.json": [("user", "Is there a nig"), ("assistant", "Yes, it leaves")],
    "sharegpt.json": [("user", "我下个月要搬到成都。"), ("assistant", "祝你搬家顺利！")],
    "openai.jsonl": [
        *[
            ("user", "Where is order"),
            ("assistant", 'track({"order"'),
            ("tool", "In Leeds"),
            ("assistant", "It is at the L"),
        ],
        *[("user", "Do you sell ki"), ("assistant", "We do.")],
    ],
}


@pytest.mark.parametrize("name", WANTED)
def test_a_sample_gives_its_turns_once_however_it_was_saved(ann, save, tmp_path, monkeypatch, name):
    monkeypatch.setattr(reading, "_CHUNK", 7)
    assert ann.import_file(SAMPLES / name).added == len(WANTED[name]) and turns(ann) == WANTED[name]
    assert len({entry.thread for entry in log.list(ann)}) == 1 + (name == "openai.jsonl")
    text = (SAMPLES / name).read_text("utf-8")
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in (
            ("user.json", "{}"),
            ("__MACOSX/._conversations.json", "x"),
            ("a/conversations.json", text),
        ):
            archive.writestr(member, content)
    again = [ann.import_file(tmp_path / "export.zip")]
    for encoding in ("utf-8-sig", "utf-16", "utf-16-be"):
        again.append(
            ann.import_file(save(text.replace("\n", "\r\n\r\n").replace('"assistant"', '"ASSISTANT"'), encoding))
        )
    assert [(result.added, result.skipped["already there"]) for result in again] == [(0, len(WANTED[name]))] * 4


def test_chatgpt_keeps_dates_follows_the_path_and_honours_do_not_remember(ann, save):
    (conversation,) = json.loads((SAMPLES / "chatgpt.json").read_text("utf-8"))
    result = ann.import_file(save([conversation | {"is_do_not_remember": True}]))
    assert str(result) == "Added 0. Skipped 1 conversations marked do not remember."
    conversation["mapping"]["n8"]["message"]["create_time"] = 1741160000
    assert ann.import_file(save([conversation])).skipped["messages on abandoned branches"] == 1
    assert turns(ann) == WANTED["chatgpt.json"]
    assert {(entry.thread, entry.at.timestamp()) for entry in log.list(ann)} == {("c-1", 1741165200.5)}
    conversation["mapping"]["n1"]["parent"] = "n9"
    assert "parent is missing" in ann.import_file(save([conversation])).warnings[0]


def test_two_users_never_land_in_one_namespace_unasked(ann):
    with pytest.raises(InvalidInput, match="'u1' and 'u2'"):
        ann.import_file(SAMPLES / "mem0.json")
    with pytest.raises(InvalidInput, match="nothing of"):
        ann.import_file(SAMPLES / "mem0.json", user="u3")
    assert [ann.import_file(SAMPLES / "mem0.json", user="u2").added for _ in range(2)] == [1, 0]
    assert [(fact.content, fact.metadata, fact.at.hour) for fact in known.list(ann)] == [
        ("Plays the cello", {"topic": "music"}, 17)
    ]


def test_every_spelling_of_a_date_is_one_date(ann, save):
    for at in ("2025-03-05T09:00:00Z", "2025-03-05 10:00+01:00", 1741165200, "1741165200", 1741165200000.0):
        ann.import_file(save([user("Hi", timestamp=at, name="Åsa", thread=7)]))
    assert [(e.at, e.name, e.thread) for e in log.list(ann)] == [(datetime(2025, 3, 5, 9, tzinfo=UTC), "Åsa", "7")]


def test_a_grown_file_adds_its_new_turns_and_a_second_yes(ann, save):
    lines = [user("yes"), user("yes"), user("no")]
    assert [ann.import_file(save([{"messages": lines[:count]}])).added for count in (1, 3, 3)] == [1, 2, 0]
    for question in ("Tea?", "Coffee?"):
        assert ann.import_file(save([{"role": "assistant", "content": question}, user("yes")])).added == 2


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"role": "user", "content": ', "not JSON"),
        ("[1", "expected a message"),
        ('{"speaker": "user", "text": "x"}', "speaker"),
        ('{"role": "user", "body": "x"}', "no content"),
        (json.dumps(user("x", at="01/02/2024")), "01/02/2024"),
        (json.dumps(user("x", at=45000)), "45000"),
        (json.dumps({"messages": [user("x"), {"content": "y"}]}), "message 2.*role"),
        (json.dumps({"messages": "x"}), "array"),
        (json.dumps(user("x" * 2_000_000)), "1 MB"),
        ('{"type": "human", "data": {"content": "x"}}', "no content"),
        ('{"conversations": [{"from": "human", "txt": "x"}]}', "no content"),
        ('{"role": "user", "content": {"parts": ["x"]}}', "no content"),
        (json.dumps(user("x", at=10**400)), "date"),
        ("[" * 100_000, "recursion|Stack overflow"),
    ],
    ids=range(14),
)
def test_a_bad_record_is_named_and_nothing_is_written(ann, save, monkeypatch, bad, cause):
    monkeypatch.setattr(importing, "_BATCH_BYTES", 1)
    with pytest.raises(InvalidInput, match=f"line 3.*{cause}"):
        ann.import_file(save(f"{json.dumps(user('fine'))}\n\n{bad}"))
    assert log.count(ann) == 0


@pytest.mark.parametrize(
    "bad",
    [
        user("x" * (limits.CONTENT_BYTES + 1)),
        user("x", thread="two\nlines"),
        user("x", tags=[""]),
        user("x", metadata=[1]),
        user("x", at="0001-01-01T00:30:00"),
    ],
    ids=["text", "thread", "tags", "metadata", "time"],
)
def test_a_bad_message_is_found_among_many_like_it(compose, save, monkeypatch, bad):
    monkeypatch.setattr(importing, "_BATCH_BYTES", 1)
    ann = compose(log).scope(user="ann", timezone="Asia/Tokyo")
    with pytest.raises(InvalidInput, match="line 4"):
        ann.import_file(save([user("one"), user("two"), user("three"), bad]))
    assert log.count(ann) == 0


def test_a_policy_checks_every_message_before_any_is_written(compose, save, monkeypatch):
    monkeypatch.setattr(importing, "_BATCH_BYTES", 1)
    ann = compose(log, policy=Policy(validate=lambda entry: entry.content != "bad")).scope(user="ann")
    with pytest.raises(InvalidInput, match="line 4"):
        ann.import_file(save([user("one"), user("two"), user("three"), user("bad")]))
    assert log.count(ann) == 0


def test_an_empty_message_does_not_vouch_for_its_thread(ann, save, monkeypatch):
    monkeypatch.setattr(importing, "_BATCH_BYTES", 1)
    with pytest.raises(InvalidInput, match="line 4"):
        ann.import_file(save([user("one"), user("two"), user("", thread="a\nb"), user("x", thread="a\nb")]))
    assert log.count(ann) == 0


def test_plain_messages_are_stored_as_any_other(compose, save):
    texts = [
        "Hi",
        " \n",
        "",
        "a <think>b</think>",
        "<think>b</think> c",
        "broken \ud83d",
        delimited("known") + "\n\nHi",
    ]
    plain = [
        {"role": role, "content": text, "at": "2025-03-01T09:00:00Z", **more}
        for role in ("Human", "gpt", "tool", "system", "narrator")
        for text in texts
        for more in ({}, {"id": 7, "name": " Ann\nLee"})
    ]
    app, stored = compose(log), []
    for name, messages in (("ann", plain), ("bob", [message | {"unread": 1} for message in plain])):
        result = app.scope(user=name).import_file(save(json.dumps(messages)))
        stored.append((result, [entry.replace(created_at=None) for entry in log.list(app.scope(user=name))]))
    assert stored[0] == stored[1] and result.added > 30


def test_files_that_cannot_be_read(ann, save, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_BYTES", 100_000)
    with zipfile.ZipFile(tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("conversations.json", " " * 200_000)
    (tmp_path / "empty").touch()
    (tmp_path / "cut.zip").write_bytes((tmp_path / "large.zip").read_bytes()[:99])
    for file, cause in (
        ("large.zip", "limit"),
        ("cut.zip", "zip"),
        ("missing", "No such"),
        ("empty", "is empty"),
        (save([user("é")], "cp1252"), "UTF-8"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            ann.import_file(tmp_path / file)


def test_no_model_is_called_unless_asked_and_the_policy_comes_first(compose, save):
    seen, other = [], episodes("other")
    extracting = facts(extract=lambda turn: seen.append(turn.text) or ["Pays by card"])
    policy = Policy(redact=redact_secrets, should_remember=lambda entry: entry.content != "skip")
    app, file = compose(extracting, log, other, policy=policy), save([user("4111 1111 1111 1111"), user("skip")])
    assert app.scope(user="ann").import_file(file, "other").skipped == {"declined by the policy": 1} and not seen
    for _ in range(2):
        app.scope(user="ben").import_file(file, extract=True)
    assert (
        seen == ["user: [card number]"]
        and len(app.scope(user="ben").proposals.list()) == other.count(app.scope(user="ann")) == 1
    )


def test_a_user_named_around_conversations_counts(ann, save):
    file = save([{"user_id": name, "conversations": [{"messages": [user(f"I am {name}")]}]} for name in ("ann", "bob")])
    with pytest.raises(InvalidInput, match="must not be mixed"):
        ann.import_file(file)
    assert ann.import_file(file, user="bob").added == 1 and turns(ann) == [("user", "I am bob")]


def test_conversations_that_open_alike_stay_apart_and_are_not_doubled(ann, save):
    one, two = ({"messages": [user("Hi"), user(text)]} for text in ("one", "two"))
    assert [ann.import_file(save(lines)).added for lines in ([one], [two, one])] == [2, 2]
    assert len({entry.thread for entry in log.list(ann) if entry.content != "Hi"}) == 2


def test_a_memory_that_mem0_edited_replaces_its_earlier_text(ann, save):
    for city, updated in (("Paris", None), ("Rome", "2026-02-01"), ("Oslo", "2026-03-01"), ("Paris", None)):
        ann.import_file(save([{"id": "m", "memory": city, "created_at": "2026-01-01", "updated_at": updated}]))
    assert [fact.content for fact in known.list(ann)] == ["Oslo"]


def test_a_file_can_go_into_a_second_block(compose):
    other = episodes("other")
    ann = compose(log, other).scope(user="ann")
    first = ann.import_file(SAMPLES / "chatgpt.json")
    assert ann.import_file(SAMPLES / "chatgpt.json", into=other).added == first.added == other.count(ann)


def test_a_mem0_edit_can_bring_back_earlier_words(ann, save):
    for day, city in enumerate(["Rome", "Oslo", "Rome"], 1):
        dates = {"created_at": "2025-01-01T00:00Z", "updated_at": f"2025-02-0{day}T00:00Z"}
        ann.import_file(save([{"results": [{"id": "m1", "memory": f"Lives in {city}", **dates}]}]))
    assert [fact.content for fact in known.list(ann)] == ["Lives in Rome"]


def test_a_file_may_hold_items_and_parts_that_a_capture_would_refuse(ann, save):
    parts = [{"type": "text", "text": "Hi"}, {"type": "sticker", "caption": "a cat"}]
    result = ann.import_file(save([{"type": "notice", "content": "Ann joined"}, user(parts)]))
    assert turns(ann) == [("user", "Hi")]
    assert result.skipped == {"unread messages": 1, "unread parts of messages": 1}
    assert "line 1" in result.warnings[0] and "'notice'" in result.warnings[0] and "'sticker'" in result.warnings[1]


def test_a_huge_message_is_refused_and_never_cut(compose, save):
    ann = compose(log, policy=Policy(redact=lambda text: text.replace("x", ""))).scope(user="ann")
    with pytest.raises(InvalidInput, match="1 MB"):
        ann.import_file(save([user("x" * 3_000_000 + "y" * 2_000_000)]))


def test_json_that_strict_parsers_refuse_is_read(save):
    text = '{"a": "tab\there"}\n\ufeff[{"a": 123456789012345678901234567890},\n{"a": "\\ud800"}, {"a": Infinity}]'
    assert [(value.data["a"], value.position) for value in reading.values(save(text))] == [
        ("tab\there", "file, line 1"),
        (123456789012345678901234567890, "file, line 2, item 1"),
        ("\ud800", "file, line 3, item 2"),
        (float("inf"), "file, line 3, item 3"),
    ]


def test_a_claude_message_whose_only_text_is_in_a_new_kind_of_part_is_kept(ann, save):
    parts = [{"type": "thinking", "text": "hm"}, {"type": "dictation", "text": "Hi"}]
    ann.import_file(save([{"chat_messages": [{"sender": "human", "text": "", "content": parts}]}]))
    assert turns(ann) == [("user", "Hi")]
