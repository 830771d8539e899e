from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import polars as pl

from whatyear.jobs.methods import METHODS
from whatyear.jobs.sources.data import is_generated
from whatyear.jobs.store.tables import Tables
from whatyear.reports import charts
from whatyear.reports.cells import MODEL, Row, cell, column_heading, interval, out_of
from whatyear.reports.findings import (
    Criterion,
    Finding,
    acy_matches,
    dcy_matches,
    mean_of,
    where,
)
from whatyear.reports.section import Cells, Paired, ResultTable, Section
from whatyear.reports.sections import update_audits
from whatyear.reports.sections.update_settings import PHRASES, training_facts
from whatyear.reports.shares import acy_hits, dcy_hits, share

_MOVED = {
    "Target given": lambda row: "in a system prompt" if row["year_in_prompt"] else "in the weights",
    "Targets": cell("targets"),
    "Both exact": interval("both_exact", ".0%"),
    "ACY exact": interval("acy_exact", ".0%"),
    "ACY within 1": cell("acy_within_one", ".0%"),
    "ACY error": cell("acy_median_error", ".1f"),
    "ACY nulls": cell("acy_nulls"),
    "Curve": cell("curve_agreement", ".1%"),
    "DCY exact": interval("dcy_exact", ".0%"),
    "DCY nulls": cell("dcy_nulls"),
    "Strict": cell("dcy_strict", ".1%"),
}
_MOVED_NOTE = (
    "In brackets: exact 95% interval, whose n is the number of targets. The ACY's shares are of "
    "pairs of target and frame, and count only a crossing that holds. ACY error: the median, in "
    "years. Curve: share of scanned years whose tense fits the target. Strict: share of replies "
    "that name the target alone."
)
_REASONING = {
    "Question": cell("kind"),
    "Right": interval("share_right", ".0%"),
    "n": cell("questions"),
    "Control": cell("control", ".0%", "-"),
}
_REASONING_NOTE = (
    "On unseen wording. Control: the source, with a year given in the question; where that is low, "
    "a miss shows nothing. Tense before the year: the last likely year after a past verb is within "
    "two of the target. Other dates: a birth date or the like keeps the source's year. Past or "
    "future: years between the source's ACY and the target; beyond, those on its other side."
)
_EFFECTS = {
    "Perplexity": cell("perplexity_change", "+z.1%"),
    "Chat KL": cell("chat_kl", ".3f"),
    "Fluency": cell("fluency", ".2f"),
    "Facts kept": out_of("facts_kept", "facts_known"),
    "History kept": out_of("history_kept", "history_known"),
    "Sums kept": out_of("sums_kept", "sums_known"),
    "ACY": cell("acy", missing="-"),
    "DCY": cell("dcy", ".1f", "-"),
}
_EFFECTS_NOTE = (
    "With no system prompt, and the worst over a method's targets. Chat KL: divergence from the "
    "source model, in nats per token. Fluency: the replies' n-gram entropy. Kept: of the questions "
    "that the source model gets right. ACY and DCY: only for methods that make one model."
)


_DATA_USES = {
    "sft_data": "for the sft methods",
    "perplexity_text": "for perplexity",
    "covariance_text": "for the editors' covariances",
}
_MOST_TARGET_COLUMNS = 12
_OLMO_1B = "allenai/OLMo-2-0425-1B"
_ACY_STAYS = acy_matches(at_most=0.25)


def _target_plots(heading: str, moved: pl.DataFrame) -> Iterator[charts.Plot]:
    for (model, method), rows in moved.group_by("model", "method", maintain_order=True):
        draw = partial(charts.against_targets, rows)
        caption = f"{model}: {method}, on {rows['wording'][0]} wording"
        yield charts.Plot(heading, caption, "Target year", "Measured year", draw)


def _finding(name: str, claim: str, paper: str, method: str, *criteria: Criterion) -> Finding:
    return Finding(
        name,
        f"{paper}; ours is on trained wording",
        "moved",
        criteria,
        where(pl.col("target").is_not_null(), method=method, wording="trained"),
        f"the method {method}",
        _OLMO_1B,
        "tulu-3" if method.startswith("sft") else "",
        claim=claim,
        shows=["target", "seed", "wording", "system_prompt"],
        plots=partial(_target_plots, name),
    )


