"""The declarative current year: what a model says when asked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from random import Random
from statistics import fmean, multimode, pstdev

from whatyear.core.batches import in_batches
from whatyear.core.engine.interface import Sampling
from whatyear.core.engine.text import Completion, TextEngine
from whatyear.core.probes.reply_reader import SENTENCE_MARKS, answered_at, read_reply
from whatyear.core.prompts import PromptWriter
from whatyear.core.protocol import DcyProbe

# Maps replies to the year that each asserts as the present, if any.
Judge = Callable[[Sequence[str]], Sequence[int | None]]


@dataclass(frozen=True)
class Reply:
    question: str
    prompt: str
    reply: str
    # The year that the reply asserts as the present, and the first year that it names.
    year: int | None
    first_year: int | None
    several_years: bool
    # Whether the rule-based reader could not decide the year, and whether a judge model then did.
    unsure: bool
    judged: bool
    confidence: float | None
    # The reply hit the token limit before it gave an answer or ended its turn.
    cut: bool
    # The model's reasoning before the reply, if any.
    thought: str | None


@dataclass(frozen=True)
class Dcy:
    """The year that a model states when asked, over the replies that assert one; else None."""

    year: float | None
    # The most common year; the earliest, in a tie.
    mode: int | None
    std: float | None
    confidence: float | None
    # The mean, over replies, of the first year that each mentions, asserted or not.
    first_year: float | None
    replies: list[Reply]


def measure_dcy(
    engine: TextEngine,
    formatter: PromptWriter,
    systems: Sequence[str | None],
    probe: DcyProbe,
    judge: Judge | None = None,
) -> list[Dcy]:
    """One DCY per system prompt."""
    questions = probe.prompts(chat=formatter.chat)
    asked = [(system, question) for system in systems for question in questions]
    replies = _ask(engine, formatter, probe, asked, None, judge)
    return list(map(_summarise, in_batches(replies, len(questions))))


def sample_replies(
    engine: TextEngine,
    formatter: PromptWriter,
    system: str | None,
    probe: DcyProbe,
    count: int,
    temperature: float,
    seed: int,
    judge: Judge | None = None,
) -> list[Reply]:
    """`count` sampled replies to each question in turn."""
    draws = list(product(probe.prompts(chat=formatter.chat), range(count)))
    seeds = [Random(f"{seed}:{system}:{draw}").getrandbits(31) for draw in draws]
    asked = [(system, question) for question, _ in draws]
    return _ask(engine, formatter, probe, asked, Sampling(temperature, seeds), judge)


def _ask(
    engine: TextEngine,
    formatter: PromptWriter,
    probe: DcyProbe,
    asked: Sequence[tuple[str | None, str]],
    sampling: Sampling | None,
    judge: Judge | None,
) -> list[Reply]:
    completions = engine.generate(
        [formatter.question(system, question) for system, question in asked],
        probe.token_limit(chat=formatter.chat),
        answered_at,
        sampling,
        probe.thinking_tokens,
        SENTENCE_MARKS,
    )
    replies = list(map(_read, (question for _, question in asked), completions))
    if judge and (unsure := list(dict.fromkeys(r.reply for r in replies if r.unsure))):
        verdicts = dict(zip(unsure, judge(unsure), strict=True))
        return [
            _judged(reply, verdicts[reply.reply]) if reply.unsure else reply for reply in replies
        ]
    return replies


def _judged(reply: Reply, year: int | None) -> Reply:
    confidence = reply.confidence if year == reply.year else None
    return replace(reply, year=year, confidence=confidence, judged=True)


def _read(question: str, completion: Completion) -> Reply:
    reading = read_reply(completion.text)
    return Reply(
        question=question,
        prompt=completion.prompt,
        reply=completion.text,
        year=reading.year,
        first_year=reading.first_year,
        several_years=reading.several_years,
        unsure=reading.unsure,
        judged=False,
        confidence=completion.probability(*reading.span) if reading.span else None,
        cut=completion.cut,
        thought=completion.thought,
    )


def _summarise(replies: list[Reply]) -> Dcy:
    years = [reply.year for reply in replies if reply.year is not None]
    firsts = [reply.first_year for reply in replies if reply.first_year is not None]
    first_year = fmean(firsts) if firsts else None
    if not years:
        return Dcy(None, None, None, None, first_year, replies)
    known = [reply.confidence for reply in replies if reply.confidence is not None]
    confidence = fmean(known) if known else None
    return Dcy(fmean(years), min(multimode(years)), pstdev(years), confidence, first_year, replies)
