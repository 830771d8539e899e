"""Split text into the same sentences as nltk's Punkt, but faster, keeping only those with a year.

Most full stops follow a word that Punkt has no rule about, and so always end a sentence. numpy
finds those in bulk. Punkt runs only on the stretches between them that hold a year and another
stop.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from string import ascii_uppercase

import numpy as np
import polars as pl
from nltk.data import find
from nltk.tokenize.punkt import PunktParameters, PunktSentenceTokenizer, load_punkt_params
from numpy.typing import NDArray

from whatyear.core.errors import InputError
from whatyear.core.protocol import Punkt

Places = NDArray[np.intp]
# Words are compared with Punkt's abbreviations and collocations by this many letters.
_LETTERS = 3
# The most white space characters skipped to find the word after a full stop.
_GAP = 8
# Matches text where Punkt might split, or move a closing quote to the previous sentence.
_AMBIGUOUS = r"""[.?!][^0-9A-Za-z,]|^\s*["')\]}\u2018\u2019\u201c\u201d\u00ab\u00bb]"""


def _table(characters: bytes) -> NDArray[np.bool]:
    return np.isin(np.arange(256), list(characters))


_DIGIT, _SPACE = _table(b"0123456789"), _table(b" \t\r\n")
_CAPITAL = _table(ascii_uppercase.encode())
# 1 to 26 for a letter of either case, else 0.
_LETTER = np.array(
    [
        ord(c) - 96 if "a" <= c <= "z" else 0
        for c in (chr(b).lower() if b < 128 else "" for b in range(256))
    ]
)
_PLACES = 27 ** np.arange(_LETTERS)


def _spelling(data: NDArray[np.uint8], starts: Places) -> Places:
    """The `_LETTERS` letters at each offset in `starts`, encoded as one base-27 number."""
    spellings: Places = _LETTER[data[starts[:, None] + np.arange(_LETTERS)]] @ _PLACES
    return spellings


def _all_but(words: Iterable[str]) -> NDArray[np.bool]:
    """A lookup table by `_spelling`: True where none of the words starts with those letters."""
    table = np.ones(27**_LETTERS, dtype=bool)
    for word in words:
        table[_spelling(np.frombuffer(word.encode().ljust(_LETTERS), np.uint8), np.array([0]))] = (
            False
        )
    return table


class _CachingPunkt(PunktSentenceTokenizer):  # type: ignore[misc]
    """Caches Punkt's decisions, which depend only on the two words around a stop."""

    def __init__(self, rules: PunktParameters) -> None:
        super().__init__(rules)
        self.text_contains_sentbreak = lru_cache(2**16)(super().text_contains_sentbreak)


class Splitter:
    def __init__(self, rules: PunktParameters) -> None:
        self._tokenizer = _CachingPunkt(rules)
        special = [*rules.abbrev_types, *(first for first, _ in rules.collocations)]
        self._plain_ending = _all_but(word[-_LETTERS:] for word in special)
        self._plain_ending &= (np.arange(27**_LETTERS)[:, None] // _PLACES % 27).min(axis=1) > 0
        self._plain_start = _all_but(second for _, second in rules.collocations)
        self._plain_start &= not any(word[-1:].isdigit() for word in rules.abbrev_types)
        # No sentence ends with an abbreviation that a small letter follows, as in "U.S. exports".
        dotted = (
            word.upper() for word in rules.abbrev_types if re.fullmatch(r"[a-z]\.[a-z]", word)
        )
        self._mid_sentence = (
            rf"[ \n](?:{'|'.join(map(re.escape, sorted(dotted))) or '$.'})\.\s[a-z]"
        )

    def _certain_stops(self, data: NDArray[np.uint8]) -> Places:
        """The offsets of stops that surely end a sentence: after a word that Punkt has no rule
        about, after white space, or between a digit and such a word if it is capitalised."""
        stops = np.flatnonzero(data == ord("."))
        stops = stops[_SPACE[data[stops + 1]]]
        certain = self._plain_ending[_spelling(data, stops - _LETTERS)] | _SPACE[data[stops - 1]]
        numbered = np.flatnonzero(_DIGIT[data[stops - 1]])
        following = stops[numbered] + 1
        for _ in range(_GAP):
            following += _SPACE[data[following]]
        certain[numbered] = (
            _CAPITAL[data[following]] & self._plain_start[_spelling(data, following)]
        )
        found: Places = stops[certain]
        return found

    def stretches(self, texts: Sequence[str]) -> pl.DataFrame:
        """The runs of whole sentences that contain a year, as a table: `text`, and whether the run
        `opens` or `closes` its document."""
        encoded = [text.encode() for text in texts]
        joined = b"\n".join([b" " * _LETTERS, *encoded, b" " * (_GAP + _LETTERS)])
        edges = _LETTERS + np.cumsum([0, *(len(text) + 1 for text in encoded)])
        data = np.frombuffer(joined, np.uint8)

        years = np.flatnonzero(data[:-3] - np.uint8(ord("1")) < 2)
        for offset in (3, 2, 1):
            years = years[_DIGIT[data[years + offset]]]
        cuts = np.sort(np.concatenate([self._certain_stops(data) + 1, edges]))
        after = np.unique(np.searchsorted(cuts, years))
        starts, ends = cuts[after - 1], cuts[after]
        spans = zip((starts + 1).tolist(), ends.tolist(), strict=True)
        text = pl.Series([joined[start:end] for start, end in spans], dtype=pl.Binary)
        return pl.DataFrame(
            {
                "text": text.cast(pl.String),
                "opens": np.isin(starts, edges),
                "closes": np.isin(ends, edges),
            }
        )

    def sentences(self, stretches: pl.DataFrame) -> pl.Series:
        ambiguous = (
            stretches["text"].str.replace_all(self._mid_sentence, " a").str.contains(_AMBIGUOUS)
        )
        # Punkt looks at the words on both sides of a stop, so pad each stretch with dummy words.
        cut = [
            sentence
            for text, opens, closes in stretches.filter(ambiguous).iter_rows()
            for sentence in self._tokenizer.tokenize(
                f"{'' if opens else '? '}{text}{'' if closes else ' _'}"
            )
        ]
        return pl.concat([stretches.filter(~ambiguous)["text"], pl.Series(cut, dtype=pl.String)])


@cache
def splitter(punkt: Punkt) -> Splitter:
    if punkt == "untrained":
        return Splitter(PunktParameters())
    try:
        return Splitter(load_punkt_params(find("tokenizers/punkt_tab/english/")))
    except LookupError:
        raise InputError(
            "nltk's English sentence model is missing: run `python -m nltk.downloader punkt_tab`, "
            "or set `sentences: untrained`"
        ) from None
