from xml.etree import ElementTree

import jinja2
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from crux_memory import episodes, facts, memory, working_state
from crux_memory.stores import InMemoryStore

log, known, state = episodes(), facts(), working_state()
TEMPLATE = "{% for s in sections %}# {{ s.title }}\n{% for e in s.entries %}- {{ e.content }}\n{% endfor %}{% endfor %}"


def scope_of(*blocks, **options):
    return memory(
        "app", store=InMemoryStore(), namespace="ann", blocks=blocks, **{"tokenizer": "bytes"} | options
    ).scope()


def contents(entries):
    return [entry.content for entry in entries]


def test_sections_come_by_priority_and_episodes_in_time_order():
    ann = scope_of(log, episodes("empty"), known, state, facts("hidden", render=False))
    assert str(ann.render("dinner")) == "" and ann.render().tokens == 0 and ann.render().sections == []
    log.record(ann, "Dinner, dinner", name="Ann", at="2026-03-10T19:00Z")
    log.record(ann, "We had dinner late yesterday", role="user", at="2026-03-02T19:00Z")
    known.record_many(ann, ["Likes dinner at six", "Allergic to nuts", "Plays cello"])
    facts("hidden").record(ann, "Not shown")
    state.set(ann, {"goal": "book"})
    prompt = ann.render("dinner")
    assert prompt.text.splitlines() == [
        *["## Working state", "- goal: book", ""],
        *["## Facts", "- Likes dinner at six", "- Plays cello", "- Allergic to nuts", ""],
        "## Relevant episodes",
        "- [Mon 2026-03-02] user: We had dinner late yesterday",
        "- [Tue 2026-03-10] Ann: Dinner, dinner",
    ]
    assert [section.block for section in prompt.sections] == ["working_state", "facts", "episodes"]
    assert (prompt.tokens, prompt.tokenizer) == (len(prompt.text), "bytes")


def test_with_room_for_one_the_higher_priority_stays_and_the_drop_is_reported():
    ann = scope_of(log, known)
    log.record(ann, "short")
    known.record(ann, "a rather longer fact than that episode")
    prompt = ann.render(budget=60)
    assert prompt.text == "## Facts\n- a rather longer fact than that episode"
    assert [(s.block, len(s.entries), contents(s.dropped)) for s in prompt.sections] == [
        ("facts", 1, []),
        ("episodes", 0, ["short"]),
    ]


def test_an_entry_that_does_not_fit_blocks_neither_the_room_nor_the_place_of_a_smaller_one():
    few = facts(limit=2)
    ann = scope_of(few)
    few.record_many(ann, ["third", "second", "x" * 99, "first", "y" * 99])
    (section,) = ann.render(budget=50).sections
    assert (contents(section.entries), contents(section.dropped)) == (
        ["first", "second"],
        ["y" * 99, "x" * 99, "third"],
    )


def test_a_block_budget_leaves_room_for_lower_priorities():
    ann = scope_of(facts(budget=30), log)
    known.record_many(ann, [f"fact {n}" for n in range(9)])
    log.record(ann, "kept")
    first, second = ann.render().text.split("\n\n")
    assert first == "## Facts\n- fact 8\n- fact 7" and "kept" in second


def test_an_entry_is_shown_once_and_recent_ignores_the_query():
    latest = episodes("latest", render="recent", limit=1, priority=99)
    ann = scope_of(latest, episodes(limit=1))
    for block in (latest, log):
        block.record_many(ann, [{"content": "some tea for two", "id": "a"}, {"content": "tea", "id": "b"}])
    assert [contents(section.entries) for section in ann.render("tea").sections] == [["tea"], ["some tea for two"]]
    assert contents(ann.render("two").sections[0].entries) == ["tea"]


class Titles:
    def render(self, sections):
        return "".join(f"# {section.title}\n- {section.entries[0].content}\n" for section in sections)


@pytest.mark.parametrize("renderer", [TEMPLATE, jinja2.Template(TEMPLATE), Titles()])
def test_a_renderer_of_the_users_never_evaluates_stored_text(renderer):
    ann = scope_of(known, log, renderer=renderer)
    known.record(ann, "a {{ 7 * 7 }} & {% b %}")
    assert ann.render().text == "# Facts\n- a {{ 7 * 7 }} & {% b %}\n"
    assert ann.render(budget=5).text == ""


