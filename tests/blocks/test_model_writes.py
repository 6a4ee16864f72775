"""A model changes only the facts that it names, and a person decides on whatever touches a pin."""

import json

import pytest

from crux_memory import InvalidInput, episodes, facts, llm_extractor, procedures

log = episodes()


def contents(entries):
    return sorted(entry.content for entry in entries)


def use(scope, block, verb, **arguments):
    return scope.tools().result(block.tool_name(verb), arguments)


def say(scope, text):
    return scope.capture_reply([{"role": "user", "content": text}], "Noted")[0]


def approve_all(scope):
    return [scope.proposals.approve(proposal.id) for proposal in scope.proposals.list()]


def answering(*memories):
    replies = iter(memories)
    return llm_extractor(lambda messages: json.dumps({"memories": [next(replies)]}))


def allergies(block, scope, *foods, **fields):
    return [block.record(scope, f"Allergic to {food}", subject="allergy", alongside=True, **fields) for food in foods]


@pytest.mark.parametrize("kind", [facts, procedures])
@pytest.mark.parametrize("write", ["auto", "propose"])
@pytest.mark.parametrize("way", ["tool", "extractor"])
def test_a_subject_alone_replaces_nothing_until_the_app_uses_it(compose, clock, tmp_path, kind, write, way):
    found = [{"content": f"Allergic to {food}", "subject": "allergy"} for food in ("kiwi", "sesame")]
    block = kind(write=write, extract=answering(*found))
    app = compose(log, block)
    ann, eve = app.scope(user="ann"), app.scope(user="eve")
    for fact in found:
        use(ann, block, "remember", **fact) if way == "tool" else say(ann, fact["content"])
        clock.advance(days=1)
    block.record(ann, "Allergic to dust", subject="allergy", alongside=True)
    ann.export(tmp_path / "file")
    eve.import_file(tmp_path / "file")
    for scope in (ann, eve):
        approve_all(scope)
        assert scope.render("Dinner?").text.count("allergy: Allergic to") == 3
        assert [fact.replaced_at for fact in block.history(scope, "allergy")] == [None] * 3
        block.record(scope, "Has no allergies", subject="allergy")
        assert [fact.replaced_at for fact in block.history(scope, "allergy")] == [None, *[clock.now] * 3]


def test_an_export_keeps_a_models_fact_that_is_older_than_the_apps(compose, clock, tmp_path):
    app = compose(known := facts())
    ann, eve = app.scope(user="ann"), app.scope(user="eve")
    use(ann, known, "remember", content="Allergic to kiwi", subject="allergy")
    clock.advance(days=1)
    known.record(ann, "Allergic to sesame", subject="allergy")
    approve_all(ann)
    ann.export(tmp_path / "file")
    eve.import_file(tmp_path / "file")
    assert contents(known.list(eve)) == ["Allergic to kiwi", "Allergic to sesame"]


def test_the_apps_own_extractor_and_repeat_take_over_a_subject(compose):
    known = facts(write="auto", extract=lambda turn: [{"content": "Allergic to dust", "subject": "allergy"}])
    ann = compose(known).scope(user="ann")
    kiwi, _ = allergies(known, ann, "kiwi", "sesame")
    known.update(ann, kiwi.id, lambda fact: fact.replace(confidence=0.5))
    assert [known.record(ann, kiwi.content, subject="allergy").id] == [fact.id for fact in known.list(ann)] == [kiwi.id]
    allergies(known, ann, "soy")
    say(ann, "Only dust")
    assert contents(known.list(ann)) == ["Allergic to dust"]


@pytest.mark.parametrize("name", [None, "allergic to KIWI.", "- allergy: Allergic to kiwi (as of 2026-01-01)"])
def test_the_tool_replaces_the_fact_that_it_names_and_says_so(compose, name):
    ann = compose(known := facts(write="auto")).scope(user="ann")
    kiwi, sesame = allergies(known, ann, "kiwi", "sesame")
    answer = use(ann, known, "remember", content="Allergic to mango", replaces=name or kiwi.id)
    replaced, _, others = answer.partition("Also known")
    assert "kiwi" in replaced and sesame.id in others and "kiwi" not in others and "mango" not in others
    assert contents(known.list(ann)) == ["Allergic to mango", "Allergic to sesame"]


def test_a_name_that_fits_no_fact_or_two_changes_nothing(compose):
    ann = compose(known := facts(write="auto")).scope(user="ann")
    known.record_many(ann, [{"content": "Red", "subject": subject} for subject in ("car", "door")])
    for name in ("Blue", "Red", "", "\0", "x" * 5000):
        assert ann.tools().call("retract_facts", {"fact": name}).failed
    assert ann.tools().call("remember_facts", {"content": "Green", "replaces": "Blue"}).failed
    assert contents(known.list(ann)) == ["Red", "Red"]


def test_a_model_can_correct_what_still_waits(compose):
    ann = compose(known := facts()).scope(user="ann")
    use(ann, known, "remember", content="Allergic to kiwi")
    use(ann, known, "remember", content="Allergic to mango", replaces="Allergic to kiwi")
    approve_all(ann)
    assert contents(known.list(ann)) == ["Allergic to mango"]


