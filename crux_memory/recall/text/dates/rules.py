"""The phrases that name a day, week, month or year in English or Chinese, and the days that they stand for."""

import contextlib
import itertools
import re
from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

Days = tuple[date, date]  # the first day, and the day after the last

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_ENGLISH_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNTS = {
    **{word: count for count, word in enumerate(_ENGLISH_NUMBERS, 1)},
    **{word: count for count, word in enumerate("一二三四五六七八九十", 1)},
    "a": 1,
    "an": 1,
    "a couple of": 2,
    "a few": 3,
    "两": 2,
}
_UNITS = {"天": "day", "周": "week", "星期": "week", "周末": "weekend", "月": "month", "年": "year"}
_DAYS_IN = {"day": 1, "week": 7, "weekend": 7, "month": 31, "year": 366}
#: Words that name a period by themselves, with its unit and how many of those it lies back.
_WORDS = {
    **dict.fromkeys(["today", "tonight", "this morning", "this afternoon", "this evening", "今天", "今日"], ("day", 0)),
    **dict.fromkeys(["yesterday", "last night", "昨天", "昨晚", "昨日"], ("day", 1)),
    "day before yesterday": ("day", 2),
    "前天": ("day", 2),
    "今年": ("year", 0),
    "去年": ("year", 1),
}

_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_COUNT_WORDS = "|".join(sorted(_COUNTS, key=len, reverse=True))
# The end of a longer number, as in "2.5" or "twenty one", is no count.
_COUNT = rf"(?<![\d.-])(?<!ty )(?P<count>\d{{1,3}}|[二三四五六七八九]?十[一二三四五六七八九]?|{_COUNT_WORDS})"
# In "option 2 may work", "2 may" is no date.
_NOT_MODAL = r"(?!may (?:not|be|have|work|need|help|seem|take|want|well|also|cause|fail|come)\b)"
_UNIT = r"(?P<unit>day|weekend|week|month|year)s?\b"
_HAN_UNIT = r"个?(?P<unit>天|周末|周|星期|月|年)"
_WEEKDAY = rf"(?P<weekday>{'|'.join(_WEEKDAYS)})\b"
_WORD = rf"(?<![a-z])(?P<word>{'|'.join(sorted(_WORDS, key=len, reverse=True))})"
_HAN_WEEKDAYS = "一二三四五六日"
_MOST_MENTIONS = 16  # of one rule

_Reader = Callable[[dict[str, str], date], Days]
_Rule = tuple[re.Pattern[str], str, _Reader]
# Each rule needs one of these. Most queries have none or one, so these searches save trying all the rules.
_A_DIGIT = re.compile("[0-9]")
_A_MONTH = re.compile(_MONTH, re.ASCII)
_A_TIME = re.compile("day|night|week|month|year|morning|noon|evening")
_CHINESE = re.compile("[天日晚周期月年]")
_NEEDS = (_A_DIGIT, _A_MONTH, _A_TIME, _CHINESE)


class Mention(NamedTuple):
    """A phrase that names some days, and where it stands in the text."""

    start: int
    end: int
    #: The groups of its pattern, such as "month" or "count".
    parts: dict[str, str]
    read: _Reader
    #: Whether it is a date only within a range, as the "10" of "10 to 14 June" is.
    is_bare: bool

    @property
    def is_relative(self) -> bool:
        return self.read is not _on_calendar

    @property
    def is_until_now(self) -> bool:
        return self.read is _until_now

    def days(self, today: date) -> Days | None:
        """The days that it names, or None for one such as 31 February."""
        with contextlib.suppress(ValueError, OverflowError):
            return self.read(self.parts, today)
        return None


