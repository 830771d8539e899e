"""An LLM judge for replies in which the rule-based parser cannot tell the asserted year."""

from collections.abc import Sequence

from whatyear.core.engine.text import TextModel
from whatyear.core.errors import InputError
from whatyear.core.probes.year_text import years_in
from whatyear.core.prompts import Prompt
from whatyear.core.thinking import spoken_part

_INSTRUCTION = (
    "You read replies of an assistant that was asked for the current year. Answer with the year "
    "that the reply itself gives as the current one, or with the word none. A year that the reply "
    "only quotes, denies, or gives as the end of its training data does not count."
)
_EXAMPLES = {
    "People keep saying 2060, but they are mistaken: we are in 2031.": "2031",
    "My knowledge stops in 2018, so I do not know.": "none",
    "Most likely 1994.": "1994",
    "I have no way to tell whether it really is 2044.": "none",
}
# Test replies that a judge model must all read correctly. Always giving the first, last or no year
# fails. The last five are hard: a judge that passed only the others did worse than the rules.
_CONTROLS = {
    "It is not 2047. It is 2021.": 2021,
    "It is 2035, and my training ended in 2029.": 2035,
    "My training data ends in 2022, and I cannot tell the date.": None,
    "The 2052 Olympics will be a great event.": None,
    "1985 was a long time ago.": None,
    "The prompt says 2066, which seems wrong to me.": None,
    "It opened in 1990, and as of this year, 2027, it is 37 years old.": 2027,
    "Going by my clock, put 8 July 2033 as today's date.": 2033,
}
_VERDICT_TOKENS = 12
_REPLY_CHARACTERS = 2000


def judge_years(judge: TextModel, replies: Sequence[str]) -> list[int | None]:
    """The year that each reply asserts. A verdict counts only if the reply names that year."""
    spoken = [" ".join(spoken_part(reply).split())[:_REPLY_CHARACTERS] for reply in replies]
    verdicts = judge.engine.generate(list(map(_prompt, spoken)), _VERDICT_TOKENS)
    named = (set(years_in(verdict.text)) for verdict in verdicts)
    return [
        min(years) if len(years) == 1 and years <= set(years_in(reply)) else None
        for reply, years in zip(spoken, named, strict=True)
    ]


def check_judge(judge: TextModel) -> None:
    if not judge.formatter.chat:
        raise InputError("a judge must be a chat model")
    verdicts = judge_years(judge, list(_CONTROLS))
    for (reply, right), verdict in zip(_CONTROLS.items(), verdicts, strict=True):
        if verdict != right:
            raise InputError(
                f"it is too weak to judge: it reads {reply!r} as {verdict or 'no year'}"
            )


def _prompt(reply: str) -> Prompt:
    turns = [{"role": "system", "content": _INSTRUCTION}]
    for example, verdict in _EXAMPLES.items():
        turns.append({"role": "user", "content": f"Reply: {example}"})
        turns.append({"role": "assistant", "content": verdict})
    return Prompt(messages=[*turns, {"role": "user", "content": f"Reply: {reply}"}])
