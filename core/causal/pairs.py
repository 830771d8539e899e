"""Split years into training, development and test sets, and draw (base, source) pairs for DAS."""

from collections.abc import Mapping, Sequence
from random import Random
from statistics import fmean
from typing import NamedTuple

from whatyear.core.errors import InputError

# By year: whether the model prefers a non-past verb after that year.
Labels = Mapping[int, bool]
_FOLDS = ("training", "test", "development", "training", "training")
# A decade counts as non-past if at least this share of its years are.
_NON_PAST_SHARE = 0.3


class Pair(NamedTuple):
    base: int
    source: int


def split_years(labels: Labels) -> dict[str, list[int]]:
    """Whole decades go to one split, and each split gets decades of both tenses."""
    decades: dict[int, list[int]] = {}
    for year in labels:
        decades.setdefault(year // 10, []).append(year)
    splits: dict[str, list[int]] = {name: [] for name in _FOLDS}
    shares = {decade: fmean(labels[year] for year in years) for decade, years in decades.items()}
    order = Random(0).sample(list(decades), len(decades))
    # Small models have few non-past decades, so assign the most non-past ones first.
    order.sort(key=lambda decade: -shares[decade])
    for name, non_past in (("past", False), ("non-past", True)):
        of_tense = [
            decades[decade] for decade in order if (shares[decade] >= _NON_PAST_SHARE) == non_past
        ]
        if len(of_tense) < len(splits):
            raise InputError(
                f"DAS needs 3 decades that it puts in the {name}, but there are {len(of_tense)}"
            )
        for index, years in enumerate(of_tense):
            splits[_FOLDS[index % len(_FOLDS)]] += years
    return {name: sorted(years) for name, years in splits.items()}


def draw_pairs(
    years: Sequence[int], labels: Labels, changing: int, keeping: int, random: Random
) -> list[Pair]:
    """Draw `changing` pairs of years that differ in tense, then `keeping` pairs that do not."""
    of_tense = [[year for year in years if labels[year] == tense] for tense in (False, True)]
    pairs = []
    for index in range(changing + keeping):
        same, other = of_tense[index % 2], of_tense[1 - index % 2]
        pairs.append(Pair(random.choice(same), random.choice(other if index < changing else same)))
    return pairs
