"""The steps from a config to running work units, shared by local, Ray and Slurm runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from whatyear.cluster.executor import Executor, Work
from whatyear.cluster.slurm.commands import live_jobs
from whatyear.core.errors import InputError
from whatyear.jobs.planning.planner import make_plan
from whatyear.jobs.planning.preflight import preflight
from whatyear.jobs.store.lease import lease
from whatyear.jobs.store.plan import Plan
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.tasks.experiment import Sweep
from whatyear.jobs.tasks.studies import load_sweep

# A config or Slurm profile: a path, the name of a bundled file, or its content as a mapping.
Document = str | Path | Mapping[str, Any]


def store_for(config: Document, out: str | Path | None) -> Store:
    if not isinstance(config, Mapping) and (Path(config).expanduser() / "run.json").is_file():
        return Store(out or config)
    name = config.get("experiment", "study") if isinstance(config, Mapping) else Path(config).stem
    return Store(out or Path("runs") / name)


@contextmanager
def opened(
    config: Document, overrides: Sequence[str], out: str | Path | None
) -> Iterator[tuple[Sweep, Store]]:
    """Load a config and find its run folder. Given a run folder, use the config stored in it, and
    resolve relative paths from the directory where that run was first planned."""
    if isinstance(config, Mapping) or not (plan := Store(config).earlier_plan()):
        yield _checked_sweep(config, overrides), store_for(config, out)
        return
    store, home = store_for(config, out), plan.working_folder
    with chdir(home) if home and home.is_dir() else nullcontext():
        yield _checked_sweep(plan.config, overrides), store


def _checked_sweep(config: Document, overrides: Sequence[str]) -> Sweep:
    sweep = load_sweep(config, overrides)
    if sweep.expect or any(part.expect for part in sweep.parts().values()):
        from whatyear.reports.expectations import check_expectations

        check_expectations(sweep)
    return sweep


def plan_work(store: Store, sweep: Sweep, executor: Executor, redo: Sequence[str]) -> Work:
    return Work(
        store, sweep, make_plan(sweep, store.plan_continued_by(sweep), executor.cluster), redo
    )


@contextmanager
def launched(work: Work, executor: Executor, on_begin: Callable[[], None]) -> Iterator[Plan]:
    """Run or submit the work. The `with` body runs afterwards, with the run folder still locked."""
    store, sweep, plan, _ = work
    store.create()
    with lease(store.lease):
        if not executor.joins_live_jobs and live_jobs(store):
            raise InputError(f"Slurm jobs are at work in {store.root}: wait, or cancel them")
        backlog = executor.select(work)
        if backlog.units:
            preflight(sweep, plan, backlog.units)

        def begin() -> None:
            store.smoke_mark.unlink(missing_ok=True)
            backlog.prepare(store, plan)
            on_begin()

        executor.execute(begin)
        yield plan
