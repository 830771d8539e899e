"""Text for perplexity and key covariances: the user's documents, or else text the model samples."""

from collections.abc import Iterable
from math import ceil

from whatyear.core.engine.language_model import LanguageModel
from whatyear.core.errors import InputError
from whatyear.core.models.loading import prompt_limit
from whatyear.core.prompts import Prompt
from whatyear.core.tokens import Tokens
from whatyear.core.updates.anchors import Seeds, own_prose

PERPLEXITY_TOKENS = 6144
# Random seeds for sampling evaluation and covariance text, distinct from those of training.
PERPLEXITY_SEED, COVARIANCE_SEED = 7_000_001, 7_000_002
_ROW_TOKENS, _OWN_ROW_TOKENS = 256, 96
# Characters read per token wanted. A document's opening is over-read and truncated. Consecutive
# chunks are under-read, so that truncating them to a row of tokens drops no text.
_OPENING_CHARACTERS, _CHUNK_CHARACTERS = 8, 3


def own_rows(lm: LanguageModel, seeds: Seeds, tokens: int, seed: int) -> list[Tokens]:
    count = ceil(tokens / _OWN_ROW_TOKENS)
    return [anchor.tokens for anchor in own_prose(lm, seeds, count, _OWN_ROW_TOKENS, seed)]


def document_rows(
    lm: LanguageModel, documents: Iterable[str], tokens: int, *, openings_only: bool
) -> list[Tokens]:
    """Tokenise documents into rows, until they hold `tokens` tokens. With `openings_only`, take
    only each document's first row, and accept fewer tokens."""
    rows: list[Tokens] = []
    width = min(_ROW_TOKENS, prompt_limit(lm.model))
    size = width * (_OPENING_CHARACTERS if openings_only else _CHUNK_CHARACTERS)
    for text in filter(None, documents):
        starts = [0] if openings_only else range(0, len(text), size)
        encoded = lm.formatter.encode([Prompt(text[at : at + size], False) for at in starts])
        for row in (row[:width] for row in encoded if len(row) > 1):
            rows.append(row)
            if (tokens := tokens - len(row)) <= 0:
                return rows
    if not (openings_only and rows):
        raise InputError(f"the text is too short, by {tokens:,} tokens")
    return rows