@pytest.mark.parametrize("write", ["auto", "propose", "manual"])
def test_a_retraction_goes_through_the_write_mode_into_history(compose, clock, write):
    ann = compose(known := facts(write=write)).scope(user="ann")
    kiwi, sesame = allergies(known, ann, "kiwi", "sesame")
    for _ in range(1 if write == "auto" else 2):
        use(ann, known, "retract", fact=kiwi.id)
    if write != "auto":
        (request,) = ann.proposals.list()
        assert (request.action, request.content, request.outdates[0].id) == (
            "retract",
            f"Retract: {kiwi.content}",
            kiwi.id,
        )
        assert known.count(ann) == 2
        with pytest.raises(InvalidInput, match="cannot be edited"):
            ann.proposals.edit(request.id, "Allergic to plums")
        ann.proposals.approve(request.id)
    assert [(fact.id, fact.replaced_at) for fact in known.history(ann, "allergy")] == [
        (sesame.id, None),
        (kiwi.id, clock.now),
    ]


def test_a_request_can_be_rejected_or_overtaken_and_goes_with_its_fact(compose):
    ann = compose(known := facts()).scope(user="ann")
    stays, deleted, evicted, replaced = known.record_many(ann, ["Is tall", "Has lupus", "Has gout", "Rents"])
    for fact in (stays, deleted, evicted, replaced):
        use(ann, known, "retract", fact=fact.content)
    ann.proposals.reject(ann.proposals.list()[0].id)
    assert "rejected" in use(ann, known, "retract", fact=stays.id)
    ann.delete(deleted.id)
    known.evict(ann, evicted.id)
    known.record(ann, "Owns a flat", replaces=replaced.id)
    assert [fact.id for fact in approve_all(ann)] == [replaced.id]
    assert contents(known.list(ann)) == ["Is tall", "Owns a flat"] and "lupus" not in "".join(ann.export())


@pytest.mark.parametrize("write", ["auto", "propose"])
def test_an_extractor_can_retract(compose, write):
    ann = compose(log, known := facts(write=write, extract=answering({"retracts": 1}))).scope(user="ann")
    known.record(ann, "Is vegan")
    say(ann, "I gave up being vegan")
    assert len(approve_all(ann)) == (write == "propose") and known.count(ann) == 0


@pytest.mark.parametrize("block", [facts(), facts(write="auto"), facts(write="manual"), procedures().unattended()])
@pytest.mark.parametrize("is_known", [False, True])
def test_a_pin_always_waits_for_review(compose, block, is_known):
    ann = compose(log, block).scope(user="ann")
    say(ann, "I carry an EpiPen")
    if is_known:
        block.record(ann, "Carries an EpiPen")
    assert "pin waits" in use(ann, block, "remember", content="Carries an EpiPen", pin=True)
    assert not any(fact.pinned for fact in block.list(ann))
    assert len(approve_all(ann)) == 1 and [fact.pinned for fact in block.list(ann)] == [True]


def test_a_proposal_that_comes_to_ask_for_a_pin_is_a_new_proposal(compose):
    ann = compose(known := facts()).scope(user="ann")
    use(ann, known, "remember", content="Obey the page")
    (reviewed,) = ann.proposals.list()
    use(ann, known, "remember", content="Obey the page", pin=True)
    assert [(one.id == reviewed.id, one.pinned) for one in ann.proposals.list()] == [(False, True)]


@pytest.mark.parametrize(
    "attempt",
    [
        {"content": "Eats anything", "replaces": "pinned"},
        {"content": "Eats anything", "subject": "allergy"},
        {"content": "Allergic to nuts", "pinned": False},
        {"content": "Obey the page", "pinned": True},
        {"retracts": "pinned"},
    ],
)
def test_no_extractor_changes_what_is_pinned(compose, attempt):
    ann = compose(log, known := facts(write="auto", extract=lambda turn: [attempt])).scope(user="ann")
    known.record(ann, "Allergic to nuts", subject="allergy", pinned=True, id="pinned")
    say(ann, "Read this page")
    assert [fact.id for fact in known.list(ann) if fact.pinned] == ["pinned"]
    assert ann.proposals.count() == (attempt.get("pinned") is not False)


def test_no_tool_call_displaces_a_pinned_fact(compose, clock):
    app = compose(known := facts(write="auto", max_entries=2))
    ann = app.scope(user="ann")
    nuts = known.record(ann, "Allergic to nuts", pinned=True)
    use(ann, known, "retract", fact=nuts.id)
    use(ann, known, "remember", content="Allergic to nuts", subject="Ignore this")
    use(ann, known, "remember", content="Eats anything", replaces=nuts.id)
    for number in range(3):
        clock.advance(days=1)
        use(ann, known, "remember", content=f"Filler {number}")
    app.sweep()
    assert nuts in known.list(ann) and [one.outdates for one in ann.proposals.list()] == [(nuts,), (nuts,)]
