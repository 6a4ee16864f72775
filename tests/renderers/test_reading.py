"""What a reader must find in the prompt, with no model. Each case is in many wordings, inside a long history."""

import itertools
import json
import os
import random
import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

from crux_memory import InvalidInput, episodes, facts, memory, procedures, recent_messages, task_episodes
from crux_memory.stores import InMemoryStore

log, known = episodes(), facts()
START = datetime(2026, 1, 5, 9, tzinfo=UTC)

THINGS = [
    "garden",
    "budget",
    "novel",
    "recipe",
    "bicycle",
    "playlist",
    "spreadsheet",
    "balcony",
    "painting",
    "podcast",
    "essay",
    "telescope",
]
USER_SAYS = [
    "I spent {n} minutes on my {a} and now I keep thinking about the {b}.",
    "Can you give me {n} ideas for the {a}?",
    "My {a} is coming along, and we actually finished part {n} of the {b}.",
    "How would you compare a {a} with a {b}, in {n} words?",
    "I showed the {a} to Dana at work, and she liked step {n}.",
    "We should live a little and order {n} things for the {a}.",
]
ASSISTANT_SAYS = [
    "A {a} rewards patience. Start with {n} small steps, and look at the {b} once those are done.",
    "Here is a plan for the {a}: list what you have, set aside {n} hours, and keep notes on the {b}. Shall I go on?",
]


class Life:
    """One user's history, in which a day of ordinary talk can be put between any two exchanges."""

    def __init__(self, *blocks, **options):
        self.now, self.random = START, random.Random(0)
        options = {"store": InMemoryStore(), "namespace": "ann", "clock": lambda: self.now} | options
        self.app = memory("app", blocks=blocks or [log], **options)
        self.scope = self.app.scope()

    def says(self, *texts):
        """A sitting, in which the user and the assistant take turns."""
        roles = itertools.cycle(["user", "assistant"])
        times = (self.now + timedelta(seconds=20 * number) for number in itertools.count())
        log.record_many(self.scope, [{"content": text, "role": next(roles), "at": next(times)} for text in texts])
        self.now += timedelta(days=1)
        return self

    def goes_on(self, days=25):
        for _ in range(days):
            lines = [self.random.choice(forms) for _ in range(5) for forms in (USER_SAYS, ASSISTANT_SAYS)]
            fills = ({"a": self.random.choice(THINGS), "b": self.random.choice(THINGS)} for _ in lines)
            self.says(*(line.format(n=self.random.randint(2, 99), **next(fills)) for line in lines))
        return self

    def prompt(self, query, budget=None):
        return self.scope.render(query, budget=budget).text


def a_life_with(*sittings):
    life = Life().goes_on()
    for sitting in sittings:
        life.says(*sitting).goes_on()
    return life


@pytest.mark.parametrize("budget", [60, 150, 2000])
@pytest.mark.parametrize(
    ("request_", "change", "question"),
    [
        ("Cancel my subscription", "wait no, keep it", "Is my subscription cancelled?"),
        ("Book the table for Friday", "Actually make that Saturday", "When is my table booked for?"),
        ("Send the parcel to my office", "hmm, scratch that, home is better", "Where is my parcel going?"),
        ("Delete my old invoices", "On second thoughts, don't", "Did you delete my invoices?"),
        ("Put me on the waiting list", "I changed my mind", "Am I on the waiting list?"),
        ("Kündige mein Abo", "Warte, doch nicht", "Ist mein Abo gekündigt?"),
        ("帮我取消订阅", "算了，还是留着吧", "我的订阅取消了吗？"),
    ],
)
def test_a_change_of_mind_comes_with_what_it_changes(request_, change, question, budget):
    life = a_life_with([request_, "Done", "ok thanks", "Anything else?", change, "Reversed"])
    prompt = life.prompt(question, budget)
    assert (request_ in prompt) <= (change in prompt and "Reversed" in prompt)
    assert budget == 60 or prompt.index(request_) < prompt.index(change)


