"""Differences between runs, in settings and in results. The first run is the baseline."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from whatyear.jobs.config.prompt_names import prompt_label
from whatyear.reports.cells import Row, cell
from whatyear.reports.intervals import Estimate, paired_difference
from whatyear.reports.methods import value_text
from whatyear.reports.run_results import RunResults
from whatyear.reports.section import KeyColumn, Paired, ResultTable, Section
from whatyear.reports.strips import Strip, draw_strip

_COLUMNS = {
    **dict.fromkeys(("baseline", "run", "experiment", "model", "score", "group"), str),
    "is_share": bool,
    "pairs": int,
    "unpaired": int,
    **dict.fromkeys(("before", "after", "difference", "difference_low", "difference_high"), float),
}
_NOTE = (
    "Each score is a mean over the items, such as targets, that have a value in both runs. "
    "Difference: the run minus the baseline, with a paired 95% interval that is not corrected for "
    "the number of scores. There is no interval for fewer than six pairs, or if every pair changed "
    "by the same amount. Unpaired: items with a value in only one run, which are left out."
)
_IS_CLEAR = ((pl.col("difference_low") > 0) | (pl.col("difference_high") < 0)).fill_null(False)
_MOST_DRAWN = 6


def differences(runs: Mapping[str, RunResults]) -> pl.DataFrame:
    (baseline, first), *others = runs.items()
    rows = [
        {"baseline": baseline, "run": name, "experiment": part or after.config["experiment"]} | row
        for name, results in others
        for part, after in results.sections.items()
        if (before := _counterpart(part, after, first.sections))
        for score in after.paired
        for row in _paired_rows(score, before, after)
    ]
    return pl.DataFrame(rows, _COLUMNS)


def _counterpart(part: str, section: Section, baseline: Mapping[str, Section]) -> Section | None:
    """The baseline run's section for the same experiment type; if several, the one named `part`."""
    kind = section.config["experiment"]
    same = {name: each for name, each in baseline.items() if each.config["experiment"] == kind}
    return next(iter(same.values())) if len(same) == 1 else same.get(part)


def _paired_rows(score: Paired, *sections: Section) -> Iterator[dict[str, Any]]:
    def label(column: str, value: object, section: Section) -> str:
        text = "" if value is None else str(value)
        return prompt_label(section.config, text) if column == "system_prompt" else text

    groups, labels, values = [], {}, [_item_values(score, section) for section in sections]
    for column in (name for name in ("model", *score.by) if name not in score.items):
        # If each run has just one model (or prompt), pair the runs even if those models differ.
        if all(table[column].n_unique() == 1 for table in values):
            texts = (label(column, t[column][0], s) for t, s in zip(values, sections, strict=True))
            labels[column] = " \u2192 ".join(dict.fromkeys(texts))
        else:
            groups.append(column)
    keys = ["is_share", *groups, *score.items]
    before, after = (table.select(*keys, "value", is_measured=True) for table in values)
    joined = before.join(
        after, keys, "full", nulls_equal=True, coalesce=True, maintain_order="left_right"
    )
    for (is_share, *group), rows in joined.group_by("is_share", *groups, maintain_order=True):
        shared = rows.filter("is_measured", "is_measured_right").select("value", "value_right")
        pairs = shared.drop_nulls()
        # With no complete pair (one run has no ACY, say), still report each run's own mean.
        first, second = pairs if len(pairs) else shared
        if not first.count() + second.count():
            continue
        labels |= {c: label(c, value, sections[1]) for c, value in zip(groups, group, strict=True)}
        row = {
            "model": labels.get("model", "all"),
            "score": score.name,
            "group": ", ".join(filter(None, map(labels.get, score.by))),
            "is_share": is_share,
            "pairs": len(pairs),
            "unpaired": rows["value"].count() + rows["value_right"].count() - 2 * len(pairs),
            "before": first.mean(),
            "after": second.mean(),
        }
        if len(pairs):
            row["difference"], interval, _ = paired_difference(first.to_list(), second.to_list())
            row["difference_low"], row["difference_high"] = interval or (None, None)
        yield row


def _item_values(score: Paired, section: Section) -> pl.DataFrame:
    """One score for each compared item (a target year, say), averaged over repeats like seeds."""
    keys = list(dict.fromkeys(("model", *score.by, *score.items)))
    rows = section.tables[score.table].filter(score.rows).select(*keys, value=score.value)
    is_share = rows["value"].dtype == pl.Boolean
    value = pl.col("value").fill_null(False) if is_share else pl.col("value")
    means = rows.group_by(keys, maintain_order=True).agg(value.mean())
    return means.with_columns(is_share=is_share)


