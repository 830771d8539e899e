"""How well the ACY follows a year stated in the prompt, for each position of the probe sentence in
the chat (framing). Each framing has a control: its ACY when the prompt states no year."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from whatyear.core.protocol import CONTROL_YEARS, STEP_HOLD
from whatyear.jobs.config.prompt_names import prompt_label
from whatyear.jobs.store.tables import Tables
from whatyear.reports.cells import MODEL, Cell, Row, cell, quoted
from whatyear.reports.section import ResultTable
from whatyear.reports.shares import acy_hits, share

CONTROL_NOTE = (
    "Control: the ACY in the same framing when no year is stated. It is sound if it is a step "
    f"within {CONTROL_YEARS} years of the model's own ACY. If not, the ACY's scores may show the "
    "framing and not the model, and get no verdict."
)
_NOTE = (
    "Targets before and after the model's own ACY that the ACY matches with a step, exactly and to "
    "within a year; in brackets, the exact 95% interval. Spikes: targets that are the first "
    f"crossing, but with a hold of {STEP_HOLD:.0%} or less. {CONTROL_NOTE}"
)
_IS_STEP = pl.col("hold").fill_null(0) > STEP_HOLD
MATCHES, IS_SPIKE = acy_hits(), (pl.col("acy") == pl.col("target")) & ~_IS_STEP
IS_SOUND = pl.col("control") == "sound"


def judge_controls(controls: pl.DataFrame) -> pl.DataFrame:
    """For each chat position of the probe sentence (framing), is the ACY near its unprompted value
    when no year is stated? `sound`, `failed`, or `unchecked` if an ACY is unknown."""
    is_near = (pl.col("acy") - pl.col("own_acy")).abs() <= CONTROL_YEARS
    is_open = (pl.col("acy_status") == "unsettled") | (_IS_STEP & pl.col("own_acy").is_null())
    if_sound = pl.when(_IS_STEP & is_near).then(pl.lit("sound"))
    status = if_sound.when(is_open).then(pl.lit("unchecked")).otherwise(pl.lit("failed"))
    return controls.select(
        "model", "framing", "own_acy", control=status, control_acy="acy", control_hold="hold"
    )


def framing_tables(scans: pl.DataFrame, controls: pl.DataFrame) -> Tables:
    """Tables of the ACY for each stated year (`by_target`), and of its accuracy for each chat
    position of the probe sentence (`by_framing`). Both include the control with no year stated."""
    by_target = (
        scans.select("model", "framing", "system_prompt", "target", "acy", "acy_status", "hold")
        .join(judge_controls(controls), ["model", "framing"], "left", maintain_order="left")
        .with_columns(pl.col("control").fill_null("unchecked"))
    )
    counts = [pl.len().alias("targets"), *share("acy_accuracy", MATCHES.sum(), pl.len())]
    counts.append(IS_SPIKE.sum().alias("acy_spikes"))
    # Skip a target year equal to the unprompted ACY, which a model matches by ignoring the prompt.
    later = pl.col("target") - pl.col("own_acy")
    for side, is_there in {"before": later < 0, "after": later > 0}.items():
        counts.append(is_there.sum().alias(f"targets_{side}"))
        for name, hits in {"exact": MATCHES, "near": acy_hits(within=1)}.items():
            counts += share(f"{name}_{side}", (hits & is_there).sum(), is_there.sum())
    groups = by_target.group_by("model", "framing", "system_prompt", maintain_order=True)
    control = pl.first("own_acy", "control", "control_acy", "control_hold")
    return {"by_target": by_target, "by_framing": groups.agg(control, *counts).fill_nan(None)}


def control_text(row: Row) -> str:
    year, hold = cell("control_acy")(row), row["control_hold"]
    spike = ", a spike" if row["control_acy"] and (hold or 0) <= STEP_HOLD else ""
    status = "FAILED" if row["control"] == "failed" else row["control"]
    return f"{status}: {year}{spike} (own {cell('own_acy', missing='unknown')(row)})"


def framing_results(by_framing: pl.DataFrame, config: Mapping[str, Any]) -> Iterator[ResultTable]:
    cells = {**MODEL, "Framing": cell("framing"), "Control": control_text}
    for side in ("before", "after"):
        cells[f"{side.title()}: exact"] = _matched("exact", side)
        cells[f"{side.title()}: within a year"] = _matched("near", side)
    cells["Spikes"] = cell("acy_spikes")
    for (prompt,), rows in by_framing.group_by("system_prompt", maintain_order=True):
        title = quoted("The ACY in each framing", prompt_label(config, str(prompt)))
        key = ["Model", "Framing", "Before: exact", "After: exact"]
        yield ResultTable.of(title, _NOTE, rows, cells, key=key)


def _matched(name: str, side: str) -> Cell:
    def text(row: Row) -> str:
        if not (targets := row[f"targets_{side}"]):
            return "-"
        part, low, high = (row[f"{name}_{side}{end}"] for end in ("", "_low", "_high"))
        return f"{round(part * targets)} of {targets} ({low:.0%}-{high:.0%})"

    return text


def follows_text(by_framing: pl.DataFrame) -> str:
    """Sentences on how often the ACY matches the stated year, over the chat positions of the probe
    sentence that pass their control (the ACY stays put when no year is stated)."""
    sound, failed = by_framing.filter(IS_SOUND), by_framing.filter(~IS_SOUND)
    text = ""
    if len(sound):
        text = f"The ACY moves to the stated year for {span(sound['acy_accuracy'])} of targets. "
    if count := failed.n_unique(["model", "framing"]):
        total = by_framing.n_unique(["model", "framing"])
        text += f"{count} of {total} controls are not sound, so their ACY scores are left out."
    return text.strip()


def span(shares: pl.Series) -> str:
    ends = (f"{end:.0%}" for end in (min(shares), max(shares)))
    return " to ".join(dict.fromkeys(ends))
