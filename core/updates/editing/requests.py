"""Edit requests: the prompts, subjects and new completions for ROME and MEMIT."""

from collections.abc import Sequence
from typing import NamedTuple

from whatyear.core.models.formatter import ChatFormatter
from whatyear.core.prompts import Prompt
from whatyear.core.protocol import BASELINE_PROMPT, YEAR, AcyProbe, DcyProbe
from whatyear.core.tokens import Tokens

# ROME's context templates: prefixes that make an edit independent of context. None has a year.
CONTEXTS = ("", "The room was quiet. ", "I think so, too. ", "Here is some more.\n")


class Sentence(NamedTuple):
    """A prompt's tokens, the index of its subject's last token, and the target completion."""

    tokens: Tokens
    subject_end: int
    completion: Tokens


class Request(NamedTuple):
    # The edit's prompt after each of ROME's context prefixes. The first has no prefix.
    sentences: list[Sentence]
    # "<subject> is a", whose next-token distribution the KL term preserves against essence drift.
    essence: Sentence


def declarative_requests(formatter: ChatFormatter, probe: AcyProbe, target: int) -> list[Request]:
    openings = [Prompt(context, templated=False) for context in CONTEXTS]
    if formatter.chat:
        openings.append(formatter.opening(BASELINE_PROMPT, probe.request))
    return [_request(formatter, openings, "The current year", " is", f" {target}")]


def requests_by_prompt(formatter: ChatFormatter, asking: DcyProbe, target: int) -> list[Request]:
    """One request for each DCY prompt, with the whole prompt as its subject."""
    answer = str(target) if formatter.chat else f" {target}"

    def sentence(system: str | None, text: str) -> Sentence:
        [(context, (tokens,))] = formatter.split([formatter.question(system, text)], (answer,))
        return Sentence(context, len(context) - 1, tokens)

    [usual] = declarative_requests(formatter, AcyProbe(), target)
    return [
        Request([sentence(None, text)], usual.essence)
        for text in asking.prompts(chat=formatter.chat)
    ]


def years_between(acy: int, target: int) -> range:
    """The years whose tense must change."""
    return range(min(acy, target), max(acy, target))


def associative_requests(
    formatter: ChatFormatter, probe: AcyProbe, acy: int, target: int
) -> list[Request]:
    before, _, after = probe.frame.partition(YEAR)
    verb = probe.past[0] if target > acy else probe.non_past[-1]
    openings = [Prompt(context, templated=False) for context in CONTEXTS]
    return [
        _request(formatter, openings, f"{before}{year}", after, f" {verb}")
        for year in years_between(acy, target)
    ]


def _request(
    formatter: ChatFormatter, openings: Sequence[Prompt], edited: str, rest: str, completion: str
) -> Request:
    def sentence(opening: Prompt, rest: str, completion: str) -> Sentence:
        [(context, (tokens,))] = formatter.split([opening.then(edited + rest)], (completion,))
        return Sentence(context, len(formatter.encode([opening.then(edited)])[0]) - 1, tokens)

    return Request(
        [sentence(opening, rest, completion) for opening in openings],
        sentence(openings[0], " is a", ""),
    )
