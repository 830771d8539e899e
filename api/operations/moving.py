"""Change the year that a model takes for the present, and save an ordinary checkpoint folder."""

import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whatyear.core.errors import InputError, UpdateError
from whatyear.core.models.files import ADAPTER_CONFIG, ADAPTER_WEIGHTS, TEMPLATE_FILE, UPDATE_FILE
from whatyear.core.process import model_work
from whatyear.core.protocol import SYSTEM_PROMPT, with_year
from whatyear.core.updates.acceptance import shortcomings
from whatyear.jobs.methods import METHODS
from whatyear.jobs.methods.method import CLOCK_TARGETS
from whatyear.jobs.sources.models import PinnedModel, naming_model
from whatyear.jobs.store.moved_note import note_merge
from whatyear.jobs.store.plan import Plan
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.store.seal import Damaged
from whatyear.operations.measuring import measure
from whatyear.operations.one_model import raise_first_failure, refuse_sweep_keys
from whatyear.operations.running import Result, run
from whatyear.operations.update_record import Record, record_of, write_record
from whatyear.reports.shares import acy_hits, dcy_hits

# The years on which the `clock` fine-tuning method is evaluated. They are held out of training, so
# take only every fifth of the default years, which leaves most future years to train on.
_CLOCK_TARGETS = list(CLOCK_TARGETS[1::5])
WhileRunning = Callable[[Path], AbstractContextManager[object]]


@dataclass(frozen=True)
class Moved:
    folder: Path
    # The run that trained or edited the weights, and evaluated the result.
    run: Result
    # The update's method, settings and scores, as in the model folder's whatyear.json.
    record: Record


def set_year(
    model: str | Path,
    year: int,
    out: str | Path,
    /,
    *,
    method: str = "adapter",
    adapter_only: bool = False,
    while_running: WhileRunning = nullcontext,
    **settings: Any,
) -> Moved:
    """Write a copy of a model that takes another year for the present.

    Args:
        model: A hub id, `id@revision` or a folder. It is not changed.
        year: The target year.
        out: A new folder. The run folder is `<out>.run`, so the same call resumes if interrupted.
        method: Any fine-tuning or editing method that makes one model for each target year.
        adapter_only: Write a PEFT adapter, and not the whole model.
        while_running: As for `run`.
        settings: `kind`, or keys of an `updates` config.

    Returns:
        The model's folder, its scores, and the run that made and evaluated it.

    Raises:
        InputError: The model or a setting cannot be used.
        UpdateError: The ACY or DCY is off target, or the model degraded. No model is written.
        ClusterError: A work unit failed.
    """
    if method.lower() not in METHODS or not METHODS[method.lower()].per_target:
        able = [name for name in METHODS if name not in METHODS.shipped or METHODS[name].per_target]
        raise InputError(
            f"{method!r} is no method that sets one year; choose from {', '.join(able)}"
        )
    config = _checked(settings) | {"methods": method, "targets": year}
    return _make(model, out, config, adapter_only, while_running)


def clock(
    model: str | Path,
    out: str | Path,
    /,
    *,
    system: str | None = None,
    system_file: str | Path | None = None,
    conversation: str | Path | None = None,
    tools: str | Path | None = None,
    adapter_only: bool = False,
    while_running: WhileRunning = nullcontext,
    **settings: Any,
) -> Moved:
    """Write a copy of a model that acts on whichever date its prompt states.

    Args:
        model: A hub id, `id@revision` or a folder. It is not changed.
        out: A new folder. The run folder is `<out>.run`, so the same call resumes if interrupted.
        system, system_file: Your system prompt, to train and evaluate under, with `{year}`,
            `{month}`, `{month_name}`, `{day}` or `{weekday}` in place of the date.
        conversation, tools: JSON files that go with that prompt, as for `audit`.
        adapter_only: Write a PEFT adapter, and not the whole model.
        while_running: As for `run`.
        settings: `kind`, or keys of an `updates` config.

    Returns:
        The model's folder, its scores, and the run that made and evaluated it.

    Raises:
        InputError: The model, a file or a setting cannot be used.
        UpdateError: The ACY or DCY ignores the prompt, or the model degraded. No model is written.
        ClusterError: A work unit failed.
    """
    given = {"system": system, "system_file": system_file}
    given |= {"conversation": conversation, "tools": tools}
    config: dict[str, Any] = {f"clock_{key}": str(v) for key, v in given.items() if v is not None}
    config = {"clock_targets": _CLOCK_TARGETS, **config, **_checked(settings), "methods": "clock"}
    config["targets"] = config["clock_targets"]
    return _make(model, out, config, adapter_only, while_running)


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    refuse_sweep_keys(settings, "methods", "targets", "seeds", "expect")
    return settings


