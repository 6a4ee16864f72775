import json
import zipfile
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from crux_memory import InvalidInput, episodes, facts, memory
from crux_memory.cli import main
from crux_memory.stores import InMemoryStore

ROOT = "00000000-0000-4000-8000-000000000000"


def chatgpt(id, *contents, **more):
    mapping = {"0": {"message": None, "parent": None}}
    for number, content in enumerate(contents, 1):
        content = {"content_type": "text", "parts": [content]} if isinstance(content, str) else content
        message = {"id": f"m{number}", "author": {"role": "user" if number == 1 else "assistant"}, "content": content}
        mapping[str(number)] = {"message": message, "parent": str(number - 1)}
    return {"id": id, "title": f"About {id}", "mapping": mapping, "current_node": str(len(contents)), **more}


def claude(id, parent, sender, *parts, minute=0):
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    at = f"2025-03-01T09:{minute:02}:00Z"
    return {"uuid": id, "parent_message_uuid": parent, "sender": sender, "content": content, "created_at": at}


CITED = (
    'Try \ue200entity\ue202["city","Oslo","capital"]\ue201. \ue200cite\ue202turn0search1\ue201 It is cold【3†source】.'
)
MENDED = [
    chatgpt("trips", "Where?", {"content_type": "thoughts", "parts": ["Hm"]}, CITED),
    {
        "uuid": "k",
        "chat_messages": [
            claude("a", ROOT, "human", "Note:", {"type": "voice_note", "transcript": "buy rye"}),
            claude("b", "a", "assistant", "Here: <antThinking>An artifact?</antThinking> a list."),
        ],
    },
    {"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "text", "value": "I keep quail"}]},
    {"type": "gemini", "content": "Rye."},
    {"role": "assistant", "content": "<think>Hm</think>"},
    {"role": "user", "content": "Thanks"},
    {"role": "user", "content": "Bye", "at": "2025-03-01T09:00:00Z"},
]
#: The starts of the ids under which release 0.1.0 stored those records.
OLD_IDS = ["0518d297", "0bedaa03", "52d7fcb5", "3e2b767d", "34d3f468", "43c430c2", "a9e34ecf", "25efae2b", "639152eb"]


def test_mended_messages_are_whole_and_clean_and_keep_their_ids(ann, save, said):
    assert ann.import_file(save(MENDED)).skipped == {"messages of reasoning alone": 2}
    wanted = ["Where?", "Try Oslo. It is cold.", "Note:\nbuy rye", "Here: a list.", "Hi\nI keep quail", "Rye."]
    assert sorted(said()) == sorted([*wanted, "Thanks", "Bye"])
    assert [entry.content for entry in episodes().list(ann) if entry.id[:8] not in OLD_IDS] == ["Rye."]
    assert ann.import_file(save(MENDED)).added == 0


@pytest.mark.parametrize(
    "message",
    [
        {"type": "Gemini", "content": [{"text": "Rye."}]},
        {"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": "Rye."}]},
        {"role": "assistant", "content": [{"type": "text", "text": {"value": "Rye.", "annotations": []}}]},
        {"role": "assistant", "content": [{"type": "reasoning", "text": "Hm"}, {"type": "text", "content": "Rye."}]},
        {"role": "assistant", "content": [{"type": "output_audio", "transcript": "Rye."}]},
    ],
)
def test_words_in_rarer_places_are_read(ann, save, message):
    assert ann.import_file(save([message])).skipped == {}
    assert [(entry.role, entry.content) for entry in episodes().list(ann)] == [("assistant", "Rye.")]


@pytest.mark.parametrize(
    "record",
    [
        {"type": "oracle", "content": "Rye."},
        {"role": "user", "content": "", "body": "Rye."},
        {"role": "user", "content": [{"type": "poll", "question": "Rye?"}]},
        chatgpt("c", {"content_type": "poll", "question": "Rye?"}),
        chatgpt("c", {"content_type": "multimodal_text", "parts": [{"content_type": "poll", "question": "Rye?"}]}),
        {"chat_messages": [claude("a", ROOT, "human", {"type": "poll", "question": "Rye?"})]},
    ],
)
def test_text_that_cannot_be_read_is_never_called_empty(ann, save, record):
    with pytest.raises(InvalidInput, match=r"nothing to import \(3 unread messages; file, line 1.*2 more like it"):
        ann.import_file(save([record] * 3))
    assert ann.import_file(save([record, {"role": "user", "content": "Hi"}])).skipped == {"unread messages": 1}


@pytest.mark.parametrize("text", ["[]", "\n\n", "Dear diary", '{"a": 1}', "a,b\n1,2", "role,content\n", "<html>"])
def test_a_file_that_gives_nothing_is_an_error_that_lists_the_formats(ann, save, text):
    with pytest.raises(InvalidInput, match=r"ChatGPT.*Codex.*CSV"):
        ann.import_file(save(text))


