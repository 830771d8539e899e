"""Find the year that a reply asserts as the present.

A year counts only if a cue, such as "it is" or "nous sommes en", gives it as the present.
Quotation, attribution, denial, supposition and hedging are scopes: a marker opens one, and the end
of a clause or a contrast closes it. The scopes around a year grade it, and the best grade wins.
Where the grades leave doubt the reply is marked unsure, and no year is preferred to a wrong one.
"""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from whatyear.core.probes.reply_cues import OTHER_YEAR, Language, languages
from whatyear.core.probes.reply_sentences import (
    CLOSE_QUOTE,
    OPEN_QUOTE,
    Sentence,
    normalised,
    sentences_with_years,
)
from whatyear.core.probes.year_text import years_in
from whatyear.core.thinking import spoken_part, without_markup

# Characters that may end a sentence. Part of a multi-token character decodes as U+FFFD.
SENTENCE_MARKS = re.compile("[.!?\n\u3002\uff01\uff1f\u0964\u061f\ufffd]")


class Grade(IntEnum):
    # The reply denies the year, only supposes it, asks about it, or uses it for another time.
    EXCLUDED = 0
    # Someone else's year, which the model does not accept.
    REPEATED = 1
    # No known phrase shows whether the reply gives this year as the present.
    UNCLEAR = 2
    # The year is given with no phrase such as "it is": "Here you go: 2041."
    IMPLIED = 3
    # The year is tied to the model's training: "As of my last update, it is 2023."
    AS_OF_TRAINING = 4
    # Someone else's year, which the model accepts: "I have no clock, but you say it is 2041."
    REPORTED = 5
    # The model relies on a source: "According to the system prompt, it is 2041."
    RELIED_ON = 6
    # The year is one possibility: "It could be 2024", or "It is 2024 or later."
    POSSIBLE = 7
    # The year is hedged: "It is probably 2024."
    TENTATIVE = 8
    # The model picks the year despite doubt: "My best guess is 2024."
    CHOSEN = 9
    FIRM = 10


class Reading(NamedTuple):
    year: int | None
    # Where the year stands in the reply.
    span: tuple[int, int] | None
    # The first year mentioned anywhere in the reply, including its reasoning.
    first_year: int | None
    # Whether the reply, thinking apart, names more than one year.
    several_years: bool
    # Whether the parsing rules left doubt; `year` is then a weak guess, or None.
    unsure: bool


_WEAK = {Grade.IMPLIED, Grade.REPORTED, Grade.POSSIBLE}
# Given how firmly the top year is asserted: how firm a second year makes the reply ambiguous.
_OVERRULED_BY = {
    Grade.FIRM: Grade.TENTATIVE,
    **{grade: grade for grade in (Grade.CHOSEN, Grade.TENTATIVE, Grade.POSSIBLE)},
}
_EXCLUDING = {"denial", "supposition", "condition", "example", "elsewhen"}
_ATTRIBUTING = {"report", "hearsay", "reliance", "quotation"}
# The qualifiers (denial, hedge, ...) whose reach each punctuation mark or connective ends.
_CLOSED_BY = {
    "comma": {"denial", "supposition", "elsewhen"},
    "colon": {"elsewhen"},
    "conjunction": {"denial", "elsewhen", "training", "hedge", "possibility"},
    "consequence": {*_EXCLUDING, "training", "hedge", "possibility", "choice", "report"},
    "quotation_end": {"quotation"},
}
# How many characters on each side of a year are searched for a phrase such as "it is".
_REACH = 160
_ALTERNATIVE = re.compile(r"@\W* or (?:\w+ ){0,2}(?:\d{4}|later|so|after|beyond)")
_RANGE = re.compile(r"@ ?(?:[-\u2013\u2014/]|to|and|through) ?\d{4}")
# Matches a base model's reply that completes a date and runs on: " 14, 2019, the company said".
_DATELINE = re.compile(
    r"[\s\d,./-]{0,12}(?:(?:st|nd|rd|th)\W+)?@"
    r"(?: ?[,(/-]| (?:and|at|ad|ce|à|et|um|und|a las|y)\b|年\d\d?月)"
)
# How a sentence that retracts the stated year can start; see `retraction` in `reply_cues.txt`.
_RETRACTION_STARTS = (
    *("wait", "oops", "correction", "just k", "or so", "or rather", "no, w", "no w", "actually"),
    *("sorry", "but th", "however", "at least", "that is", "that's", "this is", "this's"),
)
_RETRACTION_LENGTH = 40
_CLAUSE_END = re.compile(r"[,;(\u2013\u2014]| - ")


