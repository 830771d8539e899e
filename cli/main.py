"""The `whatyear` command. Results go to stdout; progress and errors to stderr."""

import json
import logging
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

import whatyear
from whatyear.core.process import configure_own_process

app = typer.Typer(
    help="Measure the associative (ACY) and declarative (DCY) current year of language models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# A pipe or a log file has no width, so do not wrap tables to 80 columns there.
stdout = Console(width=None if sys.stdout.isatty() else 200)
stderr = Console(stderr=True)
log = logging.getLogger("whatyear")
_WATCH_SECONDS = 10

Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="Hub id, id@revision or folder, of a model or an adapter."
    ),
]
NewFolder = Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the model.")]
Config = Annotated[
    str, typer.Argument(metavar="CONFIG", help="A YAML file, a shipped name or a run folder.")
]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Change config keys.")
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Run folder [runs/<config name>].")]
Redo = Annotated[list[str] | None, typer.Option(metavar="MODEL", help="Recompute matching models.")]
_CLUSTER = typer.Option(metavar="PROFILE", help="A Slurm site's YAML file, or a shipped name.")
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
AdapterOnly = Annotated[
    bool, typer.Option("--adapter-only", help="Write a PEFT adapter, not a whole model.")
]
OwnChats = Annotated[
    str | None, typer.Option(metavar="FILE", help="Your own chats, to preserve and to judge on.")
]


def _file(content: str) -> Any:
    return typer.Option(metavar="FILE", help=content)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"whatyear {whatyear.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def measure(
    model: Model,
    overrides: Overrides = None,
    system: Annotated[str | None, typer.Option(metavar="TEXT", help="A system prompt.")] = None,
    as_json: Json = False,
) -> None:
    """Print one model's ACY and DCY."""
    from whatyear.cli.views import measurement_view
    from whatyear.jobs.io.documents import with_overrides

    measurement = whatyear.measure(model, **with_overrides({"system": system}, overrides or ()))
    _print_json(asdict(measurement)) if as_json else stdout.print(measurement_view(measurement))


@app.command()
def audit(
    model: Model,
    overrides: Overrides = None,
    today: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="Today's date [this machine's].")
    ] = None,
    system: Annotated[str | None, typer.Option(metavar="TEXT", help="A system prompt.")] = None,
    system_file: Annotated[Path | None, _file("The system prompt, sent verbatim.")] = None,
    conversation: Annotated[Path | None, _file("Earlier messages, in OpenAI's JSON.")] = None,
    tools: Annotated[Path | None, _file("Tools, in OpenAI's JSON.")] = None,
    tasks: Annotated[Path | None, _file("More tasks, in YAML.")] = None,
    require: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Exit 1 if fewer tasks than this pass.")
    ] = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Find whether a model, as deployed, acts on today's date, and which prompt line would help."""
    from whatyear.cli.audit import audit_facts, audit_view
    from whatyear.jobs.io.documents import with_overrides

    files = {"system_file": system_file, "conversation": conversation, "tools": tools, "out": out}
    given = {"today": today, "system": system, "task_file": tasks, "require": require, **files}
    settings = with_overrides(given, overrides or ())
    result = whatyear.audit(model, while_running=_showing_progress, **settings)
    _print_json(audit_facts(result)) if as_json else stdout.print(audit_view(result))
    raise typer.Exit(0 if result.passed else 1)


@app.command()
def cutoff(
    model: Model,
    overrides: Overrides = None,
    quiz: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Dated multiple-choice questions, which a server that gives only text needs: "
            "data/events.jsonl of github.com/apoorvumang/knowledge-cutoff.",
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a report there.")] = None,
    as_json: Json = False,
) -> None:
    """Estimate the month in which one model's training data ends."""
    from whatyear.cli.cutoff_view import cutoff_view
    from whatyear.jobs.io.documents import with_overrides

    settings = with_overrides({"quiz": quiz, "out": out}, overrides or ())
    found = whatyear.cutoff(model, while_running=_showing_progress, **settings)
    _print_json(asdict(found)) if as_json else stdout.print(cutoff_view(found))


