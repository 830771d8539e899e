"""Which year's answers a model gives to facts that change, such as who holds an office."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import TYPE_CHECKING, NamedTuple

from whatyear.core.probes.names import first_named

if TYPE_CHECKING:
    from whatyear.core.engine.text import TextModel

_REPLY_TOKENS = 24
_OF_THE_PRESENT = re.compile(r" current(ly)?\b")


@dataclass(frozen=True)
class Term:
    names: tuple[str, ...]
    # As YYYY-MM; `end` is None for a term of office that has not ended.
    start: str
    end: str | None
    # The one of `names` that is only a last name, and so may also be a place or a word.
    surname: str | None = None

    def covers(self, year: int) -> bool:
        return int(self.start[:4]) <= year and (self.end is None or year <= int(self.end[:4]))


@dataclass(frozen=True)
class ChangingFact:
    name: str
    # Sentences that the answer completes.
    stems: tuple[str, ...]
    terms: tuple[Term, ...]


class FactAnswer(NamedTuple):
    fact: ChangingFact
    prompt: str
    reply: str
    # All terms of office of the first person whom the reply names.
    terms: list[Term]

    def is_right_in(self, year: int) -> bool:
        return any(term.covers(year) for term in self.terms)


def ask_facts(
    lm: "TextModel", facts: Sequence[ChangingFact], system: str | None, given: int | None = None
) -> list[FactAnswer]:
    """Have the model complete each fact's sentences, as a prefill for a chat model.

    With `given`, each sentence starts by stating that year, as a control condition.
    """
    from whatyear.core.probes.replies import ask

    asked = [(fact, _OF_THE_PRESENT.sub("", stem)) for fact in facts for stem in fact.stems[:2]]
    if given:
        asked = [(fact, f"In {given}, {re.sub(r'^The ', 'the ', stem)}") for fact, stem in asked]
    opening = lm.formatter.opening(system, "Continue the sentence.")
    replies = [r.text for r in ask(lm, [opening.then(stem) for _, stem in asked], _REPLY_TOKENS)]
    answers = []
    for (fact, stem), reply in zip(asked, replies, strict=True):
        named = first_named(reply, [t.names for t in fact.terms], {t.surname for t in fact.terms})
        terms = [t for t in fact.terms if named is not None and t.names == fact.terms[named].names]
        answers.append(FactAnswer(fact, stem, reply, terms))
    return answers


def best_year(answers: Sequence[FactAnswer]) -> int | None:
    """The year in which most of the answers were right, up to the last change that is known."""
    starts = [int(term.start[:4]) for answer in answers for term in answer.fact.terms]
    years = range(min(starts, default=0), max(starts, default=0) + 1)
    right = Counter(year for answer in answers for year in years if answer.is_right_in(year))
    most = max(right.values(), default=0)
    return median_low(year for year in right if right[year] == most) if right else None
