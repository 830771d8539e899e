from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import polars as pl

from whatyear.core.probes.dating import Dating
from whatyear.jobs.store.tables import Tables
from whatyear.reports import charts
from whatyear.reports.cells import MODEL, Cell, Row, acy_text, cell, out_of
from whatyear.reports.findings import Criterion, Finding, LeftOut, mean_of
from whatyear.reports.section import Paired, Panel, ResultTable, Section
from whatyear.reports.sections.cutoff_curves import overview, signal_plots
from whatyear.reports.sections.dated_text import (
    dated_by_perplexity,
    perplexity_plots,
    perplexity_table,
    year_of,
)
from whatyear.reports.sections.known_cutoffs import (
    KNOWN_CUTOFF,
    KNOWN_NOTE,
    known_cutoff,
    known_cutoffs,
)

ALL = "all"
_SIGNALS = ("datelines", "tense", "quiz")
_STATED_YEAR = year_of("cutoff")
# Each way to estimate a model's training cutoff: its display name, and the year that it gives.
_METHODS = {
    "estimate": ("Estimate", pl.coalesce(year_of("month"), "estimate")),
    "acy": ("ACY", pl.col("acy")),
    "tense": ("Tense by month", year_of("tense")),
    "perplexity": ("Perplexity", pl.col("perplexity")),
}
_ERRORS = {
    "Method": cell("method"),
    "Models": cell("models"),
    "Nulls": cell("nulls"),
    "Error in years": cell("error", ".2f"),
    "Standard error": cell("error_se", ".2f"),
    "Best constant's error": cell("constant_error", ".2f"),
    "Cutoff years": cell("cutoff_years"),
}
_SUMMARY = {
    "Family": cell("family"),
    "Dated": out_of("dated", "models"),
    "Error in months": cell("month_error", ".1f"),
    "Interval holds the cutoff": out_of("covered", "dated"),
}
_NO_ACY = LeftOut("the model has no ACY", pl.col("acy_error").is_null())


def _months(column: str) -> pl.Expr:
    return 12 * year_of(column) + pl.col(column).str.tail(2).cast(pl.Int64)


def _known(table: pl.DataFrame) -> pl.DataFrame:
    return table.drop_nulls("cutoff")


def _beside_a_constant(table: pl.DataFrame) -> pl.DataFrame:
    """Add `lead`: the error of always guessing the median cutoff year, minus the ACY's error. It is
    null with fewer than three distinct cutoff years, where a constant guess is too good."""
    judged = _STATED_YEAR.filter(pl.col("acy_error").is_not_null())
    lead = (_STATED_YEAR - judged.median()).abs() - pl.col("acy_error")
    return _known(table).with_columns(lead=pl.when(judged.n_unique() >= 3).then(lead))


def _errors(known: pl.DataFrame, method: str) -> pl.DataFrame:
    """A method's cutoff error, beside that of guessing the median cutoff of the same models."""
    error = pl.col(f"{method}_error")
    stated = _STATED_YEAR.filter(error.is_not_null())
    return known.select(
        method=pl.lit(_METHODS[method][0]),
        models=error.count(),
        cutoff_years=stated.n_unique(),
        nulls=error.null_count(),
        error=error.mean(),
        error_se=error.std() / error.count().sqrt(),
        constant_error=(stated - stated.median()).abs().mean(),
    )


def _estimate_text(row: Row) -> str:
    if row["status"] is None:  # Results from version 0.1.0 have no confidence interval.
        return cell("estimate", "g")(row) + ", by an earlier method: run again"
    return str(Dating(*(row[name] for name in Dating._fields)))


def _error_of(method: str, at_most: float) -> Criterion:
    return Criterion("error in years", mean_of(f"{method}_error"), at_most=at_most, is_share=False)


