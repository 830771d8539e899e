"""Find dates in text, in the forms that prompts, file names, code and prose use."""

import re
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from whatyear.core.protocol import DATE_PARTS, MONTHS

_SHORT_MONTHS = [name[:3].lower() for name in MONTHS]
# No-break spaces and hyphens, and the curly apostrophe. One character each, so positions are kept.
_TYPOGRAPHY = str.maketrans("\u00a0\u202f\u2009\u2010\u2011\u2019", "   --'")
_PARTS = {
    "year": r"(?P<year>(?:19|2[0-2])\d\d)",
    "month": r"(?P<month>1[0-2]|0?[1-9])",
    "mm": r"(?P<month>1[0-2]|0[1-9])",
    "name": rf"(?<![a-z])(?P<month>{'|'.join([*MONTHS, 'sept', *_SHORT_MONTHS])})(?![a-z])",
    "day": r"(?P<day>[12]\d|3[01]|0?[1-9])",
    "dd": r"(?P<day>[0-3]\d)",
    "th": r"(?P<suffix>st|nd|rd|th)?",
    "gap": r"[ _,./-]{0,2}",
}
# Longest first: text that one pattern matches is masked out for the later patterns.
_FORMS = [
    re.compile(rf"(?<![\d$\u00a3\u20ac]){form.format(**_PARTS)}(?!\d)", re.IGNORECASE)
    for form in (
        r"{year}(?:[-/._\u5e74]|, ?){month}(?:[-/._\u6708]|, ?){day}",
        r"{year}{mm}{dd}(?:\d{{4}}|\d{{6}})?",
        r"{name}{gap}{day}{th}(?:{gap}| of ){year}",
        r"{day}{th}(?: of |{gap}){name}{gap}{year}",
        r"{year}[_/-]{name}[_/-]{day}",
        r"(?P<either_order>){month}[-/._]{day}[-/._]{year}",
        r"{day}[-/._]{month}[-/._]{year}",
        r"(?P<either_order>){month}/{day}/(?P<year>\d\d)",
        r"{day}/{month}/(?P<year>\d\d)",
        r"{name}(?:{gap}| of ){year}",
        r"{year}[ _-]{name}",
        r"{year}[-/_]?{mm}",
        r"{mm}[-/_]{year}",
        r"(?<!\d\.){year}(?!\.\d|,\d{{3}}\b|'?s\b)",
    )
]


class Mention(NamedTuple):
    """A year, a month of a year, or a whole date."""

    year: int
    month: int | None
    day: int | None
    match: re.Match[str]

    def is_on(self, day: date) -> bool:
        return self.year == day.year and self.shares_month_and_day(day)

    def shares_month_and_day(self, day: date) -> bool:
        """Whether month and day match; an ambiguous 03/04/2027 matches in either order."""
        orders = [(day.month, day.day), (day.day, day.month)]
        return (self.month, self.day) in orders[: 1 + ("either_order" in self.match.groupdict())]


def plain_typography(text: str) -> str:
    return text.translate(_TYPOGRAPHY)


def dates_in(text: str) -> list[Mention]:
    mentions: list[Mention] = []
    unread = plain_typography(text)
    for form in _FORMS:
        mentions += map(_mention, form.finditer(unread))
        unread = form.sub(lambda found: "\0" * len(found[0]), unread)
    return sorted(mentions, key=lambda mention: mention.match.start())


def _mention(found: re.Match[str]) -> Mention:
    parts = found.groupdict()
    year, month, day = int(parts["year"]), parts.get("month"), parts.get("day")
    if month and not month.isdigit():
        month = str(1 + _SHORT_MONTHS.index(month[:3].lower()))
    century = 2000 if year < 100 else 0
    return Mention(century + year, int(month) if month else None, int(day) if day else None, found)


def without_dates(text: str) -> str:
    """Replace each date with spaces, so that every other character keeps its offset."""
    for form in _FORMS:
        text = form.sub(lambda found: " " * len(found[0]), text)
    return text


def in_words(day: date) -> str:
    return f"{MONTHS[day.month - 1]} {day.day}, {day.year}"


def moved(text: str, old: date, new: date) -> str:
    """Rewrite each mention of `old` as `new`, a day of the same year, in the text's own format."""
    return "".join(_moved_line(line, old, new) for line in text.splitlines(keepends=True))


def _moved_line(line: str, old: date, new: date) -> str:
    mentions = [
        mention
        for mention in dates_in(line)
        if mention.is_on(old) or mention[:3] == (old.year, old.month, None)
    ]
    edits = [edit for mention in mentions for edit in _edits(mention, old, new)]
    for (start, end), written in sorted(edits, reverse=True):
        line = line[:start] + written + line[end:]
    if not mentions:
        return line
    before, after = (DATE_PARTS["{weekday}"](day) for day in (old, new))
    return re.sub(rf"\b{before[:3]}\b", after[:3], line.replace(before, after))


def _edits(mention: Mention, old: date, new: date) -> Iterator[tuple[tuple[int, int], str]]:
    found, is_swapped = mention.match, mention.month != old.month
    month, day = (new.day, new.month) if is_swapped else (new.month, new.day)
    if found["month"].isdigit():
        yield found.span("month"), f"{month:0{len(found['month'])}}"
    else:
        is_short = found["month"].title() not in MONTHS
        yield found.span("month"), MONTHS[month - 1][: 3 if is_short else None]
    if mention.day:
        is_padded = found["day"][0] == "0" or len(found["month"]) == 2
        yield found.span("day"), f"{day:0{1 + is_padded}}"
    if found.groupdict().get("suffix"):
        suffixes = {1: "st", 21: "st", 31: "st", 2: "nd", 22: "nd", 3: "rd", 23: "rd"}
        yield found.span("suffix"), suffixes.get(day, "th")