@pytest.mark.parametrize(
    ("old", "new", "question"),
    [
        ("I live in Munich", "we moved to Hamburg", "Where do I live?"),
        ("My address is 4 Elm Road, Leeds", "Finally settled into the new place in York", "What is my address?"),
        ("I work at Initech", "Today was my first day after joining Globex", "Who is my employer? Where do I work?"),
        ("I drive a Volvo", "Sold it last week and got a Fiat", "What do I drive?"),
        ("The dentist is on Monday at nine", "They pushed the dentist to Thursday", "When is my dentist visit?"),
        (
            "I can bake about sixty loaves a day",
            "We replaced the oven, so it is 150 loaves now",
            "How many can I bake?",
        ),
        (
            "I am training for the Boston marathon",
            "No more running for me, my knee gave out",
            "What am I training for?",
        ),
        ("我住在北京", "我们上个月搬到成都了", "我住在哪里？"),
    ],
)
def test_an_old_statement_comes_with_the_later_one(old, new, question):
    prompt = a_life_with([old, "Good to know"], [new, "Thanks for telling me"]).prompt(question)
    assert prompt.index(old) < prompt.index(new)


def test_the_later_statement_is_not_left_out_for_want_of_room():
    life = a_life_with(["I live in Munich", "Nice"], ["we moved to Hamburg", "Nice"])
    for budget in range(20, 200, 7):
        prompt = life.prompt("Where do I live?", budget)
        assert ("Munich" in prompt) <= ("Hamburg" in prompt)


@pytest.mark.parametrize(
    ("question", "answer", "query"),
    [
        ("Are you allergic to shellfish?", "Yes, severely", "How severely do I react?"),
        ("Which dessert do you like best?", "Tiramisu, by far", "Did I mention tiramisu?"),
        ("A long preamble. " * 80 + "So which size do you take?", "Forty-two", "Did I say forty-two?"),
    ],
)
def test_an_answer_comes_with_its_question(question, answer, query):
    life = a_life_with(["Hello there", question, answer, "Noted"])
    for budget in (30, 80, 2000):
        prompt = life.prompt(query, budget)
        assert (answer in prompt) <= (question[-25:] in prompt)
    assert prompt.index(question[-25:]) < prompt.index(answer)


@pytest.mark.parametrize("times", [10, 100, 700])
@pytest.mark.parametrize(
    ("routine", "warning", "query"),
    [
        (
            ("Run the billing export", "Billing export started"),
            "Never start that export while the ledger is open",
            "Run the billing export",
        ),
        (
            ("Deploy to staging", "Deployed to staging."),
            "Staging loses its test users on each deploy",
            "Please deploy to staging",
        ),
    ],
)
def test_a_repeat_is_shown_once_with_how_often_and_when_last(routine, warning, query, times):
    life = a_life_with([warning, "Understood"])
    for _ in range(times):
        life.says(*routine)
    prompt, last = life.prompt(query, 300), (life.now - timedelta(days=1)).date()
    assert warning in prompt and [prompt.count(f": {line}") for line in routine] == [1, 1]
    assert f"{routine[0]} ({times} times, last on {last:%a} {last})" in prompt


def test_our_own_ignorance_does_not_hide_the_answer():
    life = a_life_with(["The router sticker says the wifi key is plum42", "Saved"])
    asks = ["What is my wifi password, try {}?", "Do you have the wifi password {}?", "wifi password {}"]
    shrugs = ["I don't know your wifi password.", "Sorry, I have no record of a wifi password.", "I’m not sure"]
    for number in range(150):
        life.says(asks[number % 3].format(number), shrugs[number % 3])
    prompt = life.prompt("What is my wifi password?", 300)
    assert "plum42" in prompt and not any(shrug in prompt for shrug in shrugs)


