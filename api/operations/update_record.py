"""A year update's settings and scores: as JSON, as a terminal summary, and as a model card."""

import json
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from whatyear.core.models.files import read_json
from whatyear.core.updates.acceptance import shortcomings
from whatyear.jobs.experiments.updates import Updates
from whatyear.jobs.methods import METHODS
from whatyear.jobs.methods.acting import BEST_PROMPT, SOURCE
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.store.tables import Tables, as_declared, collect_tables
from whatyear.reports.shares import acy_hits, dcy_hits

# A weight update's settings and scores, as in whatyear.json. docs/updates.md lists the keys.
Record = dict[str, Any]
RECORD_FILE, CARD_FILE = "whatyear.json", "README.md"
_CELL = ("model", "method", "target", "seed")
_CARD = """\
---
{header}
---

# A model whose year was moved

This is `{name}` (commit `{commit}`), changed by whatyear {whatyear} to take {aim}.
The method is `{method}`. {about}

## Results

These are on whatyear's {judged_on} split, and `whatyear.json` has more. The ACY is the year at
which the tense turns from past to non-past, and the DCY is the year that the model states. An audit
task needs the date without asking for it. What is kept is counted among what the source gets right.

| | |
|---|---|
{rows}

## Limits

- The update teaches no new facts, and the model forgets none on purpose.
- The tense margin is trained directly, so a moved ACY alone does not show a changed belief.
- Side effects were checked on a few hundred short English prompts. Run your own evaluations too.
- The source model's licence applies.
"""


def record_of(store: Store, key: str) -> Record:
    """Describe the weight update from work unit `key`, omitting users' prompts, chats and paths."""
    plan, model = store.plan(), store.model_of(key)
    unit = plan.unit_keyed[key]
    readable = store.done() - store.damage(plan, artifacts=False).keys()
    peers = [u for u in plan.units if (u.part, u.model) == (unit.part, unit.model)]
    tables = collect_tables(store, [u for u in peers if u.key in readable], {})
    made = {name: unit.parameters.get(name) for name in ("method", "target", "seed")}
    scores = _scores(as_declared(tables, Updates.tables), made)
    return {
        "source": model.folder.name if model.is_local else model.source,
        "is_on_hub": not model.is_local,
        "commit": model.commit,
        **made,
        "settings": unit.parameters.get("tuning"),
        "whatyear": version("whatyear"),
        "judged_on": plan.parts[unit.part].get("judge_on", "test"),
        "scores": scores,
        "failed_checks": shortcomings(made["target"], scores) if scores else ["it was not judged"],
    }


def _scores(tables: Tables, made: Record) -> Record:
    def update_rows(name: str) -> pl.DataFrame:
        # An update with no target year is evaluated on many years, so keep the rows of all years.
        keys = [key for key in made if made[key] is not None or key == "seed"]
        return tables[name].filter(pl.col(key).eq_missing(made[key]) for key in keys)

    if not len(effects := update_rows("effects")):
        return {}
    moved = update_rows("moved").drop_nulls("target").group_by("wording", maintain_order=True)
    years = moved.agg(trials=pl.len(), acy=acy_hits().sum(), dcy=dcy_hits().sum())
    baselines = tables["actions"].filter(pl.col("target").eq_missing(made["target"]))
    audits = {}
    for (setting,), rows in update_rows("actions").group_by("setting", maintain_order=True):
        audits[setting] = {"tasks": len(rows), "current": rows["current"].sum()}
        audits[setting]["by_rote"] = rows["by_rote"].sum()
        for name, method in (("source", SOURCE), ("best_prompt", BEST_PROMPT)):
            if len(baseline := baselines.filter(setting=setting, method=method)):
                audits[setting][name] = baseline["current"].sum()
    return effects.drop(_CELL).row(0, named=True) | {
        "years": years.rows_by_key("wording", named=True, unique=True),
        "audits": audits,
        "behaviour": update_rows("behaviour")
        .drop(_CELL)
        .rows_by_key("kind", named=True, unique=True),
    }


def verdict_lines(record: Record) -> Iterator[tuple[str, str]]:
    """Yield (topic, result) pairs, for the model card's table and the short verdict."""
    faults, scores = record["failed_checks"], record["scores"]
    yield "Checks", f"FAILED: {'; '.join(faults)}" if faults else "passed"
    if not scores:
        return
    if unseen := scores["years"].get("unseen"):
        acy, dcy, trials = unseen["acy"], unseen["dcy"], unseen["trials"]
        if record["target"]:
            text = f"ACY exact in {acy} of {trials} frames; DCY {'exact' if dcy else 'not exact'}"
        else:
            text = f"ACY exact for {acy} of {trials} stated years; DCY for {dcy}"
        yield "Unseen wording", text
    for setting, audit in scores["audits"].items():
        source, prompted = (audit.get(name, "?") for name in ("source", "best_prompt"))
        text = f"{audit['current']} of {audit['tasks']} tasks current"
        text += f"; the source {source}, with its best prompt {prompted}"
        yield f"Audit, {setting}", f"{text}, and today's date alone {audit['by_rote']}"
    kinds = {
        name: (scores[f"{name}_kept"], scores[f"{name}_known"]) for name in ("facts", "history")
    }
    kinds |= {kind: (row["kept"], row["known"]) for kind, row in scores["behaviour"].items()}
    if kept := [f"{kind} {part} of {whole}" for kind, (part, whole) in kinds.items() if whole]:
        yield "Kept", ", ".join(kept)
    drift = max([scores["chat_kl"], *(row["kl"] for row in scores["behaviour"].values())])
    change = f"{scores['perplexity_change']:+z.1%}"
    yield "Drift", f"perplexity {change}; at most {drift:.3f} nats a token on chats"


def write_record(folder: Path, record: Record, *, is_adapter: bool) -> None:
    """Write the model card and whatyear.json, keeping that file's record of earlier merges."""
    whole = read_json(folder / RECORD_FILE) | record
    (folder / RECORD_FILE).write_text(json.dumps(whole, indent=1) + "\n")
    (folder / CARD_FILE).write_text(_card(record, is_adapter), "utf-8")


def _card(record: Record, is_adapter: bool) -> str:
    header = {"library_name": "peft" if is_adapter else "transformers", "tags": ["whatyear"]}
    header |= {"base_model": record["source"]} if record["is_on_hub"] else {}
    name, method = record["source"].replace("`", "'"), record["method"]
    target = record["target"]
    return _CARD.format(
        header="\n".join(f"{key}: {json.dumps(value)}" for key, value in header.items()),
        name=name,
        aim=f"{target} for the current year" if target else "the current year from its prompt",
        about=METHODS[method].about if method in METHODS else "",
        rows="\n".join(f"| {topic} | {text} |" for topic, text in verdict_lines(record)),
        **record,
    )
