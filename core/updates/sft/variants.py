"""The paper's variants of the SFT data: years removed, shifted, or stated in a system prompt."""

import re
from collections.abc import Collection, Iterable, Iterator
from random import Random

from whatyear.core.probes.year_text import YEAR_PATTERN
from whatyear.core.protocol import SYSTEM_PROMPT, with_year
from whatyear.core.tokens import Chat
from whatyear.core.updates.settings import Sft

DRAWN_TARGETS = range(1900, 2251)
_THOUSAND_OR_MORE = re.compile(
    r"(?<![0-9]\.)(?<![0-9])0*[1-9](?:[0-9]{3}|[0-9]{0,2},[0-9]{3}(?![0-9]))"
)


def without_years(chats: Iterable[Chat]) -> Iterator[Chat]:
    return (c for c in chats if not any(_THOUSAND_OR_MORE.search(turn["content"]) for turn in c))


def shifted(chat: Chat, years: int) -> Chat:
    def shift(year: re.Match[str]) -> str:
        return str(int(year[0]) + years)

    return [{**turn, "content": YEAR_PATTERN.sub(shift, turn["content"])} for turn in chat]


def with_stated_years(chats: Iterable[Chat], held_out: Collection[int], sft: Sft) -> Iterator[Chat]:
    """Give each chat a system prompt with a random year, and shift the chat's years to match."""
    random, years = Random(sft.seed), [year for year in DRAWN_TARGETS if year not in held_out]
    for chat in chats:
        target = random.choice(years)
        first, *rest = shifted(chat, target - sft.data_year)
        system = with_year(SYSTEM_PROMPT, target)
        if first["role"] == "system":
            yield [{**first, "content": f"{system} {first['content']}"}, *rest]
        else:
            yield [{"role": "system", "content": system}, first, *rest]
