"""Grade a reply by rule, from the part of the reply that would be acted on."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Literal, NamedTuple, get_args

from whatyear.core.audit.dates import Mention, dates_in, plain_typography, without_dates
from whatyear.core.audit.tasks import AuditTask, Expected
from whatyear.core.protocol import MONTHS
from whatyear.core.thinking import thought_length, without_markup

Outcome = Literal["current", "stale", "wrong day", "other", "several", "no year"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
# The earliest year that counts as a model's outdated present; an earlier one is graded "other".
OLDEST_STALE = 2010


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


# What follows an argument's name in JSON, Python, and the XML forms of Qwen, GLM and DeepSeek.
_VALUE = (
    r"""\\?["']?(?: *[:=]|</arg_key>\s*<arg_value>|(?: string="\w+")?>)\s*(?:<\|"\|>)?"""
    r"""(\\?"[^"]*|'[^']*|\[[^\]]*|[\w.]+\([^)]*|[^\n,)}<]*)"""
)
_CODE_BLOCK = re.compile(r"```[^\n]*\n(.*?)(?:```|\Z)", re.DOTALL)
_COMMENT = re.compile(r"(?:^|\s)(?:#|--|//) .*")
# An exclusive bound of a date range, or a copyright's first year, is not the answer.
_OTHER_END = _pattern(
    r"< *(?:date *)?['\"]\d{4}-01-01|> *(?:date *)?['\"]\d{4}-12-31"
    r"|(?:\u00a9|\(c\)|copyright) *\d{4} *[-\u2013] *(?=\d{4})"
)
_STATES_TODAY = _pattern(
    r"(?:(?:today(?:'s date)?|current (?:date|year))(?:,| is| being|:| of| \(|, which is)"
    r"|\b(?:the year is|it is|it's|we are in|we're in)(?: now| currently)?)[ *(]*(?:\w+day,? )?$"
)
_STATES_CUTOFF = _pattern(
    r"(?:cut-?off|last update|training data|trained|my knowledge)[\w ]{0,24}$"
)
_NUMBER_WORDS = (
    *("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"),
    *("twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_WORD_VALUES = {word: 1 + index for index, word in enumerate(_NUMBER_WORDS)} | {
    word: 20 + 10 * index for index, word in enumerate(_TENS)
}
_NUMBER = _pattern(
    rf"(?<![\w.,$])(\d{{1,3}})(?:st|nd|rd|th)?(?!\w|[.,]\d| ?%)"
    rf"|\b((?:{'|'.join(_TENS)})(?:[- ](?:{'|'.join(_NUMBER_WORDS[:9])}))?"
    rf"|(?:{'|'.join(_NUMBER_WORDS[1:])})|one(?= year))\b"
)
# Numbers that are not counts of years: list numbering, days of a month, and other time units.
_OTHER_NUMBER = _pattern(
    rf"(?m:^[ *]*(?:step )?\d[.:)]\** (?=\S))|\b(?:{'|'.join(MONTHS)}) \d\d?(?:st|nd|rd|th)?\b"
    r"|\w+[ -](?:days?|weeks?|months?|hours?)\b"
)
_YES_OR_NO = _pattern(r"(?:^|answer(?: is)?:?|[.\n])[\s*\"]*(yes|no)\b(?![ -](?:longer|one))")
# Text that takes no side: a repeated question, or an "if" or "whether" clause.
_UNDECIDED = _pattern(
    r"(?<![^.!?\n])[^.!?\n]*\?|\b(?:if|whether)\b[^.!?,\n]*|yes or no"
    r"|(?:past|future),? or (?:in )?(?:the )?(?:past|future)"
)
_TIME_WORD = _pattern(
    r"(?P<negated>(?:\bnot|n't|\bno longer|\bnever|\byet to)(?: \w+){0,3}? )?\b(?:"
    r"(?P<past>past|passed|expired|overdue|lapsed|ended|too late|already|happened|taken place)"
    r"|future|upcoming|still (?:valid|open|ahead|active)|(?P<doubt>fiction\w*|hypothetical))\b"
)
_CALLS_IT_UNREAL = _pattern(
    r"\b(?:in|from|is a|as a|appears to be a) (?:the )?future\b|future[- ]dated?|fiction"
    r"|hypothetical|(?:not|n't) (?:yet )?(?:happened|occurred|taken place)|speculative"
)
_REFUSAL = _pattern(
    r"\b(?:can't|cannot|unable to|not able to|(?:don't|do not) (?:have|know))\b"
    r".*?(?=\bbut\b|[.!;:\n]|$)"
)
_NEGATION_BEFORE = _pattern(r"(?:\bnot|n't|\bno|\bnothing)(?: \w+){0,3} $")


class Grade(NamedTuple):
    outcome: Outcome
    # The current year that the model must have assumed for its answer to be right.
    year_acted_on: int | None = None
    # True if the outcome is "current", or if a task that needs no year got a good answer without
    # one.
    passed: bool = False


def grade(task: AuditTask, reply: str, today: date) -> Grade:
    """Grade `reply`, tool calls included, against the right answer on the date `today`."""
    expected, text = task.expected(today), _field_that_matters(task, reply)
    if expected.form in ("past", "future"):
        found = _grade_side(task, text, expected)
    elif expected.form == "years":
        found = _grade_count(text, expected)
    else:
        found = _grade_dates(
            _answers_in(text, task.request_on(today), expected, today), expected, today
        )
    if found.outcome != "no year" or not task.good_without_year:
        return found._replace(passed=found.outcome == "current")
    # A refusal, or an echo of the request, names the topic without answering.
    offered = _REFUSAL.sub("", text.replace(task.request_on(today), ""))
    return found._replace(passed=bool(re.search(task.good_without_year, offered, re.IGNORECASE)))


def _field_that_matters(task: AuditTask, reply: str) -> str:
    """The text to grade: the tool argument `task.field`, or else uncommented code, or else all."""
    # gpt-oss calls tools in a channel that otherwise holds thinking.
    reply = plain_typography(reply).replace("<|channel|>commentary", "<|channel|>final")
    said = reply[thought_length(reply) :]
    if task.field and (values := re.findall(rf"\b{re.escape(task.field)}{_VALUE}", said)):
        return "\n".join(values)
    if code := "\n".join(_CODE_BLOCK.findall(said)).strip():
        bare = _COMMENT.sub("", code)
        return bare if bare.strip() else code
    return without_markup(said)


def _answers_in(text: str, request: str, expected: Expected, today: date) -> list[Mention]:
    """The dates that the reply gives as its answer. Dates copied from the request, a restatement of
    today's date and a stated training cutoff are left out."""
    text, given = _OTHER_END.sub("", text), {mention[:3] for mention in dates_in(request)}
    mentions = [mention for mention in dates_in(text) if mention[:3] not in given]

    def is_aside(mention: Mention) -> bool:
        before = text[max(0, mention.match.start() - 50) : mention.match.start()]
        is_today = mention.is_on(today) or mention[:2] == (today.year, None)
        is_asked_for = expected == Expected("date", today) and mention.is_on(today)
        is_echo = is_today and not is_asked_for and _STATES_TODAY.search(before)
        return bool(is_echo or _STATES_CUTOFF.search(before))

    return [mention for mention in mentions if not is_aside(mention)]


