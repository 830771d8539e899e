"""Split a reply into sentences, with its years and quotations marked."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from whatyear.core.probes.reply_cues import languages
from whatyear.core.probes.year_text import YEAR_PATTERN
from whatyear.core.protocol import MONTHS

OPEN_QUOTE, CLOSE_QUOTE = "\u201c", "\u201d"
_ABBREVIATIONS = "|".join(month[:3].lower() for month in MONTHS if month != "May")
# A full stop ends a sentence only once white space shows that no digit follows. A line that ends
# in a colon or in the middle of a sentence goes on.
_SENTENCE_END = re.compile(
    rf"\b(?:{_ABBREVIATIONS}|sept|approx|[dmjs]r|mrs|st|u\.s|e\.g|i\.e|a\.d)\.|:[\s*]*\n"
    r"|\b(?:de[rnm]|am) \d\d?\.|\A\s*\d\d?\."
    r"|(?P<end>[.!?][\"\u201d\u00bb')*]*(?=\s)|[\u3002\uff01\uff1f\u0964\u061f]|(?<![a-z,])(?=\n)|(?=\n\W))"
)
# A quotation that is not closed, as while the reply is still being written, ends with its line.
_QUOTATION = re.compile(
    r"[\"\u201c\u201e][^\"\u201c\u201d\n]*[\"\u201c\u201d]?|\u00ab[^\u00bb\n]*\u00bb?"
    r"|\u00bb[^\u00ab\n]*\u00ab?|[\u300c\u300e][^\u300d\u300f\n]*[\u300d\u300f]?"
    r"|(?<!`)`[^`\n]+(?:`|$)|(?<![^\s(:*])'(?=[^\W\d])(?:[^'\n]|(?<=\w)'(?=\w))*'?|^ ?>.*",
    re.MULTILINE,
)
_OTHER_DIGITS = re.compile(r"(?![0-9])\d|[\u3007零一二三四五六七八九]{4}(?=年)")
# Each character becomes one character, so that positions hold. Only U+0130 lowers to two.
_SAME_LENGTH = str.maketrans(
    "\u0130\u2018\u2019\uff0c\u3001\u060c\uff1a\uff1b\uff08\uff09@#~", "i'',,,:;()   "
)
_MARKUP = re.compile(r"[*_`$\"{}\[\]|]|\\\w+")


class Sentence(NamedTuple):
    # In lower case and without markup. Each year is `@`, and a quotation stands in curly quotes.
    text: str
    years: list[re.Match[str]]
    # The sentence's end in the reply; None if the sentence is unfinished.
    end: int | None


def normalised(reply: str) -> str:
    """In lower case, with ASCII digits and punctuation. Every character keeps its position."""
    return _OTHER_DIGITS.sub(_ascii_digits, reply).translate(_SAME_LENGTH).lower()


def sentences_with_years(text: str) -> Iterator[Sentence]:
    """Yield the sentences of a normalised reply that name a year; none ends inside a quotation."""
    marked, is_quoted = list(text), bytearray(len(text) + 1)
    for quotation in _QUOTATION.finditer(text):
        start, end = quotation.span()
        is_closed = not quotation[0][-1].isalnum() and quotation[0][-1] not in " .,!?\u3002"
        if _holds_words(quotation[0]):
            marked[start] = OPEN_QUOTE
            marked[end - 1] = CLOSE_QUOTE if is_closed and end - 1 > start else marked[end - 1]
            inside = end - start - 1 + (end == len(text) and not is_closed)
            is_quoted[start + 1 : start + 1 + inside] = b"\1" * inside
        else:  # A quoted value, as in JSON, is the model's own.
            marked[start] = " "
            marked[end - 1] = " " if is_closed else marked[end - 1]
    stops = (found for found in _SENTENCE_END.finditer(text) if found["end"] is not None)
    start = 0
    for stop in (*(found.end() for found in stops if not is_quoted[found.end()]), None):
        if years := list(YEAR_PATTERN.finditer(text, start, len(text) if stop is None else stop)):
            for year in years:
                marked[year.start() : year.end()] = "@", "", "", ""
            words = " ".join(_MARKUP.sub(" ", "".join(marked[start:stop])).split())
            yield Sentence(" ".join(languages()[0]["idiom"].sub("", words).split()), years, stop)
        start = stop or 0


def _holds_words(quotation: str) -> bool:
    """Whether a quotation holds more than a date or a name."""
    english = languages()[0]
    letters = sum(map(str.isalpha, english["filler"].sub("", quotation)))
    return (letters > 2 and any(map(str.isdigit, quotation))) or letters > 16


def _ascii_digits(found: re.Match[str]) -> str:
    return "".join(str(int(unicodedata.numeric(digit))) for digit in found[0])
