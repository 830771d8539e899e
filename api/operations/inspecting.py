"""Operations that read a run folder: status, tables, report, compare and export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from whatyear.cluster.slurm.commands import Job, list_jobs
from whatyear.cluster.slurm.postmortem import abandoned_units
from whatyear.core.errors import InputError
from whatyear.jobs.io.documents import suggestion
from whatyear.jobs.io.outputs import write_outputs
from whatyear.jobs.sources.registry import published_curve
from whatyear.jobs.store.lease import is_held
from whatyear.jobs.store.progress import Progress, read_progress
from whatyear.jobs.store.run_folder import Store

if TYPE_CHECKING:
    from whatyear.jobs.store.tables import Tables
    from whatyear.reports.expectations import Expectation

# failed: every unfinished work unit has failed. stopped: work is left; run or submit again.
State = Literal["queued", "running", "complete", "smoke passed", "failed", "stopped"]


@dataclass(frozen=True)
class SmokeVerdict:
    model: str
    verdict: Literal["passed", "failed", "unfinished"]
    # What was checked, or what went wrong.
    detail: str


@dataclass(frozen=True)
class Status:
    folder: Path
    state: State
    progress: Progress
    jobs: list[Job]
    # Each model's result, if the latest submission was a smoke test (`submit --smoke`).
    smoke: list[SmokeVerdict] = field(default_factory=list)
    # Once the run is complete, its scores checked against the bounds in the config's `expect`.
    expectations: list["Expectation"] = field(default_factory=list)

    @property
    def is_live(self) -> bool:
        return self.state in ("queued", "running")


def status(folder: str | Path) -> Status:
    """Report a run's state and progress.

    Args:
        folder: The run folder.

    Returns:
        The run's state, its progress with each failure's cause, and its Slurm jobs.

    Raises:
        InputError: `folder` is not a run folder.
        ClusterError: Slurm could not be reached.
    """
    store = Store(folder)
    # Check for live jobs before progress, so that a run that ends in between is not "stopped".
    driven, jobs = is_held(store.lease), list_jobs(store)
    abandoned, plan = abandoned_units(store, jobs), store.plan()
    is_smoke = store.smoke_mark.exists()
    progress = read_progress(store, plan, None if is_smoke else abandoned)
    smoke = _smoke_verdicts(store.smoke_store(), abandoned) if is_smoke else []
    verdicts = {each.verdict for each in smoke}
    state: State
    if driven or any(job.state == "RUNNING" for job in jobs):
        state = "running"
    elif any(job.is_live for job in jobs):
        state = "queued"
    elif "failed" in verdicts:
        state = "failed"
    elif progress.done == progress.units:
        state = "complete"
    elif verdicts == {"passed"}:
        state = "smoke passed"
    else:
        state = "failed" if progress.done + progress.failed == progress.units else "stopped"
    expectations = []
    if state == "complete" and plan.has_expectations:
        from whatyear.reports.expectations import judge_expectations
        from whatyear.reports.run_results import RunResults

        expectations = judge_expectations(plan, RunResults(store, plan).sections)
    return Status(store.root, state, progress, jobs, smoke, expectations)


def _smoke_verdicts(smoke: Store, abandoned: Mapping[str, tuple[str, Path]]) -> list[SmokeVerdict]:
    plan, verdicts = smoke.plan(), []
    progress = read_progress(smoke, plan, abandoned)
    errors = {
        e["key"]: e["plain_error"] for e in smoke.events() if e.get("plain_error") is not None
    }
    for model in progress.models:
        if failure := next((f for f in progress.failures if f.model == model.model), None):
            detail = f"{failure.unit}: {failure.cause} (log: {failure.log})"
            verdicts.append(SmokeVerdict(model.model, "failed", detail))
            continue
        checks = [f"{model.done} of {model.units} kinds of unit ran"]
        if model_errors := [
            errors[u.key] for u in plan.units if u.model == model.model and u.key in errors
        ]:
            checks.append(f"within {max(model_errors):.0e} nats of plain passes")
            pinned = plan.model_named[model.model]
            if published_curve(pinned.source, pinned.revision) and not pinned.update:
                checks.append("agrees with its published values")
        is_done = model.done == model.units
        verdicts.append(
            SmokeVerdict(model.model, "passed" if is_done else "unfinished", "; ".join(checks))
        )
    return verdicts


def tables(folder: str | Path) -> "Tables":
    """Read a run's tables, from the work units that are done.

    Args:
        folder: The run folder.

    Returns:
        polars frames by name; in a run of several experiments, by `<experiment's name>.<table>`.

    Raises:
        InputError: `folder` is not a run folder, or a stored result is corrupt.
    """
    store = Store(folder)
    plan = store.plan()

    from whatyear.reports.run_results import RunResults

    return RunResults(store, plan).tables


def report(folder: str | Path) -> Path:
    """Write the tables and the report from the work units that are done.

    Args:
        folder: The run folder.

    Returns:
        The report's path.

    Raises:
        InputError: `folder` is not a run folder, or a stored result is corrupt.
    """
    store = Store(folder)
    plan = store.plan()

    from whatyear.reports.writing import write_results

    write_results(store, plan, force=True)
    return store.report


def compare(folders: Sequence[str | Path], out: str | Path) -> Path:
    """Write what differs between runs, in their settings and in their results.

    Args:
        folders: The run folders. The first is the baseline.
        out: The file to write. With the suffix .csv, .json, .md or .tex, it holds the table of
            paired differences. Otherwise it is an HTML report with the runs side by side.

    Returns:
        The path of `out`.

    Raises:
        InputError: A folder is not a run folder, a table is asked of
            runs that share no measured item, or `out` is a file that whatyear did not write.
    """
    stores = {str(folder): Store(folder) for folder in folders}
    plans = {name: store.plan() for name, store in stores.items()}

    from whatyear.reports.comparison import differences, differences_table
    from whatyear.reports.exports import TABLE_FILES
    from whatyear.reports.page import Run, render_page
    from whatyear.reports.run_results import RunResults

    results = {name: RunResults(store, plans[name]) for name, store in stores.items()}
    if write := TABLE_FILES.get(Path(out).suffix.lower()):
        if not len(found := differences(results)):
            raise InputError("a table of differences needs two runs that share a measured item")
        text = write(found, differences_table(found))
    else:
        progress = {name: read_progress(store, plans[name]) for name, store in stores.items()}
        text = render_page({name: Run(progress[name], results[name]) for name in stores})
    return write_outputs({Path(out): text.encode()}, "compare")[0]


def export(
    folder: str | Path,
    out: str | Path | None = None,
    formats: Sequence[str] = ("csv",),
    *,
    width: float | None = None,
) -> list[Path]:
    """Write a run's tables or figures as files to publish.

    Args:
        folder: The run folder.
        out: The output folder; by default, one for each format inside the run folder.
        formats: Any of "csv", "json" and "latex" for tables, "markdown" for a model card, and
            "pdf", "png" and "svg" for figures.
        width: The figures' width in inches.

    Returns:
        The files written.

    Raises:
        InputError: The run has no results, or a file that whatyear did not write is in the way.
    """
    store = Store(folder)
    plan = store.plan()

    from whatyear.reports.exports import FORMATS
    from whatyear.reports.run_results import RunResults

    if unknown := [name for name in formats if name.lower() not in FORMATS]:
        raise InputError(f"unknown format {unknown[0]!r}; {suggestion(unknown[0], FORMATS)}")
    if width is not None and not 2 <= width <= 30:
        raise InputError(f"width is in inches, from 2 to 30, not {width}")
    if not (results := RunResults(store, plan)).sections:
        raise InputError(f"{folder} has no results yet")
    files = {
        Path(out or store.root / format) / name: content
        for format in map(str.lower, formats)
        for name, content in FORMATS[format](results, width)
    }
    return write_outputs(files, f"export {store.root}" if out else "export")
