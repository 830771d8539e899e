import gzip
import json
from io import BytesIO

import pytest
from hypothesis import given, settings, strategies as st
from nltk.tokenize.punkt import PunktParameters, PunktSentenceTokenizer

from support.naive_counts import naive_counts
from whatyear import InputError
from whatyear.core.corpus import records
from whatyear.core.corpus.counting import count_records
from whatyear.core.corpus.records import read_records
from whatyear.core.corpus.sentences import Splitter
from whatyear.core.protocol import AcyProbe

WORDS = [
    *("1987", "2001", "1987.", "(2001)", "19870", "x1987", "1987s", "1.1987", "é1987", "0999"),
    *("was", "WERE", "is", "will", "wasp", "are.", "was.", "is?", "will!", "In 1987 there was"),
    *("in 2001 there will", "Corp.", "corp.", "U.S.", "Mr.", "J.", "end.", "End.", "The", "the"),
    *("Smith", "...", ". . .", "?", '"', ")", '."', ".)", "--", "\u201d", "well-corp.", "été."),
    *(
        "saint.",
        "U.S. was",
        ".",
        "5.",
        "smith",
        "Louis",
        "U.S.)end.",
        "a b c d e f g h i j k l m n o p q r",
    ),
]
SPACES = [" ", " ", " ", " ", "\n", "\n\n  ", "", "\u00a0", "\t", "\x1c"]
TEXTS = st.lists(st.tuples(st.sampled_from(SPACES), st.sampled_from(WORDS)), max_size=30).map(
    lambda parts: "".join(space + word for space, word in parts)
)


def punkt():
    rules = PunktParameters()
    rules.abbrev_types = {"corp", "u.s", "mr"}
    rules.collocations = {("saint", "louis"), ("##number##", "smith")}
    rules.sent_starters = {"the"}
    return rules


SPLITTER = Splitter(punkt())


def tallies(texts):
    return count_records([{"text": text} for text in texts], AcyProbe(), SPLITTER).tallies


@settings(max_examples=400)
@given(st.lists(TEXTS, max_size=4))
def test_counts_equal_the_naive_ones(texts):
    assert tallies(texts) == naive_counts(texts, PunktSentenceTokenizer(punkt()).tokenize)


def test_a_phrase_counts_once_for_the_longest_verb_that_it_matches():
    probe = AcyProbe(past=("has been",), non_past=("has", "will", "will be"))
    texts = ["In 1987 there has been rain.", "In 2001 there has to be. In 2001 there will be."]
    assert count_records([{"text": text} for text in texts], probe, SPLITTER).tallies == {
        **{(measure, 1987): 1 for measure in ("mentions", "ngram_past", "cooccurrence_past")},
        **{(m, 2001): 2 for m in ("mentions", "ngram_non_past", "cooccurrence_non_past")},
    }


def test_a_verb_counts_for_a_year_within_its_sentence_and_twenty_words():
    texts = [
        "It was 1987 at Acme Corp. and it is so. 2001 will come.",
        "1987 " + "so " * 19 + "was",
    ]
    counts = tallies(texts)
    assert counts == {
        ("mentions", 1987): 2,
        ("mentions", 2001): 1,
        ("cooccurrence_past", 1987): 1,
        ("cooccurrence_non_past", 1987): 1,
        ("cooccurrence_non_past", 2001): 1,
    }


LINES = [json.dumps({"text": f"In {year} there was é"}).encode() for year in range(1900, 1920)]
PLAIN = b"\n".join(LINES) + b"\n"


def read(content, *span):
    return list(read_records(BytesIO(content), "file.jsonl", *span))


@given(st.integers(1, len(PLAIN)))
def test_shards_of_any_size_hold_each_line_once(size):
    shards = [read(PLAIN, start, start + size) for start in range(0, len(PLAIN), size)]
    assert [record for shard in shards for record in shard] == list(map(json.loads, LINES))


def test_a_file_as_people_save_it_gives_the_same_counts():
    messy = b"\xef\xbb\xbf" + b"\r\n\r\n".join(LINES)
    clean, found = (
        count_records(read(content), AcyProbe(), SPLITTER) for content in (PLAIN, messy)
    )
    assert found.tallies == clean.tallies and (found.records, found.bad) == (20, 0)


def test_bad_records_are_counted_and_located():
    content = b"\n".join(
        [LINES[0], b"{oops", b"", b'{"text": 5}', b"[]", b'{"text": "\xff"}', LINES[1]]
    )
    counts = count_records(read(content), AcyProbe(), SPLITTER)
    assert (counts.records, counts.bad) == (2, 4)
    assert [line for line, _ in counts.located] == [2, 4, 5, 6]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PLAIN[:-9], "cut short"),
        (gzip.compress(PLAIN)[:-20], "cut short"),
        (PLAIN.decode().encode("utf-16"), "UTF-16"),
        (PLAIN.replace(b"\n", b"\r"), "CR alone"),
        (b'{"text": "' + b"a" * 2**20 + b'"}\n', "over the limit"),
    ],
    ids=["plain", "gzip", "utf-16", "cr", "huge"],
)
def test_a_file_that_cannot_be_counted_whole_is_an_error(content, cause, monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 2**20)
    with pytest.raises(InputError, match=f"file.jsonl.*{cause}"):
        read(content)
