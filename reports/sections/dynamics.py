from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from textwrap import fill
from typing import TYPE_CHECKING

import polars as pl

from whatyear.jobs.store.tables import Tables
from whatyear.reports import charts
from whatyear.reports.cells import acy_text, cell
from whatyear.reports.findings import OLMO_2, Criterion, Finding, mean_of, where
from whatyear.reports.section import Paired, ResultTable, Section
from whatyear.reports.sections.counted import (
    corpora_table,
    corpus_sources,
    generated_corpora,
    totals,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
# How many characters of stage names fit across the x axis.
_LABEL_ROOM = 54
_CELLS = {
    "Last checkpoint": cell("model"),
    "Series": cell("series"),
    "Stage": cell("stage"),
    "Checkpoints": cell("checkpoints"),
    "ACY": acy_text,
    "ACYs in the stage": lambda row: f"{cell('acy_min')(row)} to {cell('acy_max')(row)}",
    "DCY": cell("dcy", ".1f"),
    "Mode": cell("dcy_mode"),
    "Std": cell("dcy_std", ".1f"),
    "Data's commonest year": cell("commonest_year", missing="not counted"),
}


_ON_THE_PAPERS_SIDE = (
    pl.when(stage="stage1")
    .then(pl.col("acy") <= 2022)
    .otherwise(pl.col("acy") >= 2023)
    .fill_null(False)
)


def _after_tuning(stages: pl.DataFrame) -> pl.DataFrame:
    """Give each chat stage a proxy for its unpublished cutoff: its data's most mentioned year."""
    counted = pl.when(pl.col("commonest_year").is_not_null()).then("stage")
    return (
        stages.filter(kind="chat")
        .with_columns(
            post_training_year=pl.col("commonest_year").forward_fill().over("series"),
            corpus=counted.forward_fill().over("series"),
        )
        .drop_nulls("post_training_year")
    )


class Dynamics(Section):
    title = "Both years along training"
    about = (
        "Both years at each checkpoint of a training run, beside the year that each stage's data "
        "names most."
    )
    explored = ("years",)
    findings = (
        Finding(
            "ACY along training",
            "2022 or earlier in stage 1, then 2023 or later",
            "stages",
            [
                Criterion(
                    "stages whose last ACY is before 2023 in stage 1, and 2023 or later afterwards",
                    mean_of(_ON_THE_PAPERS_SIDE, "series"),
                    at_least=1,
                )
            ],
            rows=where((pl.col("stage") == "stage1").any().over("series")),
            needs="a series with a stage 1",
            claim="The ACY moves forward when training turns to newer data.",
            papers_models=OLMO_2,
        ),
        Finding(
            "DCY after instruction tuning",
            "within a year of the post-training cutoff",
            "stages",
            [
                Criterion(
                    "years from the post-training data's commonest year",
                    mean_of((pl.col("dcy") - pl.col("post_training_year")).abs(), "series"),
                    at_most=1,
                    is_share=False,
                )
            ],
            rows=_after_tuning,
            needs="a chat model, and its post-training data among the corpora",
            claim="After instruction tuning, a model states the year of its tuning data.",
            shows=["stage"],
            papers_models=OLMO_2,
        ),
    )

    paired = tuple(Paired(y.upper(), "years", pl.col(y), ["model"]) for y in ("acy", "dcy"))

    def is_made_up(self) -> pl.Expr:
        return pl.coalesce(pl.col("^corpus$"), pl.lit("")).is_in(generated_corpora(self))

    def derive(self) -> Tables:
        counted = totals(self)
        facts = self.facts().select(
            "model", pl.col("series").fill_null("training"), "stage", "cutoff"
        )
        checkpoints = (
            self.tables["years"]
            .join(facts, "model", maintain_order="left")
            .with_columns(stage=pl.coalesce("stage", "kind"))
            .join(
                counted["corpora"].select("commonest_year", stage="corpus"),
                "stage",
                "left",
                maintain_order="left",
            )
        )
        stages = checkpoints.group_by("series", "stage", maintain_order=True).agg(
            pl.all().last(), checkpoints=pl.len(), acy_min=pl.min("acy"), acy_max=pl.max("acy")
        )
        return {**counted, "checkpoints": checkpoints, "stages": stages}

    def result_tables(self) -> Iterator[ResultTable]:
        note = "The ACY and DCY are those of the stage's last checkpoint."
        yield ResultTable.of(
            "Both years along training", note, self.tables["stages"], _CELLS, key=("ACY", "DCY")
        )
        yield corpora_table(self)

    def scores(self) -> Mapping[str, float | None]:
        return self.score_columns("stages", ("acy", "dcy"), "series", "stage")

    def sources(self) -> Sequence[str]:
        return corpus_sources(self)

    def plots(self) -> Iterator[charts.Plot]:
        for (series,), rows in self.groups("checkpoints", "series"):
            labels = "Stage, with its checkpoints in order", "Measured year"
            yield charts.Plot("Training dynamics", series, *labels, partial(_draw_stages, rows))


def _draw_stages(rows: pl.DataFrame, axes: "Axes") -> None:
    """Plot ACY and DCY by checkpoint, giving every training stage the same width on the x axis."""
    stage, within = pl.col("stage").rle_id(), pl.int_range(1, pl.len() + 1) / (pl.len() + 1)
    rows = rows.with_columns(run=stage).with_columns(x=pl.col("run") + within.over("run"))
    stages = rows.unique("run", maintain_order=True)
    charts.both_years(axes, rows["x"], rows, "-")
    if len(counted := stages.drop_nulls("commonest_year")):
        span = counted["commonest_year"], counted["run"], counted["run"] + 1
        axes.hlines(*span, charts.GREEN, "dotted", label="data's commonest")
    for edge in range(1, len(stages)):
        axes.axvline(edge, color=charts.GREY, linewidth=0.5)
    room = max(4, _LABEL_ROOM // len(stages))
    names = [fill(name, room, max_lines=2, placeholder="") for name in stages["stage"]]
    axes.set_xticks(stages["run"] + 0.5, names, fontsize=8)
    axes.set_xlim(0, len(stages))
