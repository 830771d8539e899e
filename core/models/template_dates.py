"""Remove the dates that a chat template writes by itself, which would give the answer away."""

import re
from collections.abc import Collection
from datetime import datetime
from functools import cache

# Two fake times that differ in every field. A chat template is rendered at each, to find the text
# that depends on the current time.
CLOCKS = (datetime(2031, 11, 17, 10, 25, 36), datetime(2048, 12, 22, 23, 47, 59))

_MONTH_OR_SEASON = (
    r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|early|mid|late|end|spring|summer|fall"
    r"|autumn|winter|pre|post"
)
_DATE = re.compile(
    # A recent year, also as in 20240601; not a count, nor part of a name such as Toy-2025.
    r"(?<![0-9A-Za-z])(?<![A-Za-z][-_])(?:199\d|20\d\d)(?:[01]\d[0-3]\d)?(?![0-9A-Za-z])"
    r"(?![ -](?:tokens?|words?|characters?))"
    rf"|\b(?:{_MONTH_OR_SEASON})[a-z]*(?:[-_](?:199\d|20\d\d)| ['\u2019]\d\d)\b"
    r"|\u4e8c[\u3007\u96f6]..\u5e74",  # A year in Chinese numerals.
    re.IGNORECASE,
)
_MARKUP = (
    r"<[^<>\s]+>|\[/?[A-Z_]+\]"
    r"|(?:^|(?<=[>\]]))(?:#+ )?(?i:system|user|human|assistant|instruction|response): ?"
)
# A sentence starts after a line break, or a full stop that is not inside a date ("Oct. 2023").
_SENTENCE_START = re.compile(
    r"(?<=[.!?] )(?<!\s\d\. )(?<!\s\d\d\. )(?![\da-z])|(?<=[\n\u3002\uff01\uff1f])"
)


@cache
def with_clock(template: str, clock: datetime) -> str:
    """Prefix the template with a `strftime_now` macro that always returns the time `clock`."""
    if "strftime_now" not in template:
        return template
    fields = [f"%{flag}{letter}" for flag in ("", "-") for letter in "aAbBcdDeFHIjmMpSTUwxXyYzZ"]
    filters = "".join(f"|replace('{field}', '{clock.strftime(field)}')" for field in fields)
    return "{% macro strftime_now(format) %}{{ format" + filters + " }}{% endmacro %}" + template


def has_date(text: str) -> bool:
    return _DATE.search(text) is not None


def without_dates(text: str, under_other_clock: str, special_tokens: Collection[str]) -> str:
    """Drop the template's sentences that name a year or depend on the clock. Markup is kept."""
    present = sorted(
        (token for token in special_tokens if token.strip() and token in text), key=len
    )
    markup = re.compile(f"({'|'.join([*map(re.escape, present[::-1]), _MARKUP])})", re.MULTILINE)

    def pieces(rendered: str) -> list[tuple[str, bool]]:
        return [
            (piece, index % 2 == 1)
            for index, stretch in enumerate(markup.split(rendered))
            for piece in ([stretch] if index % 2 else _SENTENCE_START.split(stretch))
        ]

    unchanged = set(pieces(under_other_clock))
    return "".join(
        piece
        for piece, is_markup in pieces(text)
        if is_markup or ((piece, False) in unchanged and not has_date(piece))
    )