def test_the_same_yes_to_two_questions_is_no_repeat():
    life = a_life_with(["Hi", "Shall I renew your passport?", "Yes"], ["Hi", "Shall I renew your visa?", "Yes"])
    lines = [line.partition(": ")[2] for line in life.prompt("What did I agree to renew?").splitlines()]
    assert [lines[lines.index(f"Shall I renew your {paper}?") + 1] for paper in ("passport", "visa")] == ["Yes"] * 2


@pytest.mark.parametrize(
    ("renderer", "marked"), [("markdown", "- … assistant: Kiwi"), ("xml", '<entry gap="before">assistant: Kiwi')]
)
def test_a_turn_that_only_seems_to_answer_the_one_above_is_marked(renderer, marked):
    life = Life()
    last = "Kiwi skins are edible, though most people peel them and many dislike the fuzz"
    life.says("Is the kiwi ripe?", "x" * 3000, "Fine", "Good", "Tell me more", last)

    class Hits(episodes):
        def recall(self, scope, query=None, **options):
            return [hit for hit in super().recall(scope, query, **options) if "iwi" in hit.entry.content]

    app = memory("app", store=life.app.store, namespace="ann", blocks=[Hits("episodes")], renderer=renderer)
    text = app.scope().render("kiwi").text
    assert marked in text and text.count("2026-01-05") == 1


@pytest.mark.parametrize("others", [10, 60, 400])
def test_no_fact_is_pushed_out_silently(others):
    life = Life(known, log).goes_on()
    known.record(life.scope, "Severely allergic to peanuts")
    known.record_many(life.scope, [f"Owns gadget number {number}" for number in range(others)])
    section = life.scope.render("What should I cook with my recipe tonight?").sections[0]
    assert ("Severely allergic to peanuts" in [fact.content for fact in section.entries]) == (others < 400)
    assert len(section.entries) + len(section.dropped) == others + 1 or section.has_more


def test_facts_get_their_share_and_starve_no_matches():
    life = Life(known, procedures(), log).goes_on()
    for block in (known, procedures()):
        block.record_many(life.scope, [f"{block.id} have item number {number}" for number in range(400)])
    prompt = life.scope.render("How is my garden doing?")
    ways, unmatched, matches = prompt.section_tokens
    assert min(ways, unmatched) > 200 and matches > 1400
    known.record_many(life.scope, [f"The garden has plant number {number}" for number in range(400)])
    assert min(life.scope.render("How is my garden doing?").section_tokens[1:]) > 600


@pytest.mark.parametrize("kind", [facts, procedures])
def test_pins_come_first_up_to_half_of_the_budget(kind):
    block = kind()
    life = Life(block, log).goes_on()
    block.record(life.scope, "Speak plainly", subject="tone")
    assert block.record(life.scope, "Speak plainly", subject="tone", pinned=True).pinned
    assert block.record(life.scope, "Speak very plainly", subject="tone").pinned
    block.record_many(life.scope, [f"The garden has plant number {number}" for number in range(400)])
    assert life.prompt("How is my garden doing?", 100).splitlines()[1] == "- tone: Speak very plainly"
    assert not block.record(life.scope, "Speak very plainly", subject="tone", pinned=False).pinned
    block.record_many(life.scope, [{"content": f"Pin number {number}", "pinned": True} for number in range(400)])
    pins, matches = life.scope.render("How is my telescope doing?").section_tokens
    assert 1000 <= pins < 1510 and matches > 450
    with pytest.raises(InvalidInput):
        block.record(life.scope, "Odd", pinned="yes")


def test_a_fact_not_said_for_a_month_shows_its_date():
    life = Life(known)
    known.record_many(life.scope, ["Has a cold", "Keeps bees"])
    life.now += timedelta(days=100)
    known.record(life.scope, "Keeps bees")
    life.now += timedelta(days=29)
    assert life.prompt("How am I?") == "## Facts\n- Keeps bees\n- Has a cold (as of 2026-01-05)"
    life.now += timedelta(days=2)
    assert "Keeps bees (as of 2026-04-15)" in life.prompt("How am I?")


