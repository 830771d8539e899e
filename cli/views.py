"""How results look in a terminal. Table cells are plain text, never parsed as Rich markup."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple
from datetime import timedelta
from itertools import groupby
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from whatyear.jobs.planning.sizing import GIB
from whatyear.jobs.store.progress import ExperimentProgress, ModelProgress, Progress
from whatyear.operations.inspecting import Status

if TYPE_CHECKING:
    from whatyear.jobs.planning.forecast import Forecast
    from whatyear.operations.measuring import Measurement


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    view = Table(
        *(Column(Text(name), overflow="fold") for name in columns), box=None, pad_edge=False
    )
    for row in rows:
        view.add_row(*map(Text, row))
    return view


def titled(title: str, note: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Group:
    """A table with its title and note. One or two rows are transposed, to fit a narrow terminal."""
    if len(rows) <= 2:
        header, *lines = zip(columns, *rows, strict=True)
        body = table(("", *header[1:]), lines)
    else:
        body = table(columns, rows)
    return Group(Text(title, "bold"), body, Text(note, "dim"), Text())


def measurement_view(measurement: "Measurement") -> RenderableType:
    from whatyear.core.probes.dating import Dating
    from whatyear.reports.cells import BOTH_YEARS, template_date_note

    row = asdict(measurement)
    cutoff = Dating(*(row[f"cutoff_{name}"] for name in Dating._fields))
    lines = [(name, cell(row)) for name, cell in BOTH_YEARS.items()]
    lines += [("Cutoff estimate", "\n".join(filter(None, [str(cutoff), row["cutoff_note"]])))]
    lines += [("Moved", measurement.moved)] if measurement.moved else []
    facts = table(("", ""), lines)
    facts.show_header = False
    answers = [(a["question"], repr(a["reply"].strip())) for a in measurement.answers]
    return Group(facts, Text(template_date_note([row]).strip()), table(("Asked", "Reply"), answers))


def forecast_view(forecast: "Forecast") -> RenderableType:
    unit = "GPU-hours" if forecast.device == "cuda" else "worker-hours"
    rows = [
        (
            model.model,
            f"{model.parameters / 1e9:.2f}",
            str(model.units),
            f"{model.memory_bytes / GIB:.1f}"
            + (f" (peak {model.peak_bytes / GIB:.1f})" if model.peak_bytes else ""),
            f"{model.workers} x {model.gpus_per_worker}",
            f"{model.disk_bytes / GIB:.1f}",
            f"{model.hours:.2f} {'measured' if model.measured else 'estimate'}",
        )
        for model in forecast.models
    ]
    columns = ("Model", "Size (B)", "Units", "Memory (GiB)", "Workers x GPUs", "Disk (GiB)", unit)
    basis = "measured" if all(model.measured for model in forecast.models) else "estimate"
    total = (
        f"{forecast.units} units on {forecast.device}, with {forecast.dtype} weights: "
        f"{forecast.disk_bytes / GIB:.1f} GiB of weights, {forecast.artifact_bytes / GIB:.1f} GiB "
        f"of artifacts, {forecast.hours:.2f} {unit} ({basis}); wall time "
        f"{_duration(3600 * forecast.wall_hours)}, without waits in a queue"
    )
    parts = [
        (
            part.experiment,
            str(part.units),
            f"{part.hours:.2f}",
            _duration(3600 * part.wall_hours),
            f"{part.artifact_bytes / GIB:.1f}",
        )
        for part in forecast.experiments
    ]
    experiments = table(("Experiment", "Units", unit, "Wall time", "Artifacts (GiB)"), parts)
    if forecast.requests:
        return Text(f"{forecast.units} units, which make about {forecast.requests:,} requests")
    if forecast.device == "cpu":
        total += "\nTo plan for a cluster's GPUs, give its profile with --cluster."
    return Group(table(columns, rows), Text(), experiments, Text(), Text(total))


def status_view(status: Status) -> RenderableType:
    progress = status.progress
    bars = Table.grid(Column(overflow="fold"), Column(), Column(), padding=(0, 2))
    tallies: Sequence[ExperimentProgress | ModelProgress] = progress.experiments
    for tally in tallies if len(tallies) > 1 else progress.models:
        name, units, done, failed = astuple(tally)
        count = f"{done}/{units}" + (f", {failed} failed" if failed else "")
        bars.add_row(Text(name), ProgressBar(units, done, width=24), count)
    jobs = [(j.id, j.name, j.state, j.nodes, j.elapsed, j.reason, str(j.log)) for j in status.jobs]
    verdicts = [(each.model, each.verdict, each.detail) for each in status.smoke]
    engines = [
        (e.model, e.runner, e.product, f"{e.error:.0e}" if e.error else "", "; ".join(e.fallbacks))
        for e in progress.engines
    ]
    listings = (
        (("Model", "Runner", "Products", "Error, nats", "Rejected"), engines),
        (("Job", "Name", "State", "Nodes", "Elapsed", "Reason", "Log"), jobs),
        (("Model", "Smoke run", ""), verdicts),
    )
    tables = [table(columns, rows) for columns, rows in listings if rows]
    lines = [*failure_lines(progress), *(Text(str(each)) for each in status.expectations)]
    return Group(bars, *tables, Text(status_line(status), "bold"), *lines)


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def status_line(status: Status) -> str:
    progress = status.progress
    line = f"{status.state}: {progress.done} of {progress.units} units done"
    if progress.seconds_left and status.state != "failed":
        line += f", about {_duration(progress.seconds_left)} left"
    return line


def failure_lines(progress: Progress) -> list[Text]:
    lines = []
    for (model, cause), same_cause in groupby(progress.failures, lambda f: (f.model, f.cause)):
        first, *others = same_cause
        units = first.unit + (f" and {len(others)} more" if others else "")
        lines.append(Text(f"failed: {model}, {units}: {cause}\n  log: {first.log}", "red"))
    return lines
