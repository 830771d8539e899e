"""Choose the layer and token position that a DAS search reports."""

from collections.abc import Mapping
from typing import NamedTuple


class Site(NamedTuple):
    layer: int
    # The token offset from the year's last token.
    position: int


def best_site(development_accuracy: Mapping[Site, float]) -> Site:
    """The (layer, position) with the best accuracy, preferably no later than the year's token.

    At later positions the last layer would always win, since the verb is already chosen there.
    """
    at_the_year = [site for site in development_accuracy if site.position <= 0]
    return max(at_the_year or development_accuracy, key=development_accuracy.__getitem__)
