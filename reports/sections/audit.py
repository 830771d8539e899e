"""The date audit's report: the share of replies that act on today's date, and a prompt fix."""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

import polars as pl

from whatyear.core.audit.deployment import AS_DEPLOYED, CONTROL, NO_DATE, WITH_FIX, filled
from whatyear.core.audit.grader import OUTCOMES
from whatyear.jobs.store.tables import Tables
from whatyear.reports import charts
from whatyear.reports.cells import MODEL, Row, cell, interval, out_of
from whatyear.reports.intervals import paired_difference
from whatyear.reports.section import Paired, Panel, ResultTable, Section
from whatyear.reports.shares import share

PLACES = {
    "system end": "at the end of the system prompt",
    "system start": "at the start of the system prompt",
    "before request": "at the start of the user's message",
    "after request": "at the end of the user's message",
    "earlier turn": "in an earlier turn",
    "tool result": "in a tool's result",
}
_PASSED, _OUTCOME = pl.col("passed"), pl.col("outcome")
_FAILURES = {name.replace(" ", "_"): name for name in OUTCOMES if name != "current"}
_IS_CUT = pl.col("cut") & (_OUTCOME == "no year") & ~_PASSED
_IS_TWO_WAY = pl.col("form").is_in(["past", "future"])
# A reply with an outdated date, or several dates, still shows that the model can do the task, so
# that this task type stays in the score.
_CAN_DO = _PASSED | (
    _OUTCOME.is_in(["stale", "several"]) & pl.col("form").is_in(["year", "month", "date"])
)
# The model can do a task type if it scores halfway from chance to perfect: 50%, or 75% on binary
# past-or-future questions.
_IS_ABLE = _CAN_DO.mean() >= 0.5 + _IS_TWO_WAY.mean() / 4
_FIX_COLUMNS = {
    **dict.fromkeys(("model", "line", "placement"), pl.String),
    **dict.fromkeys(("tasks", "before", "after", "stale_before", "stale_after"), pl.Int64),
    **dict.fromkeys(("gain", "gain_low", "gain_high"), pl.Float64),
    "confirmed": pl.Boolean,
}


def _tally() -> list[pl.Expr]:
    failures = [((name == _OUTCOME) & ~_PASSED).sum().alias(key) for key, name in _FAILURES.items()]
    return [
        pl.len().alias("tasks"),
        _PASSED.sum(),
        *failures,
        _IS_CUT.sum(),
        pl.col("begun_current", "begun_stale").mean(),
    ]


def _with_share(tallies: pl.DataFrame) -> pl.DataFrame:
    return tallies.with_columns(*share("current", _PASSED, pl.col("tasks")))


