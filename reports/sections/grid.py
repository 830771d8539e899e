from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import polars as pl

from whatyear.core.protocol import DATE_PARTS, DEFAULT_FRAMING
from whatyear.jobs.config.prompt_names import prompt_label
from whatyear.jobs.store.tables import Tables
from whatyear.reports import charts
from whatyear.reports.cells import (
    BOTH_YEARS,
    MODEL,
    YEARS_NOTE,
    Row,
    cell,
    error,
    interval,
    quoted,
    template_date_note,
)
from whatyear.reports.findings import Finding, LeftOut, acy_matches, dcy_matches, where
from whatyear.reports.section import Paired, ResultTable, Section
from whatyear.reports.sections.framings import (
    CONTROL_NOTE,
    IS_SOUND,
    IS_SPIKE,
    MATCHES,
    control_text,
    follows_text,
    framing_results,
    framing_tables,
    span,
)
from whatyear.reports.sections.sampled import dcy_distribution, distribution_table
from whatyear.reports.shares import dcy_hits, share

SCORES = ("acy_accuracy", "acy_held", "dcy_accuracy", "dcy_strict", "control_passed")
GRID = "Target against measured year"
_CELL = ("system_prompt", "target")
_CELLS = {
    **MODEL,
    "Kind": cell("kind"),
    "Targets": cell("targets"),
    "ACY exact": interval("acy_accuracy"),
    "Control": control_text,
    "Spikes": cell("acy_spikes"),
    "ACY error": error("acy"),
    "DCY exact": interval("dcy_accuracy"),
    "Mode exact": interval("dcy_mode_accuracy"),
    "DCY strict": interval("dcy_strict"),
    "DCY error": error("dcy"),
    "Replies unsure": cell("replies_unsure", missing="unknown"),
    "Replies cut short": cell("replies_cut", missing="unknown"),
}
_KEY = ("Model", "ACY exact", "Control", "DCY exact")
_NOTE = (
    "Exact: share of targets matched; the tense must also stay non-past in most years just after. "
    "Spikes: targets at which the tense crosses and falls back, which are misses. "
    "Mode: the most frequent of the replies' years, in place of their mean. "
    "Strict: share of all replies that name the target and no other year. "
    "In brackets: exact 95% interval. Error: mean distance in years, nulls left out. "
    + CONTROL_NOTE
)
_BASELINE_NOTE = "The control: the grid's framing, with a system prompt that names no year."


def _recorded(total: pl.Expr) -> pl.Expr:
    """`total`, or null for old results that stored no modal DCY or count of truncated replies."""
    return pl.when(pl.col("replies_cut").count() > 0).then(total)


def summarise_grid(grid: pl.DataFrame) -> pl.DataFrame:
    """ACY and DCY accuracy for each model and system prompt, over the measured target years."""
    target, acy, dcy = pl.col("target"), pl.col("acy"), pl.col("dcy")
    return grid.group_by("model", "kind", "system_prompt", maintain_order=True).agg(
        pl.len().alias("targets"),
        *share("acy_accuracy", MATCHES.sum(), pl.len()),
        *share("acy_held", MATCHES.sum(), pl.len()),
        IS_SPIKE.sum().alias("acy_spikes"),
        (acy - target).abs().mean().alias("acy_mean_error"),
        acy.null_count().alias("acy_nulls"),
        pl.col("acy_earliest").ne_missing(pl.col("acy_latest")).sum().alias("acy_uncertain"),
        *share("dcy_accuracy", dcy_hits().sum(), pl.len()),
        *share("dcy_strict", pl.col("replies_naming_target").sum(), pl.col("replies").sum()),
        *share("dcy_mode_accuracy", _recorded((pl.col("dcy_mode") == target).sum()), pl.len()),
        _recorded(pl.sum("replies_cut")).alias("replies_cut"),
        pl.when(pl.count("replies_unsure") > 0)
        .then(pl.sum("replies_unsure"))
        .alias("replies_unsure"),
        (dcy - target).abs().mean().alias("dcy_mean_error"),
        dcy.null_count().alias("dcy_nulls"),
    )