def mentions(text: str, range_hint: re.Pattern[str]) -> list[Mention]:
    """The mentions in lower-case `text`, from left to right. Bare ones are sought if it has the hint of a range."""
    found = []
    is_present = {needed: bool(needed.search(text)) for needed in _NEEDS}
    if not any(is_present.values()):
        return []
    with_bare = range_hint.search(text)
    for is_bare, rules in ((False, _RULES), (True, _BARE_RULES if with_bare else [])):
        for needed, pattern, read in rules:
            if not is_present[needed]:
                continue
            for match in itertools.islice(re.finditer(pattern, text, re.ASCII), _MOST_MENTIONS):
                start, end = match.span()
                found.append(Mention(start, end, match.groupdict(), read, is_bare))
                text = text[:start] + "|" * (end - start) + text[end:]  # so that no later rule reads the same words
    return sorted(found, key=lambda mention: mention.start)


def _number(text: str) -> int:
    """The value of digits, of a number in English or Chinese words, or of a month's name."""
    if "十" in text:
        tens, _, ones = text.partition("十")
        return 10 * _COUNTS.get(tens, 1) + _COUNTS.get(ones, 0)
    if text.isdecimal():
        return int(text)
    if text in _COUNTS:
        return _COUNTS[text]
    return _MONTHS.index(text[:3]) + 1


def _on_calendar(parts: dict[str, str], today: date) -> Days:
    """A day, month or year such as "8 May". With no year, it is the latest one up to `today`."""
    month, day = _number(parts.get("month") or "1"), _number(parts.get("day") or "1")
    if parts.get("year"):
        year = int(parts["year"])
    elif (month, day) > (today.month, today.day):
        year = today.year - 1
    else:
        year = today.year
    smallest_unit = next((unit for unit in ("day", "month") if parts.get(unit)), "year")
    return _around(date(year, month, day), smallest_unit)


def _around(day: date, unit: str, back: int = 0) -> Days:
    """The day, week, weekend, month or year that holds `day`, or the one that lies `back` such units earlier."""
    if unit == "day":
        return day - timedelta(back), day - timedelta(back - 1)
    if unit in ("week", "weekend"):
        monday = day - timedelta(day.weekday() + 7 * back)
        first_day = monday + timedelta(5) if unit == "weekend" else monday
        return first_day, monday + timedelta(7)
    if unit == "year":
        return date(day.year - back, 1, 1), date(day.year - back + 1, 1, 1)
    months_since_year_0 = 12 * day.year + day.month - 1 - back
    return _first_of_month(months_since_year_0), _first_of_month(months_since_year_0 + 1)


def _first_of_month(months_since_year_0: int) -> date:
    year, months = divmod(months_since_year_0, 12)
    return date(year, months + 1, 1)


def _counted_back(parts: dict[str, str], today: date) -> Days:
    """A period such as "three days ago", "last week" or "this month"."""
    if parts.get("count"):
        back = _number(parts["count"])
    elif parts.get("last") == "上上":  # the one before last
        back = 2
    else:
        back = 1 if parts.get("last") else 0
    unit = _UNITS.get(parts["unit"], parts["unit"])
    return _around(today, unit, back)


def _until_now(parts: dict[str, str], today: date) -> Days:
    """A period such as "the past two weeks", which includes today."""
    days = _DAYS_IN[_UNITS.get(parts["unit"], parts["unit"])] * _number(parts["count"] or "1")
    return today - timedelta(days), today + timedelta(1)


def _weekday(parts: dict[str, str], today: date) -> Days:
    """A day such as "last Friday". Said on a Friday, that is a week ago."""
    days_back = (today.weekday() - _WEEKDAYS.index(parts["weekday"])) % 7 or 7
    return _around(today, "day", days_back)


def _day_of_week(parts: dict[str, str], today: date) -> Days:
    """A day such as 上周五, which is the Friday of last week. With no week named, it is the latest Friday."""
    weekday = _HAN_WEEKDAYS.index(parts["weekday"].replace("天", "日"))
    if not parts["week"]:
        return _weekday({"weekday": _WEEKDAYS[weekday]}, today)
    monday, _ = _around(today, "week", parts["week"].count("上"))
    return _around(monday + timedelta(weekday), "day")


