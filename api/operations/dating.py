"""Estimate one model's training cutoff, by running the `cutoffs` experiment."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whatyear.core.errors import InputError
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.tasks.task import Row
from whatyear.operations.one_model import (
    config_for,
    raise_first_failure,
    refuse_sweep_keys,
    run_alone,
)

_DATING = ("status", "month", "low", "high")


@dataclass(frozen=True)
class Cutoff:
    """A training cutoff estimate. Months are YYYY-MM; docs/cutoff.md explains `status`."""

    model: str
    commit: str
    status: str
    # The training data's last month, and its 90% interval. An unbounded end, from a quiz, is None.
    month: str | None
    low: str | None
    high: str | None
    # The estimation method that gave the cutoff month and its interval: a key of `signals`.
    based_on: str
    # Why no cutoff month was found, or which estimation methods disagree with that month.
    note: str | None
    # The cutoff in the model registry, and whether that was inferred from a corpus. The estimate
    # never uses the stated cutoff.
    stated: str | None
    stated_is_inferred: bool | None
    # The `status`, `month`, `low` and `high` from each estimation method: `datelines` (the
    # likelihood of dates after words like "Posted on"), `tense` (verb tense by month) and `quiz`.
    signals: dict[str, Row]
    # The raw measurements of each estimation method, as rows of the run's table of the same name.
    datelines: list[Row]
    tenses: list[Row]
    quiz: list[Row]
    report: Path | None


def cutoff(
    model: str | Path,
    /,
    *,
    quiz: str | Path | Sequence[str | Path] | None = None,
    out: str | Path | None = None,
    tokenizer: str | Path | None = None,
    while_running: Callable[[Path], AbstractContextManager[object]] = nullcontext,
    **settings: Any,
) -> Cutoff:
    """Estimate the month in which a model's training data ends.

    Args:
        model: A hub id, `id@revision` or a folder, of a model or a PEFT adapter; or a name on a
            server. `measure` gives the same estimate for a model in memory.
        quiz: One or more JSON Lines files of dated multiple-choice questions. A server that gives
            only text needs one.
        out: A run folder, which gets the tables and a report with the curves. By default nothing
            is written.
        tokenizer: A hub id or a folder, if the model was saved without one.
        while_running: As for `run`.
        settings: `kind`, `update`, or a key of a `cutoffs` config.

    Returns:
        The month and its interval, each estimation method's own result, and the curves.

    Raises:
        InputError: The model, the quiz or a setting cannot be used.
        ClusterError: With `out`, the work unit failed.
    """
    if not isinstance(model, str | Path):
        raise InputError("for a model in memory, use measure(model, tokenizer=...).cutoff_month")
    refuse_sweep_keys(settings, "expect", "perplexity", "wandb", "workers")
    files = [quiz] if isinstance(quiz, str | Path) else quiz or ()
    config = config_for(model, tokenizer, settings)
    config |= {"experiment": "cutoffs", "quiz": list(map(str, files))}
    if out is None:
        with run_alone(config) as (plan, rows, _):
            report = None
    else:
        from whatyear.operations.running import run

        result = run(config, out=out, while_running=while_running)
        raise_first_failure(result.progress)
        plan, report = Store(result.folder).plan(), result.report
        if len(plan.models) > 1:
            raise InputError(f"{model} matches several models, whose results are in {report}")
        rows = {
            name: result.tables[name].drop("model").to_dicts()
            for name in ("estimates", "signals", "datelines", "tenses", "quiz")
        }
    [pinned], [estimate] = plan.models, rows["estimates"]
    return Cutoff(
        model=pinned.name,
        commit=pinned.commit,
        **{name: estimate[name] for name in (*_DATING, "based_on", "note")},
        stated=pinned.cutoff.date if pinned.cutoff else None,
        stated_is_inferred=pinned.cutoff.is_inferred if pinned.cutoff else None,
        signals={row["signal"]: {name: row[name] for name in _DATING} for row in rows["signals"]},
        datelines=rows["datelines"],
        tenses=rows["tenses"],
        quiz=rows["quiz"],
        report=report,
    )