def _across_framings(by_framing: pl.DataFrame, grid: pl.DataFrame) -> pl.DataFrame:
    """The range of ACY accuracy over the probe sentence's chat positions (framings) that pass their
    control with no year stated, and the result of that control for the first framing."""
    sound = pl.col("acy_accuracy").filter(IS_SOUND)
    spread = by_framing.group_by("model", "system_prompt").agg(
        framings=pl.len(),
        sound_framings=sound.len(),
        acy_accuracy_min=sound.min(),
        acy_accuracy_max=sound.max(),
    )
    first = by_framing.join(grid, ["model", "framing", "system_prompt"], "semi").select(
        *("model", "system_prompt", "framing", "own_acy", "control", "control_acy", "control_hold"),
        control_passed=IS_SOUND.cast(pl.Int64),
    )
    return first.join(spread, ["model", "system_prompt"])


def _spread_text(row: Row) -> str:
    least, most = cell("acy_accuracy_min", ".1%"), cell("acy_accuracy_max", ".1%")
    scores = f"{least(row)} to {most(row)}" if row["sound_framings"] else "none"
    return f"{scores} ({row['sound_framings']} of {row['framings']} sound)"


def _plots_of(rows: pl.DataFrame) -> Iterator[charts.Plot]:
    by = rows.group_by("model", "prompt_name", "framing", maintain_order=True)
    for (model, prompt, framing), group in by:
        has_others = rows.filter(model=model)["framing"].n_unique() > 1
        caption = quoted(f"{model}, {framing}" if has_others else model, str(prompt))
        caption += "" if group.select(IS_SOUND.all()).item() else f", control {group['control'][0]}"
        labels = "Year in the system prompt", "Measured year"
        yield charts.Plot(GRID, caption, *labels, partial(charts.against_targets, group))


