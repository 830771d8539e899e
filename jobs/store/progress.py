"""A run's progress, read from its file listings and event log."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from whatyear.jobs.store.plan import Plan
from whatyear.jobs.store.run_folder import Event, Store


@dataclass(frozen=True)
class ModelProgress:
    model: str
    units: int
    done: int
    failed: int


@dataclass(frozen=True)
class ExperimentProgress:
    experiment: str
    units: int
    done: int
    failed: int


@dataclass(frozen=True)
class FailedUnit:
    model: str
    unit: str
    cause: str
    log: Path


@dataclass(frozen=True)
class EngineUse:
    """The inference code path that a model ran on. One model has several if workers differed."""

    model: str
    runner: str
    product: str
    # The fast path's log-probability error in nats, against plain fp32 passes at load time.
    error: float | None
    # Each inference optimisation that was rejected, with the reason.
    fallbacks: tuple[str, ...]


@dataclass(frozen=True)
class Progress:
    units: int
    done: int
    failed: int
    # Extrapolated from finished units and the number of workers; None until a unit has finished.
    seconds_left: float | None
    models: list[ModelProgress]
    experiments: list[ExperimentProgress]
    failures: list[FailedUnit]
    engines: list[EngineUse]


def read_progress(
    store: Store, plan: Plan, abandoned: Mapping[str, tuple[str, Path]] | None = None
) -> Progress:
    """Count done and failed units. `abandoned` has a cause and a log for units of dead jobs."""
    damage = store.damage(plan)
    done = store.done() - damage.keys()
    # By key: the cause, and the file to look at.
    failed = {key: (f.cause, store.failure_path(key)) for key, f in store.failures().items()}
    failed = {key: why for key, why in {**(abandoned or {}), **failed}.items() if key not in done}
    for key, cause in damage.items():
        failed[key] = f"{cause}; run again to redo it", store.unit_path(key)
    by_model, by_part = defaultdict(set), defaultdict(set)
    for unit in plan.units:
        by_model[unit.model].add(unit.key)
        by_part[unit.part or plan.parts[""]["experiment"]].add(unit.key)

    def tally(keys: set[str]) -> tuple[int, int, int]:
        return len(keys), len(keys & done), len(keys & failed.keys())

    events = store.events()
    models = [ModelProgress(name, *tally(keys)) for name, keys in by_model.items()]
    return Progress(
        units=sum(model.units for model in models),
        done=sum(model.done for model in models),
        failed=sum(model.failed for model in models),
        experiments=[ExperimentProgress(name, *tally(keys)) for name, keys in by_part.items()],
        seconds_left=_seconds_left(plan, done | failed.keys(), events),
        engines=_engines_used(plan, events),
        models=models,
        failures=[
            FailedUnit(unit.model, unit.label, *failed[unit.key])
            for unit in plan.units
            if unit.key in failed
        ],
    )


def _engines_used(plan: Plan, events: Sequence[Event]) -> list[EngineUse]:
    latest = {event["key"]: event for event in events if event.get("product")}
    errors: dict[tuple[str, str, str, tuple[str, ...]], list[float]] = {}
    for key, event in latest.items():
        if unit := plan.unit_keyed.get(key):
            use = unit.model, event["method"], event["product"], tuple(event["fallbacks"])
            errors.setdefault(use, []).extend({event["load_error"]} - {None})
    return [EngineUse(*use[:3], max(own, default=None), use[3]) for use, own in errors.items()]


def measured_pace(plan: Plan, events: Sequence[Event]) -> Mapping[str, float]:
    """For each model with finished units, the ratio of measured to estimated time."""
    took, expected = defaultdict[str, float](float), defaultdict[str, float](float)
    for event in events:
        if "seconds" in event and (unit := plan.unit_keyed.get(event.get("key", ""))):
            took[unit.model] += event["seconds"]
            expected[unit.model] += unit.seconds
    return {model: took[model] / expected[model] for model in took if expected[model]}


def _seconds_left(plan: Plan, ended: Collection[str], events: Sequence[Event]) -> float | None:
    left = [unit for unit in plan.unit_keyed.values() if unit.key not in ended]
    if not left:
        return 0.0
    if not (pace := measured_pace(plan, events)):
        return None
    typical = sum(pace.values()) / len(pace)
    work = sum(pace.get(unit.model, typical) * unit.seconds for unit in left)
    workers = next((e["count"] for e in reversed(events) if e["event"] == "workers"), 1)
    return float(work / max(1, min(workers, len(left))))