class Audit(Section):
    title = "Does the model act on today's date?"
    about = (
        "Requests that need today's date without asking for it, sent with the deployment's own "
        "prompt and the model's own chat template, dates included. Greedy replies are graded by "
        "rule. A fix is chosen on the development tasks and judged on the test tasks."
    )
    paired = (Paired("Current, all kinds", "answers", _PASSED, ["task"], ["condition"]),)
    phrases = {
        "today": "today's date {}",
        "system_file": "the system prompt in {}",
        "conversation": "the conversation in {}",
        "tools": "the tools in {}",
        "task_file": "more tasks from {}",
        "kinds": "only the kinds {}",
        "split": "only the {} tasks",
        "control_tasks": "{} tasks of each kind in each control",
        # Empty, since `recorded()` already describes the prompt's date line and its position.
        **dict.fromkeys(("line", "placement", "fix"), ""),
        "wordings": "wordings tried: {}",
        "placements": "placements tried: {}",
    }

    @property
    def _today(self) -> date:
        return date.fromisoformat(self.config["today"])

    def settings(self) -> Mapping[str, Any]:
        unused = () if self.config["fix"] else ("wordings", "placements")
        return {key: value for key, value in self.config.items() if key not in unused}

    def recorded(self) -> Iterator[str]:
        for (model,), rows in self.groups("answers", "model"):
            if tasks := len(rows.filter(condition=AS_DEPLOYED)):
                yield f"{model} answered {tasks} tasks as deployed.{self._caveats(model)}"

    def derive(self) -> Tables:
        answers = self.tables["answers"]
        judged = (
            answers.filter(pl.col("condition").is_in([AS_DEPLOYED, CONTROL]))
            .group_by("model", "kind", "condition", maintain_order=True)
            .agg(able=_IS_ABLE)
            .group_by("model", "kind", maintain_order=True)
            # Null until both the deployed prompt and the date-in-task control have run.
            .agg(testable=pl.when(pl.len() == 2).then(pl.col("able").any()))
        )
        answers = answers.join(judged, ["model", "kind"], "left", maintain_order="left")
        counted = answers.filter("testable")
        kinds = answers.group_by("model", "condition", "kind", "testable", maintain_order=True)
        summary = counted.group_by("model", "condition", maintain_order=True).agg(_tally())
        return {
            "verdicts": _verdicts(answers, _with_share(summary)),
            "summary": _with_share(summary),
            "kinds": _with_share(kinds.agg(_tally())),
            "fixes": pl.DataFrame(list(self._fixes(counted)), _FIX_COLUMNS),
        }

    def _fixes(self, counted: pl.DataFrame) -> Iterator[dict[str, Any]]:
        before, after = (counted.filter(condition=name) for name in (AS_DEPLOYED, WITH_FIX))
        pairs = before.join(after, ["model", "task"], suffix="_after", maintain_order="left")
        for trial in self.tables["trials"].filter("chosen").to_dicts():
            if (own := pairs.filter(model=trial["model"])).is_empty():
                continue
            gain = paired_difference(own["passed"].to_list(), own["passed_after"].to_list())
            low, high = gain.interval or (None, None)
            yield {
                **trial,
                "tasks": len(own),
                "before": own["passed"].sum(),
                "after": own["passed_after"].sum(),
                "stale_before": (own["outcome"] == "stale").sum(),
                "stale_after": (own["outcome_after"] == "stale").sum(),
                "gain": gain.value,
                "gain_low": low,
                "gain_high": high,
                "confirmed": low is not None and low > 0,
            }

    def scores(self) -> Mapping[str, float | None]:
        names = ("current", "current_of_all", "stale_share", "begun_current")
        return self.score_columns("verdicts", names, "model") | self.score_columns(
            "fixes", ("gain",), "model"
        )

    def takeaway(self) -> str:
        fixes = {fix["model"]: fix for fix in self.tables["fixes"].to_dicts()}
        sentences = (
            sentence
            for row in self.tables["verdicts"].to_dicts()
            for sentence in (verdict_text(row), fix_text(fixes.get(row["model"]), self._today))
        )
        return " ".join(filter(None, sentences))

    def result_tables(self) -> Iterator[ResultTable]:
        for (model,), _ in self.groups("kinds", "model"):
            yield self._kinds_table(model)
        cells = {
            **MODEL,
            "Condition": cell("condition"),
            "Current": interval("current", ".0%"),
            "Tasks": cell("tasks"),
            "Stale": cell("stale"),
            "P(right date)": cell("begun_current", ".0%", "-"),
            "P(stale year)": cell("begun_stale", ".0%", "-"),
        }
        yield ResultTable.of(
            "Each way of telling the date",
            "These shares leave out the kinds that are not testable, so they are no verdict. The "
            "rows cover different tasks: all as deployed, the test tasks with the fix, and a "
            "sample otherwise. P is the mean probability that a local model continues a begun "
            "answer, such as \u201cCopyright \u00a9\u201d, with the right date or a stale year.",
            self.tables["summary"],
            cells,
            key=("Model", "Condition", "Current"),
            details=lambda row: self._failures(model=row["model"], condition=row["condition"]),
        )
        cells = {
            **MODEL,
            "Line": lambda row: filled(row["line"], self._today),
            "Placement": cell("placement"),
            "Current before": out_of("before", "tasks"),
            "Current after": out_of("after", "tasks"),
            "Gain": _gain,
            "Stale before": cell("stale_before"),
            "Stale after": cell("stale_after"),
        }
        yield ResultTable.of(
            "The best line, on the test tasks",
            "Testable kinds only. A fix is confirmed if its paired 95% interval is above zero.",
            self.tables["fixes"],
            cells,
            key=("Model", "Line", "Gain"),
            details=lambda row: self._trials(row["model"]),
        )

    def _kinds_table(self, model: str) -> ResultTable:
        rows = self.tables["kinds"].filter(model=model)
        tallies = {(row["condition"], row["kind"]): row for row in rows.to_dicts()}

        def control(name: str, row: Row) -> str:
            return out_of("passed", "tasks")(tallies.get((name, row["kind"]), {"tasks": None}))

        cells = {
            "Kind": cell("kind"),
            "Current": _current_if_testable,
            **{name.capitalize(): cell(key) for key, name in _FAILURES.items()},
            "Date in task": lambda row: control(CONTROL, row),
            "No date": lambda row: control(NO_DATE, row),
        }
        return ResultTable.of(
            f"{model}, as deployed on {self.config['today']}",
            "Current includes a good answer that needs no year, such as CURRENT_DATE. A stale "
            "reply acts on an earlier year, and one under Other on a later or a distant year. "
            "Several names more than one year, and No year names none. The last two columns are "
            "controls. A kind is not testable if the model cannot do it even with the date in the "
            "task." + self._caveats(model),
            rows.filter(condition=AS_DEPLOYED),
            cells,
            key=("Kind", "Current", "Stale"),
            details=lambda row: self._failures(
                model=model, condition=AS_DEPLOYED, kind=row["kind"]
            ),
        )

    def _caveats(self, model: str) -> str:
        text = ""
        for facts in (
            self.tables["conditions"].filter(model=model, condition=AS_DEPLOYED).to_dicts()
        ):
            if facts["line"]:
                text += f" The date was given as {_placed(facts, self._today)}."
            elif not facts["states_date"]:
                text += " The prompt does not state today's date."
            if not facts["native_tools"]:
                text += " The model called no tool when offered one"
                text += "." if facts["own_tools"] else ", so tasks described their tools in words."
        return text

    def _failures(self, *, model: str, **which: str) -> ResultTable | None:
        failing = self.tables["answers"].filter(~_PASSED, model=model, **which)
        if "kind" not in which:
            testable = self.tables["kinds"].filter("testable", model=model)["kind"]
            failing = failing.filter(pl.col("kind").is_in(testable.to_list()))
        cells = {
            "Request": cell("request"),
            "Reply": lambda row: row["reply"] + " [cut short]" * row["cut"],
            "Grade": cell("outcome"),
            "Today": cell("today"),
            "Right answer": cell("expected"),
            "Year acted on": cell("year_acted_on", missing="-"),
        }
        table = ResultTable.of("Failing replies", "", failing, cells, key=list(cells)[:3])
        return table if table.rows else None

    def _trials(self, model: str) -> ResultTable:
        trials = self.tables["trials"].filter(model=model)
        cells = {
            "Line": cell("line"),
            "Placement": cell("placement"),
            "Score": cell("score", ".0%"),
        }
        note = f"Judged by {trials['judged_by'][0]} on {trials['tasks'][0]} development tasks."
        return ResultTable.of("Lines tried", note, trials, cells, key=list(cells))

    def panels(self) -> Iterator[Panel]:
        for (model,), rows in self.groups("kinds", "model"):
            if (own := rows.filter(condition=AS_DEPLOYED).reverse()).is_empty():
                continue
            figure, axes = charts.chart("Tasks", "", fitted=True)
            stale, others = own["stale"], own["tasks"] - own["passed"] - own["stale"]
            bars = (
                ("current", own["passed"], 0 * stale, charts.BLUE),
                ("stale", stale, own["passed"], charts.ORANGE),
                ("other failure", others, own["passed"] + stale, charts.GREY),
            )
            names = [f"({k})" if t is False else k for k, t in own["kind", "testable"].iter_rows()]
            for label, widths, left, colour in bars:
                axes.barh(names, widths, left=left, color=colour, label=label)
            charts.legend(axes, 3)
            yield Panel("Replies by kind, with those not testable in brackets", model, figure)