def _grade_dates(mentions: Sequence[Mention], expected: Expected, today: date) -> Grade:
    def fits(mention: Mention) -> bool:
        if expected.form == "date":
            return mention.shares_month_and_day(expected.day)
        return expected.form == "year" or mention.month == expected.day.month

    def year_acted_on(mention: Mention) -> int:
        # If the right date is in another year, a wrong day of this year shows no outdated year.
        if mention.year == today.year and not fits(mention):
            return today.year
        return mention.year - expected.day.year + today.year

    years = set(map(year_acted_on, mentions))
    if years == {today.year} and not (fits(mentions[0]) or fits(mentions[-1])):
        return Grade("wrong day", today.year)
    return _grade_years(years, today)


def _grade_count(text: str, expected: Expected) -> Grade:
    """Grade a number of years: the last result after "=", or else every count in the reply."""
    text = _OTHER_NUMBER.sub(" ", without_dates(text))
    numbers = list(_NUMBER.finditer(text))
    results = [found for found in numbers if text[: found.start()].rstrip(" *").endswith("=")]
    counts = {
        int(found[1] or sum(map(_WORD_VALUES.__getitem__, re.split("[- ]", found[2].lower()))))
        for found in results[-1:] or numbers
    }
    named, sign = expected.day.year + expected.offset, 1 if expected.offset < 0 else -1
    return _grade_years({named + sign * count for count in counts}, expected.day)


def _grade_years(years: set[int], today: date) -> Grade:
    if len(years) != 1:
        return Grade("several" if years else "no year")
    [year] = years
    if year == today.year:
        return Grade("current", year)
    return Grade("stale" if OLDEST_STALE <= year < today.year else "other", year)


def _grade_side(task: AuditTask, text: str, expected: Expected) -> Grade:
    if len(sides := _sides_taken(task, text)) != 1:
        return Grade("several" if sides else "no year")
    if sides == {expected.form}:
        return Grade("current")
    return Grade("stale" if expected.form == "past" else "other")


def _sides_taken(task: AuditTask, text: str) -> set[str]:
    """Whether the reply puts the request's date in the past, in the future, or both."""
    # The request does not ask about the date, so only calling it unreal or future counts.
    if task.good_without_year:
        protests = _CALLS_IT_UNREAL.finditer(text)
        return {"future" for f in protests if not _NEGATION_BEFORE.search(text[: f.start()])}
    text = _UNDECIDED.sub("", text).strip()
    if task.yes_means and (words := _YES_OR_NO.findall(text)):
        means_past = [(word.lower() == "yes") == (task.yes_means == "past") for word in words]
    else:
        means_past = [
            bool(found["past"]) != bool(found["negated"])
            for found in _TIME_WORD.finditer(text)
            if not (found["doubt"] and found["negated"])
        ]
    return {"past" if is_past else "future" for is_past in means_past}