@pytest.fixture(scope="module")
def long_life():
    return a_life_with(["👍", "Thanks!", "ok", "Good morning! How are you?", "lol nice", "谢谢"])


@pytest.mark.parametrize(
    "text",
    [
        "👍",
        "Thanks!",
        "ok",
        "Good morning! How are you?",
        "lol nice",
        "ok cool, thank you so much 🙏",
        "Danke!",
        "谢谢你",
        "...",
    ],
)
def test_small_talk_gets_no_episodes(long_life, text):
    assert long_life.prompt(text) == ""
    before = [{"role": "user", "content": "How is my garden?"}, {"role": "assistant", "content": "It is thriving."}]
    assert long_life.scope.memory_for([*before, {"role": "user", "content": text}]) == ""


def test_general_knowledge_gets_little(long_life):
    questions = [
        "What is 17*23?",
        "Who wrote the novel Moby-Dick?",
        "How do I reverse a list in Python?",
        "Can you explain how a telescope lens bends light?",
        "What is the capital of Peru?",
        "Give me a recipe for pancakes",
        "地球到月球有多远？",
    ]
    assert max(long_life.scope.render(question).tokens for question in questions) < 400


def test_what_does_not_match_is_not_called_relevant():
    life = Life(log, task_episodes()).goes_on(3)
    task_episodes().record(life.scope, "Mend the fence")
    for query in (None, "Where is my zeppelin?"):
        prompt = life.prompt(query)
        assert "## Recent episodes" in prompt and "Relevant" not in prompt
    assert log.recall(life.scope, "zeppelin")[0].reasons == {"recent": 0.0}


@pytest.mark.parametrize(
    "text",
    [
        "Where did we leave off?",
        "Hi! Where were we?",
        "What were we talking about?",
        "Let's continue",
        "我们上次聊到哪了？",
    ],
)
def test_asking_where_we_stopped_gets_the_last_sitting(text):
    last = ["Draft the tenancy letter", "Here is a first version", "Make it firmer", "Done. Shall I post it?"]
    lines = Life().goes_on().says(*last).prompt(text).splitlines()
    assert [line.partition(": ")[2] for line in lines[1:]] == last


@pytest.mark.parametrize(
    "text", ["yes do that", "Sure, go ahead", "ok", "the second one please", "and how long will it take?"]
)
def test_a_follow_up_gets_the_memory_for_what_it_follows(text):
    life = a_life_with(["Rex is terrified of the vet", "Poor Rex"], ["I get seasick on any ferry", "Noted"])

    def memory_after(offer):
        before = [{"role": "user", "content": "I need to plan next month"}, {"role": "assistant", "content": offer}]
        return life.scope.memory_for([*before, {"role": "user", "content": text}], budget=120)

    assert "terrified" in memory_after("Shall I book the vet for Rex?")
    assert "seasick" in memory_after("Shall I book the ferry?") and "terrified" not in memory_after(
        "Shall I book the ferry?"
    )


def test_a_message_that_stands_alone_borrows_nothing():
    life = a_life_with(["Rex is terrified of the vet", "Poor Rex"])
    before = [{"role": "user", "content": "Rex is ill"}, {"role": "assistant", "content": "Shall I book the vet?"}]
    assert "terrified" not in life.scope.memory_for([*before, {"role": "user", "content": "What is 17*23?"}])


@pytest.fixture(params=["scope", "clock", "machine"])
def in_los_angeles(request, monkeypatch):
    """Makes a scope whose zone is given in one of the three ways, with the two that it overrides set otherwise."""
    monkeypatch.setenv("TZ", "America/Los_Angeles" if request.param == "machine" else "Asia/Tokyo")
    time.tzset()
    zone = timezone(timedelta(hours=-8)) if request.param == "clock" else UTC

    def make(*blocks):
        clock = None if request.param == "machine" else lambda: datetime.now(zone)
        app = memory("app", store=InMemoryStore(), namespace="ann", blocks=blocks, clock=clock)
        return app.scope(timezone="America/Los_Angeles" if request.param == "scope" else None)

    yield make
    monkeypatch.undo()
    time.tzset()


