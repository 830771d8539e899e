"""Read the file of facts that DyKnow publishes (github.com/sislab-unitn/DyKnow)."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson
from xopen import xopen

from whatyear.core.errors import InputError, first_line
from whatyear.core.probes.changing_facts import ChangingFact, Term

# The size limit of the decompressed facts file. DyKnow's published file has 0.15 MiB.
MAX_BYTES = 4 * 2**20
_DATE = re.compile(r"\|([SE]): *\+(\d{4})-(\d\d)")
# Affixes such as "F.C.", "Jr." and "Sir", which a reply may omit from a club's or person's name.
_AFFIXES = re.compile(r"\b(A?F\.?C\.?|C\.?F\.?|S\.?C\.?|[JS]r\.)(?!\w)|^(Sir|Dr\.?) ")


def is_dyknow(path: str) -> bool:
    return ".json" in (suffix.lower() for suffix in Path(path).suffixes) and _is_mapping(path)


def read_dyknow(path: str) -> list[ChangingFact]:
    try:
        facts = list(_facts(_read(path), ()))
    except (AttributeError, IndexError, KeyError, RecursionError, TypeError) as error:
        raise InputError(f"{path} is not laid out as DyKnow's file is") from error
    if not facts:
        raise InputError(f"{path} holds no fact with a dated answer")
    return facts


def _is_mapping(path: str) -> bool:
    return isinstance(_read(path), dict)


def _read(path: str) -> Any:
    try:
        with xopen(Path(path).expanduser(), "rb", threads=0) as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) <= MAX_BYTES:
            return orjson.loads(content.removeprefix(BOM_UTF8))
    except (OSError, EOFError, ValueError) as error:
        raise InputError(f"cannot read {path}: {first_line(error)}") from error
    raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB for a file of facts")


def _facts(node: Any, place: tuple[str, ...]) -> Iterator[ChangingFact]:
    if "questions" not in node:
        for name, inner in node.items():
            yield from _facts(inner, (*place, name))
    elif terms := tuple(filter(None, map(_term, node["answers"]))):
        is_person = "athletes" not in place[0]
        words = Counter(word for name in {t.names[0] for t in terms} for word in set(name.split()))
        terms = tuple(_with_surname(term, words) for term in terms) if is_person else terms
        yield ChangingFact(": ".join(place[1:]), tuple(node["questions"].values()), terms)


def _term(answer: str) -> Term | None:
    """Parse a DyKnow answer into names and dates. Month 00 (unknown) is read as January. National
    teams are skipped, since the questions ask for an athlete's club."""
    name = answer.partition("|")[0].strip()
    dates = {kind: f"{year}-{max(month, '01')}" for kind, year, month in _DATE.findall(answer)}
    if "S" not in dates or " national " in name:
        return None
    names = dict.fromkeys((name, _AFFIXES.sub("", name).strip()))
    return Term(tuple(filter(None, names)), dates["S"], dates.get("E"))


def _with_surname(term: Term, people_by_word: Counter[str]) -> Term:
    """Also accept the surname alone as an answer, if no other answer to the question has it."""
    surname = term.names[-1].split()[-1]
    is_name = len(surname) >= 4 and not surname.isupper() and " of " not in term.names[0]
    if people_by_word[surname] > 1 or not is_name or surname in term.names:
        return term
    return Term((*term.names, surname), term.start, term.end, surname)