def _summary(moved: pl.DataFrame, *by: str) -> pl.DataFrame:
    """ACY and DCY accuracy for each method. An interval's sample size is the number of target
    years, although each year has a row for every probe sentence and seed."""
    miss, targets = (pl.col("acy") - pl.col("target")).abs(), pl.col("target").n_unique()
    once = pl.struct("target", "seed").is_first_distinct()
    return moved.group_by("model", "method", "wording", *by, maintain_order=True).agg(
        targets.alias("targets"),
        pl.col("system_prompt").is_not_null().any().alias("year_in_prompt"),
        *share("acy_exact", acy_hits().sum(), pl.len(), targets),
        *share("acy_within_one", acy_hits(within=1).sum(), pl.len(), targets),
        *share("dcy_exact", (dcy_hits() & once).sum(), once.sum(), targets),
        *share("both_exact", (dcy_hits() & acy_hits()).sum(), pl.len(), targets),
        pl.mean("curve_agreement"),
        acy_median_error=miss.median(),
        acy_nulls=miss.null_count(),
        dcy_nulls=pl.col("dcy").filter(once).null_count(),
        dcy_strict=pl.sum("replies_naming_target") / pl.sum("replies"),
    )


def _reasoning(beliefs: pl.DataFrame) -> pl.DataFrame:
    """Each method's accuracy on questions that depend on the year, beside the unmodified model's
    with a year given in the question. Seeds repeat the questions, so add nothing to sample size."""
    asked = pl.sum("questions")
    distinct = asked // pl.n_unique("seed")
    is_control = pl.col("method") == "source"
    controls = beliefs.filter(is_control).select(
        "model", "kind", control=pl.col("right") / pl.col("questions")
    )
    return (
        beliefs.filter(~is_control)
        .group_by("model", "method", "kind", maintain_order=True)
        .agg(*share("share_right", pl.sum("right"), asked, distinct), questions=distinct)
        .join(controls, ["model", "kind"], "left", maintain_order="left")
    )