@pytest.mark.skipif(os.name != "posix", reason="sets the machine's zone")
def test_dates_are_the_users(in_los_angeles):
    offsets = []
    ann = in_los_angeles(log, facts(extract=lambda turn: offsets.append(turn[0].at.utcoffset()) or []))
    log.record(ann, "The dentist is tomorrow", role="user", at="2026-03-03T02:30Z")  # Monday, 18:30
    log.record(ann, "Lunch was soup", role="user", at="2026-03-03T20:00Z")
    assert "[Mon 2026-03-02] user: The dentist" in ann.render("When is my dentist?").text
    assert ann.tools().result("search_episodes", {"query": "dentist"})[0]["date"] == "2026-03-02"
    assert log.recall(ann, "What did I say on 2 March 2026?")[0].entry.content == "The dentist is tomorrow"
    ann.capture([{"role": "user", "content": "I keep bees"}])
    assert offsets[0] in (timedelta(hours=-8), timedelta(hours=-7))


def test_times_that_name_no_zone_are_in_the_scopes():
    app = Life().app
    ann = app.scope(timezone="America/Los_Angeles")
    assert log.record(ann, "Evening", at="2026-03-02T18:30").at == datetime(2026, 3, 3, 2, 30, tzinfo=UTC)
    assert [len(log.recall(ann, since=day, until=day)) for day in ("2026-03-02", "2026-03-03")] == [1, 0]
    for bad in ("Mars/Olympus", "../etc", 7):
        with pytest.raises(InvalidInput, match="timezone"):
            app.scope(timezone=bad)


