"""Audit whether one deployed model acts on today's date, by running the `audit` experiment."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from whatyear.core.audit.deployment import AS_DEPLOYED
from whatyear.core.engine.backends import BACKENDS
from whatyear.core.errors import InputError
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.tasks.studies import load_sweep
from whatyear.jobs.tasks.task import Row
from whatyear.operations.one_model import raise_first_failure, refuse_sweep_keys
from whatyear.operations.running import Result, run

_OF_THE_MODEL = ("kind", "update")


@dataclass(frozen=True)
class Audit:
    """One model's result in the date audit, overall and by task type. See docs/tables.md."""

    model: str
    today: date
    # The share of replies that act on today's date. Task types that the model cannot do even with
    # the date in the task are excluded; None if that excludes over half of the types.
    current: float | None
    required: float | None
    # Whether `current` reaches `required`, and every score is within the config's `expect` bounds.
    passed: bool
    verdict: Row
    kinds: list[Row]
    conditions: list[Row]
    fix: Row | None
    # The run, whose table `answers` has every reply.
    run: Result


def audit(
    model: str | Path,
    /,
    *,
    today: date | str | None = None,
    system: str | None = None,
    system_file: str | Path | None = None,
    conversation: str | Path | None = None,
    tools: str | Path | None = None,
    require: float | None = None,
    out: str | Path | None = None,
    while_running: Callable[[Path], AbstractContextManager[object]] = nullcontext,
    **settings: Any,
) -> Audit:
    """Find whether a chat model, as deployed, acts on today's date, and what prompt would help.

    Args:
        model: A hub id, `id@revision` or a folder; or a name on a server.
        today: The date that answers are graded against; by default, the system clock's.
        system, system_file: The system prompt, which is sent verbatim. With neither, and no
            conversation or tools, it is "Today's date is YYYY-MM-DD."
        conversation, tools: JSON files in the form of OpenAI's chat completions API.
        require: The least share of replies that must act on today's date for the audit to pass.
        out: The run folder; by default `runs/audit`. A local model's stored results are reused,
            and a server is always asked again.
        while_running: As for `run`.
        settings: `kind`, `update`, or any key of an `audit` config.

    Returns:
        The share of replies that act on today's date, counts by task type, and the best prompt fix.

    Raises:
        InputError: The model, a file or a setting cannot be used. No work has started.
        ClusterError: A work unit failed.
    """
    refuse_sweep_keys(settings)
    if require is not None and not 0 <= require <= 1:
        raise InputError(f"require is a share from 0 to 1, such as 0.95, not {require}")
    entry = {"id": str(model)} | {key: settings.pop(key, None) for key in _OF_THE_MODEL}
    given: dict[str, Any] = {"today": today, "system_prompt": system, "system_file": system_file}
    given |= {"conversation": conversation, "tools": tools} | settings
    config: dict[str, Any] = {
        key: str(v) if isinstance(v, Path) else v for key, v in given.items() if v is not None
    }
    if require is not None:
        config["expect"] = {**settings.get("expect", {}), "current": {"min": require}}
    config |= {"experiment": "audit", "models": [entry]}
    # A server can change behind its name, so a gate must not pass on earlier replies.
    redo = [] if BACKENDS[load_sweep(config).backend].reads_checkpoint else ["*"]
    result = run(config, out=out, redo=redo, while_running=while_running)
    raise_first_failure(result.progress)
    verdict, *others = result.tables["verdicts"].to_dicts()
    if others:
        raise InputError(f"{model} matches several models, whose results are in {result.report}")
    return Audit(
        model=verdict["model"],
        today=date.fromisoformat(Store(result.folder).plan().config["today"]),
        current=verdict["current"],
        required=require,
        passed=result.passed,
        verdict=verdict,
        kinds=result.tables["kinds"].filter(condition=AS_DEPLOYED).to_dicts(),
        conditions=result.tables["summary"].to_dicts(),
        fix=next(iter(result.tables["fixes"].to_dicts()), None),
        run=result,
    )
