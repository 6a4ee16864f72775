import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from crux_memory import (
    ExtractionError,
    InvalidInput,
    NotFound,
    Scope,
    episodes,
    facts,
    llm_extractor,
    procedures,
    reflections,
)

log, known = episodes(), facts()


def say(scope, text):
    return scope.capture_reply([{"role": "user", "content": text}], "Noted")[0]


def contents(entries):
    return [entry.content for entry in entries]


@pytest.mark.parametrize("kind", [facts, procedures])
def test_what_is_extracted_waits_for_review(compose, kind):
    block = kind(extract=lambda turn: [{"content": "Keeps bees", "subject": "hobby", "confidence": 0.7}, "Is tall"])
    ann = compose(log, block).scope(user="ann")
    source, again = say(ann, "hives"), say(ann, "honey")
    bees, tall = ann.proposals.list()
    assert (bees.block, bees.sources) == (block.id, (source.id, again.id))
    assert "bees" not in ann.render("bees").text and block.recall(ann, "bees") == []
    ann.proposals.reject(tall.id)
    assert ann.proposals.edit(bees.id, "Keeps two hives").subject == "hobby"
    fact = ann.proposals.approve(bees.id)
    assert (fact.content, fact.confidence, block.list(ann)) == ("Keeps two hives", 0.7, [fact])
    assert block.propose(ann, "is  TALL") is block.propose(ann, "Keeps two hives") is None
    assert ann.proposals.list() == []


def test_approving_in_order_ends_on_what_was_said_last(compose):
    ann = compose(facts(extract=lambda turn: [{"content": turn[0].content, "subject": "city"}])).scope(user="ann")
    for city in ("Paris", "Rome", "Paris"):
        say(ann, city)
    for proposal in ann.proposals.list():
        ann.proposals.approve(proposal.id)
    assert contents(known.list(ann)) == ["Paris"]


def test_facts_from_one_reply_do_not_replace_each_other(compose):
    reply = json.dumps([{"content": text, "subject": text[:-1]} for text in ("allergy1", "allergy2", "null1", "null2")])
    ann = compose(facts(extract=llm_extractor(lambda messages: reply), write="auto")).scope(user="ann")
    say(ann, "Some news")
    assert known.count(ann) == 4


def test_auto_writes_and_manual_does_not_extract(compose):
    auto, manual = (facts(mode, write=mode, extract=lambda turn: ["Keeps bees"]) for mode in ("auto", "manual"))
    ann = compose(log, auto, manual).scope(user="ann")
    source = say(ann, "hives")
    assert (auto.count(ann), manual.count(ann), ann.proposals.list()) == (1, 0, [])
    ann.delete(source.id)
    assert auto.count(ann) == 0


def test_a_proposal_goes_with_its_source_and_belongs_to_one_user(compose, store):
    app = compose(log, known)
    ann = app.scope(user="ann")
    source = log.record(ann, "hives")
    proposal = known.propose(ann, "Keeps bees", sources=[source.id])
    with pytest.raises(NotFound):
        app.scope(user="ben").proposals.approve(proposal.id)
    log.delete(ann, source.id)
    assert ann.proposals.list() == []
    bare = Scope(store, "no composer", "ann")
    assert bare.proposals.approve(known.propose(bare, "Is tall").id) == known.list(bare)[0]


def test_racing_approvals_write_once(compose):
    app, events = compose(known), []
    ann = app.scope(user="ann")
    proposal = known.propose(ann, "Oslo", subject="city")
    app.subscribe(events.append)

    def approve(_):
        with contextlib.suppress(NotFound):
            return ann.proposals.approve(proposal.id)

    with ThreadPoolExecutor(8) as pool:
        assert list(filter(None, pool.map(approve, range(8)))) == known.history(ann, "city")
    assert [event.op for event in events].count("record") == 1


