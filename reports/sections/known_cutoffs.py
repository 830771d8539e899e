"""Known training cutoffs from the model registry or config, marked if only inferred."""

import polars as pl

from whatyear.reports.cells import Row
from whatyear.reports.section import Section

KNOWN_NOTE = "Inferred: the model's makers state no cutoff, and the date is that of its corpus."


def known_cutoffs(section: Section) -> pl.DataFrame:
    cutoffs = [model.cutoff for model in section.models.values()]
    facts = section.facts().select("model", "family", "cutoff", "cutoff_source")
    return facts.with_columns(
        cutoff_inferred=pl.Series([c and c.is_inferred for c in cutoffs], dtype=pl.Boolean),
        known_cutoff=pl.Series([c and c.text for c in cutoffs], dtype=pl.String),
    )


def known_cutoff(row: Row, missing: str = "unknown") -> str:
    if row["cutoff"] is None:
        return missing
    return f"{row['cutoff']} (inferred)" if row["cutoff_inferred"] else str(row["cutoff"])


KNOWN_CUTOFF = {"Known cutoff": known_cutoff}
