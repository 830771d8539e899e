from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def in_batches(
    items: Iterable[Item], limit: float, weight: Callable[[Item], float] = lambda _: 1
) -> Iterator[list[Item]]:
    """Consecutive runs of at most `limit` in weight, and at least one item."""
    batch: list[Item] = []
    total = 0.0
    for item in items:
        own = weight(item)
        if batch and total + own > limit:
            yield batch
            batch, total = [], 0.0
        batch.append(item)
        total += own
    if batch:
        yield batch