def _mean_text(row: Row, column: str) -> str:
    return cell(column, "z.1%" if row["is_share"] else "z.2f")(row)


def _difference_text(row: Row) -> str:
    def text(column: str) -> str:
        return f"{100 * row[column]:+z.1f}" if row["is_share"] else f"{row[column]:+z.2f}"

    if row["difference"] is None:
        return "not defined"
    has_interval = row["difference_low"] is not None
    interval = f"{text('difference_low')} to {text('difference_high')}" if has_interval else ""
    return f"{text('difference')}{' points' * row['is_share']} ({interval or 'no interval'})"


def _score_name(row: Row) -> str:
    return ", ".join(filter(None, (row["score"], row["group"])))


def differences_table(found: pl.DataFrame) -> ResultTable:
    cells = {
        "Score": _score_name,
        **{name.title(): cell(name) for name in ("experiment", "model", "run")},
        "In the baseline": lambda row: _mean_text(row, "before"),
        "In the run": lambda row: _mean_text(row, "after"),
        "Difference": _difference_text,
        "Pairs": cell("pairs"),
        "Unpaired": cell("unpaired"),
    }
    key = ["Difference", *(n.title() for n in ("model", "run") if found[n].n_unique() > 1)]
    return ResultTable.of("Paired differences in results", _NOTE, found, cells, key=key)


def _changed(found: pl.DataFrame) -> pl.DataFrame:
    """The changed scores, sorted: significant ones first, then proportions, then by size."""
    changed = found.filter(pl.col("difference").ne_missing(0))
    order = _IS_CLEAR, pl.col("is_share"), pl.col("difference").abs()
    return changed.sort(order, descending=True, maintain_order=True)


def differences_summary(found: pl.DataFrame) -> str:
    if not len(found):
        return "The runs share no measured item, so no score can be paired."
    if not len(changed := _changed(found)):
        return f"None of the {len(found)} paired scores changed."
    clear = len(changed.filter(_IS_CLEAR)) or "none"
    return (
        f"{len(changed)} of {len(found)} paired scores changed, {clear} of them with a 95% "
        "interval that excludes zero."
    )


def difference_strips(found: pl.DataFrame) -> Iterator[Strip]:
    for row in _changed(found).head(_MOST_DRAWN).to_dicts():
        change, *ends = (row[f"difference{end}"] for end in ("", "_low", "_high"))
        interval = None if ends[0] is None else (ends[0], ends[1])
        reach = 1 if row["is_share"] else max(abs(value or 0) for value in (change, *ends))
        run = f" in {row['run']}" if found["run"].n_unique() > 1 else ""
        means = f"{_mean_text(row, 'before')} \u2192 {_mean_text(row, 'after')}"
        yield draw_strip(
            f"{_score_name(row)} ({row['model']}){run}",
            f"{means}: {_difference_text(row)}",
            None if change is None else Estimate(change, interval, row["pairs"]),
            band=(0, 0),
            band_text="no change",
            span=(-reach, reach),
            is_share=row["is_share"],
        )


def settings_table(runs: Mapping[str, RunResults]) -> ResultTable:
    """The settings of an experiment or a model are compared only among the runs that have it."""
    every = [_settings(run) for run in runs.values()]
    rows = []
    for scope in dict.fromkeys(scope for run in every for scope in run):
        having = [run[scope] for run in every if scope in run]
        for key in dict.fromkeys(key for settings in having for key in settings):
            if len({settings.get(key) for settings in having}) > 1:
                values = (run[scope].get(key, "not set") if scope in run else "" for run in every)
                rows.append([": ".join(filter(None, (scope, key))), *values])
    columns: list[str] = list(map(KeyColumn, ("Setting", *runs)))
    return ResultTable("Settings that differ", "", columns, rows)


def _settings(results: RunResults) -> dict[str, dict[str, str]]:
    """Settings as text, by scope: the whole run (the empty name), an experiment or a model."""
    plan = results.plan
    kinds = [config["experiment"] for config in plan.parts.values()]
    recorded = {name: sorted(found) for name, found in results.provenance.items() if name != "date"}
    scopes: dict[str, Mapping[str, Any]] = {
        "": {"experiments": kinds, "weights": plan.dtype} | recorded
    }
    for (part, config), kind in zip(plan.parts.items(), kinds, strict=True):
        models = list(dict.fromkeys(unit.model for unit in plan.units if unit.part == part))
        scopes[kind if kinds.count(kind) == 1 else part] = {**config, "models": models}
    for model in plan.models:
        scopes[model.name] = model.model_dump(include={"commit", "kind", "update_digest", "pin"})
    return {scope: dict(_flattened(settings)) for scope, settings in scopes.items()}


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value not in (None, []):
            yield prefix + key, value_text(value)