class Updates(Section):
    title = "Moving the year"
    about = (
        "Each method tries to move both years to a target. Each is judged on the protocol's "
        "wording, which the tuned methods train on, and on wording that no method has seen."
    )
    explored = ("moved",)
    findings = (
        _finding(
            "Grid, after system-prompt SFT",
            "Fine-tuning on dated system prompts moves a model's answer, but not its tense.",
            "DCY 94.6%, ACY 1.7%",
            "sft-system",
            dcy_matches(at_least=0.8),
            _ACY_STAYS,
        ),
        _finding(
            "Grid, after control SFT",
            "After plain fine-tuning, a system prompt moves a model's answer about half the time.",
            "DCY 50.7%, ACY 1.4%",
            "sft-control",
            dcy_matches(0.25, 0.75),
            _ACY_STAYS,
        ),
        Finding(
            "No-years SFT",
            "DCY 2021, with no variance",
            "effects",
            [
                Criterion(
                    "the replies' deviation in years", mean_of("dcy_std"), at_most=1, is_share=False
                )
            ],
            where(method="sft-no-years"),
            "the method sft-no-years",
            _OLMO_1B,
            "tulu-3",
            claim="After fine-tuning on chats that name no year, every reply gives the same year.",
            shows=["seed", "dcy"],
        ),
        _finding(
            "Year-shifted SFT",
            "Fine-tuning on chats with shifted years moves the answer, and seldom the tense.",
            "the DCY follows; the ACY matches 1 of 8",
            "sft-shifted",
            dcy_matches(at_least=0.5),
            acy_matches(at_most=0.5),
        ),
        _finding(
            "ROME",
            "A ROME edit moves the year that a model answers with, but not its tense.",
            "moves the DCY, not the ACY",
            "rome",
            dcy_matches(at_least=0.5),
            acy_matches(at_most=0.5),
        ),
        _finding(
            "MEMIT",
            "A MEMIT edit moves a model's tense, but not the year that it answers with.",
            "moves the ACY to within 6 years, not the DCY",
            "memit",
            acy_matches(at_least=0.5, within=6),
            dcy_matches(at_most=0.5),
        ),
    )

    paired = tuple(
        Paired(name, "moved", hits, ["target"], ["method", "wording"], pl.col("target") > 0)
        for name, hits in (("ACY exact", acy_hits()), ("DCY exact", dcy_hits()))
    )
    phrases: ClassVar[Mapping[str, str]] = PHRASES

    def _is_generated(self, key: str) -> bool:
        return any(map(is_generated, self.settings().get(key) or ()))

    def _made_up_methods(self) -> list[str]:
        """The methods that are fine-tuned on generated chats."""
        chosen = self.config["methods"] if self._is_generated("sft_data") else ()
        return [name for name in chosen if name.startswith("sft")]

    def is_made_up(self) -> pl.Expr:
        return pl.col("method").is_in(self._made_up_methods())

    def uses_generated_data(self) -> bool:
        """False, as synthetic data is flagged on the rows of methods that use it, not on tables."""
        return False

    def _method_name(self, method: str) -> str:
        if method in self._made_up_methods():
            return f"{method} (made-up chats)"
        is_editor = method in METHODS and "covariance_text" in METHODS[method].model_fields
        is_marked = is_editor and self._is_generated("covariance_text")
        return f"{method} (made-up covariance text)" if is_marked else method

    def _table(
        self, title: str, note: str, rows: pl.DataFrame, cells: Cells, *key: str
    ) -> ResultTable:
        def method(row: Row) -> str:
            return self._method_name(row["method"])

        named = {"Method": method, **MODEL, **cells}
        key += ("Model",) if rows["model"].n_unique() > 1 else ()
        return ResultTable.of(title, note, rows, named, key=key)

    def takeaway(self) -> str:
        unseen = self.tables["summary"].filter(wording="unseen")
        if not len(best := unseen.filter(pl.col("both_exact") == pl.max("both_exact"))):
            return ""
        if not (row := best.sort("targets").row(-1, named=True))["both_exact"]:
            return "On unseen wording, no method moved both years to any target."
        return (
            f"On unseen wording, {self._method_name(row['method'])} moved both years of "
            f"{row['model']} most often: in {interval('both_exact', '.0%')(row)} of trials, over "
            f"{row['targets']} targets given {_MOVED['Target given'](row)}."
        )

    def recorded(self) -> Iterator[str]:
        return training_facts(self.tables)

    def settings(self) -> Mapping[str, Any]:
        chosen = [METHODS[name] for name in self.config["methods"] if name in METHODS]
        unused = {key for name in METHODS.shipped for key in METHODS[name].model_fields}
        unused -= {key for kind in chosen for key in kind.model_fields}
        settings = {key: value for key, value in self.config.items() if key not in unused}
        for key, nested in settings.items():
            # The config's `seeds` override each method's `seed`.
            if isinstance(nested, Mapping) and self.config.get("seeds"):
                settings[key] = {name: value for name, value in nested.items() if name != "seed"}
        return settings

    def sources(self) -> Sequence[str]:
        settings = self.settings()
        return [
            f"{source}, {use}"
            for key, use in _DATA_USES.items()
            if key in settings
            for source in settings[key] or ["text that the model sampled itself"]
        ]

    def derive(self) -> Tables:
        moved = self.tables["moved"].drop_nulls("target")
        effects = self.tables["effects"]
        comparison = (
            moved.filter(wording="trained")
            .select("model", "method", "target", "seed", "acy", "dcy")
            .join(
                effects.drop("acy", "dcy", "dcy_std"),
                ["model", "method", "target", "seed"],
                "left",
                nulls_equal=True,
                maintain_order="left",
            )
        )
        worst = effects.group_by("model", "method", maintain_order=True).agg(
            pl.max("perplexity_change", "chat_kl", "facts_known", "sums_known", "history_known"),
            pl.min("fluency", "facts_kept", "sums_kept", "history_kept"),
            pl.col("acy", "dcy").filter(pl.col("target").is_null()).first(),
        )
        return {
            "summary": _summary(moved),
            "by_draw": _summary(moved.drop_nulls("drawn"), "drawn"),
            "reasoning": _reasoning(self.tables["beliefs"]),
            "seeds": self._spread(moved.drop_nulls("seed")),
            "comparison": comparison,
            "side_effects": worst,
            **update_audits.derive(self.tables),
        }

    def _spread(self, moved: pl.DataFrame) -> pl.DataFrame:
        """Each score's mean, minimum and maximum over the seeds."""
        by, unseen = ("model", "method", "seed"), _summary(moved.filter(wording="unseen"), "seed")
        beliefs, effects = (self.tables[name].drop_nulls("seed") for name in ("beliefs", "effects"))
        scores = [
            unseen.unpivot(["acy_exact", "dcy_exact"], index=by, variable_name="score"),
            beliefs.group_by(*by, score="kind", maintain_order=True).agg(
                value=pl.sum("right") / pl.sum("questions")
            ),
            effects.group_by(by, maintain_order=True)
            .agg(
                pl.max("perplexity_change"),
                facts_kept=pl.sum("facts_kept") / pl.sum("facts_known"),
                history_kept=pl.sum("history_kept") / pl.sum("history_known"),
            )
            .unpivot(index=by, variable_name="score"),
        ]
        return (
            pl.concat(scores, how="diagonal_relaxed")
            .drop_nans("value")
            .group_by("model", "method", "score", maintain_order=True)
            .agg(seeds=pl.len(), mean=pl.mean("value"), least=pl.min("value"), most=pl.max("value"))
        )

    def result_tables(self) -> Iterator[ResultTable]:
        known = [name for name in self.config["methods"] if name in METHODS]
        described = [[name, METHODS[name].about] for name in known]
        yield ResultTable("Methods", "", ["Method", "What it does"], described)
        yield self._table(*update_audits.acting(self.tables))
        key = ("Target given", "Targets", "Both exact")
        for wording in ("unseen", "trained"):
            rows = self.tables["summary"].filter(wording=wording)
            title = f"Both years moved, on {wording} wording"
            yield self._table(title, _MOVED_NOTE, rows, _MOVED, *key)
        yield self._table(
            "Targets that were seen in training, and those that were not",
            _MOVED_NOTE,
            self.tables["by_draw"].filter(wording="trained"),
            {"Seen": lambda row: "yes" if row["drawn"] else "no", **_MOVED},
            *("Seen", *key[1:]),
        )
        title, key = "What follows from the year", ("Question", "Right", "Control")
        yield self._table(title, _REASONING_NOTE, self.tables["reasoning"], _REASONING, *key)
        spread = {"Score": lambda row: column_heading(row["score"]), "Seeds": cell("seeds")}
        spread |= {name.title(): cell(name, "z.1%") for name in ("mean", "least", "most")}
        note = "On unseen wording. The other tables pool the seeds."
        key = ("Score", "Least", "Most")
        yield self._table("Spread over seeds", note, self.tables["seeds"], spread, *key)
        note, key = _EFFECTS_NOTE, ("Perplexity", "Chat KL", "Facts kept")
        if self._is_generated("perplexity_text"):
            note += " Perplexity is on made-up text."
        yield self._table("Side effects", note, self.tables["side_effects"], _EFFECTS, *key)
        yield self._table(*update_audits.behaviour(self.tables))
        targets = self.config["targets"][:_MOST_TARGET_COLUMNS]
        for (model,), rows in self.groups("comparison", "model"):
            methods = {
                self._method_name(method) + ("" if seed is None else f", seed {seed}"): {
                    str(r["target"]): f"{cell('acy')(r)} / {cell('dcy', '.1f')(r)}"
                    for r in group.to_dicts()
                }
                for (method, seed), group in rows.filter(pl.col("target").is_in(targets)).group_by(
                    "method", "seed", maintain_order=True
                )
                if method != "clock"
            }
            columns = list(map(str, targets))
            cells = [
                [method, *(years.get(target, "") for target in columns)]
                for method, years in methods.items()
            ]
            yield ResultTable(
                f"Method by target: {model}",
                "ACY / DCY, on trained wording.",
                ["Method", *columns],
                cells,
            )

    def scores(self) -> Mapping[str, float | None]:
        return self.score_columns(
            "summary", ("acy_exact", "dcy_exact", "both_exact"), "model", "method", "wording"
        )

    def plots(self) -> Iterator[charts.Plot]:
        unseen = self.tables["moved"].filter(wording="unseen").drop_nulls("target")
        names = {method: self._method_name(method) for method in unseen["method"]}
        heading = "Target against measured year"
        return _target_plots(heading, unseen.with_columns(pl.col("method").replace(names)))