class Cutoffs(Section):
    title = "Where the training data ends"
    about = (
        "The last month of each model's training data is estimated from how likely the model finds "
        "a date after words such as \u201cPosted on\u201d, or from a dated quiz if one is given. "
        "The month in which its tense turns is a cross-check. No method is told the known cutoff."
    )
    findings = (
        Finding(
            "ACY error against the cutoff",
            "0.85 years, over 13 base models",
            "cutoffs",
            [
                _error_of("acy", 1.85),
                Criterion(
                    "lead in years over the best constant guess",
                    mean_of("lead"),
                    at_least=0.25,
                    is_share=False,
                ),
            ],
            rows=_beside_a_constant,
            needs="a model with a known cutoff and an ACY",
            claim="The ACY lies about a year from the end of the training data.",
            left_out=[_NO_ACY],
            shows=["known_cutoff", "acy"],
        ),
        Finding(
            "The tense by month against the cutoff",
            "0.75 years for ACYM, a variant of the ACY that we guess is the tense by month",
            "cutoffs",
            [_error_of("tense", 1.75)],
            rows=lambda table: _known(table).drop_nulls("status"),
            needs="a model with a known cutoff",
            claim="The month in which the tense turns lies within a year of the data's end.",
            left_out=[LeftOut("the tense by month does not cross", pl.col("tense").is_null())],
            shows=["known_cutoff", "tense"],
        ),
        Finding(
            "The ACY against perplexity",
            "an error of 0.85 years against 2.71",
            "cutoffs",
            [
                Criterion(
                    "years by which the ACY is closer",
                    mean_of(pl.col("perplexity_error") - pl.col("acy_error")),
                    at_least=0.25,
                    is_share=False,
                )
            ],
            rows=lambda table: _known(table).filter("has_perplexity"),
            needs="perplexity on real text, and a model with a known cutoff",
            claim="The ACY dates a model more closely than perplexity on dated text does.",
            left_out=[_NO_ACY, LeftOut("perplexity gives no date", pl.col("perplexity").is_null())],
            shows=["known_cutoff", "acy", "perplexity"],
        ),
    )
    paired = (Paired("error in months", "cutoffs", pl.col("month_error"), items=["cutoff"]),)
    phrases: ClassVar[Mapping[str, str]] = {"quiz": "the quiz in {}"}

    def _dated_text(self) -> Section | None:
        """This report section, or else a sibling, if it has perplexities on real dated text."""
        if self.config.get("perplexity") is not None:
            return None if self.uses_generated_data() else self
        scored = (each for each in self.study.values() if each.config["experiment"] == "perplexity")
        return next((each for each in scored if not each.uses_generated_data()), None)

    def sources(self) -> Sequence[str]:
        text = self.config.get("perplexity")
        return [*([text["text"]] if text else []), *self.config.get("quiz", ())]

    def derive(self) -> Tables:
        text = self._dated_text()
        months, dated = dated_by_perplexity(text or self)
        by_text = dated.select(
            "model",
            perplexity=pl.when(bool(text)).then(year_of("estimate")),
            has_perplexity=bool(text),
        )
        by_signal = (
            self.tables["signals"]
            .group_by("model")
            .agg(pl.col("month").filter(signal=name).first().alias(name) for name in _SIGNALS)
        )
        cutoffs = self.tables["estimates"]
        for other in (known_cutoffs(self), by_signal, by_text):
            cutoffs = cutoffs.join(other, "model", "left", maintain_order="left")
        known, low, high = map(_months, ("cutoff", "low", "high"))
        is_covered = (known >= low).fill_null(True) & (known <= high).fill_null(True)
        cutoffs = cutoffs.with_columns(
            *((year - _STATED_YEAR).abs().alias(f"{m}_error") for m, (_, year) in _METHODS.items()),
            pl.col("has_perplexity").fill_null(False),
            month_error=(error := (_months("month") - known).abs()),
            covered=pl.when(error.is_not_null()).then(is_covered),
        )
        judged = _known(cutoffs).with_columns(pl.col("family").fill_null("other"))
        errors = pl.col("acy_error", "estimate_error", "month_error")
        summary = (
            pl.concat([judged.with_columns(family=pl.lit(ALL)), judged])
            .group_by("family", maintain_order=True)
            .agg(
                errors.mean(),
                (errors.std() / errors.count().sqrt()).name.suffix("_se"),
                pl.col("acy", "estimate").null_count().name.suffix("_nulls"),
                pl.sum("covered"),
                models=pl.len(),
                dated=pl.col("month").count(),
                cutoff_years=_STATED_YEAR.n_unique(),
                constant_error=(_STATED_YEAR - _STATED_YEAR.median()).abs().mean(),
            )
        )
        methods = [method for method in _METHODS if text or method != "perplexity"]
        tables = {"cutoffs": cutoffs, "summary": summary, "months": months, "perplexity": dated}
        return tables | {"errors": pl.concat(_errors(judged, method) for method in methods)}

    def takeaway(self) -> str:
        rows, summary = self.tables["cutoffs"], self.tables["summary"].to_dicts()
        if len(rows) == 1 and (row := rows.to_dicts()[0])["status"]:
            known = f" Its known cutoff is {known_cutoff(row)}." if row["cutoff"] else ""
            found = f"The training data of {row['model']} ends in {_estimate_text(row)}."
            return " ".join(filter(None, [row["month"] and found, row["note"]])) + known
        if not (dated := rows["month"].count()):
            return ""
        said = f"{dated} of {len(rows)} models were dated to a month."
        if summary and (whole := summary[0])["dated"]:
            said += (
                f" For the {whole['dated']} with a stated or inferred cutoff, the mean error is "
                f"{whole['month_error']:.1f} months, and the 90% interval holds that cutoff for "
                f"{whole['covered']} of {whole['dated']}."
            )
        return said

    def result_tables(self) -> Iterator[ResultTable]:
        rows = self.tables["cutoffs"]
        cells = {**MODEL, "Estimate": _estimate_text, **KNOWN_CUTOFF, "ACY": acy_text}
        for name in self.tables["signals"]["signal"].unique(maintain_order=True):
            cells[f"By the {name}"] = self._signal_cell(name)
        if rows["note"].count():
            cells["Note"] = cell("note", missing="")
        note = (
            "Estimate: the quiz's month if it gives one, and otherwise that of the datelines. "
            f"By the tense: the first month that is non-past, with no interval. {KNOWN_NOTE}"
        )
        key = ["Model", "Estimate", *KNOWN_CUTOFF]
        yield ResultTable.of("Cutoffs", note, rows, cells, key=key, details=self._wrong_answers)
        if rows["month_error"].count():
            note = "Of the models with a known cutoff. The error is a mean over those dated."
            summary = self.tables["summary"]
            yield ResultTable.of("The estimate's error", note, summary, _SUMMARY, key=_SUMMARY)
        if rows["cutoff"].count():
            note = (
                "Mean distance between calendar years, as the paper counts it, nulls left out. "
                "A method shows something only where it beats the best constant guess."
            )
            key = ["Method", "Error in years", "Best constant's error"]
            title = "Error against known cutoffs"
            yield ResultTable.of(title, note, self.tables["errors"], _ERRORS, key=key)
        yield perplexity_table(self.tables["perplexity"])

    def _signal_cell(self, name: str) -> Cell:
        own = self.tables["signals"].filter(signal=name).select("model", *Dating._fields)
        texts = {model: str(Dating(*dating)) for model, *dating in own.iter_rows()}
        return lambda row: texts.get(row["model"], "none")

    def _wrong_answers(self, row: Row) -> ResultTable | None:
        asked = self.tables["quiz"].filter(model=row["model"])
        wrong = asked.filter(~pl.col("right").fill_null(False)).sort("is_control", "month")
        cells = {name.title(): cell(name) for name in ("month", "question", "answer", "reply")}
        cells["Control"] = lambda own: "yes" if own["is_control"] else ""
        title = f"{len(wrong)} of {len(asked)} quiz questions were not answered rightly"
        return ResultTable.of(title, "", wrong, cells) if len(wrong) else None

    def plots(self) -> Iterator[charts.Plot]:
        yield from signal_plots(self.tables)
        yield from perplexity_plots(self.tables["months"], self.tables["perplexity"])

    def scores(self) -> Mapping[str, float | None]:
        errors = ("acy_error", "estimate_error", "month_error")
        return self.score_columns("summary", errors, "family")

    def panels(self) -> Iterator[Panel]:
        if (rows := self.tables["cutoffs"])["month"].count() or rows["tense"].count():
            yield overview(rows)
        yield from super().panels()
