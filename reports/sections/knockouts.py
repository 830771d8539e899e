from collections.abc import Iterator, Mapping
from typing import ClassVar

import polars as pl

from whatyear.jobs.store.tables import Tables
from whatyear.reports import charts
from whatyear.reports.cells import MODEL, cell
from whatyear.reports.findings import Criterion, Finding, mean_of, where
from whatyear.reports.section import Paired, Panel, ResultTable, Section

_GROUP = ("model", "year", "group")
_MEASURES = {
    "acy": "Fall in the right tense's probability",
    "dcy": "Shift of the year, in decades",
}
_CELLS = {
    **MODEL,
    **{name.title(): cell(name) for name in ("group", "prompts", "layer", "sublayer", "position")},
    "Token": lambda row: repr(row["token"]),
    "Shift": cell("shift", ".2f"),
    "Variance": cell("variance", ".3f"),
}
_NOTE = (
    "The site whose knockout has the largest effect. Layer 0 is excluded, because knocking it out "
    "erases the token. For the DCY, position -1 is the prompt's first token, an attention sink."
)


_OLMO_7B = "allenai/OLMo-2-1124-7B"


def _tense_sites(table: pl.DataFrame) -> pl.DataFrame:
    def strongest_layer(where: pl.Expr) -> pl.Expr:
        return pl.col("layer").filter(where).sort_by(pl.col("shift").filter(where)).last()

    position = pl.col("position")
    return (
        table.filter(pl.col("layer") > 0, year="acy")
        .group_by("model", "group", maintain_order=True)
        .agg(
            layer_at_the_year=strongest_layer(position == 0),
            layer_at_the_end=strongest_layer(position == position.max()),
        )
    )


def _commonest_sites(strongest: pl.DataFrame) -> pl.DataFrame:
    """Mark the prompt groups whose most DCY-shifting ablation is at the model's modal sublayer."""
    site = pl.struct("layer", "sublayer")
    counted = strongest.filter(year="dcy").with_columns(kinds=pl.len().over("model", site))
    commonest = site.get(pl.col("kinds").arg_max())
    return counted.with_columns(commonest=(site == commonest).over("model"))


class Knockouts(Section):
    title = "Knocking out sublayers"
    about = (
        "One sublayer's output at one token is knocked out, and the shift in either year is "
        "measured."
    )
    findings = (
        Finding(
            "Knockouts, ACY",
            "early layers at the year, late ones at the last token",
            "knockouts",
            [
                Criterion(
                    "the strongest layer is earlier at the year than at the last token",
                    mean_of(
                        pl.col("layer_at_the_year") < pl.col("layer_at_the_end"), "model", "group"
                    ),
                    at_least=0.75,
                )
            ],
            _tense_sites,
            "knockouts of the ACY",
            _OLMO_7B,
            claim="The tense is read from the year in early layers, and used in late ones.",
        ),
        Finding(
            "Knockouts, DCY",
            "no consistent site",
            "strongest",
            [
                Criterion(
                    "prompt kinds that share one strongest sublayer",
                    mean_of("commonest"),
                    at_most=0.5,
                )
            ],
            _commonest_sites,
            "knockouts of the DCY",
            _OLMO_7B,
            claim="No one sublayer holds the year that a model states.",
            shows=["group", "layer", "sublayer"],
        ),
        Finding(
            "Knockouts of the first token, DCY",
            "often the strongest; no figure is known",
            "strongest",
            [
                Criterion(
                    "prompt kinds where the first token is the strongest site",
                    mean_of(pl.col("position") < 0),
                    at_least=0.25,
                )
            ],
            where(year="dcy"),
            "knockouts of the DCY",
            _OLMO_7B,
            claim="Knocking out the prompt's first token often moves the answer most.",
            shows=["group", "token"],
        ),
    )

    paired = (Paired("Strongest shift", "strongest", pl.col("shift"), ["group"], ["year"]),)
    phrases: ClassVar[Mapping[str, str]] = {
        "years": "years measured: {}",
        "ablation": "outputs replaced by {}",
        **dict.fromkeys(("tense_prompts", "year_prompts"), ""),
    }

    def recorded(self) -> Iterator[str]:
        for (year,), rows in self.groups("strongest", "year"):
            counts = " to ".join(map(str, sorted({min(rows["prompts"]), max(rows["prompts"])})))
            yield f"prompts in each group for the {year.upper()}: {counts}"

    def derive(self) -> Tables:
        strongest = (
            self.tables["knockouts"]
            .filter(pl.col("layer") > 0)
            .group_by(_GROUP, maintain_order=True)
            .agg(pl.all().get(pl.col("shift").arg_max()))
        )
        return {"strongest": strongest}

    def result_tables(self) -> Iterator[ResultTable]:
        for (year,), rows in self.groups("strongest", "year"):
            yield ResultTable.of(
                f"Knockouts, {year.upper()}",
                f"{_NOTE} Shift: {_MEASURES[year].lower()}.",
                rows,
                _CELLS,
                key=("Group", "Layer", "Shift"),
            )

    def scores(self) -> Mapping[str, float | None]:
        return self.score_columns("strongest", ("shift",), *_GROUP)

    def panels(self) -> Iterator[Panel]:
        for (model, year, group), rows in self.groups("knockouts", *_GROUP):
            names = {p: repr(token) for p, token in rows.select("position", "token").iter_rows()}
            maps = {
                str(name): each for (name,), each in rows.group_by("sublayer", maintain_order=True)
            }
            top = max(map(abs, rows["shift"]))
            figure = charts.heat_maps(
                maps, "shift", names, _MEASURES[year], (-top if year == "acy" else 0, top)
            )
            yield Panel(f"Knockouts, {year.upper()}", f"{model}: {group}", figure)