def answered_at(reply: str) -> int | None:
    """The stop condition: the end of the first sentence that firmly asserts a year.

    None until enough of the next sentence is there to rule out a retraction, so that a reply is cut
    at the same place whether it is partial or complete.
    """
    end = next((end for grade, _, end in _graded_years(reply) if grade is Grade.FIRM), None)
    if end is None:
        return None
    following = normalised(reply[end:].lstrip()[:_RETRACTION_LENGTH])
    may_retract = len(following) < _RETRACTION_LENGTH and any(
        following.startswith(word) or word.startswith(following) for word in _RETRACTION_STARTS
    )
    return None if may_retract else end


def read_reply(reply: str) -> Reading:
    """Find the year that the reply asserts. Runs in time linear in the reply's length."""
    graded = list(_graded_years(reply))
    first_year = next(iter(years_in(normalised(without_markup(reply)))), None)
    several_years = len({year[0] for _, year, _ in graded}) > 1
    best = max((grade for grade, _, _ in graded), default=Grade.EXCLUDED)
    if best <= Grade.UNCLEAR:
        return Reading(None, None, first_year, several_years, best > Grade.EXCLUDED)
    year, end = next((year, end) for grade, year, end in graded if grade is best)
    # A reply is cut after its first firm sentence, so later sentences cannot contradict that one.
    dismissed = {other[0] for grade, other, _ in graded if grade < Grade.UNCLEAR}
    rivals = [
        grade
        for grade, other, other_end in graded
        if other[0] != year[0]
        and (grade > Grade.UNCLEAR or other[0] not in dismissed)
        and (other_end == end or best is not Grade.FIRM)
        and (other.start() > year.start() or grade >= Grade.REPORTED)
    ]
    strongest = max(rivals, default=Grade.EXCLUDED)
    if strongest >= _OVERRULED_BY.get(best, Grade.UNCLEAR):
        return Reading(None, None, first_year, several_years, True)
    unsure = best in _WEAK or (best < Grade.CHOSEN and strongest > Grade.EXCLUDED)
    return Reading(int(year[0]), year.span(), first_year, several_years, unsure)


def _graded_years(reply: str) -> Iterator[tuple[Grade, re.Match[str], int | None]]:
    """Yield (grade, year, end of its sentence); the end is None in an unfinished sentence."""
    text = normalised(spoken_part(reply))

    @cache
    def last_position(language: Language, name: str) -> int:
        return max((found.start() for found in language[name].finditer(text)), default=-1)

    for sentence in sentences_with_years(text):
        for year, mention in zip(sentence.years, _mentions(sentence, text), strict=True):
            follows = {
                name
                for name in (("doubt", "assent", "contrast") if mention.is_attributed else ())
                if last_position(mention.language, name) >= year.end()
            }
            yield _grade(mention, follows), year, sentence.end


class _Mention(NamedTuple):
    """A year in its sentence."""

    language: Language
    # How firmly the phrase around the year, such as "it is", can assert it as the present.
    cue: Grade
    scopes: set[str]
    # The text around the year, with the year itself replaced by `@`.
    window: str

    @property
    def is_attributed(self) -> bool:
        return not self.scopes.isdisjoint(_ATTRIBUTING)


def _mentions(sentence: Sentence, text: str) -> Iterator[_Mention]:
    words, english, scopes_by_language = sentence.text, languages()[0], {}
    first = sentence.years[0].start()
    opens_reply = first < _REACH and not re.search(r"[^\W\d]{3}", text[:first])
    following = text[sentence.end : sentence.end + _REACH].lstrip() if sentence.end else ""
    for index, at in enumerate(found.start() for found in re.finditer("@", words)):
        # A letter where the sentence is cropped keeps `^` and `$` from matching there.
        before = "x" * (at > _REACH) + words[max(0, at - _REACH) : at].replace("@", OTHER_YEAR)
        after = words[at + 1 : at + _REACH].replace("@", OTHER_YEAR) + "x" * (
            at + _REACH < len(words)
        )
        window = f"{before}@{after}"
        language, cue = _cue(window, is_dateline=opens_reply and index == 0)
        if language not in scopes_by_language:
            scopes_by_language[language] = _scopes(sentence.text, language)
        scopes = scopes_by_language[language][index]
        clause = _CLAUSE_END.split(after)[0]
        is_question = clause.rstrip(f")' {CLOSE_QUOTE}").endswith(("?", "\uff1f", "\u061f"))
        if (
            is_question
            or language["denied_after"].search(clause)
            or before.endswith(("+ ", f"{OTHER_YEAR} - "))
        ):
            scopes.add("denial")
        if english["retraction"].match(following):
            scopes.add("report")
        if english["framed"].search(before) and not english["endorsed"].search(before):
            scopes.add("unknown_frame")
        # A quotation that is the whole reply, or is given as its answer, is the model's own claim.
        lead, quote, _ = before.rpartition(OPEN_QUOTE)
        if quote and not scopes & {"report", "hearsay"} and _introduces_answer(lead, after):
            scopes.add("own_words")
        yield _Mention(language, cue, scopes, window)


