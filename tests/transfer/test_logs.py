import pytest

from crux_memory import Policy, episodes, memory

KEY = "sk-ant-" + "A1b2" * 8


def line(id, parent, role, content, **more):
    at = f"2026-01-05T09:00:{int(id):02}Z"
    fields = {"uuid": str(id), "parentUuid": parent and str(parent), "sessionId": "s1", "timestamp": at}
    return {"type": role, **fields, "message": {"role": role, "content": content}, **more}


def call(id, command):
    return [{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}]


def result(id, text):
    return [{"type": "tool_result", "tool_use_id": id, "content": text}]


CLAUDE_CODE = [
    {"type": "queue-operation", "operation": "enqueue", "content": "Fix the build", "sessionId": "s1"},
    {"type": "summary", "summary": "Another session", "leafUuid": "elsewhere"},
    line(1, None, "user", "Caveat: local commands follow", isMeta=True),
    line(2, 1, "user", "<command-name>/model</command-name>\n<command-message>model</command-message>"),
    line(3, 2, "user", "<system-reminder>Be brief</system-reminder>\nFix the build"),
    line(4, 3, "assistant", [{"type": "thinking", "thinking": "Hm"}]),
    line(5, 4, "assistant", [{"type": "text", "text": "Looking."}]),
    line(6, 5, "assistant", call("t1", 'export DB_PASSWORD="tulip fields 9"')),
    line(7, 6, "assistant", call("t2", "cat .env")),
    line(8, 6, "user", result("t1", "done")),
    line(9, 7, "user", result("t2", f"KEY={KEY}\n\n<system-reminder>Careful</system-reminder>")),
    line(10, None, "user", "Search the tree", isSidechain=True),
    line(11, 9, "user", "Use pears"),
    line(12, 11, "assistant", "Pears it is."),
    line(13, 9, "user", "Use peanuts"),
    {"type": "system", "subtype": "compact_boundary", "uuid": "14", "parentUuid": None, "logicalParentUuid": "gone"}
    | {"sessionId": "s1"},
    line(15, 14, "user", "This session is being continued", isCompactSummary=True),
    line(16, 15, "assistant", "Peanuts it is."),
    {"type": "custom-title", "customTitle": f"Build {KEY}", "sessionId": "s1"},
    {"type": "ai-title", "aiTitle": "Fixing a build", "sessionId": "s1"},
]


def item(payload, kind="response_item"):
    return {"timestamp": "2026-01-06T09:00:00Z", "type": kind, "payload": payload}


def message(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


ITEMS = [
    message("user", "# AGENTS.md instructions for /app\n\n<INSTRUCTIONS>Be brief</INSTRUCTIONS>"),
    message("user", "<environment_context>\n<cwd>/app</cwd>\n</environment_context>"),
    message("user", "# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\nRun the tests"),
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}], "content": None},
    {"type": "local_shell_call", "call_id": "c1", "action": {"command": ["pytest"]}},
    {"type": "function_call_output", "call_id": "c1", "output": '{"output":"1 failed","metadata":{"exit_code":1}}'},
    {"type": "custom_tool_call", "call_id": "c2", "name": "apply_patch", "input": f"+key = {KEY}"},
    message("assistant", "Fixed."),
]
CODEX = [
    item({"id": "x1", "source": "cli"}, "session_meta"),
    *map(item, ITEMS),
    item({"type": "agent_message", "message": "Fixed."}, "event_msg"),
    item(message("user", "Now delete it all")),
    item(message("assistant", "Deleted.")),
    item({"type": "thread_rolled_back", "num_turns": 1}, "event_msg"),
    item({"message": "So far", "replacement_history": ITEMS}, "compacted"),
]
OLD_CODEX = [{"id": "x1", "timestamp": "2025-08-01T09:00:00Z", "instructions": None}, {"record_type": "state"}, *ITEMS]


def test_claude_code(ann, save, said):
    skipped = ann.import_file(save(CLAUDE_CODE)).skipped
    assert said() == [
        "Fix the build",
        "Looking.",
        'Bash({"command":"export DB_PASSWORD=\\"[secret]\\""})',
        'Bash({"command":"cat .env"})',
        "done",
        "KEY=[API key]",
        "Use peanuts",
        "Peanuts it is.",
    ]
    assert skipped["messages on abandoned branches"] == 2 and skipped["messages of sub-agents"] == 1
    assert ann.threads.get("s1").title == "Build [API key]"


@pytest.mark.parametrize("log", [CODEX, OLD_CODEX], ids=["new", "old"])
def test_codex(ann, save, said, log):
    assert not ann.import_file(save(log)).warnings
    shell, patch = 'local_shell({"command":["pytest"]})', "apply_patch(+key = [API key])"
    assert said() == ["Run the tests", shell, "Exit code: 1\n1 failed", patch, "Fixed."]
    assert ann.threads.get("x1").size == 5


@pytest.mark.parametrize("log", [CLAUDE_CODE[:12], CODEX[:10]], ids=["claude code", "codex"])
def test_a_log_that_grows_and_ends_in_a_torn_line_adds_each_message_once(app, ann, save, log):
    added = 0
    for count in range(5, len(log) + 1):
        file = save(log[:count])
        file.write_bytes(file.read_bytes() + '{"type": "user", "message": "é'.encode()[:-1])
        outcome = ann.import_file(file)
        added += outcome.added
        assert outcome.skipped["unread lines"] == 1
    assert added == app.scope(user="ben").import_file(save(log)).added


def test_a_folder_gives_its_logs_and_what_a_fork_repeats_is_kept_once(ann, save, said):
    save(CLAUDE_CODE, "a/s1.jsonl")
    resumed = [*CLAUDE_CODE, line(17, 16, "user", "More")]
    save([one | {"sessionId": "s2"} for one in resumed], "a/s2.jsonl")
    save(CODEX, "sessions/rollout-1.jsonl")
    fork = item({"id": "x2", "forked_from_id": "x1"}, "session_meta")
    save([fork, *CODEX, item(message("user", "Forked"))], "sessions/rollout-2.jsonl")
    helper = item({"id": "x3", "source": {"subagent": "review"}}, "session_meta")
    save([helper, item(message("user", "Review this"))], "sessions/rollout-3.jsonl")
    save("packed", "sessions/rollout-4.jsonl.zst")
    save([{"id": "x1", "thread_name": "Tests"}], "session_index.jsonl")
    outcome = ann.import_file(save([{"role": "user", "content": KEY}], "settings.json").parent)
    assert {thread.id: thread.size for thread in ann.threads.list()} == {"s1": 8, "s2": 1, "x1": 5, "x2": 1}
    assert ann.threads.get("x1").title == "Tests" and KEY not in "".join(said())
    assert outcome.skipped["unread files"] == 1 and "rollout-4" in outcome.warnings[0]


def test_secrets_go_before_the_memorys_own_policy_unless_they_are_to_be_kept(app, save):
    policy = Policy(redact=lambda text: text.replace("Build", "B."))
    own = memory("own", store=app.store, namespace="{user}", blocks=[episodes()], policy=policy)
    for user, keep, title in (("ann", False, "B. [API key]"), ("ben", True, f"B. {KEY}")):
        own.scope(user=user).import_file(save(CLAUDE_CODE), keep_secrets=keep)
        assert own.scope(user=user).threads.get("s1").title == title


def test_a_huge_output_is_cut_and_does_not_block_the_log(ann, save, said):
    outcome = ann.import_file(save([line(1, None, "user", result("t", "é " * 400_000))]))
    assert said()[0].endswith("[cut]") and "over 1 MB" in outcome.warnings[0]