def test_the_model_sees_related_facts_and_can_replace_them(compose):
    prompts = []

    async def llm(messages):
        prompts.append(messages[0]["content"])
        return json.dumps({"memories": [{"content": "住在成都", "replaces": 1, "sources": [1], "confidence": 7}]})

    block = facts(extract=llm_extractor(llm), write="auto")
    ann = compose(log, block).scope(user="ann")
    block.record(ann, "住在北京")
    source = say(ann, "我搬到成都了")
    assert "住在北京" in prompts[0] and "我搬到成都了" in prompts[0]
    assert [(fact.content, fact.sources, fact.confidence) for fact in block.list(ann)] == [
        ("住在成都", (source.id,), 1)
    ]


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        ('Sure [1]!\n```json\n{"memories": [{"content": "A"}]}\n```\nAnything else? {ok}', ["A"]),
        ('I would give [] if there were none, but: ["A", "B"].', ["A", "B"]),
        ('<think>{"memories": [{"cont</think>{"facts": [{"content": "A", "subject": null}]}', ["A"]),
        ('{"content": "A"}', ["A"]),
        ('Nothing new: {"memories": []} as asked', []),
        ("```json\n[]\n```", []),
        ('{"memories": [{"content": "A", "sources": 1, "replaces": []}]} I left out ["small talk"].', ["A"]),
        ('{"memories": ["A"]} With none I would send {"memories": []}', ["A"]),
        ('Format is {"memories": [...]}. Answer: {"memories": ["A"]}', ["A"]),
        ("```\n[]\n```\nNothing to keep.", []),
        ('{"error": "cannot comply", "details": []}', None),
        ("Nothing to add, I think.", None),
        ("", None),
        ('{"memories": [{"content": "A", "sources": []}, {"conte', None),
        ('{"memories": [{"text": "A"}]}', None),
        ('{"error": "rate limited"}', None),
        ("{'memories': [{'content': 'A', 'sources': []}]}", None),
        (None, None),
    ],
)
def test_a_reply_is_read_or_is_an_error(compose, reply, found):
    app = compose(log, facts(extract=llm_extractor(lambda messages: reply)))
    ann = app.scope(user="ann")
    say(ann, "Some news")
    with pytest.raises(ExtractionError) if found is None else contextlib.nullcontext():
        app.flush()
    assert (contents(ann.proposals.list()), log.count(ann)) == (found or [], 2)


@pytest.mark.parametrize("candidates", [None, "one string", [{"content": "A", "confidence": 2}], [{"text": "A"}]])
def test_bad_candidates_are_an_error(compose, candidates):
    app = compose(facts(extract=lambda turn: candidates))
    say(app.scope(user="ann"), "Some news")
    with pytest.raises(ExtractionError):
        app.flush()


def test_reflections_link_to_their_sources(compose):
    notes = reflections()
    ann = compose(log, notes).scope(user="ann")
    assert notes.reflect(ann, lambda messages: 1 / 0) == []
    late, _, later = log.record_many(ann, ["Late on Monday", "Ate soup", "Late on Friday"])
    for _ in range(2):
        (note,) = notes.reflect(ann, lambda messages: '{"memories": [{"content": "Often late", "sources": [1, 3, 9]}]}')
    assert note.sources == (late.id, later.id) and "## Reflections\n- Often late" in ann.render("soup").text
    assert notes.reflect(ann, lambda messages: log.delete(ann, late.id) or '["Was late on Monday"]') == []
    assert notes.count(ann) == 0
    with pytest.raises(InvalidInput, match="source="):
        notes.reflect(compose(notes).scope(user="ann"), print)


def test_retention_covers_proposals(compose, clock):
    brief = facts(retention="2d")
    ann = (app := compose(brief)).scope(user="ann")
    brief.propose(ann, "Has a cat")
    clock.advance(days=3)
    brief.propose(ann, "Has a dog")
    assert app.sweep(dry_run=True) == app.sweep() == {"facts": 1}
    assert contents(ann.proposals.list()) == ["Has a dog"]
