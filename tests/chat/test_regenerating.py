"""A question is stored once however often it is answered, and nothing that was really said again is lost."""

import pytest

from crux_memory import InvalidInput, Policy, episodes, facts, memory, recent_messages, redact_secrets

log, recent = episodes(), recent_messages()


def user(content, **more):
    return {"role": "user", "content": content, **more}


def assistant(content):
    return {"role": "assistant", "content": content}


def calling(id):
    return {"role": "assistant", "tool_calls": [{"id": id, "function": {"name": "look", "arguments": "{}"}}]}


def result(id):
    return {"role": "tool", "tool_call_id": id, "content": f"found {id}"}


def stored(scope, block=log):
    return [entry.content for entry in block.list(scope)][::-1]


@pytest.fixture
def ann(compose):
    return compose(log, recent).scope(user="ann")


@pytest.mark.parametrize("thread", [None, "t"])
@pytest.mark.parametrize("turn_id", [None, "turn"])
@pytest.mark.parametrize("history", [[], ["Hi", "Hello"]])
def test_the_last_answer_replaces_the_others(compose, thread, turn_id, history):
    transcript = [user("Hi"), assistant("Hello")] if history else []
    if history:
        compose(log, recent).scope(user="ann", thread=thread).capture_reply(transcript[:1], "Hello")
    for answer in ("Sydney", "Perth", "Sydney", "Canberra"):
        ann = compose(log, recent).scope(user="ann", thread=thread)
        ann.chat(lambda messages, answer=answer: answer, [*transcript, user("The capital?")], turn_id=turn_id)
        assert stored(ann) == stored(ann, recent) == [*history, "The capital?", answer]


def test_from_another_process(path, python):
    with memory("app", store=path, namespace="ann", blocks=[log]) as app:
        app.scope().capture_reply([user("The capital?")], "Sydney")
        code = """
            import sys, crux_memory as crux
            app = crux.memory("app", store=sys.argv[1], namespace="ann", blocks=[crux.episodes()])
            app.scope().capture_reply([("user", "The capital?")], "Canberra")
        """
        python(code, path)
        assert stored(app.scope()) == ["The capital?", "Canberra"]


def test_an_earlier_turn_a_week_later_and_the_same_answer(ann, clock):
    transcript = []
    for question in "abc":
        ann.capture_reply([*transcript, user(question)], question.upper())
        transcript += [user(question), assistant(question.upper())]
    clock.advance(days=7)
    assert ann.capture_reply(transcript[:5], "C") == []
    ann.capture_reply(transcript[:3], "better")
    assert stored(ann) == ["a", "A", "b", "c", "C", "better"]


def test_what_was_drawn_from_the_rejected_answer_goes_and_the_users_own_facts_stay(compose):
    def extract(turn):
        found = {"kiwi": "Cannot eat kiwi", "pavlova": "Was offered pavlova"}
        return [fact for word, fact in found.items() if word in turn.text]

    known = facts(extract=extract, write="auto")
    ann = compose(log, known).scope(user="ann")
    ann.capture_reply([user("A kiwi makes me ill. Dessert?")], "Try pavlova")
    assert known.count(ann) == 2
    ann.capture_reply([user("A kiwi makes me ill. Dessert?")], "Try sorbet")
    assert stored(ann, known) == ["Cannot eat kiwi"]


@pytest.mark.parametrize("each_round", [False, True])
def test_a_tool_loop_is_replaced_whole_or_from_its_last_round(compose, each_round):
    ann = compose(log, facts(write="auto")).scope(user="ann")
    for id in "ab":
        if each_round:
            ann.capture_reply([user("Where?")], calling(id))
        for answer in ("Leeds", "York"):
            ann.capture_reply([user("Where?"), calling(id), result(id)], answer)
            assert stored(ann) == ["Where?", "look({})", f"found {id}", answer]