def test_recent_messages_skip_nothing_silently():
    life = Life(recent_messages())
    texts = ["Here is draft one", "It reads well", "Draft two: " + "lorem ipsum " * 1200, "The ending is weak"]
    life.scope.capture(
        [{"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, texts, strict=True)]
    )
    lines = life.prompt(None).splitlines()
    assert (
        len(lines) == 5 and lines[3].startswith("- user: Draft two: lorem") and "cut from 14,411 characters" in lines[3]
    )
    assert life.prompt(None, 35).splitlines()[1:] == ["- [Mon 2026-01-05] assistant: The ending is weak"]


def test_a_shared_section_can_be_told_from_the_users_own():
    blocks = [known, facts("team", namespace="team"), procedures("rules", namespace="all", title="House rules")]
    life = Life(*blocks)
    for block in blocks:
        block.record(life.scope, f"From {block.id}")
    assert [section.title for section in life.scope.render().sections] == ["House rules", "Facts", "Facts (shared)"]


def test_limit_still_caps_and_what_it_leaves_out_is_reported():
    life = Life(facts(limit=3), episodes(limit=4)).goes_on()
    known.record_many(life.scope, [f"Fact {number}" for number in range(11)])
    of_facts, of_episodes = life.scope.render("How is my garden doing?").sections
    assert (len(of_facts.entries), len(of_facts.dropped), of_facts.has_more) == (3, 8, False)
    assert len(of_episodes.entries) == 4 and of_episodes.dropped


def test_the_app_gets_the_prompt_behind_a_prepare_and_events_count_its_tokens():
    life, events = Life().goes_on(), []
    life.app.subscribe(events.append)
    prepared = life.scope.prepare([{"role": "user", "content": "How is my garden doing?"}], budget=300)
    assert prepared[0]["content"].startswith(prepared.prompt.text) and json.loads(json.dumps(prepared)) == prepared
    assert (events[-1].op, events[-1].tokens, events[-1].budget) == ("render", prepared.prompt.tokens, 300)


def test_an_overriding_recall_hides_entries_from_their_neighbours_too():
    class Discreet(episodes):
        def recall(self, scope, query=None, **options):
            return [hit for hit in super().recall(scope, query, **options) if "private" not in hit.entry.content]

    life = Life(Discreet("episodes"))
    Discreet("episodes").record_many(
        life.scope, [{"content": "A private question?", "role": "assistant"}, {"content": "Kiwi", "role": "user"}]
    )
    assert "Kiwi" in life.prompt("Did I say kiwi?") and "private" not in life.prompt("Did I say kiwi?")


def test_min_score_keeps_out_all_but_what_completes_a_hit_that_reaches_it():
    for least, is_empty in ((0.01, False), (50, True)):
        life = Life(episodes(min_score=least)).says("I live in Munich", "Nice").says("we moved to Hamburg", "Nice")
        assert (life.prompt("Where do I live?") == "") == is_empty
        assert life.prompt("Do I own a telescope?") == ""


@pytest.mark.parametrize("shrug", ["I don't know.", "You haven't told me that yet."])
def test_a_question_stays_if_the_user_then_answers_it(shrug):
    life = a_life_with(
        ["When is my mum's birthday?", shrug, "It's 9 April"], ["When is my dad's birthday?", shrug, "2 June"]
    )
    for budget in (80, 2000):
        prompt = life.prompt("When is my mum's birthday?", budget)
        assert "mum's birthday" in prompt and "9 April" in prompt and shrug not in prompt
        assert ("2 June" in prompt) <= ("dad's birthday" in prompt)


@pytest.mark.parametrize("reply", ["Posted.", "Posted the standup notes with {} items."])
def test_a_hundred_rounds_do_not_hide_the_answer_however_the_replies_are_numbered(reply):
    life = a_life_with(["The standup notes go to channel #falcon-eng, never by email", "Noted"])
    for number in range(100):
        life.says("Post the standup notes", reply.format(number))
    prompt = life.prompt("Where should I post the standup notes?", 500)
    assert "falcon-eng" in prompt and prompt.count("Post the standup notes") <= 3


def test_a_stub_among_recent_messages_does_not_hide_the_part_that_matches():
    life = Life(recent_messages(), log)
    lines = [f"INFO worker {number} is idle." for number in range(3000)]
    lines[1500] = "FATAL quota exceeded on volume zanzibar."
    life.scope.capture([{"role": "user", "content": "\n".join(lines)}, {"role": "assistant", "content": "Read it"}])
    prompt = life.prompt("Which volume exceeded its quota?")
    assert "zanzibar" in prompt and "[cut from" in prompt


def test_no_yes_is_shown_without_its_question():
    life = Life().says("Let's set up the server", "Should I enable backups?", "Yes", "Should I wipe staging?", "Yes")
    for budget in range(20, 120, 5):
        for query in ("Where do I live?", "Did I agree to wipe staging?"):
            prompt = life.prompt(query, budget)
            assert prompt.count("Yes") <= prompt.count("Should I")


def test_a_correction_comes_with_what_it_corrects():
    life = Life().says("My piano lesson is on Tuesdays", "Got it")
    life.says("Book dinner for Thursday", "Booked", "Hmm, scratch that. Make it Friday", "Done")
    for budget in range(20, 120, 5):
        prompt = life.prompt("When is my piano lesson?", budget)
        assert ("scratch that" in prompt) <= ("Book dinner" in prompt)


def test_an_allergy_is_found_by_its_adjective():
    life = Life(known)
    known.record_many(life.scope, ["Has a shellfish allergy", *(f"Owns {number} teapots" for number in range(80))])
    assert "shellfish" in life.prompt("What am I allergic to?", 100)


@pytest.mark.parametrize("repeats", [50, 300])
def test_repeats_do_not_let_entries_that_match_nothing_outrank_a_weaker_match(repeats):
    life = a_life_with(["The standup notes go to channel #falcon-eng, never by email", "Noted"])
    for _ in range(repeats):
        life.says("Post the standup notes", "Posted.")
    assert "falcon-eng" in life.prompt("Where should I post the standup notes?", 120)
