"""The text interface on a local engine: render and tokenise prompts, and decode replies."""

import re
from collections.abc import Sequence
from functools import cache, partial
from itertools import groupby
from math import exp

from whatyear.core.engine.continuations import Choice, score_choices
from whatyear.core.engine.interface import Engine, Generation, IsFinished, Sampling
from whatyear.core.engine.text import Bounds, Completion, EndOf, TextEngine
from whatyear.core.models.formatter import ChatFormatter
from whatyear.core.prompts import Prompt
from whatyear.core.thinking import closing_of, open_thought, thought_length
from whatyear.core.tokens import Tokens

# How many last tokens to search for a sentence's end: a quote or bracket may follow a full stop.
_LOOK_BACK = 4
# An upper bound on the length of a tag such as `</think>`, in tokens or in characters.
_MAX_TAG_LENGTH = 32


class LocalEngine(TextEngine):
    def __init__(self, engine: Engine, formatter: ChatFormatter) -> None:
        self._engine, self._formatter = engine, formatter
        self.noise, self.batch_tokens = engine.noise, engine.batch_tokens

    @property
    def method(self) -> str:
        return self._engine.method

    def forget(self) -> None:
        self._engine.forget()

    def score(
        self,
        prompts: Sequence[Prompt],
        continuations: Sequence[tuple[str, ...]],
        normalise: Sequence[bool] | None = None,
    ) -> list[list[Bounds]]:
        runs = groupby(zip(prompts, continuations, strict=True), key=lambda pair: pair[1])
        splits = [
            split
            for endings, pairs in runs
            for split in self._formatter.split([prompt for prompt, _ in pairs], endings)
        ]
        flags = normalise or [True] * len(splits)
        choices = [Choice(*split, flag) for split, flag in zip(splits, flags, strict=True)]
        return [[Bounds(s, s) for s in scores] for scores in score_choices(self._engine, choices)]

    def likeliest(self, prompt: Prompt, count: int) -> list[tuple[str, float]]:
        formatter = self._formatter
        scores = self._engine.likeliest(formatter.encode([prompt])[0], count)
        # Decode each token after a dummy one, since SentencePiece drops a first token's space.
        [anchor] = formatter.encode([Prompt("a", templated=True)])
        start = len(formatter.decode_reply(anchor))
        return [
            (formatter.decode_reply([*anchor, token])[start:], exp(scores[token]))
            for token in sorted(scores, key=scores.__getitem__, reverse=True)
        ]

    def generate(
        self,
        prompts: Sequence[Prompt],
        max_tokens: int,
        end_of: EndOf | None = None,
        sampling: Sampling | None = None,
        thinking_tokens: int = 0,
        end_marks: re.Pattern[str] | None = None,
    ) -> list[Completion]:
        formatter = self._formatter
        thinks = thinking_tokens > 0 and bool(prompts) and all(p.messages for p in prompts)
        rendered = formatter.render(prompts, thinking=thinks)
        rows = formatter.encode(rendered)
        thoughts: list[Tokens] = [()] * len(rows)
        if thinks:
            # The chat template may already have written the opening tag.
            opening_tag = open_thought(rendered[0].text[-_MAX_TAG_LENGTH:]) or ""
            thoughts = self._think(rows, thinking_tokens, opening_tag, sampling)
            sampling = sampling and sampling._replace(seeds=[seed + 1 for seed in sampling.seeds])
        rows = [row + thought for row, thought in zip(rows, thoughts, strict=True)]
        replies = self._engine.generate(rows, max_tokens, self._ending(end_of, end_marks), sampling)
        completions = []
        for prompt, thought, reply in zip(rendered, thoughts, replies, strict=True):
            text = formatter.decode_reply(reply.tokens)
            end = end_of(text) if end_of else None
            completions.append(
                Completion(
                    text[:end],
                    cut=end is None and formatter.end_tokens.isdisjoint(reply.tokens[-1:]),
                    thought=formatter.decode_reply(thought) if thinks else None,
                    prompt=prompt.text,
                    probability=partial(self._probability, reply),
                )
            )
        return completions

    def _ending(self, end_of: EndOf | None, marks: re.Pattern[str] | None) -> IsFinished:
        formatter = self._formatter

        @cache
        def is_marked(token: int) -> bool:
            return marks is None or bool(marks.search(formatter.decode_reply([token])))

        def is_finished(tokens: Sequence[int]) -> bool:
            if tokens[-1] in formatter.end_tokens:
                return True
            if end_of is None or not any(map(is_marked, tokens[-_LOOK_BACK:])):
                return False
            return end_of(formatter.decode_reply(tokens)) is not None

        return is_finished

    def _think(
        self, rows: Sequence[Tokens], budget: int, opening_tag: str, sampling: Sampling | None
    ) -> list[Tokens]:
        """Generate each row's reasoning, if any, and close it if the token budget runs out."""
        formatter = self._formatter

        def has_ended(tokens: Sequence[int]) -> bool:
            if tokens[-1] in formatter.end_tokens:
                return True
            text = opening_tag + formatter.decode_reply(tokens[-_MAX_TAG_LENGTH:])
            if len(tokens) > _MAX_TAG_LENGTH:
                return open_thought("<think>" + text) is None
            return not open_thought(text) and bool(
                thought_length(text) or len(tokens) == _MAX_TAG_LENGTH
            )

        thoughts = []
        for thought in self._engine.generate(rows, budget, has_ended, sampling):
            tokens = tuple(token for token in thought.tokens if token not in formatter.end_tokens)
            if opening := open_thought(text := opening_tag + formatter.decode_reply(tokens)):
                tokens += formatter.encode([Prompt(closing_of(opening), templated=True)])[0]
            thoughts.append(tokens if thought_length(text) else ())
        return thoughts

    def _probability(self, reply: Generation, start: int, end: int) -> float:
        logprob, decoded = 0.0, 0
        for index, token_logprob in enumerate(reply.logprobs):
            if decoded >= end:
                break
            decoded = len(self._formatter.decode_reply(reply.tokens[: index + 1]))
            if decoded > start:
                logprob += token_logprob
        return exp(logprob)