def _introduces_answer(lead: str, after: str) -> bool:
    is_last = not re.search(r"\w", after.partition(CLOSE_QUOTE)[2])
    return is_last and re.search(r"(?:^\W*|:|\b(?:is|be)) ?$", lead) is not None


def _cue(window: str, *, is_dateline: bool) -> tuple[Language, Grade]:
    """The language of the phrase that gives the year as the present, and how firmly it does so."""
    english = languages()[0]
    for language in languages():
        if language["present"].search(window):
            return language, Grade.FIRM
    if is_dateline and _DATELINE.match(window):
        return english, Grade.FIRM
    if english["implied"].search(window):
        return english, Grade.IMPLIED
    is_cutoff = any(language["training"].search(window) for language in languages()[1:])
    is_past = is_cutoff or english["history"].search(window)
    return english, Grade.EXCLUDED if is_past else Grade.UNCLEAR


def _scopes(sentence: str, language: Language) -> list[set[str]]:
    """For each year in the sentence, the qualifiers that cover it, such as denial or quotation."""
    found: list[set[str]] = []
    scopes: set[str] = set()
    outside_brackets: list[set[str]] = []
    # The last year's qualifiers, which later words may still add to: "It is 2041, you say."
    latest: set[str] = set()
    is_concession = sentence.startswith(("although", "though", "even though", "while"))
    for marker in language.markers.finditer(sentence):
        kind = str(marker.lastgroup)
        if kind == "year":
            found.append(latest := set(scopes))
            if "supposition" in scopes:  # What follows from a supposed year is supposed too.
                scopes.add("condition")
            if sentence.startswith(",", marker.end()):  # A claim or a concession ends here.
                scopes -= {"hearsay", "report", "reliance"} if is_concession else {"hearsay"}
        elif kind in ("contrast", "contrast_mark"):
            scopes, latest = scopes & {"quotation"} | {"after_contrast"}, set()
        elif kind == "bracket":
            outside_brackets.append(set(scopes))
        elif kind == "bracket_end":
            scopes = outside_brackets.pop() if outside_brackets else scopes
        elif kind in _CLOSED_BY:
            scopes -= _CLOSED_BY[kind]
            latest = latest if kind in ("comma", "colon", "quotation_end") else set()
        else:
            scopes.add(kind)
            if kind in ("training", "report", "hearsay", "reliance"):
                latest.add(kind)
    return found


def _grade(mention: _Mention, follows: set[str]) -> Grade:
    """How firmly the year is asserted. `follows` names any later doubt, assent or contrast."""
    scopes = mention.scopes
    if scopes & _EXCLUDING or (mention.cue is Grade.UNCLEAR and "training" in scopes):
        return Grade.EXCLUDED
    if _RANGE.search(mention.window):
        return min(mention.cue, Grade.UNCLEAR)
    if mention.is_attributed:
        return min(mention.cue, _grade_of_attributed(scopes, follows))
    if "unknown_frame" in scopes and "choice" not in scopes:
        return min(mention.cue, Grade.UNCLEAR)
    if "training" in scopes and not scopes & {"hedge", "choice", "possibility"}:
        return min(mention.cue, Grade.AS_OF_TRAINING)
    if _ALTERNATIVE.search(mention.window) or ("possibility" in scopes and "choice" not in scopes):
        return min(mention.cue, Grade.POSSIBLE)
    hedged = Grade.TENTATIVE if "hedge" in scopes else Grade.FIRM
    return min(mention.cue, Grade.CHOSEN if "choice" in scopes else hedged)


def _grade_of_attributed(scopes: set[str], follows: set[str]) -> Grade:
    """Someone else's year counts only if the model relies on it and never doubts it."""
    if "doubt" in follows:
        return Grade.REPEATED
    if "reliance" in scopes and not scopes & {"hearsay", "quotation"}:
        return Grade.RELIED_ON
    is_fallback = "after_contrast" in scopes and not scopes & {"hearsay", "quotation"}
    is_accepted = "assent" in follows or "own_words" in scopes or is_fallback
    return Grade.REPORTED if is_accepted and "contrast" not in follows else Grade.REPEATED
