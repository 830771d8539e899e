"""Compile the regexes in `reply_cues.txt`, which find the year that a reply asserts."""

import re
from collections.abc import Mapping
from configparser import ConfigParser
from functools import cache, cached_property
from importlib.resources import files

# Replaces every year but the one being graded. Digits, so that a regex still sees a word.
OTHER_YEAR = "0000"
# What may stand between a cue phrase and its year: up to two words, or a day and month.
_GAP = r"(?:\W{1,3}(?:(?:\w+\W{1,2}){0,3}\d\d?\w{0,2}\W{1,2}(?:\w+\W{1,2}){0,3}|(?:\w+ ){0,2}))?"
# Kinds of phrase that qualify a year. If two match at the same position, the first listed wins.
_MARKERS = (
    *("contrast", "consequence", "reliance", "choice", "denial", "supposition", "example"),
    *("hearsay", "report", "training", "elsewhen", "possibility", "hedge", "conjunction"),
)
# A comma before "that" ends no clause in the languages that write one there.
_PUNCTUATION = (
    r"(?P<year>@)|(?P<contrast_mark>;)|(?P<colon>:)"
    r"|(?P<comma>,(?! (?:dass|ob|что|що|że|at)\b)|[\u2013\u2014]| - )"
    r"|(?P<bracket>\()|(?P<bracket_end>\))|(?P<quotation>\u201c)|(?P<quotation_end>\u201d)"
)


class Language:
    """One language's regexes by name, as `language["denial"]`; a missing one matches nothing."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        self._entries = {"gap": _GAP, **entries}
        self._compiled: dict[str, re.Pattern[str]] = {}

    def __getitem__(self, name: str) -> re.Pattern[str]:
        if name not in self._compiled:
            self._compiled[name] = re.compile(self._bounded(name))
        return self._compiled[name]

    @cached_property
    def markers(self) -> re.Pattern[str]:
        """Matches years, punctuation and qualifiers such as denials; `lastgroup` names the kind."""
        words = (f"(?P<{name}>{self._bounded(name)})" for name in _MARKERS)
        return re.compile("|".join((_PUNCTUATION, *words)))

    def _bounded(self, name: str) -> str:
        if self._entries.get("whole_words") == "false":
            return self._expanded(name)
        return rf"(?:(?<!\w)|(?!\w)){self._expanded(name)}(?:(?!\w)|(?<!\w))"

    def _expanded(self, name: str) -> str:
        lines = "|".join(self._entries.get(name, "(?!)").strip().splitlines())
        lines = lines.replace("~", "<gap>").replace("#", OTHER_YEAR)
        return "(?:" + re.sub(r"<(\w+)>", lambda used: self._expanded(used[1]), lines) + ")"


@cache
def languages() -> list[Language]:
    """The languages in `reply_cues.txt`, with English first."""
    parser = ConfigParser(delimiters=("=",), interpolation=None)
    parser.read_string((files("whatyear.core.probes") / "reply_cues.txt").read_text("utf-8"))
    return [Language(parser[name]) for name in parser.sections()]
