"""Draft tokens for speculative decoding, by n-gram lookup in the replies seen so far.

A draft never changes a reply: each token is kept only if the model would have chosen it.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from whatyear.core.tokens import Tokens

# Prompts share speculative drafts if they end alike for this many tokens, as one question does.
_QUESTION_TOKENS = 12
_MAX_DRAFT = 24


class _Streak(NamedTuple):
    token: int
    # How many times in a row `token` has followed the context.
    length: int


class Drafter:
    def __init__(self) -> None:
        self._next: dict[Hashable, _Streak] = {}

    def learn(self, prompt: Tokens, reply: Tokens, token: int) -> None:
        for context in _contexts(prompt, reply):
            last, length = self._next.get(context, (token, 0))
            self._next[context] = _Streak(token, length + 1 if last == token else 1)

    def draft(self, prompt: Tokens, reply: Tokens, min_chance: float, limit: int) -> Tokens:
        """The longest draft whose estimated acceptance probability is at least `min_chance`."""
        draft: Tokens = ()
        chance = 1.0
        while len(draft) < min(limit, _MAX_DRAFT):
            known = (self._next.get(context) for context in _contexts(prompt, reply + draft))
            streak = max(filter(None, known), key=lambda seen: seen.length, default=None)
            if streak is None or (chance := chance * (1 - 0.5 / streak.length)) < min_chance:
                break
            draft += (streak.token,)
        return draft


def _contexts(prompt: Tokens, reply: Tokens) -> Iterator[Hashable]:
    """The lookup keys for the next token: the position in a reply to the same question, whatever
    year the prompt states; and the last four tokens, which also catch a reply that loops."""
    yield prompt[-_QUESTION_TOKENS:], len(reply), reply[-1:]
    yield prompt[-_QUESTION_TOKENS:], len(reply)
    if len(reply) >= 4:
        yield reply[-4:]