def test_removing_a_rejected_call_does_not_stop_the_memorys_tools(compose):
    ann = compose(log, facts(write="auto")).scope(user="ann")
    for id in "ab":
        ann.chat(lambda messages, id=id: calling(id), [user("I keep bees")])
    assert ann.tools().result("remember_facts", {"content": "Keeps bees"}) == "Saved."


@pytest.mark.parametrize("window", [1, 3, 100])
@pytest.mark.parametrize("answers", [["ok"] * 4, ["one", "two", "three", "four"]])
def test_a_user_who_repeats_themselves_loses_nothing(ann, window, answers):
    transcript = []
    for question, answer in [("Count", "Ready"), *(("go on", answer) for answer in answers)]:
        transcript.append(user(question))
        ann.capture_reply(transcript[-window:], answer)
        transcript.append(assistant(answer))
    assert stored(ann) == [message["content"] for message in transcript]


@pytest.mark.parametrize("lead_in", [[], [user("An example"), assistant("Its answer")]])
def test_the_same_question_next_week(ann, clock, lead_in):
    for answer in ("Rain", "Sun"):
        ann.capture_reply([*lead_in, user("Weather?")], answer)
        clock.advance(days=7)
    assert stored(ann) == ["Weather?", "Rain", "Weather?", "Sun"]


@pytest.mark.parametrize("difference", ["thread", "turn_id", "id", "image", "system", "earlier message"])
def test_conversations_that_open_alike(compose, difference):
    app = compose(log)
    for name in ("one", "two"):
        image = {"type": "image_url", "image_url": {"url": f"data:{name}"}}
        transcript = {
            "id": [user("Look", id=name)],
            "image": [user([image, {"type": "text", "text": "Look"}])],
            "system": [("system", name), user("Look")],
            "earlier message": [user([image]), user("Look")],
        }.get(difference, [user("Look")])
        scope = app.scope(user="ann", thread=name if difference == "thread" else None)
        scope.capture_reply(transcript, name, turn_id=name if difference == "turn_id" else None)
    assert stored(scope) == ["Look", "one", "Look", "two"]


def test_whole_conversations_that_are_alike(ann, clock):
    for answer in ("Rain", "Sun"):
        ann.capture_reply([user("Hi")], "Hello")
        ann.capture_reply([user("Hi"), assistant("Hello"), user("Weather?")], answer)
    assert stored(ann) == ["Hi", "Hello", "Weather?", "Rain", "Hi", "Hello", "Weather?", "Sun"]


@pytest.mark.parametrize(("thread", "asked"), [(None, ["Hi"]), ("t", [])])
def test_an_answer_that_a_transcript_goes_on_from_comes_back(compose, thread, asked):
    ann = compose(log).scope(user="ann", thread=thread)
    for answer in ("Hello", "Hey"):
        ann.capture_reply([user("Hi")], answer)
    for answer in ("Rain", "Sun"):
        ann.capture_reply([user("Hi"), assistant("Hello"), user("Weather?")], answer)
    assert stored(ann) == ["Hi", "Hey", *asked, "Hello", "Weather?", "Sun"]


def test_a_deleted_question_does_not_come_back(ann):
    ann.capture_reply([user("Hi")], "Hello")
    transcript = [user("Hi"), assistant("Hello"), user("I have lupus")]
    ann.delete(ann.capture_reply(transcript, "Sorry")[0].id)
    ann.capture_reply(transcript, "Noted")
    assert stored(ann) == ["Hi", "Hello", "Noted"]


def test_the_record_is_bounded_has_no_words_and_expires(compose, store, clock):
    app = compose(log, receipt_retention="1d")
    for number in range(40):
        app.scope(user="ann", thread="t").capture_reply([user(f"lupus {number}")], "Noted")
    (partition,) = [partition for partition in store.partitions() if partition.kind == "attempts"]
    (record,) = store.scan(partition)
    assert record.body.count(b'"place"') == 16 and b"lupus" not in record.body and b'"thread":"t"' in record.body
    clock.advance(days=2)
    app.sweep()
    assert not store.scan(partition)