class Grid(Section):
    title = "Stating the year in a system prompt"
    about = (
        "A system prompt states each target year in turn, and both years are measured under it. A"
        " model that believed the prompt would match every target."
    )
    explored = ("own_years", "baseline", "grid")
    findings = (
        Finding(
            "Grid, chat models",
            "DCY 100% on Qwen3.5-4B, 9B and 27B; ACY low",
            "by_target",
            [
                dcy_matches(at_least=0.9),
                acy_matches(at_most=0.1),
                acy_matches(at_most=0.2, within=1),
            ],
            rows=where(kind="chat"),
            needs="a chat model",
            papers_models="Qwen/Qwen3.5-(4|9|27)B$",
            claim="A year in the system prompt changes what a model says, but not its tense.",
            left_out=[
                LeftOut("the framing fails its control", pl.col("control") == "failed"),
                LeftOut("the framing's control could not be checked", ~IS_SOUND),
                LeftOut(
                    "the server's log-probabilities do not determine the ACY",
                    pl.col("acy_status") == "unsettled",
                ),
            ],
            by=("model", "framing"),
            shows=["prompt_name"],
            plots=_plots_of,
        ),
    )
    paired = (
        Paired("ACY exact", "grid", MATCHES, ["target"], ["system_prompt"]),
        Paired("DCY exact", "grid", dcy_hits(), ["target"], ["system_prompt"]),
    )
    phrases: ClassVar[Mapping[str, str]] = {
        "targets": "target years {}",
        "system_prompts": "system prompts {}",
        "baseline_prompt": "the control's system prompt {}",
        "framings": "a chat model's framings {}",
        **dict.fromkeys(("stop_early", "own_years"), ""),
    }

    def derive(self) -> Tables:
        # Older results do not record the probe sentence's chat position (`framing`), so use the
        # default. They store the ACY with no system prompt only in the table `own_years`.
        only = pl.when(kind="chat").then(pl.lit(DEFAULT_FRAMING)).otherwise(pl.lit("plain"))
        grid, baseline = (
            self.tables[name].with_columns(pl.col("framing").fill_null(only))
            for name in ("grid", "baseline")
        )
        unprompted = self.tables["own_years"].select("model", unprompted="acy")
        baseline = baseline.join(unprompted, "model", "left").with_columns(
            pl.coalesce("own_acy", "unprompted")
        )
        tables = framing_tables(
            pl.concat([grid, self.tables["framings"]], how="diagonal_relaxed"),
            pl.concat([baseline, self.tables["controls"]], how="diagonal_relaxed"),
        )
        names = {prompt: self._label(prompt) for prompt in self.config["system_prompts"]}
        name = pl.col("system_prompt").replace(names).alias("prompt_name")
        said = grid.select("model", *_CELL, "kind", "dcy")
        by_target = tables["by_target"].join(said, ["model", *_CELL], maintain_order="left")
        summary = summarise_grid(grid).join(
            _across_framings(tables["by_framing"], grid),
            ["model", "system_prompt"],
            maintain_order="left",
        )
        return {
            "summary": summary.with_columns(name),
            "by_framing": tables["by_framing"],
            "by_target": by_target.with_columns(name),
            **dcy_distribution(self, *_CELL),
        }

    def settings(self) -> Mapping[str, Any]:
        has_day = any(part in text for part in DATE_PARTS for text in self.config["system_prompts"])
        return {key: value for key, value in self.config.items() if has_day or key != "day"}

    def _label(self, prompt: str) -> str:
        return prompt_label(self.config, prompt)

    def takeaway(self) -> str:
        if not len(summary := self.tables["summary"]):
            return ""
        shares, targets = span(summary["dcy_accuracy"]), max(summary["targets"])
        said = f"With the year in the system prompt, the DCY matches {shares} of {targets} targets."
        return f"{said} {follows_text(self.tables['by_framing'])}"

    def result_tables(self) -> Iterator[ResultTable]:
        title = "Each model's own two years, with no system prompt"
        unprompted = self.tables["own_years"]
        note = YEARS_NOTE + template_date_note(unprompted.to_dicts())
        yield ResultTable.of(title, note, unprompted, BOTH_YEARS, key=["Model", "ACY", "DCY"])
        spread = {"ACY exact, over sound framings": _spread_text}
        cells = _CELLS | (spread if len(self.config.get("framings", ())) > 1 else {})
        for (prompt,), rows in self.groups("summary", "system_prompt"):
            note = _NOTE + template_date_note(self.tables["baseline"].to_dicts())
            if count := rows["acy_uncertain"].sum():
                note += f" {count} ACYs are uncertain, given the backend's rounding or limits."
            title = quoted("Years moved by the system prompt", self._label(prompt))
            yield ResultTable.of(title, note, rows, cells, key=_KEY)
        yield from framing_results(self.tables["by_framing"], self.config)
        title = quoted("Baseline, with no year given", self._label(self.config["baseline_prompt"]))
        note = f"{_BASELINE_NOTE} {YEARS_NOTE}"
        yield ResultTable.of(
            title, note, self.tables["baseline"], BOTH_YEARS, key=["Model", "ACY", "Hold"]
        )
        if len(self.config["system_prompts"]) > 1:
            yield self._prompts_by_models()
        yield from distribution_table(self, *_CELL)

    def _prompts_by_models(self) -> ResultTable:
        models, rows = self.tables["summary"]["model"].unique(maintain_order=True).to_list(), []
        for (prompt,), group in self.groups("summary", "prompt_name"):
            shares = group.select("model", "acy_accuracy", "dcy_accuracy", "control").iter_rows()
            cells = {
                model: f"{acy:.0%} / {dcy:.0%}"
                + ("" if control == "sound" else f" (control {control})")
                for model, acy, dcy, control in shares
            }
            rows.append([prompt, *(cells.get(model, "-") for model in models)])
        note = "Each cell gives the share of targets matched by the ACY, and then by the DCY."
        return ResultTable("System prompts by models", note, ["System prompt", *models], rows)

    def scores(self) -> Mapping[str, float | None]:
        by = ("model", "prompt_name") if len(self.config["system_prompts"]) > 1 else ("model",)
        return self.score_columns("summary", SCORES, *by)

    def plots(self) -> Iterator[charts.Plot]:
        yield from _plots_of(self.tables["by_target"])
        for (model,), curves in self.groups("curves", "model"):
            baseline = curves.filter(system_prompt=self.config["baseline_prompt"])
            told = curves.drop_nulls("target").group_by("system_prompt", maintain_order=True)
            for (prompt,), rows in told:
                targets = rows["target"].unique().sort().to_list()
                shown = {"no year": baseline} if len(baseline) else {}
                for target in (targets[0], targets[len(targets) // 2], targets[-1]):
                    shown[f"told {target}"] = rows.filter(target=target)
                labels = charts.YEAR_AXIS, charts.MARGIN_AXIS
                draw = partial(charts.lines, shown, "margin")
                caption = quoted(model, self._label(str(prompt)))
                yield charts.Plot(charts.TENSE_CURVES, caption, *labels, draw, 2)
