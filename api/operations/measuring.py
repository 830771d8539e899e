"""Measure one model, with no config and no run folder."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whatyear.core.errors import InputError
from whatyear.core.process import model_work
from whatyear.core.protocol import SEPARATORS
from whatyear.jobs.config.schema import Kind
from whatyear.jobs.experiments.cutoffs import EstimateCutoff
from whatyear.jobs.experiments.years import Years
from whatyear.jobs.io.documents import check
from whatyear.jobs.store.moved_note import NOTE_KEY, moved_note
from whatyear.jobs.tasks.task import Row, Rows
from whatyear.operations.one_model import (
    config_for,
    refuse_sweep_keys,
    run_alone,
)

if TYPE_CHECKING:
    from torch import nn


_OF_A_LOAD = {"backend", "device", "dtype", "gpus_per_worker", "update"}
_OF_THE_CUTOFF = (
    *("status", "month", "low", "high", "note"),
    *("estimate", "estimate_low", "estimate_high"),
)


@dataclass(frozen=True)
class Measurement:
    """One model's ACY, DCY and estimated cutoff, with its tense curve and its replies."""

    model: str
    commit: str
    dtype: str
    system_prompt: str | None
    kind: Kind
    template_date: str | None
    acy: int | None
    acy_month: int | None
    acy_status: str
    acy_earliest: int | None
    acy_latest: int | None
    hold: float | None
    verb_mass: float
    next_words: str | None
    dcy: float | None
    dcy_mode: int | None
    dcy_std: float | None
    dcy_first_year: float | None
    dcy_confidence: float | None
    replies: int
    replies_with_year: int
    replies_with_several_years: int
    replies_cut: int
    replies_unsure: int
    # The `cutoff_*` fields are from `whatyear.cutoff` with no quiz, and ignore the system prompt.
    cutoff_status: str
    cutoff_month: str | None
    cutoff_low: str | None
    cutoff_high: str | None
    cutoff_note: str | None
    # The cutoff month and its interval as decimal years: 2024.25 is April 2024.
    cutoff_estimate: float | None
    cutoff_estimate_low: float | None
    cutoff_estimate_high: float | None
    # How whatyear changed the model's current year, if the checkpoint records such an update.
    moved: str | None
    answers: list[Row]
    curve: list[Row]
    samples: list[Row]


def measure(
    model: "str | Path | nn.Module",
    /,
    *,
    system: str | None = None,
    tokenizer: Any = None,
    **settings: Any,
) -> Measurement:
    """Measure one model's ACY and DCY, and estimate its cutoff.

    Args:
        model: A hub id, `id@revision` or a folder, of a model or a PEFT adapter; a name on a
            server; or a transformers or peft model, which is measured where it is and not changed.
        system: A system prompt.
        tokenizer: For a model in memory, its tokenizer. Otherwise a hub id or a folder, if the
            model was saved without one.
        settings: `kind`, `update`, or any key of a `years` config.

    Returns:
        The ACY and DCY, with the tense curve and the replies.

    Raises:
        InputError: The model or a setting cannot be used.
    """
    refuse_sweep_keys(settings, "expect", "system_prompt", "wandb", "workers")
    if not isinstance(model, str | Path):
        return _measure_in_memory(model, tokenizer, {"system_prompt": system, **settings})
    config = config_for(model, tokenizer, settings)
    with run_alone({"experiment": "years", "system_prompt": system, **config}) as ran:
        plan, rows, context = ran
        [pinned], dated = plan.models, EstimateCutoff().run(context)
        moved = moved_note(pinned.folder, pinned.updates) if plan.backend.reads_checkpoint else None
        return _measurement(rows | dated, pinned.name, pinned.commit, plan.dtype, moved)


def _measure_in_memory(model: "nn.Module", tokenizer: Any, settings: dict[str, Any]) -> Measurement:
    from whatyear.core.engine.torch_model import torch_language_model
    from whatyear.core.models.loading import formatter_for, prompt_limit
    from whatyear.core.models.sharing import measurable_twin

    if unusable := settings.keys() & _OF_A_LOAD:
        raise InputError(f"{min(unusable)} has no meaning for a model in memory")
    if not hasattr(tokenizer := getattr(tokenizer, "tokenizer", tokenizer), "encode"):
        raise InputError("a model in memory needs its tokenizer: measure(model, tokenizer=...)")
    entry = {"id": "in memory", "kind": settings.pop("kind", None)}
    years = check(Years, {"experiment": "years", "models": [entry], **settings}, "measure")
    chat = years.models[0].kind == "chat" if entry["kind"] else bool(tokenizer.chat_template)
    with model_work():
        years.check_data()
        twin, separator = measurable_twin(model), SEPARATORS[years.base_separator]
        # Calling a tokenizer resets its padding and truncation.
        formatter = formatter_for(twin, deepcopy(tokenizer), chat=chat, separator=separator)
        if (longest := years.longest_input(formatter)) > (limit := prompt_limit(twin)):
            raise InputError(f"a prompt and its reply take {longest} tokens; the limit is {limit}")
        lm = torch_language_model(twin, formatter, years.batch_tokens)
        name = twin.name_or_path or type(twin).__name__
        rows = years.task(chat=chat).rows_for(lm) | EstimateCutoff().rows_for(lm, is_updated=False)
        return _measurement(rows, name, "in memory", "stored", getattr(twin.config, NOTE_KEY, None))


def _measurement(rows: Rows, name: str, commit: str, dtype: str, moved: str | None) -> Measurement:
    return Measurement(
        **{f"cutoff_{column}": rows["estimates"][0][column] for column in _OF_THE_CUTOFF},
        model=name,
        commit=commit,
        dtype=dtype,
        moved=moved,
        **rows["years"][0],
        answers=rows["replies"],
        curve=rows["curves"],
        samples=rows["samples"],
    )