def _make(
    model: str | Path,
    out: str | Path,
    config: dict[str, Any],
    adapter_only: bool,
    while_running: WhileRunning,
) -> Moved:
    folder, kind = _empty_folder(out), config.pop("kind", None)
    config |= {"experiment": "updates", "models": [{"id": str(model), "kind": kind}]}
    result = run(config, out=folder.with_name(f"{folder.name}.run"), while_running=while_running)
    raise_first_failure(result.progress)
    plan = (store := Store(result.folder)).plan()
    # Filter by method, since the `joint-edit` method also stores the MEMIT edit that it builds on.
    update = (
        result.folder
        / result.tables["made"].filter(method=config["methods"].lower())["update"].item()
    )
    record = record_of(store, update.name)
    _require_success(record["failed_checks"], update, result)
    if adapter_only:
        _copy_adapter(update, folder, record)
        return Moved(folder, result, record)
    with _drafting(plan, plan.models[0], update, folder, record) as draft:
        # Merging into lower-precision weights rounds the update, so check the model again.
        if plan.dtype != "float32":
            _require_success(_faults_as_written(draft, result, kind, record), update, result)
    return Moved(folder, result, record)


def _faults_as_written(draft: Path, result: Result, kind: str | None, record: Record) -> list[str]:
    """Measure the merged model's ACY and DCY, and return the checks that it fails.

    A model tuned to read the year from its prompt (the `clock` method) is told a year that its ACY
    and DCY matched before the weights were merged. Other models get no system prompt.
    """
    config = Store(result.folder).plan().config
    probes = {key: config[key] for key in ("acy", "dcy", "device", "trust_remote_code")}
    followed = result.tables["moved"].filter(acy_hits(), dcy_hits(), wording="trained")
    year = record["target"] or followed["target"][len(followed) // 2]
    system = None if record["target"] else with_year(SYSTEM_PROMPT, year)
    written = measure(draft, kind=kind, system=system, **probes)
    return shortcomings(year, record["scores"] | {"acy": written.acy, "dcy": written.dcy})


def _copy_adapter(update: Path, folder: Path, record: Record) -> None:
    if not (update / ADAPTER_CONFIG).exists():
        raise InputError(
            "this update is no adapter on its model's base alone. For the whole model: "
            f"whatyear merge {shlex.quote(str(update))} --out DIR"
        )
    (draft := folder.with_name(f".{folder.name}.draft")).mkdir(exist_ok=True)
    for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS[0], TEMPLATE_FILE):
        if (update / name).exists():
            shutil.copyfile(update / name, draft / name)
    write_record(draft, record, is_adapter=True)
    draft.replace(folder)


def _require_success(faults: list[str], update: Path, result: Result) -> None:
    if faults:
        raise UpdateError(
            f"no model was written: {'; '.join(faults)}. See {result.report}. To have it anyway: "
            f"whatyear merge {shlex.quote(str(update))} --out DIR"
        )


def merge(update: str | Path, out: str | Path) -> Path:
    """Merge a weight update (adapter or edit) into its model, and save an ordinary checkpoint.

    The model card and whatyear.json list any of `set_year`'s quality checks that the update fails.

    Args:
        update: `<run folder>/artifacts/<key>`, as the table `made` gives it.
        out: A new folder.

    Returns:
        That folder.

    Raises:
        InputError: The update is not finished or is damaged, or `out` is not empty.
    """
    artifact, folder = Path(update).expanduser().resolve(), _empty_folder(out)
    store = Store(artifact.parent.parent)
    plan = store.plan()
    unit = plan.unit_keyed.get(artifact.name)
    if not (unit and unit.key in store.stored() and (artifact / UPDATE_FILE).exists()):
        raise InputError(f"{update} is not a finished update of {store.root}")
    try:
        store.check_artifacts(plan, unit.key, thorough=True)
    except Damaged as damage:
        raise InputError(f"{damage}; run again to redo it") from None
    with _drafting(plan, store.model_of(unit.key), artifact, folder, record_of(store, unit.key)):
        return folder


def _empty_folder(out: str | Path) -> Path:
    folder = Path(out).expanduser().resolve()
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise InputError(f"{folder} is not empty: choose a new folder")
    return folder


@contextmanager
def _drafting(
    plan: Plan, model: PinnedModel, update: Path, folder: Path, record: Record
) -> Iterator[Path]:
    """Yield a temporary folder with the merged model, and rename it to `folder` on success."""
    from whatyear.core.updates.merging import write_model
    from whatyear.jobs.store.lineage import record_merge

    trusted, draft = plan.settings.trust_remote_code, folder.with_name(f".{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        with naming_model(model.name), model_work():
            model.fetch(with_code=trusted)
            model.check_unchanged()
            updates = [*model.updates, update]
            write_model(
                model.folder,
                updates,
                plan.dtype,
                draft,
                tokenizer=model.tokenizer,
                trust_remote_code=trusted,
            )
            record_merge(draft, model.folder, updates)
            note_merge(draft, updates)
            write_record(draft, record, is_adapter=False)
        yield draft
        draft.replace(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
