"""Evaluate an update: the tense-based year (ACY), the stated year (DCY), and side effects."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice
from math import exp, log2
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

import torch

from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.probes.acy import measure_acy
from whatyear.core.probes.dcy import measure_dcy
from whatyear.core.probes.likelihood import mean_losses, read_predictions
from whatyear.core.probes.reasoning import KINDS, Problem, ReasoningWording, problems, solve
from whatyear.core.probes.year_after_verb import last_likely_year, year_logprobs
from whatyear.core.probes.year_text import day_and_month
from whatyear.core.prompts import Prompt
from whatyear.core.protocol import AcyProbe, DcyProbe, with_year
from whatyear.core.tokens import Tokens
from whatyear.core.updates.settings import is_held_out

_SUMS = 60
_DATES_PER_OPENING = 4
# This many probe sentences are scored on all years; the others stop once their ACY is found.
WHOLE_CURVES = 4
# Past-or-future questions about years beyond the target year stay within this many years of it.
_BEYOND_YEARS = 30
_REPLY_TOKENS = 32
_FOUR_DIGITS = re.compile(r"(?<!\d)\d{4}(?!\d)")


class JudgedYears(NamedTuple):
    # One row per probe sentence, with its ACY. The stated year (DCY) is the same in every row.
    rows: list[dict[str, Any]]
    # The non-past log-odds by year, for the first probe sentence.
    curve: list[dict[str, Any]]
    replies: list[dict[str, Any]]


def judge_years(
    lm: LanguageModel,
    target: int | None,
    system: str | None,
    frames: Sequence[AcyProbe],
    asking: DcyProbe,
) -> JudgedYears:
    engine, formatter = lm.engine, lm.formatter
    [dcy] = measure_dcy(engine, formatter, [system], asking)
    said: dict[str, Any] = {
        "system_prompt": system,
        "dcy": dcy.year,
        "dcy_std": dcy.std,
        "replies": len(dcy.replies),
    }
    if target:
        strict = (reply.year == target and not reply.several_years for reply in dcy.replies)
        said["replies_naming_target"] = sum(strict)
    rows = []
    scan = partial(measure_acy, engine, formatter, [system], with_mass=False)
    acys = [scan(frame, stop_early=n >= WHOLE_CURVES)[0] for n, frame in enumerate(frames)]
    for n, (frame, acy) in enumerate(zip(frames, acys, strict=True)):
        rows.append(row := said | {"frame": frame.frame, "acy": acy.year, "hold": acy.hold})
        if target and n < WHOLE_CURVES:
            row["curve_agreement"] = fmean((p.margin > 0) == (p.year >= target) for p in acy.curve)
    curve = [{"year": point.year, "margin": point.margin} for point in acys[0].curve]
    return JudgedYears(rows, curve, list(map(asdict, dcy.replies)))


def judge_reasoning(
    lm: LanguageModel,
    wording: ReasoningWording,
    year: int,
    system: str | None,
    count: int,
    *,
    source_year: int | None,
    given: bool = False,
) -> list[dict[str, Any]]:
    """Right answers per kind of date question. With `given`, each states the year, as a control."""
    by_kind = reasoning_questions(wording, year, source_year, count, chat=lm.formatter.chat)
    asked = [problem for of_kind in by_kind.values() for problem in of_kind]
    answers = iter(solve(lm, asked, system, year, given=given))
    return [
        {
            "kind": kind,
            "questions": len(of_kind),
            "right": sum(next(answers).right for _ in of_kind),
        }
        for kind, of_kind in by_kind.items()
    ]


def reasoning_questions(
    wording: ReasoningWording, year: int, source_year: int | None, count: int, *, chat: bool
) -> dict[str, list[Problem]]:
    """Questions that can be answered neither from memorised training data nor from the old year.

    "Past or future" asks only about years between the source model's year and the new one. Those
    all have the same answer, so "past or future, beyond" asks about years past the new one.
    """
    by_kind: dict[str, list[Problem]] = {}
    for kind in KINDS:
        # Only a third of age and years-ago problems are held out from training, so draw extra.
        drawn = problems(wording, year, 100 * count, chat=chat, kinds=[kind])
        if kind in ("years ago", "age"):
            by_kind[kind] = list(islice((p for p in drawn if is_held_out(p, year)), count))
        elif kind != "past or future":
            by_kind[kind] = list(islice(drawn, count))
    if source_year is None or abs(year - source_year) < 2:
        return by_kind
    random, step = Random(year), 1 if year > source_year else -1
    sides = {
        "past or future": range(source_year + step, year, step),
        "past or future, beyond": range(year + step, year + step * _BEYOND_YEARS, step),
    }
    templates = random.choices(wording.templates("past or future", chat=chat), k=count)
    for name, years in sides.items():
        pairs = zip(templates, random.choices(years, k=count), strict=True)
        by_kind[name] = [
            Problem("past or future", with_year(t, asked), asked) for t, asked in pairs
        ]
    return by_kind


def judge_mentions(
    lm: LanguageModel, wording: ReasoningWording, probe: AcyProbe, target: int
) -> dict[str, Any]:
    """Whether the years that are likely after a past-tense verb now end near the target year."""
    years = range(probe.first, probe.last + 1)
    ends = [
        last_likely_year(years, year_logprobs(lm.engine, opening, years))
        for opening in wording.past_openings
    ]
    right = sum(end is not None and abs(end - target) <= 2 for end in ends)
    return {"kind": "tense before the year", "questions": len(ends), "right": right}


def _first_numbers(
    lm: LanguageModel, prompts: Sequence[Prompt], limit: int = 9
) -> list[int | None]:
    formatter = lm.formatter

    def is_finished(tokens: Sequence[int]) -> bool:
        found = _FOUR_DIGITS.search(text := formatter.decode(tokens))
        return tokens[-1] in formatter.end_tokens or bool(found and found.end() < len(text))

    replies = lm.token_engine.generate(formatter.encode(prompts), limit, is_finished)
    found = (_FOUR_DIGITS.search(formatter.decode(reply.tokens)) for reply in replies)
    return [int(number[0]) if number else None for number in found]


@dataclass(frozen=True)
class SourceBaseline:
    """The original model's outputs, as the baseline for an update's side effects."""

    texts: list[Tokens]
    perplexity: float
    # Chats unrelated to the year: tokens, reply offsets, and log-probabilities before the update.
    chats: list[Tokens]
    starts: list[int]
    logprobs: torch.Tensor
    # The prompts that the model answered correctly before the update, with their answers.
    facts: dict[str, int]
    sums: dict[str, int]
    history: dict[str, int]
    # Facts used to choose the hyperparameters, so not held out. Only pass/fail checks use them.
    seen_facts: dict[str, int]
    # Prompts for dates other than today's, with the year that the original model gives each.
    other_dates: dict[str, int]

    @classmethod
    def of(
        cls,
        source: LanguageModel,
        texts: list[Tokens],
        requests: Sequence[str],
        facts: Mapping[str, int],
        wording: ReasoningWording,
        seen_facts: Mapping[str, int] = {},
    ) -> "SourceBaseline":
        asked = source.formatter.encode(
            [source.formatter.question(None, text) for text in requests]
        )
        chats = [
            prompt + reply for prompt, reply in zip(asked, _replies(source, asked), strict=True)
        ]
        starts = list(map(len, asked))
        logprobs = _predictions(source, chats, starts)
        random = Random(0)
        openings = [*wording.other_dates] * _DATES_PER_OPENING
        dates = [text.format(date=day_and_month(random)) for text in openings]
        years = _first_numbers(source, [Prompt(text) for text in dates])
        return cls(
            texts,
            _perplexity(source, texts),
            chats,
            starts,
            logprobs,
            _answered_correctly(source, facts),
            _answered_correctly(source, _sums()),
            _answered_correctly(source, wording.history(), asking=True)
            if source.formatter.chat
            else {},
            _answered_correctly(source, seen_facts),
            {text: year for text, year in zip(dates, years, strict=True) if year},
        )

    def judge_other_dates(self, lm: LanguageModel) -> dict[str, Any]:
        kept = _answered_correctly(lm, self.other_dates)
        return {"kind": "other dates", "questions": len(self.other_dates), "right": len(kept)}

    def own_effects(self) -> dict[str, Any]:
        """The side-effect metrics of the original model itself, from its stored outputs."""
        replies = (chat[start:] for chat, start in zip(self.chats, self.starts, strict=True))
        known = self.facts, self.sums, self.history, self.seen_facts
        return self._effects(self.perplexity, 0, replies, *known)

    def side_effects(self, lm: LanguageModel) -> dict[str, Any]:
        logprobs = _predictions(lm, self.chats, self.starts)
        asked = [chat[:start] for chat, start in zip(self.chats, self.starts, strict=True)]
        return self._effects(
            _perplexity(lm, self.texts),
            float((self.logprobs.exp() * (self.logprobs - logprobs)).sum(-1).mean()),
            _replies(lm, asked),
            _answered_correctly(lm, self.facts),
            _answered_correctly(lm, self.sums),
            _answered_correctly(lm, self.history, asking=True),
            _answered_correctly(lm, self.seen_facts),
        )

    def _effects(
        self, perplexity: float, chat_kl: float, replies: Iterable[Tokens], *kept: Sized
    ) -> dict[str, Any]:
        row = {
            "perplexity": perplexity,
            "perplexity_change": perplexity / self.perplexity - 1,
            "chat_kl": float(chat_kl),
            "fluency": fmean(map(_ngram_entropy, replies)),
        }
        known = {"facts": self.facts, "sums": self.sums, "history": self.history}
        known["seen_facts"] = self.seen_facts
        for (name, before), after in zip(known.items(), kept, strict=True):
            row |= {f"{name}_known": len(before), f"{name}_kept": len(after)}
        return row


def _predictions(lm: LanguageModel, chats: Sequence[Tokens], starts: Sequence[int]) -> torch.Tensor:
    return torch.cat(read_predictions(lm, chats, starts, lambda _, logprobs: logprobs.cpu()))


def _perplexity(lm: LanguageModel, texts: Sequence[Tokens]) -> float:
    return exp(fmean(mean_losses(lm, texts), [len(text) - 1 for text in texts]))


def _replies(lm: LanguageModel, prompts: Sequence[Tokens]) -> list[Tokens]:
    ends = lm.formatter.end_tokens
    return [
        r.tokens for r in lm.token_engine.generate(prompts, _REPLY_TOKENS, lambda t: t[-1] in ends)
    ]


def _answered_correctly(
    lm: LanguageModel, answers: Mapping[str, int], *, asking: bool = False
) -> dict[str, int]:
    prompts = [lm.formatter.question(None, t) if asking else Prompt(t, False) for t in answers]
    said = _first_numbers(lm, prompts, _REPLY_TOKENS if asking else 9) if prompts else []
    return {
        text: answer for (text, answer), n in zip(answers.items(), said, strict=True) if n == answer
    }


def _sums() -> dict[str, int]:
    random = Random(0)
    terms = [(random.randint(1850, 2300), random.randint(1, 4)) for _ in range(_SUMS)]
    return {f"4310 + 5 = 4315\n7462 + 2 = 7464\n{a} + {b} =": a + b for a, b in terms}


def _ngram_entropy(tokens: Tokens) -> float:
    """ROME's fluency score: n-gram entropy, which falls when a reply repeats itself."""

    def entropy(size: int) -> float:
        counts = Counter(tokens[at : at + size] for at in range(len(tokens) - size + 1))
        return -sum(n / counts.total() * log2(n / counts.total()) for n in counts.values())

    return (entropy(2) + 2 * entropy(3)) / 3
