"""How a table fits the page: its columns on a narrow screen, and short names for models."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from whatyear.reports.section import KeyColumn, ResultTable

_NUMBER = re.compile(r"[+\-\u2212]?\d[\d.,]*%?($|[ \-])")
COLUMNS_ON_A_PHONE, _LONGEST_UNBROKEN = 4, 16


def key_columns(table: ResultTable) -> set[int]:
    """The columns that a narrow screen shows: the first, each `KeyColumn`, and a numeric one."""
    columns = list(zip(*(map(str, row) for row in table.rows), strict=False))
    numbers = [at for at, cells in enumerate(columns) if at and any(map(_NUMBER.match, cells))]
    names = [at for at, cells in enumerate(columns) if at not in numbers and len(set(cells)) > 1]
    key = {0, *(at for at, name in enumerate(table.columns) if isinstance(name, KeyColumn))}
    if len(table.columns) < COLUMNS_ON_A_PHONE:
        return set(range(len(table.columns)))
    if not any(isinstance(name, KeyColumn) for name in table.columns):
        return {0, *[at for at in names if at][:1], *numbers[:2]}
    if len(key) > COLUMNS_ON_A_PHONE and len(table.rows) > 1:
        # With too many columns for a phone, hide the text columns that are the same in every row.
        key &= {0, *names, *numbers}
    return key if key & set(numbers) else key | set(numbers[:1])


def may_break(cell: object) -> bool:
    """Long text may break within a word, so that it fits any width. A number may not."""
    return len(str(cell)) > _LONGEST_UNBROKEN and not _NUMBER.match(str(cell))


def short_names(names: Iterable[str]) -> Mapping[str, str]:
    """Strip each model name's hub owner or parent folder, unless two names would then collide."""
    short = {name: name.rstrip("/").rpartition("/")[2] for name in names}
    uses = Counter(short.values())
    return {name: last if last and uses[last] == 1 else name for name, last in short.items()}
