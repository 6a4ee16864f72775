"""Taking out the reasoning that some models write into the text of a reply."""

import re

_NAMES = "think|thinking|thought|reasoning|antThinking"
_TAG = re.compile(rf"<(?P<slash>/?)(?P<name>{_NAMES})>", re.IGNORECASE)
#: Code is matched too, so that a search passes over the tags in it.
_CODE_OR_TAG = re.compile(
    rf"(?P<fence>```|~~~).*?(?:(?P=fence)|\Z)|`[^`\n]*`|{_TAG.pattern}", re.IGNORECASE | re.DOTALL
)
#: The start of a line that is not indented as code, or the end of a sentence.
_BREAK = re.compile(r"(?:\n {0,3}|[.!?…。！？] *)\Z")
#: What follows a tag that is the subject of a sentence.
_TALK = re.compile(
    r" (?:tags?|blocks?|elements?|tokens?|is|and|or|opens|closes|marks|starts|ends)\b| ?(?:\.\.\.|…) ?</"
)
_NEXT_SENTENCE = re.compile(r" *\n\s*\S| +[A-Z]")
_SPACE = re.compile(r"\s*")
_LOOK_BACK = 8  # characters


def without_reasoning(text: str) -> str:
    """An assistant's text less its `<think>…</think>`, and the same under the other usual names.

    The opening tag is missing if the model's template wrote it, and the closing one if the reply was cut off. A tag
    in code, or in the middle of a sentence, is being talked about, and stays. Text with no reasoning is unchanged.
    """
    if not _TAG.search(text):
        return text
    kept: list[str] = []
    kept_from = position = 0
    first_word = _after_space(text, 0)  # of what follows the last reasoning
    has_seen_a_tag = False
    while found := _CODE_OR_TAG.search(text, position):
        position = found.end()
        if not found["name"]:
            continue
        if found["slash"]:
            if not has_seen_a_tag and _ends_reasoning(text, found):
                kept_from = position = first_word = _after_space(text, position)
        elif (end := _end_of_block(text, found, is_first=found.start() == first_word)) is not None:
            before = text[kept_from : found.start()]
            kept.append(before)
            is_spaced = not before or before[-1].isspace()
            first_word = _after_space(text, end)
            kept_from = position = first_word if is_spaced else end
        has_seen_a_tag = True
    return "".join([*kept, text[kept_from:]]).strip() if kept_from else text


def _end_of_block(text: str, opening: re.Match[str], *, is_first: bool) -> int | None:
    """Where the reasoning that this tag opens ends, or None if it opens none."""
    may_stand_anywhere = opening["name"].lower() == "antthinking"  # Claude wrote it wherever it began an artifact
    if not (is_first or may_stand_anywhere or _follows_a_break(text, opening)) or _TALK.match(text, opening.end()):
        return None
    goes_on_as_a_sentence = not is_first and text.startswith(" ", opening.end())
    for tag in _TAG.finditer(text, opening.end()):
        is_quoted = text[tag.start() - 1] == "`" and text.startswith("`", tag.end())
        if tag["slash"] and tag["name"].lower() == opening["name"].lower() and not is_quoted:
            return tag.end()
        if goes_on_as_a_sentence:  # which also keeps a text that is full of such tags from being read many times
            return None
    return None if goes_on_as_a_sentence else len(text)


def _ends_reasoning(text: str, closing: re.Match[str]) -> bool:
    """Whether a closing tag with no opening one stands between reasoning and an answer."""
    if _TALK.match(text, closing.end()):
        return False
    if not closing.start() or _follows_a_break(text, closing) or _NEXT_SENTENCE.match(text, closing.end()):
        return True
    last = text[closing.start() - 1]
    return last.isascii() and (last.isalnum() or last in ")]}")  # a tag that is talked about is set off from the words


def _follows_a_break(text: str, tag: re.Match[str]) -> bool:
    return bool(_BREAK.search(text, max(tag.start() - _LOOK_BACK, 0), tag.start()))


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    assert space  # the pattern matches an empty run too
    return space.end()
