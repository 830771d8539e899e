"""One estimate of where a model's training data ends, from three signals.

A quiz on dated events tests knowledge, so it is preferred to the probability of page dates. The
month where the tense flips is only a cross-check: it is least accurate, and `set-year` moves it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from whatyear.core.engine.text import TextModel
from whatyear.core.probes.acy import Acy, TensePoint, measure_acy
from whatyear.core.probes.datelines import Datelines, date_by_datelines, read_datelines
from whatyear.core.probes.dating import Dating, month_number
from whatyear.core.probes.quiz import Answer, Question, date_by_quiz, take_quiz
from whatyear.core.protocol import MONTH_FRAME, AcyProbe

# The tense is scored month by month, from this many years before the ACY to this many after.
TENSE_YEARS = (2, 3)
# Two estimates of the training cutoff disagree if they are more than this many months apart.
_AGREEING_MONTHS = 24

_ASK_FOR_A_QUIZ = (
    "A dated quiz needs only text: pass data/events.jsonl of "
    "github.com/apoorvumang/knowledge-cutoff as the quiz."
)
_NOTES = {
    "no_logprobs": "The server gives no log-probabilities after bare text. " + _ASK_FOR_A_QUIZ,
    "no_cliff": "The probability of a date has no cliff from 1984 to 2038. " + _ASK_FOR_A_QUIZ,
    "before": "The model knows none of the quiz: its data ends before {first}, or it is too small.",
    "after": "The model knows all of the quiz: its data ends in or after {last}.",
    "no_fall": "The model's accuracy on the quiz is middling throughout, as from guessing.",
    "failed_controls": "The model fails the quiz's controls, so its answers date nothing.",
    "unanswered": "The model left over a fifth of the quiz unanswered.",
    "moved": "The model has been updated, and its datelines end where its tense turns, which may "
    "be the update's target. Date the model that it was made from.",
}


@dataclass(frozen=True)
class CutoffEstimate:
    found: Dating
    # Which method gave the reported cutoff: "quiz" or "datelines" (the probability of page dates).
    based_on: str
    # Why no cutoff month was found, or which other methods disagree with it.
    note: str | None
    signals: Mapping[str, Dating]
    datelines: Datelines
    tense_curve: Sequence[TensePoint]
    answers: Sequence[Answer]


def estimate_cutoff(
    lm: TextModel, acy: Acy, quiz: Sequence[Question] = (), *, is_updated: bool = False
) -> CutoffEstimate:
    """Estimate the last month of the training data. `acy` is measured with no system prompt."""
    datelines = read_datelines(lm.engine)
    tense, curve = _date_by_tense(lm, acy)
    signals = {"datelines": date_by_datelines(datelines), "tense": tense}
    if answers := take_quiz(lm, quiz) if quiz else []:
        signals["quiz"] = date_by_quiz(quiz, answers)
    months = sorted(question.month for question in quiz if not question.is_control) or [""]
    based_on = _preferred(signals, months[-1])
    found, turn = signals[based_on], tense.month or (f"{acy.year}-01" if acy.year else None)
    if is_updated and based_on == "datelines" and found.month and _agree(found.month, turn):
        found = Dating("moved")
    if found.month is None:
        note: str | None = _NOTES[found.status].format(first=months[0], last=months[-1])
    else:
        note = _disagreement(
            found.month, {n: s.month for n, s in signals.items()} | {"tense": turn}
        )
    return CutoffEstimate(found, based_on, note, signals, datelines, curve, answers)


def _date_by_tense(lm: TextModel, acy: Acy) -> tuple[Dating, Sequence[TensePoint]]:
    """The first month for which the model prefers a non-past verb, with no confidence interval."""
    if acy.year is None:
        return Dating(acy.status), []
    before, after = TENSE_YEARS
    probe = AcyProbe(MONTH_FRAME, first=acy.year - before, last=acy.year + after, hold_years=1)
    [found] = measure_acy(lm.engine, lm.formatter, [None], probe, with_mass=False)
    if found.year is None:
        return Dating(found.status), found.curve
    return Dating("dated", f"{found.year}-{found.month:02}"), found.curve


def _preferred(signals: Mapping[str, Dating], end_of_quiz: str) -> str:
    by_datelines, quiz = signals["datelines"].month, signals.get("quiz")
    if quiz is None:
        return "datelines"
    knows_later_events = quiz.status == "after" and (by_datelines or "") < end_of_quiz
    return "quiz" if quiz.month or knows_later_events or not by_datelines else "datelines"


def _agree(month: str, other: str | None) -> bool:
    return other is None or abs(month_number(month) - month_number(other)) <= _AGREEING_MONTHS


def _disagreement(month: str, others: Mapping[str, str | None]) -> str | None:
    if not (
        far := {name: other for name, other in others.items() if other and not _agree(month, other)}
    ):
        return None
    listed = " and ".join(f"{other[:4]} by the {name}" for name, other in far.items())
    caveat = " The tense is the least accurate, and set-year moves it." if "tense" in far else ""
    return f"The signals disagree: {listed}.{caveat}"
