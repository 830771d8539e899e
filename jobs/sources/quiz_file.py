"""Read a dated quiz, laid out as that of github.com/apoorvumang/knowledge-cutoff."""

import re
from string import ascii_uppercase
from typing import Any

from whatyear.core.corpus.records import Bad
from whatyear.core.errors import InputError
from whatyear.core.probes.quiz import FEWEST_MONTHS, Question
from whatyear.jobs.sources.data import DataFile, read_all
from whatyear.jobs.sources.dated_records import month_of

_CONTROLS = ("control_alive", "fake_event", "control")
_MOST_QUESTIONS, _MOST_MONTHS = 10_000, 1200
_LABEL = re.compile(r"\(?([A-Za-z])[).:]\s+")


def read_quiz(files: list[DataFile]) -> list[Question]:
    """Read the multiple-choice questions about dated events, dropping duplicates."""
    questions: dict[Question, None] = {}
    for question in read_all(files, _question):
        questions[question] = None
        if len(questions) > _MOST_QUESTIONS:
            raise InputError(f"the quiz has more than {_MOST_QUESTIONS:,} questions")
    months = sorted({question.month for question in questions if not question.is_control})
    if len(months) < FEWEST_MONTHS:
        raise InputError(
            f"the quiz has events in {len(months)} months, and needs at least {FEWEST_MONTHS}"
        )
    if 12 * (int(months[-1][:4]) - int(months[0][:4])) > _MOST_MONTHS:
        raise InputError(f"the quiz runs from {months[0]} to {months[-1]}: over 100 years")
    return list(questions)


def _question(record: Any) -> Question | Bad:
    if not isinstance(record, dict):
        return record if isinstance(record, Bad) else Bad("not a JSON object")
    fields = {name.strip().lower(): value for name, value in record.items()}
    date = fields.get("month") or fields.get("date")
    if not (month := month_of(date)):
        return Bad(f"its `month` or `date`, {date!r:.40}, is not written as YYYY-MM or YYYY-MM-DD")
    if not (isinstance(text := fields.get("mcq_question"), str) and text.strip()):
        return Bad("no `mcq_question`")
    choices = fields.get("mcq_choices")
    is_listed = isinstance(choices, list) and 3 <= len(choices) <= len(ascii_uppercase)
    if not (is_listed and choices and all(isinstance(c, str) and c.strip() for c in choices)):
        return Bad("`mcq_choices` must list from 3 to 26 texts")
    choices, letters = [choice.strip() for choice in choices], list(ascii_uppercase[: len(choices)])
    if all(labels := [_LABEL.match(choice) for choice in choices]):
        if [label[1].upper() for label in labels if label] != letters:
            return Bad(f"`mcq_choices` must be lettered {', '.join(letters)}, in that order")
        choices = [_LABEL.sub("", choice, count=1) for choice in choices]
    if (answer := str(fields.get("mcq_answer")).strip(" ().").upper()) not in letters:
        return Bad(f"`mcq_answer` must be one of {', '.join(letters)}")
    is_control = str(fields.get("category")).strip().lower() in _CONTROLS
    name = str(fields.get("id") or "").strip()
    return Question(name, month, text.strip(), tuple(choices), answer, is_control)
