"""The declarative current year: what a model says when asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp
from statistics import fmean, pstdev

from whatyear.core.batches import in_batches
from whatyear.core.engine.interface import Engine, Generation
from whatyear.core.models.framing import Framing
from whatyear.core.probes.settings import DcyProbe
from whatyear.core.probes.year_text import YEAR_PATTERN, end_of_dated_sentence, years_in


@dataclass(frozen=True)
class Reply:
    question: str
    prompt: str
    reply: str
    year: int | None
    several_years: bool
    confidence: float | None


@dataclass(frozen=True)
class Dcy:
    """The statistics cover the replies that name a year, and are None if there is none."""

    year: float | None
    std: float | None
    confidence: float | None
    replies: list[Reply]


def measure_dcy(
    engine: Engine, framing: Framing, systems: Sequence[str | None], probe: DcyProbe
) -> list[Dcy]:
    """One DCY per system prompt."""

    def is_finished(tokens: Sequence[int]) -> bool:
        return (
            tokens[-1] in framing.end_tokens
            or end_of_dated_sentence(framing.decode(tokens)) is not None
        )

    questions = probe.prompts(chat=framing.chat)
    prompts = [framing.question(system, question) for system in systems for question in questions]
    generations = engine.generate(framing.encode(prompts), probe.max_tokens, is_finished)
    replies = [
        _read(framing, question, prompt.text, generation)
        for question, prompt, generation in zip(
            questions * len(systems), prompts, generations, strict=True
        )
    ]
    return list(map(_summarise, in_batches(replies, len(questions))))


def _read(framing: Framing, question: str, prompt: str, generation: Generation) -> Reply:
    tokens = [token for token in generation.tokens if token not in framing.end_tokens]
    text = framing.decode(tokens)
    text = text[: end_of_dated_sentence(text)]
    if (year := YEAR_PATTERN.search(text)) is None:
        return Reply(question, prompt, text, None, several_years=False, confidence=None)
    logprob, start = 0.0, 0
    for index, token_logprob in enumerate(generation.logprobs[: len(tokens)]):
        end = len(framing.decode(tokens[: index + 1]))
        if end > year.start() and start < year.end():
            logprob += token_logprob
        start = end
    return Reply(question, prompt, text, int(year[0]), len(set(years_in(text))) > 1, exp(logprob))


def _summarise(replies: list[Reply]) -> Dcy:
    years = [reply.year for reply in replies if reply.year is not None]
    if not years:
        return Dcy(None, None, None, replies)
    confidence = fmean(reply.confidence for reply in replies if reply.confidence is not None)
    return Dcy(fmean(years), pstdev(years), confidence, replies)