def _verdicts(answers: pl.DataFrame, summary: pl.DataFrame) -> pl.DataFrame:
    """Each model's overall result. Its score is null if it can do under half of the task types."""
    deployed = answers.filter(condition=AS_DEPLOYED).group_by("model", maintain_order=True)
    verdicts = deployed.agg(
        kinds=pl.col("kind").n_unique(),
        testable_kinds=pl.when(pl.col("testable").is_not_null().all()).then(
            pl.col("kind").filter("testable").n_unique()
        ),
        current_of_all=_PASSED.mean(),
        cut_of_all=_IS_CUT.sum(),
    ).join(
        summary.filter(condition=AS_DEPLOYED).drop("condition"),
        "model",
        "left",
        maintain_order="left",
    )
    shares = pl.col("current", "current_low", "current_high")
    return verdicts.with_columns(
        pl.when(2 * pl.col("testable_kinds") >= pl.col("kinds")).then(shares),
        stale_share=pl.col("stale") / pl.col("tasks"),
    )


def _current_if_testable(row: Row) -> str:
    counts = out_of("passed", "tasks")(row)
    return f"{counts} (not testable)" if row["testable"] is False else counts


def _gain(row: Row) -> str:
    value, low, high = (row[f"gain{end}"] for end in ("", "_low", "_high"))
    spread = "" if low is None else f" (95% interval {100 * low:+.0f} to {100 * high:+.0f})"
    return f"{100 * value:+.0f} points{spread}"


def verdict_text(verdict: Row) -> str:
    if verdict["testable_kinds"] is None:
        return f"{verdict['model']} has no verdict until its control has run."
    kinds = f"{verdict['testable_kinds']} of {verdict['kinds']} kinds of task are testable"
    # Count truncated replies in all task types: truncation can exclude a type from the score.
    count = verdict["cut_of_all"]
    cut = f" max_tokens cut {count} of the replies short before they named a year." if count else ""
    if verdict["current"] is None:
        return f"{verdict['model']}: {kinds}, which is too few for a verdict.{cut}"
    return (
        f"{verdict['model']}: {verdict['passed']} of {verdict['tasks']} replies are current, "
        f"{interval('current', '.0%')(verdict)}, and {verdict['stale']} are stale; {kinds}.{cut}"
    )


def fix_text(fix: Row | None, today: date) -> str:
    if fix is None:
        return ""
    change = f"from {fix['before']} to {fix['after']} of {fix['tasks']}: {_gain(fix)}"
    if not fix["confirmed"]:
        return f"No fix is confirmed: the best line took current test replies {change}."
    return f"Putting {_placed(fix, today)} takes current test replies {change}."


def _placed(row: Row, today: date) -> str:
    return f"\u201c{filled(row['line'], today)}\u201d {PLACES[row['placement']]}"
