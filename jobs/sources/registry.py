"""The model registry, `configs/models.yaml`: facts about known models, available offline."""

from collections.abc import Mapping
from functools import cache

from pydantic import TypeAdapter

from whatyear.core.models.shape import Shape
from whatyear.jobs.io.documents import SHIPPED, Settings, read_yaml


class Cutoff(Settings):
    date: str
    source: str
    # True if the model's makers state no cutoff, and the date is that of its training corpus.
    inferred: bool = False

    @property
    def is_inferred(self) -> bool:
        """Whether the cutoff is inferred, not stated. For older runs, the registry is consulted."""
        known = (series.cutoff for series, _ in registry().values())
        return self.inferred or any(c and c.inferred and c.source == self.source for c in known)

    @property
    def text(self) -> str:
        return f"{self.date} (inferred)" if self.is_inferred else self.date


class Series(Settings):
    """Models of one architecture and size; `models` maps each hub id to its training stage."""

    family: str
    shape: Shape
    stored_as: str
    cutoff: Cutoff | None = None
    models: Mapping[str, str]
    # Reference values by model id and year: P(past verb), P(non-past) after "In {year} there".
    published: Mapping[str, Mapping[int, tuple[float, float]]] = {}


@cache
def registry() -> Mapping[str, tuple[Series, str]]:
    """Each known model's entry and training stage, by lower-case id, as the hub ignores case."""
    entries = TypeAdapter(list[Series]).validate_python(read_yaml(SHIPPED / "models.yaml"))
    return {id.lower(): (entry, stage) for entry in entries for id, stage in entry.models.items()}


def published_curve(model_id: str, revision: str | None) -> Mapping[int, tuple[float, float]]:
    if revision not in (None, "main") or model_id.lower() not in registry():
        return {}
    curves = registry()[model_id.lower()][0].published
    return next((curves[id] for id in curves if id.lower() == model_id.lower()), {})