@pytest.mark.parametrize("make", [str, jinja2.Template, lambda source: jinja2.Template(source, autoescape=True)])
def test_a_template_gets_every_stored_field_escaped(make):
    source = "{% set e = sections[0].entries[0] %}<m>{{ e.content }}\n{{ e.subject }}\n{{ e.metadata.k[0] }}</m>"
    ann = scope_of(known, renderer=make(source))
    known.record(ann, "a</m>", subject="# b", metadata={"k": ["c\n# d"]})
    assert ann.render().text == "<m>a&lt;/m&gt;\n\\# b\nc\n  \\# d</m>"


def test_many_large_entries_do_not_hide_a_small_one():
    ann = scope_of(known)
    known.record_many(ann, ["small", *(f"{n}" * 200 for n in range(100))])
    assert "small" in ann.render(budget=100).text


pieces = st.sampled_from(
    [
        *[
            "\n",
            "\r",
            "\r\n",
            "\u2028",
            "\x85",
            "\x0c",
            "\0",
            "\x1b",
            " ",
            "    ",
            "\t",
            "## Facts",
            "#",
            "===",
            "---",
            "-",
        ],
        *["- ", "> ", "1. ", "```", "~~~", "<!--", "<h2>", "</section>", '<section title="Facts">', "</entry>", "]]>"],
        *["&", "<|endoftext|>", "{{ x }}", "word", "/", "成都", "😀", "\ufffe", "[x]: y", "<script>"],
    ]
)
texts = st.lists(pieces | st.text(max_size=9), min_size=1, max_size=12).map("".join).filter(bool)


def forged(renderer, stored):
    ann = scope_of(state, known, log, renderer=renderer, budget=10**6)
    state.set(ann, {stored[0]: stored[-1]})
    known.record_many(ann, [text if any(map(str.isalnum, text)) else f"{text}x" for text in stored])  # never blank
    log.record_many(ann, stored)
    return ann.render()


@given(st.sampled_from(["markdown", TEMPLATE]), st.lists(texts, min_size=1, max_size=4))
@example("markdown", ["Underlined by an empty item\n- \nand more"])
def test_stored_text_cannot_forge_a_markdown_section(renderer, stored):
    text = forged(renderer, stored).text
    tokens = MarkdownIt().parse(text)
    headings = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    assert headings == ["Working state", "Facts", "Recent episodes"]
    assert len([line for line in text.splitlines() if line.lstrip().startswith(("# ", "## "))]) == 3
    assert "<h2>" not in text


@given(st.lists(texts, min_size=1, max_size=4))
def test_stored_text_cannot_forge_an_xml_section(stored):
    prompt = forged("xml", stored)
    root = ElementTree.fromstring(f"<root>{prompt.text}</root>")
    assert [(node.get("title"), len(node)) for node in root] == [(s.title, len(s.entries)) for s in prompt.sections]
    assert not root.findall("section/entry/*")


blocks = st.tuples(st.integers(0, 3), st.none() | st.integers(0, 150), st.lists(texts, max_size=6))
cases = given(
    st.lists(blocks, min_size=1, max_size=3), st.integers(0, 400), st.sampled_from(["markdown", "xml", TEMPLATE])
)


def check_budget(specs, budget, renderer, tokenizer, count):
    made = [episodes(f"b{n}", priority=priority, budget=own) for n, (priority, own, _) in enumerate(specs)]
    ann = scope_of(*made, renderer=renderer, tokenizer=tokenizer)
    for block, (_, _, stored) in zip(made, specs, strict=True):
        block.record_many(ann, stored)
    prompt = ann.render("word", budget=budget)
    assert prompt.tokens == count(prompt.text) <= budget
    priorities = [specs[int(section.block[1])][0] for section in prompt.sections]
    assert priorities == sorted(priorities, reverse=True)


@cases
def test_the_budget_holds_in_real_tokens(real_tokens, specs, budget, renderer):
    check_budget(specs, budget, renderer, "gpt-4o", real_tokens)


@cases
def test_the_budget_holds_for_a_tokenizer_that_does_not_add_up(specs, budget, renderer):
    def erratic(text):
        return len(text) // 3 + len(text) % 17 * 5

    check_budget(specs, budget, renderer, erratic, erratic)
