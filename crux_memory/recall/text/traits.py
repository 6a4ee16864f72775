"""What sort of turn an entry is, whatever its topic. Changing a trait means raising `analysis._REVISION`."""

import re

from crux_memory.model import passages
from crux_memory.model.entries import Entry
from crux_memory.recall.text import words

# The position of each trait. `measure` says what they mean.
COUNT = 11
TURN, USER, ASSISTANT, ASKS, PERSONAL, TIMELY, NAMES, DIGITS, ABOUT_SELF, PREFERENCE, INSTRUCTION = range(COUNT)
FULL = 255  # a trait's highest value


def _word_set(text: str) -> frozenset[str]:
    return frozenset(words.split(text))


# Words of other languages are listed only if they are no common word of English.
_SELF = _word_set(
    "I I'm I've I'll I'd me my we we're we've our ich mein meine mir mich wir je j'ai moi mon mes nous"
    " yo mi mis eu meu minha io mio mia ik mijn я меня мне мой моя мы"
)
_OTHER = _word_set("you you're you've your du dein deine dir dich tu vous votre você jij ты тебя тебе вы")
_TIMES = _word_set(
    "yesterday today tonight tomorrow last next ago since recently days week weeks weekend month months year years"
    " monday tuesday wednesday thursday friday saturday sunday"
)
_PREFERENCES = _word_set(
    "like liked love loved prefer preferred preference favourite favorite enjoy enjoyed hate hated dislike disliked"
    " fan adore avoid allergic always never usually whenever every rather"
    " mag liebe lieber hasse immer nie j'aime j'adore déteste toujours jamais gusta gustan encanta prefiero odio"
    " siempre nunca gosto adoro prefiro sempre piace preferisco люблю нравится предпочитаю ненавижу всегда никогда"
)
_TELLING = _SELF | _OTHER | _TIMES | _PREFERENCES
# Scripts without spaces have no words to look up, so theirs are searched for.
_SELF_UNSPACED = re.compile("[我私僕]")
_OTHER_UNSPACED = re.compile("[你您]")
_PREFERENCE_UNSPACED = re.compile("喜欢|喜歡|讨厌|討厭|最爱|偏好|过敏|总是|从不|每次|好き|嫌い|いつも")

# How a sentence starts if it lays down a rule for later replies.
_INSTRUCTION = re.compile(
    r"(?:please,? |请)?"
    r"(?:(?:always|never|whenever|every time|from now on|going forward|in (?:the )?future|remember (?:to|that)"
    r"|(?:don['’]t|do not) ever|ab jetzt|désormais|a partir de ahora|siempre|nunca|всегда|никогда)\b"
    r"|以后|今后|每次|记住)"
)
# A pattern that starts with a set of characters is searched for much faster than one that may also start with "^".
_LATER_INSTRUCTION = re.compile(rf"[.!\n。！，]\s*{_INSTRUCTION.pattern}")

_QUESTION_MARKS = "?？؟"
QUESTION_MARK = re.compile(f"[{_QUESTION_MARKS}]")
_SENTENCE = re.compile(r"[^.!?\n。！？؟]+[?？؟]?")
_NAME = re.compile(r"[A-Z](?<=[a-z] [A-Z])[a-z]")  # a capital in the middle of a sentence
_DIGIT = re.compile(r"\d")
_ASCII_DIGIT = re.compile("[0-9]")  # it is searched for several times as fast


def measure(entry: Entry, opening: list[str]) -> list[int]:
    """Each trait from 0 to `FULL`. `opening` has the words of the first passage."""
    traits = [0] * COUNT
    if entry.role is None and entry.name is None:  # a note, which ranks as the user's own plain statement
        traits[USER], traits[PERSONAL], traits[ABOUT_SELF] = FULL, FULL // 2, FULL
        return traits
    text = entry.content[: passages.PASSAGE_BYTES]
    telling = list(filter(_TELLING.__contains__, opening))  # few words are, so this spares going over all four times
    about_self = sum(map(_SELF.__contains__, telling))
    about_other = sum(map(_OTHER.__contains__, telling))
    has_preference = not _PREFERENCES.isdisjoint(telling)
    if not text.isascii():
        about_self += len(_SELF_UNSPACED.findall(text))
        about_other += len(_OTHER_UNSPACED.findall(text))
        has_preference = has_preference or bool(_PREFERENCE_UNSPACED.search(text))
    asks = any(map(entry.content.__contains__, _QUESTION_MARKS))  # in a long text, far quicker than the pattern

    traits[TURN] = FULL
    traits[USER] = FULL * (entry.role not in ("assistant", "tool"))
    traits[ASSISTANT] = FULL * (entry.role == "assistant")
    traits[ASKS] = FULL * asks
    traits[PERSONAL] = FULL * about_self // (about_self + about_other + 1)
    traits[TIMELY] = FULL * (not _TIMES.isdisjoint(telling))
    traits[NAMES] = FULL * min(len(_NAME.findall(text)), 2) // 2
    traits[DIGITS] = FULL * bool((_ASCII_DIGIT if text.isascii() else _DIGIT).search(text))
    traits[INSTRUCTION] = FULL * bool(traits[USER] and _instructs(text.lower()))
    if about_self:
        traits[ABOUT_SELF] = FULL * (not asks or _states_of_self(text))
        traits[PREFERENCE] = FULL * has_preference
    return traits


def _instructs(lower_case: str) -> bool:
    return bool(_INSTRUCTION.match(lower_case) or _LATER_INSTRUCTION.search(lower_case))


def _states_of_self(text: str) -> bool:
    """Whether some sentence that is no question speaks of the speaker."""
    statements = " ".join(sentence for sentence in _SENTENCE.findall(text) if not QUESTION_MARK.match(sentence[-1]))
    return not _SELF.isdisjoint(words.split(statements)) or bool(_SELF_UNSPACED.search(statements))
