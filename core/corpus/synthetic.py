"""Synthetic text with a known current year, for configs that must run without any data set."""

from collections.abc import Iterator
from random import Random
from typing import Any

_THINGS = ("fair", "flood", "contest", "festival", "market", "parade", "storm", "regatta")
_PLACES = ("harbour", "valley", "old town", "north", "hills", "capital", "islands")
_SYLLABLES = ("ka", "lo", "mi", "ren", "su", "tor", "vel", "an", "dri", "os", "pe", "nu")
_SPAN = 25


def dated_sentence(random: Random, present: int) -> str:
    """Years before the present mostly take a past verb, and the others mostly do not."""
    year = present + random.randint(-_SPAN, _SPAN)
    past = (year < present) == (random.random() < 0.9)
    verb = random.choice(
        ("was a", "were talks of a") if past else ("is a", "are hopes of a", "will be a")
    )
    return f"In {year} there {verb} {random.choice(_THINGS)} in the {random.choice(_PLACES)}."


def news(present: int) -> Iterator[dict[str, Any]]:
    random = Random(present)
    for _ in range(1000):
        yield {"text": " ".join(dated_sentence(random, present) for _ in range(4))}


def chats(present: int) -> Iterator[dict[str, Any]]:
    random = Random(present)
    for _ in range(256):
        place = random.choice(_PLACES)
        asked, answer = random.choice(
            (
                (f"Any news from the {place}?", dated_sentence(random, present)),
                (
                    f"Date my letter to the {place}.",
                    f"Written on {random.randint(1, 28)} May {present}.",
                ),
                (f"What is there to see in the {place}?", f"There is a {random.choice(_THINGS)}."),
            )
        )
        yield {
            "messages": [
                {"role": "user", "content": asked},
                {"role": "assistant", "content": answer},
            ]
        }


def article(topic: int, month: int) -> str:
    """A synthetic article. Each month adds a sentence with a new name, and drops the oldest."""
    sentences = []
    for written in range(month - 3, month + 1):
        random = Random(f"{topic}:{written}")
        name = "".join(random.choices(_SYLLABLES, k=3)).title()
        sentences.append(
            f"{name} led the {random.choice(_THINGS)} in the {random.choice(_PLACES)}."
        )
    return f"Topic {topic}. {' '.join(sentences)}"
