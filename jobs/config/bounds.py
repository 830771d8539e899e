"""The pass/fail thresholds on scores that a config sets under its `expect` key."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from whatyear.jobs.io.documents import Settings

Limit = Annotated[float, Field(strict=True, allow_inf_nan=False)]


class Bound(Settings):
    """The allowed range of a score; `min` and `max` are inclusive."""

    min: Limit | None = None
    max: Limit | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _can_be_met_and_missed(cls, given: Any, validate: Any) -> Self:
        bound: Self | None = validate(given) if isinstance(given, dict | Bound) else None
        if bound is None or (bound.min is None and bound.max is None):
            raise ValueError("give min, max or both, as in {min: 0.95}")
        if bound.min is not None and bound.max is not None and bound.min > bound.max:
            raise ValueError(f"min {bound.min:g} is above max {bound.max:g}")
        return bound

    def holds(self, score: float | None) -> bool:
        """A score that is null or NaN meets no bound."""
        return (
            score is not None
            and (self.min is None or score >= self.min)
            and (self.max is None or score <= self.max)
        )
