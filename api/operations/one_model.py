"""What the one-model commands share, such as running in this process with no run folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whatyear.cluster.worker_groups import group_workers
from whatyear.core.errors import ClusterError, InputError
from whatyear.core.process import model_work
from whatyear.jobs.planning.planner import make_plan
from whatyear.jobs.planning.preflight import preflight
from whatyear.jobs.planning.sizing import hardware_for
from whatyear.jobs.sources.models import naming_model
from whatyear.jobs.store.plan import Plan
from whatyear.jobs.store.progress import Progress
from whatyear.jobs.tasks.studies import load_sweep
from whatyear.jobs.tasks.task import Rows

if TYPE_CHECKING:
    from whatyear.jobs.tasks.context import TaskContext


def refuse_sweep_keys(settings: Mapping[str, Any], *others: str) -> None:
    if unusable := settings.keys() & {"experiment", "models", *others}:
        raise InputError(f"{min(unusable)} is a key of a sweep's config, not of one model")


def raise_first_failure(progress: Progress) -> None:
    for failure in progress.failures:
        raise ClusterError(f"{failure.unit} failed: {failure.cause}; see {failure.log}")


def config_for(model: str | Path, tokenizer: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Build a config for one model. Only `kind` and `update` go in the model's own entry."""
    config = dict(settings)
    entry = {key: config.pop(key, None) for key in ("kind", "update")}
    entry |= {"id": str(model), "tokenizer": tokenizer and str(tokenizer)}
    return config | {"models": [entry]}


@contextmanager
def run_alone(config: Mapping[str, Any]) -> Iterator[tuple[Plan, Rows, "TaskContext"]]:
    """Run one model in this process; yield the plan, result rows and loaded model's context."""
    plan = make_plan(sweep := load_sweep(config))
    if len(plan.models) > 1:
        pattern = config["models"][0]["id"]
        raise InputError(f"{pattern} matches {len(plan.models)} models; `run` takes several")
    [group] = group_workers(sweep, plan, plan.units, hardware_for(plan.device, sweep.gpu))
    preflight(sweep, plan, plan.units)

    from whatyear.jobs.worker import LoadError, WorkerContext

    with naming_model(plan.models[0].name), model_work():
        try:
            [rows] = (context := WorkerContext(plan)).run(plan.units, group.gpus)
        except LoadError as error:
            raise InputError(str(error)) from error
        yield plan, rows, context