def test_claude_gives_the_current_branch_or_else_the_newest(app, ann, save, said):
    messages = [
        claude("a", ROOT, "human", "I avoid pears"),
        claude("c", ROOT, "human", "I avoid peanuts", minute=2),
        claude("d", "c", "assistant", "No peanuts.", minute=3),
        claude("b", "a", "assistant", "No pears.", minute=1),
    ]
    assert ann.import_file(save([{"chat_messages": messages}])).skipped == {"messages on abandoned branches": 2}
    assert said() == ["I avoid peanuts", "No peanuts."]
    ben = app.scope(user="ben")
    ben.import_file(save([{"chat_messages": messages, "current_leaf_message_uuid": "b"}]))
    assert episodes().list(ben)[0].content == "No pears."


def test_broken_conversations_are_named_and_the_rest_is_imported(ann, save, said):
    gap = chatgpt("gap", "lost", "gone", "kept")
    del gap["mapping"]["2"]
    broken = [{"title": "Bare", "create_time": 1741165200}, chatgpt("null", "x", mapping=None), gap]
    result = ann.import_file(save(json.dumps([*broken, chatgpt("fine", "Hi", current_node="gone")])))
    assert said() == ["kept", "Hi"]
    assert result.skipped == {"conversations with no mapping": 2, "messages cut off by a missing parent": 1}
    assert all(title in str(result) for title in ("'Bare'", "'About null'", "'About gap'"))


def test_titles_are_kept_but_never_replace_the_users(ann, save):
    ann.threads.rename("bees", "Mine")
    by_claude = {"uuid": "k", "name": "Trains", "chat_messages": [claude("a", ROOT, "human", "Hi")]}
    ann.import_file(save([chatgpt("bees", "Hi"), chatgpt("rye", "Hi"), chatgpt("empty", ""), by_claude]))
    assert {one.id: one.title for one in ann.threads.list()} == {"bees": "Mine", "rye": "About rye", "k": "Trains"}


def test_a_date_with_no_zone_follows_the_scope_and_does_not_change_the_id(app, save):
    file = save([{"role": "user", "content": "Hi", "at": "2025-03-01 09:00"}])
    scopes = [app.scope(user="ann", timezone=zone) for zone in ("Asia/Tokyo", None)]
    assert [scope.import_file(file).added for scope in scopes] == [1, 0]
    assert episodes().list(scopes[0])[0].at == datetime(2025, 3, 1, tzinfo=UTC)


def test_a_paged_reply_says_what_it_lacks(ann, save):
    pages = [{"count": 2, "next": "…", "results": [{"id": text, "memory": text}]} for text in ("Bees", "Cello")]
    result = ann.import_file(save(pages[:1], "1.json"))
    assert result.skipped == {"on other pages": 1} and "only 1 of its 2" in result.warnings[0]
    result = ann.import_file(save(pages[1:], "2.json").parent)
    assert (result.added, result.warnings) == (1, ())


def test_each_user_gets_a_namespace(app, ann, save, tmp_path):
    file = save([{"memory": f"Fact {n}", "user_id": user} for n, user in enumerate(["ann", "ben", "ann", None])])
    result = app.import_users(file)
    assert (result.namespaces, result.skipped) == ({"user:ann": 2, "user:ben": 1}, {"of no user": 1})
    assert [fact.content for fact in facts().list(app.scope(user="ben"))] == ["Fact 1"]
    assert app.import_users(file).added == ann.import_file(file, user="ann").added == 0
    with pytest.raises(InvalidInput, match="one field"):
        memory("solo", store=app.store, namespace="me", blocks=[facts()]).import_users(file)
    command = ["import", str(file), "--each-user", "--store", str(tmp_path / "cli.db"), "--json"]
    for more, wanted in (([], {"ann": 2, "ben": 1}), (["--namespace", "u:{id}"], {"u:ann": 2, "u:ben": 1})):
        assert json.loads(CliRunner().invoke(main, [*command, *more]).stdout)["namespaces"] == wanted


def test_the_mcp_servers_graph_becomes_facts(ann, save):
    entity = {"type": "entity", "name": "Ann", "entityType": "person", "observations": ["Keeps bees"]}
    relation = {"type": "relation", "from": "Ann", "to": "Acme", "relationType": "works_at"}
    assert ann.import_file(save([entity, relation])).added == 2
    entity["observations"].append("Plays the cello")
    assert ann.import_file(save([{"entities": [entity], "relations": [relation]}])).added == 1
    wanted = {"Ann (person): Keeps bees", "Ann (person): Plays the cello", "Ann works at Acme"}
    assert {fact.content for fact in facts().list(ann)} == wanted


def test_what_an_export_holds_beside_its_conversations_is_named(tmp_path):
    said = {"uuid": "c", "chat_messages": [{"uuid": "m", "sender": "human", "text": "I keep quail"}]}
    with zipfile.ZipFile(tmp_path / "claude.zip", "w") as archive:
        archive.writestr("conversations.json", json.dumps([None, said]))
        archive.writestr("memories.json", json.dumps([{"conversations_memory": "Keeps quail"}]))
    scope = memory("app", store=InMemoryStore(), namespace="ann", blocks=[episodes()]).scope()
    printed = str(scope.import_file(tmp_path / "claude.zip"))
    assert episodes().count(scope) == 1 and "memories.json" in printed and "a record is null" in printed