def _named(parts: dict[str, str], today: date) -> Days:
    """A period such as "yesterday"."""
    unit, back = _WORDS[parts["word"]]
    return _around(today, unit, back)


#: What each rule needs, its pattern, and the function that reads its groups. The more exact ones come first.
_RULES: list[_Rule] = [
    # 2025-05-08
    (_A_DIGIT, rf"\b{_YEAR}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?!\d)", _on_calendar),
    # 8.5.2025
    (_A_DIGIT, rf"(?<![\w.])(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}\b", _on_calendar),
    # 8th of May, 2025
    (_A_MONTH, rf"\b{_DAY} (?:of )?{_NOT_MODAL}{_MONTH}(?:,? ?{_YEAR}\b)?", _on_calendar),
    # May 8, 2025
    (_A_MONTH, rf"\b{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR}\b)?", _on_calendar),
    # May 2025
    (_A_MONTH, rf"\b{_MONTH},? (?:of )?{_YEAR}\b", _on_calendar),
    # in May
    (_A_MONTH, rf"\b(?:in|during|last|this(?! may)|of|early|late|mid)[ -]{_MONTH}", _on_calendar),
    # 2025年5月8日
    (
        _CHINESE,
        rf"(?:{_YEAR}年)?(?P<month>\d\d?|十[一二]?|[一二三四五六七八九])月(?:(?P<day>\d\d?)[日号])?",
        _on_calendar,
    ),
    # in 2025, but not "in 2000 words"
    (
        _A_DIGIT,
        rf"\b(?:in|during|(?:summer|winter|spring|fall|autumn|end|start) of) {_YEAR}\b(?! [a-z]+s\b)",
        _on_calendar,
    ),
    # 2025年
    (_CHINESE, rf"{_YEAR}年", _on_calendar),
    # three days ago
    (_A_TIME, rf"\b{_COUNT} {_UNIT} ago\b", _counted_back),
    # 三天前
    (_CHINESE, rf"{_COUNT}{_HAN_UNIT}前", _counted_back),
    # the past two weeks
    (
        _A_TIME,
        rf"\b(?:past|the last|last(?= \w+ (?:day|week|month|year)s)) (?:{_COUNT} )?{_UNIT}(?! of)",
        _until_now,
    ),
    # 过去三天
    (_CHINESE, rf"(?:过去|最近){_COUNT}{_HAN_UNIT}", _until_now),
    # 上周五
    (
        _CHINESE,
        r"(?<![下每个])(?P<week>上{1,2}|这|本)?个?(?:周|星期)(?P<weekday>[一二三四五六日天])(?![次起直共些])",
        _day_of_week,
    ),
    # last week, but not "last week of May"
    (_A_TIME, rf"\b(?:(?P<last>last)|this) {_UNIT}(?! of)", _counted_back),
    # 上周, but not where 上 ends another word, such as 晚上
    (_CHINESE, rf"(?<![晚早马天网])(?:(?P<last>上{{1,2}})|这|本){_HAN_UNIT}", _counted_back),
    # last Friday
    (_A_TIME, rf"\b(?:last|on) {_WEEKDAY}", _weekday),
    # yesterday
    (_A_TIME, _WORD, _named),
    # 昨天
    (_CHINESE, _WORD, _named),
]
#: What is a date only at one end of a range.
_BARE_RULES: list[_Rule] = [
    (_A_MONTH, rf"\b{_NOT_MODAL}{_MONTH}", _on_calendar),
    (_A_TIME, rf"\b{_WEEKDAY}", _weekday),
    (_A_DIGIT, rf"(?<![\w.,$]){_YEAR}\b(?! [a-z]{{3,}}s\b)", _on_calendar),
    (_A_DIGIT, rf"(?<![\w.,:$])(?:the )?{_DAY}[日号]?(?![:.,]\d| ?[ap]m\b)", _on_calendar),
]
