"""Token sequences, and the chats that they are made from."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

Tokens = tuple[int, ...]
# Turns, each with a `role` and its `content`.
Chat = Sequence[Mapping[str, str]]
MAX_PROMPT_TOKENS = 32768
# An upper bound, used to truncate a long text before tokenising it.
MOST_CHARACTERS_PER_TOKEN = 32
# For estimates of time and memory. English has about four, so this errs on the side of more tokens.
TYPICAL_CHARACTERS_PER_TOKEN = 3


def shared_length(rows: Sequence[Tokens]) -> int:
    """How many leading tokens all rows have in common."""
    first, last = min(rows), max(rows)
    # By bisection, since comparing slices is far faster than a loop over a long prompt.
    return bisect_left(range(1, len(first) + 1), True, key=lambda end: first[:end] != last[:end])