@app.command()
def plan(
    config: Config,
    overrides: Overrides = None,
    cluster: Annotated[str | None, _CLUSTER] = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Show a sweep's units, memory, GPUs and time. Downloads no weights."""
    from whatyear.cli.views import forecast_view

    forecast = whatyear.plan(config, overrides or (), cluster=cluster, out=out)
    _print_json(asdict(forecast)) if as_json else stdout.print(forecast_view(forecast))
    for part, cause in forecast.unplanned.items():
        print(f"error: {part} is left out: {cause}", file=sys.stderr)
    raise typer.Exit(2 if forecast.unplanned else 0)


@app.command()
def run(
    config: Config,
    overrides: Overrides = None,
    out: Out = None,
    redo: Redo = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use this Ray cluster.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run a sweep on this machine, or resume one."""
    result = whatyear.run(
        config, overrides or (), out=out, redo=redo or (), ray=ray, while_running=_showing_progress
    )

    from whatyear.cli.views import failure_lines, titled

    for line in failure_lines(result.progress):
        stderr.print(line, soft_wrap=True)
    if as_json:
        facts = {name: getattr(result, name) for name in ("passed", "folder", "report", "scores")}
        facts["expectations"] = [asdict(each) for each in result.expectations]
        _print_json(facts | asdict(result.progress))
    else:
        for headline in result.headlines:
            stdout.print(titled(*headline))
        print(*result.expectations, f"Report: {result.report}", sep="\n")
    raise typer.Exit(0 if result.passed else 1)


@app.command("set-year")
def set_year(
    model: Model,
    year: Annotated[int, typer.Argument(metavar="YEAR")],
    out: NewFolder,
    overrides: Overrides = None,
    method: Annotated[str, typer.Option(metavar="NAME", help="How to move it.")] = "adapter",
    chats: OwnChats = None,
    adapter_only: AdapterOnly = False,
) -> None:
    """Write a copy of a model that says this year and uses tense by it."""
    from whatyear.cli.moved import moved_view
    from whatyear.jobs.io.documents import with_overrides

    given = {"method": method, "own_chats": chats, "adapter_only": adapter_only}
    settings = with_overrides(given, overrides or ())
    moved = whatyear.set_year(model, year, out, while_running=_showing_progress, **settings)
    stdout.print(moved_view(moved), soft_wrap=True)


@app.command()
def clock(
    model: Model,
    out: NewFolder,
    overrides: Overrides = None,
    system: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Your system prompt, with {year} and so on.")
    ] = None,
    system_file: Annotated[Path | None, _file("The same, from a file.")] = None,
    conversation: Annotated[Path | None, _file("Earlier messages, in OpenAI's JSON.")] = None,
    tools: Annotated[Path | None, _file("Tools, in OpenAI's JSON.")] = None,
    chats: OwnChats = None,
    adapter_only: AdapterOnly = False,
) -> None:
    """Write a copy of a model that acts on whichever date its prompt states."""
    from whatyear.cli.moved import moved_view
    from whatyear.jobs.io.documents import with_overrides

    files = {"system_file": system_file, "conversation": conversation, "tools": tools}
    given = {"system": system, "own_chats": chats, "adapter_only": adapter_only, **files}
    settings = with_overrides(given, overrides or ())
    moved = whatyear.clock(model, out, while_running=_showing_progress, **settings)
    stdout.print(moved_view(moved), soft_wrap=True)


@app.command()
def merge(
    update: Annotated[Path, typer.Argument(metavar="UPDATE", help="DIR/artifacts/<key> of a run.")],
    out: NewFolder,
) -> None:
    """Write an update, applied to its model, as an ordinary model folder."""
    print(whatyear.merge(update, out))


@app.command()
def wikispan(
    first: Annotated[str, typer.Argument(metavar="FIRST", help="A month, as YYYY-MM.")],
    last: Annotated[str, typer.Argument(metavar="LAST")],
    out: Annotated[Path, typer.Option(metavar="DIR")],
    contact: Annotated[str, typer.Option(help="Your e-mail address, which Wikipedia asks for.")],
    titles: Annotated[
        Path | None, typer.Option(metavar="FILE", help="One title per line, or a CSV with `title`.")
    ] = None,
    api: Annotated[str | None, typer.Option(metavar="URL", help="Another wiki's api.php.")] = None,
) -> None:
    """Fetch each month's version of some Wikipedia articles, for `perplexity`."""
    print(whatyear.wikispan(out, first, last, contact=contact, titles=titles, api=api))


@app.command()
def submit(
    config: Config,
    overrides: Overrides = None,
    cluster: Annotated[str | None, _CLUSTER] = None,
    out: Out = None,
    redo: Redo = None,
    smoke: Annotated[bool, typer.Option("--smoke", help="Test each model briefly.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the batch scripts.")] = False,
) -> None:
    """Submit a sweep's unfinished units to Slurm."""
    submitted = whatyear.submit(
        config, cluster, overrides or (), out=out, redo=redo or (), smoke=smoke, dry_run=dry_run
    )
    if dry_run:
        print(*submitted.scripts, sep="\n")
        return
    for job in submitted.jobs:
        print(f"Queued job {job.id} ({job.kind}): {job.name}")
    if not submitted.jobs:
        print("Nothing to queue: every unit is done or in a live job.")
    print(f"Follow it with: whatyear status --watch {shlex.quote(str(submitted.folder))}")


@app.command()
def status(
    folder: Folder,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh until the run ends.")] = False,
    as_json: Json = False,
) -> None:
    """Show a run's progress, time left, jobs and failures."""
    from whatyear.cli.views import status_view

    while True:
        try:
            now = whatyear.status(folder)
        except whatyear.ClusterError as error:  # Slurm's controller may time out when busy.
            if not watch:
                raise
            log.warning("%s", error)
            time.sleep(_WATCH_SECONDS)
            continue
        if as_json:
            facts = asdict(now)
            _print_json(facts.pop("progress") | facts)
        else:
            if watch:
                stdout.clear()
            stdout.print(status_view(now))
        if not (watch and now.is_live):
            is_missed = not all(each.met for each in now.expectations)
            raise typer.Exit(int(watch and (is_missed or now.state in ("failed", "stopped"))))
        time.sleep(_WATCH_SECONDS)


@app.command()
def cancel(folder: Folder) -> None:
    """End this run's Slurm jobs. Finished units are kept."""
    ids = [job.id for job in whatyear.cancel(folder)]
    print(f"Cancelled {', '.join(ids)}" if ids else "This run has no live jobs.")


@app.command()
def sync(
    folder: Folder,
    project: Annotated[str | None, typer.Option(help="The project, if the run names none.")] = None,
    entity: Annotated[str | None, typer.Option(help="The project's team.")] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Sync until the run ends.")] = False,
    view: Annotated[bool, typer.Option("--view", help="Save a workspace view too.")] = False,
) -> None:
    """Publish a run to wandb."""
    from whatyear.cluster.signals import exit_on_termination

    exit_on_termination()  # So that `--follow` closes its wandb run and releases its lock.
    whatyear.sync(folder, project=project, entity=entity, follow=follow, view=view)


@app.command(hidden=True)
def finish(folder: Folder) -> None:
    """Write the report and do the final wandb sync. The last Slurm job of a submission runs
    this."""
    from whatyear.operations.tracking import sync_from_job

    print(whatyear.report(folder), flush=True)
    sync_from_job(folder)


@app.command()
def report(folder: Folder) -> None:
    """Write the tables and the report from the units that are done."""
    print(whatyear.report(folder))


@app.command()
def compare(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Run folders.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A page, or a .csv, .json, .md or .tex table.")
    ] = Path("comparison.html"),
) -> None:
    """Show how runs differ from the first, in their settings and in their results."""
    print(whatyear.compare(folders, out))


@app.command()
def export(
    folder: Folder,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Output folder [DIR/<format>].")
    ] = None,
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", help="csv (default), json, latex, markdown, pdf, png or svg."),
    ] = None,
    width: Annotated[float | None, typer.Option(help="Figure width, in inches.")] = None,
) -> None:
    """Write the tables as CSV, JSON or LaTeX, a model card in Markdown, or the figures."""
    print(*whatyear.export(folder, out, formats or ["csv"], width=width), sep="\n")


def _print_json(facts: dict[str, Any]) -> None:
    print(json.dumps(facts, default=str), flush=True)


@contextmanager
def _showing_progress(folder: Path) -> Iterator[None]:
    """Show progress bars on a terminal. In a log file, each work unit logs a line instead."""
    from rich.live import Live

    from whatyear.cli.views import status_view

    if not stderr.is_terminal:
        yield
        return
    log.setLevel(logging.ERROR)
    with Live(
        get_renderable=lambda: status_view(whatyear.status(folder)),
        console=stderr,
        refresh_per_second=1,
        transient=True,
    ):
        yield


def main() -> None:
    configure_own_process()
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app()
    except whatyear.InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except whatyear.UpdateError as error:
        sys.exit(f"error: {error}")
    except (whatyear.ClusterError, OSError) as error:
        sys.exit(f"error: {error}\nFinished units are kept; the same command resumes the run.")
