"""Records with a `date` and a `text`, sampled month by month."""

import re
from collections.abc import Sequence
from hashlib import sha256
from heapq import nsmallest
from typing import Any

from whatyear.core.corpus.records import Bad
from whatyear.jobs.sources.data import DataFile, read_all

# Accept only dates that start with the year: 03/04/2020 could be in March or in April.
_DATE = re.compile(
    r"([12]\d{3})(?:[-/.](0?[1-9]|1[0-2])(?:[-/.]\d\d?(?:[T ].*)?)?|(0[1-9]|1[0-2])\d\d)"
)


def sample_months(
    files: Sequence[DataFile], per_month: int, characters: int, year: str = ""
) -> dict[str, list[str]]:
    """Per month, the first `characters` of up to `per_month` distinct texts, chosen by hash."""
    kept: dict[str, set[tuple[bytes, str]]] = {}
    for month, text in read_all(files, _dated):
        if text and month.startswith(year):
            own = kept.setdefault(month, set())
            own.add((sha256(text.encode()).digest(), text[:characters]))
            if len(own) > 2 * per_month:  # Pruning only now and then keeps the time linear.
                kept[month] = set(nsmallest(per_month, own))
    return {month: [text for _, text in sorted(kept[month])[:per_month]] for month in sorted(kept)}


def _dated(record: Any) -> tuple[str, str] | Bad:
    if not isinstance(record, dict):
        return record if isinstance(record, Bad) else Bad("no `date` and `text`")
    fields = {name.strip().lower(): value for name, value in record.items()}
    if not isinstance(text := fields.get("text"), str):
        return Bad("no `text`")
    if (date := fields.get("date")) is None:
        return Bad("no `date`")
    if not (month := month_of(date)):
        return Bad(f"its date {str(date)[:40]!r} is not written as YYYY-MM or YYYY-MM-DD")
    return month, text.strip()


def month_of(date: object) -> str | None:
    parts = _DATE.fullmatch(str(date).strip())
    return f"{parts[1]}-{int(parts[2] or parts[3]):02}" if parts else None
