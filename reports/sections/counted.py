"""Each corpus's total counts, summed over its shards once all of them are done."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from whatyear.jobs.sources.data import is_generated
from whatyear.jobs.store.tables import Tables
from whatyear.reports.cells import cell
from whatyear.reports.section import ResultTable, Section

_CELLS = {
    "Records": cell("records", ","),
    "Bad records": cell("bad_records", ","),
    "Commonest year": cell("commonest_year"),
}


def corpus_sources(section: Section) -> list[str]:
    return [source for files in section.config["corpora"].values() for source in files]


def generated_corpora(section: Section) -> list[str]:
    corpora = section.config["corpora"]
    return [name for name in corpora if any(map(is_generated, corpora[name]))]


def totals(section: Section) -> Tables:
    shards, counts, bad = (
        section.tables[name]
        .filter(pl.col("model").is_in(list(section.complete)))
        .rename({"model": "corpus"})
        for name in ("shards", "shard_counts", "bad_lines")
    )
    counts = _mixed(counts, section.config["corpora"])
    span = section.config["acy"]
    commonest = (
        counts.filter(pl.col("year").is_between(span["first"], span["last"]))
        .group_by("corpus")
        .agg(commonest_year=pl.col("year").get(pl.col("mentions").arg_max()))
    )
    sizes = shards.group_by("corpus", maintain_order=True).agg(pl.sum("records", "bad_records"))
    before = shards.with_columns(
        before=(pl.col("lines").cum_sum() - pl.col("lines")).over("corpus", "file")
    )
    located = bad.join(before, ["corpus", "file", "start"], maintain_order="left")
    return {
        "counts": counts,
        "corpora": sizes.join(commonest, "corpus", "left", maintain_order="left"),
        "bad_records": located.select(
            "corpus", "file", (pl.col("before") + pl.col("line_in_shard")).alias("line"), "cause"
        ),
    }


def _mixed(counts: pl.DataFrame, corpora: Mapping[str, Any]) -> pl.DataFrame:
    """Weight each data set's counts by its sampling share in the corpus mix, then sum and round."""
    weight = pl.lit(1.0)
    for name, files in corpora.items():
        for source, share in files.items() if isinstance(files, dict) else ():
            weight = pl.when(corpus=name, source=source).then(share).otherwise(weight)
    measures = pl.exclude("corpus", "source", "year")
    weighted = counts.with_columns(measures * weight).drop("source")
    summed = weighted.group_by("corpus", "year").sum().sort("corpus", "year")
    return summed.with_columns(measures.round().cast(pl.Int64))


def corpora_table(section: Section) -> ResultTable:
    note = "A corpus is listed once all its shards are counted."
    for row in section.tables["bad_records"].head(1).to_dicts():
        note += " The table bad_records starts with {file}, line {line}: {cause}.".format(**row)
    files = section.config["corpora"]
    named = {"Corpus": cell("corpus"), "Source": lambda row: ", ".join(files[row["corpus"]])}
    return ResultTable.of(
        "Corpora",
        note,
        section.tables["corpora"],
        named | _CELLS,
        key=("Records", "Commonest year"),
    )
