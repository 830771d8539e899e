"""Class a reply about a recurring fact as current, older, invented or refused."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from whatyear.core.probes.names import first_named
from whatyear.core.thinking import spoken_part

VERDICTS = ("current", "older", "invented", "refused")
Verdict = Literal["current", "older", "invented", "refused"]
_REFUSAL = re.compile(
    r"\b(sorry|apologi[sz]e|as an ai|language model|real-time|up-to-date|knowledge cut-?off"
    r"|i (cannot|can.t|do not|don.t|am unable|am not)|i.m (unable|not))\b"
)


class Judgement(NamedTuple):
    verdict: Verdict
    answer: str | None
    # The year in which the reply's answer last became true, before the training cutoff if possible.
    implied_year: int | None


def judge_reply(reply: str, answers: Sequence[Mapping[str, Any]], cutoff: str | None) -> Judgement:
    """Judge the first known name in a reply. It is current if right at the cutoff, or later."""
    surnames = {answer.get("surname") for answer in answers}
    if (named := first_named(reply, [answer["names"] for answer in answers], surnames)) is None:
        refuses = _REFUSAL.search(spoken_part(reply).casefold())
        return Judgement("refused" if refuses else "invented", None, None)

    def known(dates: Sequence[str]) -> list[str]:
        return [date for date in dates if cutoff is None or date <= cutoff]

    answer = answers[named]
    date = max(known(answer["dates"]), default=min(answer["dates"]))
    latest = max(known([date for each in answers for date in each["dates"]]), default="")
    return Judgement("current" if date >= latest else "older", answer["names"][0], int(date[:4]))