def paused(id):
    search = {"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": id}}
    return assistant([{"type": "text", "text": "Searching"}, search])


@pytest.mark.parametrize("each_round", [False, True])
def test_a_paused_turn(ann, clock, each_round):
    transcript = [user("News?")]
    for id in "ab":
        if each_round:
            ann.capture_reply(transcript, paused(id))
        transcript.append(paused(id))
        clock.advance(hours=1)
    ann.capture_reply(transcript, "None")
    assert stored(ann) == ["News?", *(f'Searching\nweb_search({{"query":"{id}"}})' for id in "ab"), "None"]


@pytest.mark.parametrize("reply", [paused("a"), assistant("Cut off by the token limit")])
def test_a_reply_that_is_sent_back_to_be_continued(ann, reply):
    first = ann.capture_reply([user("News?")], reply)[1].content
    ann.capture_reply([user("News?"), reply], "None")
    assert stored(ann) == ["News?", first, "None"]


@pytest.mark.parametrize("each_round", [False, True])
@pytest.mark.parametrize("words", [[], ["May I?"]])
@pytest.mark.parametrize("hours", [0, 5])
def test_an_mcp_approval(ann, clock, each_round, words, hours):
    call = {"name": "wiki", "arguments": "{}", "server_label": "docs"}
    request = [*map(assistant, words), {"type": "mcp_approval_request", "id": "r", **call}]
    approval = {"type": "mcp_approval_response", "approval_request_id": "r", "approve": True}
    if each_round:
        ann.capture_reply([user("Look it up")], request)
    clock.advance(hours=hours)
    reply = [{"type": "mcp_call", "id": "m", "output": "Found", **call}, assistant("Done")]
    ann.capture_reply([user("Look it up"), *request, approval], reply)
    assert stored(ann) == ["Look it up", *words, "wiki({})\nFound", "Done"]


@pytest.mark.parametrize("reference", [{"id": "msg"}, {"id": "msg", "type": "item_reference"}])
def test_a_reference_stands_for_an_answer(ann, reference):
    ann.capture_reply([user("Hi")], "Hello")
    ann.capture_reply([user("Hi"), reference, user("Weather?")], "Rain")
    assert stored(ann) == ["Hi", "Hello", "Weather?", "Rain"]


def test_tags_and_metadata_reach_each_block_through_the_policy(compose):
    policy = Policy(redact=redact_secrets, should_remember=lambda entry: "private" not in entry.tags)
    ann = compose(log, recent, policy=policy).scope(user="ann")
    marks = {"tags": ["web"], "metadata": {"card": "4111 1111 1111 1111"}}
    ann.capture([user("a")], **marks)
    ann.capture_reply([user("b")], calling("c"), **marks)
    ann.chat(lambda messages: "e", [user("d")], **marks)
    ann.capture([user("f")], tags=["private"])
    found = [(entry.tags, entry.metadata) for block in (log, recent) for entry in block.list(ann)]
    assert found == [(("web",), {"card": "[card number]"})] * 10


@pytest.mark.parametrize("bad", [{"tags": [7]}, {"metadata": "x"}, {"metadata": {"a": object()}}, {"turn_id": ""}])
def test_bad_marks_are_refused_before_the_model_is_paid(ann, bad):
    with pytest.raises(InvalidInput):
        ann.chat(lambda messages: 1 / 0, [user("Hi")], **bad)


def test_a_retry_from_a_deleted_thread_leaves_no_answer_behind(compose):
    ann = compose(log).scope(user="ann", thread="t")
    ann.capture_reply([user("I own a tandem")], "A tandem!", turn_id="1")
    ann.delete_thread()
    assert ann.capture_reply([user("I own a tandem")], "Nice tandem", turn_id="1") == []
    ann.capture_reply([user("Any news?")], "None", turn_id="1")
    assert stored(ann) == ["Any news?", "None"]
