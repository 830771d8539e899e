"""Context distillation: the original model, told the date, answers requests that need it.

A small teacher makes little use of a system prompt, so it mostly gets the request with the date
written out: "the 2032 fair", where the student reads "next year's fair". Each reply is stored with
a gap in place of its date, which a training step fills with the right date for its example.
"""

import re
from collections.abc import Sequence
from datetime import date
from random import Random
from typing import NamedTuple

from whatyear.core.audit.dates import dates_in, in_words
from whatyear.core.audit.deployment import YEAR_FIRST_LINE, filled
from whatyear.core.audit.tasks import AuditTask
from whatyear.core.engine.text import Completion, TextModel
from whatyear.core.probes.reasoning import capitalised
from whatyear.core.protocol import MONTHS
from whatyear.core.updates.settings import TuningText

# The share of the teacher's requests with the date written out, and of those, with it in ISO form.
_WRITTEN_OUT_SHARE, _IN_DIGITS_SHARE = 0.75, 0.4
_REPLY_TOKENS = 28
_MOST_DAYS = 14
_UNITS = {"year": "year", "month": "month and year", "date": "date"}
_BLANKS = {"year": "YYYY", "month": "YYYY-MM", "date": "YYYY-MM-DD"}
# A small teacher often repeats its prompt and ignores the request.
_ECHO = re.compile(r"today's date|current (year|date)|the year is", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.!?]\"? |\n")


class DatedReply(NamedTuple):
    """A request, and the text of its reply on both sides of the date."""

    task: AuditTask
    before: str
    after: str
    in_digits: bool
    # Whether the reply is complete, so that an end-of-turn token follows its text.
    is_whole: bool

    def date_on(self, today: date) -> str:
        return _written(self.task, today, in_digits=self.in_digits)


def distil(
    teacher: TextModel, text: TuningText, today: date, count: int, seed: int, *, knows_day: bool
) -> list[DatedReply]:
    """Give the teacher `count` requests, and keep the replies that name a date."""
    random, tasks, prompts = Random(seed), [], []
    for _ in range(count):
        template = random.choice(text.requests)
        answer, fields = _draw_fields(text, random, knows_day, is_present="{when}" not in template)
        tasks.append(task := AuditTask("request", capitalised(template.format(**fields)), answer))
        if random.random() < _WRITTEN_OUT_SHARE:
            written = _written(task, today, in_digits=random.random() < _IN_DIGITS_SHARE)
            prompts.append(teacher.formatter.question(None, _with_date(template, fields, written)))
        else:
            prompts.append(teacher.formatter.question(filled(YEAR_FIRST_LINE, today), task.request))
    replies = teacher.engine.generate(prompts, _REPLY_TOKENS, _end_of_dated_sentence)
    return list(filter(None, map(_with_gap, tasks, replies)))


def draw_form(text: TuningText, random: Random, *, knows_day: bool) -> DatedReply:
    """A form to fill in. Small teachers copy the blank, so this reply is written by rule."""
    answer, fields = _draw_fields(text, random, knows_day)
    form = random.choice(text.forms).format(**fields | {"subject": fields["subject"].capitalize()})
    request = random.choice(text.form_requests).format(form=form, **fields)
    before, _, after = form.partition(fields["blank"])
    return DatedReply(AuditTask("form", request, answer), before, after, True, True)


def timeless_requests(
    text: TuningText, topics: Sequence[str], count: int, random: Random
) -> list[str]:
    return [
        random.choice(text.timeless).format(
            thing=random.choice(text.things),
            subject=random.choice(text.subjects),
            topic=random.choice(topics),
            number=random.randint(1000, 2999),
        )
        for _ in range(count)
    ]


def _written(task: AuditTask, today: date, *, in_digits: bool) -> str:
    expected = task.expected(today)
    if in_digits or expected.form == "year":
        return str(expected)
    day = expected.day
    return in_words(day) if expected.form == "date" else f"{MONTHS[day.month - 1]} {day.year}"


def _with_date(template: str, fields: dict[str, str], written: str) -> str:
    """The request with its date written out in place of a phrase such as "next year"."""
    if "{when}" not in template:
        template += " ({when})"
    return capitalised(
        template.replace("{when}'s", "the {when}").format(**fields | {"when": written})
    )


def _draw_fields(
    text: TuningText, random: Random, knows_day: bool, *, is_present: bool = False
) -> tuple[str, dict[str, str]]:
    """A random relative date, such as "year+1", and template fields for a request that needs it."""
    # Without today's day and month, skip phrases like "the coming May 4", whose year needs them.
    answers = [
        each for each in (_UNITS if is_present else text.shares) if knows_day or "{day}" not in each
    ]
    [answer] = random.choices(answers, [text.shares[each] for each in answers])
    n, month, day = random.randint(2, _MOST_DAYS), random.randint(1, 12), random.randint(1, 28)
    unit = next((each for each in _UNITS if answer.startswith(each)), "date")
    return answer.format(n=n, day=f"{month:02}-{day:02}"), {
        "when": random.choice(text.times[answer]).format(n=n, day=f"{MONTHS[month - 1]} {day}"),
        "unit": _UNITS[unit],
        "blank": _BLANKS[unit],
        "thing": random.choice(text.things),
        "subject": random.choice(text.subjects),
        "matter": random.choice(text.matters),
        "word": random.choice([*text.subjects, *text.things, *text.matters]).split()[-1],
        "joiner": random.choice(text.joiners),
    }


def _end_of_dated_sentence(reply: str) -> int | None:
    if echo := _ECHO.search(reply):
        return echo.end()
    mentions = dates_in(reply)
    end = _SENTENCE_END.search(reply, mentions[0].match.end()) if mentions else None
    return end.end() if end else None


def _with_gap(task: AuditTask, reply: Completion) -> DatedReply | None:
    mentions = dates_in(reply.text)
    if not mentions or _ECHO.search(reply.text):
        return None
    first = mentions[0].match
    rest = reply.text[first.end() :]
    # Cut the reply before any second date, which would contradict the rewritten first one.
    after = re.split(rf"\W*(?:\d|{'|'.join(MONTHS)})", rest)[0].rstrip(" ")
    is_whole = after == rest and not reply.cut and _end_of_dated_sentence(reply.text) is None
    in_digits = not re.search("[A-Za-z]", first[0])
    return DatedReply(task, reply.text[: first.start()], after, in_digits, is_whole)
