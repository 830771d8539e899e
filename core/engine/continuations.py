"""Score continuations of any length with an engine's next-token queries."""

from collections.abc import Sequence
from typing import NamedTuple

from whatyear.core.engine.interface import Engine, Query
from whatyear.core.tokens import Tokens


class Choice(NamedTuple):
    context: Tokens
    continuations: tuple[Tokens, ...]
    normalise: bool = True


def score_choices(engine: Engine, choices: Sequence[Choice]) -> list[list[float]]:
    """Each continuation's log-probability; without `normalise`, up to a constant per context."""
    queries = []
    for context, continuations, normalise in choices:
        later = [
            Query(context + tokens[:at], tokens[at : at + 1])
            for tokens in continuations
            for at in range(1, len(tokens))
        ]
        # The first tokens share a context, so leaving them unnormalised shifts all scores equally.
        queries += [Query(context, tuple(tokens[0] for tokens in continuations), normalise), *later]
    answers = iter(engine.score(queries))
    return [
        [
            first + sum(next(answers)[0] for _ in tokens[1:])
            for first, tokens in zip(next(answers), choice.continuations, strict=True)
        ]
        for choice in choices
    ]
