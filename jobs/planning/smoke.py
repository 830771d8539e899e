"""Plan a smoke run: one shortened unit of each task class for each model."""

from collections import defaultdict
from collections.abc import Sequence

from whatyear.jobs.planning.planner import BoundTask, make_units, with_parents
from whatyear.jobs.store.plan import Plan, Unit
from whatyear.jobs.tasks.experiment import Sweep
from whatyear.jobs.tasks.task import Task


def make_smoke_plan(sweep: Sweep, plan: Plan, units: Sequence[Unit]) -> Plan:
    """Plan a smoke test of shortened tasks. The full run reuses results of unshortened ones."""
    # Of the checkpoints that one pattern matches, only the last is run.
    models = {model.name: model for model in {m.listed_as: m for m in plan.models}.values()}
    kinds = defaultdict(list)
    for unit in units:
        if unit.model in models or unit.model not in plan.model_named:
            kinds[unit.part, unit.model, unit.task].append(unit)
    seen, tasks = defaultdict[tuple[str, str], set[Task]](set), []
    for (part, name, _), same_class in kinds.items():
        chosen = same_class[0] if name in models else min(same_class, key=lambda unit: unit.seconds)
        needed = with_parents([_shortened(plan.task_of(chosen))], seen[part, name])
        tasks += [BoundTask(part, name, models.get(name), task) for task in needed]
    smoke_units = list(make_units(sweep, tasks, plan.device, plan.dtype, plan))
    return Plan(
        **{name: getattr(plan, name) for name in Plan.model_fields} | {"units": smoke_units}
    )


def _shortened(task: Task) -> Task:
    parents = {field: _shortened(parent) for field, parent in task.parents().items()}
    return task.model_copy(update=parents).brief()
