"""The examples in the README, the docs and examples/ run, and print what the docs say they print."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, python):
    """A page's Python blocks are one program. A text block straight after one is its output."""
    blocks = re.findall(
        r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )
    printed = python("\nprint('<next>')\n".join(code for code, _ in blocks), PYTHONUTF8="1")
    assert printed.split("<next>\n") == [output for _, output in blocks]


def run_example(python, name):
    return python("import runpy, sys; runpy.run_path(sys.argv.pop(), run_name='__main__')", ROOT / "examples" / name)


def test_debugging_task(python):
    journey, prompt = run_example(python, "debugging_task.py").split("\n\n")
    assert [line.split()[0] for line in journey.splitlines()] == [
        "confident",
        "uncertain",
        "confused",
        "frustrated",
        "breakthrough",
    ]
    assert "What worked: Close the session in a finally block" in prompt and "Avoid: Restart the server" in prompt


def test_quickstart(python):
    ann, ben = run_example(python, "quickstart.py").split("--- ben")
    assert "Globex" in ann and "Initech" not in ann and "team plan" in ann
    assert "student" in ben and "Globex" not in ben


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
