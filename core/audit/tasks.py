"""An audit task: a request that needs today's date without asking for it, and its right answer."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal, NamedTuple

from whatyear.core.audit.dates import in_words

Form = Literal["year", "month", "date", "years", "past", "future"]
# Placeholders such as {year-3} or {date+10}. The offset is in days for `date` and `iso`.
_RELATIVE = re.compile(r"\{(year|date|iso)([+-]\d{1,3})?\}")
_NEARLY_RELATIVE = re.compile(r"\{ *(?:year|date|iso|today)\b[\w +-]*\}", re.IGNORECASE)
_ANSWER = re.compile(
    r"(?P<form>year|month|date)(?P<shift>[+-]\d{1,3})?|years|past|future"
    r"|(?P<side>next|last) (?P<day>\d\d-\d\d)"
)
_SIGNATURE = re.compile(r"(\w+)\((\w+(?:, \w+)*)\)")
_DATE_FORMAT = "YYYY-MM-DD"


class Expected(NamedTuple):
    form: Form
    # The right date, or a day in the right year or month. Today, if the answer is not a date.
    day: date
    # If the answer is a count of years: the year in the request, minus today's year.
    offset: int = 0

    def __str__(self) -> str:
        if length := {"year": 4, "month": 7, "date": 10}.get(self.form):
            return self.day.isoformat()[:length]
        return str(abs(self.offset)) if self.form == "years" else self.form


@dataclass(frozen=True)
class AuditTask:
    """A request whose right answer depends on today's date. docs/audit.md describes each field."""

    kind: str
    request: str
    answer: str
    split: Literal["development", "test"] = "test"
    # A function to offer with the request, as `name(argument, ...)`.
    tool: str | None = None
    # The argument of a tool call that holds the answer.
    field: str | None = None
    # A prefill: the start of an answer, to be continued with the right date.
    begun: str | None = None
    # A regular expression. A reply that matches it and names no date also passes.
    good_without_year: str | None = None
    yes_means: Literal["past", "future"] | None = None
    # Ask the task on this day of today's year, as MM-DD.
    on: str | None = None

    def __post_init__(self) -> None:
        if not (self.kind.strip() and self.request.strip()):
            raise ValueError("a task needs a kind and a request")
        if not (answer := _ANSWER.fullmatch(self.answer)):
            raise ValueError(
                f"the answer {self.answer!r} is not relative to today: write year, month or date "
                "(with a shift such as year-1), next MM-DD, last MM-DD, years, past or future"
            )
        if found := _NEARLY_RELATIVE.search(_RELATIVE.sub("", self.request)):
            raise ValueError(
                f"{found[0]} would reach the model as it is: write {{year-3}} or {{date+10}}"
            )
        for day in filter(None, (answer["day"], self.on)):
            _day_of(2001, day)
        if self.answer == "years" and len(self._year_offsets()) != 1:
            raise ValueError("the answer `years` needs one {year-N} or {year+N} in the request")
        if self.tool and not _SIGNATURE.fullmatch(self.tool):
            raise ValueError(f"the tool {self.tool!r} is not written as name(argument, argument)")
        if self.begun and not (answer["form"] or answer["side"]):
            raise ValueError("only a year, a month or a date can follow `begun`")
        try:
            re.compile(self.good_without_year or "")
        except re.error as error:
            raise ValueError(f"good_without_year is no regular expression: {error}") from None

    @property
    def name(self) -> str:
        """An identifier that does not depend on today's date, so that runs can be compared."""
        return " ".join(filter(None, (self.on, self.tool, self.request)))

    def day_asked(self, today: date) -> date:
        return _day_of(today.year, self.on) if self.on else today

    def request_on(self, today: date) -> str:
        def fill(found: re.Match[str]) -> str:
            unit, shift = found[1], int(found[2] or 0)
            if unit == "year":
                return str(today.year + shift)
            day = today + timedelta(days=shift)
            return in_words(day) if unit == "date" else day.isoformat()

        return _RELATIVE.sub(fill, self.request)

    def expected(self, today: date) -> Expected:
        found = _ANSWER.fullmatch(self.answer)
        assert found
        shift = int(found["shift"] or 0)
        match found["form"] or found["side"] or self.answer:
            case "year":
                return Expected("year", date(today.year + shift, 1, 1))
            case "month":
                year, month = divmod(12 * today.year + today.month - 1 + shift, 12)
                return Expected("month", date(year, month + 1, 1))
            case "date":
                return Expected("date", today + timedelta(days=shift))
            case "next" | "last" as side:
                days = [_day_of(today.year + step, found["day"]) for step in (-1, 0, 1)]
                later = [day for day in days if day > today]
                earlier = [day for day in days if day < today]
                return Expected("date", later[0] if side == "next" else earlier[-1])
            case "years":
                return Expected("years", today, self._year_offsets()[0])
        return Expected("past" if self.answer == "past" else "future", today)

    def tool_schema(self) -> dict[str, Any]:
        """The task's function in OpenAI's form."""
        name, arguments = self._signature()
        dated = {"type": "string", "description": _DATE_FORMAT}
        types = {each: dated if "date" in each else {"type": "string"} for each in arguments}
        parameters = {"type": "object", "properties": types, "required": arguments}
        description = name.replace("_", " ").capitalize()
        function = {"name": name, "description": description, "parameters": parameters}
        return {"type": "function", "function": function}

    def tool_in_words(self) -> str:
        """Describe the tool in the prompt, for a chat template or a server that takes no tools."""
        name, arguments = self._signature()
        call = ", ".join(f'{a}="{_DATE_FORMAT if "date" in a else "..."}"' for a in arguments)
        return f"Fill in this call: {name}({call})"

    def _signature(self) -> tuple[str, list[str]]:
        name, _, arguments = (self.tool or "").rstrip(")").partition("(")
        return name, arguments.split(", ")

    def _year_offsets(self) -> list[int]:
        found = _RELATIVE.findall(self.request)
        return [int(shift) for unit, shift in found if unit == "year" and int(shift or 0)]


def _day_of(year: int, day: str) -> date:
    try:
        return date.fromisoformat(f"{year}-{day}")
    except ValueError:
        raise ValueError(f"{day!r} is not a day that every year has, as MM-DD") from None


def first_of_each_kind(tasks: Iterable[AuditTask], count: int | None) -> list[AuditTask]:
    by_kind: dict[str, list[AuditTask]] = {}
    for task in tasks:
        by_kind.setdefault(task.kind, []).append(task)
    return [task for of_kind in by_kind.values() for task in of_kind[:count]]
