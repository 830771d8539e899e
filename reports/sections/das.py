from collections.abc import Iterator, Mapping
from math import inf
from typing import Any, ClassVar

import polars as pl

from whatyear.core.causal.sites import Site, best_site
from whatyear.jobs.store.tables import Tables
from whatyear.reports import charts
from whatyear.reports.cells import MODEL, Cell, cell
from whatyear.reports.findings import Criterion, Finding, share_of, where
from whatyear.reports.section import Paired, Panel, ResultTable, Section
from whatyear.reports.sections.framings import span

_LEARNED_ON_TEST = (pl.col("condition") == "learned") & (pl.col("split") == "test")
_SITE = ("model", "layer", "position")
_NOTE = (
    "Interchange intervention accuracy (IIA) on held-out decades: mean and standard deviation over "
    "seeds. The layer and position were chosen on other decades. Position 0 is the year's last "
    "token, and later positions are not eligible."
)


def _spread(name: str) -> Cell:
    return lambda row: f"{row[name]:.1%} \u00b1 {row[f'{name}_std']:.1%}"


_CELLS = {
    **MODEL,
    **{name.title(): cell(name) for name in ("layer", "position", "condition")},
    "Should change": _spread("iia_changing"),
    "Should not": _spread("iia_keeping"),
}


def _right(kind: str) -> pl.Expr:
    return pl.col(f"iia_{kind}") * pl.col("pairs")


def _accuracy(kind: str, at_least: float = -inf, at_most: float = inf) -> Criterion:
    name = "tense changes where it should" if kind == "changing" else "tense stays where it should"
    return Criterion(name, share_of(_right(kind), pl.col("pairs")), at_least, at_most)


def _finding(name: str, claim: str, paper: str, condition: str, *criteria: Criterion) -> Finding:
    rows, needs = where(condition=condition), "a model and its controls"
    shown: dict[str, Any] = {"claim": claim, "shows": ["layer", "position"]}
    return Finding(name, paper, "best", criteria, rows, needs, "allenai/OLMo-2-1124-7B", **shown)


class Das(Section):
    title = "The direction that carries the tense"
    about = (
        "Distributed alignment search learns one direction in the residual stream, and swaps it "
        "between two years. If it carries the tense, the verb follows the swap when the two years"
        " differ in tense (should change), and stays when they do not (should not)."
    )
    findings = (
        _finding(
            "A year-tense subspace of one dimension",
            "One direction in the residual stream carries a year's tense.",
            "in layers 4 to 22, at the year's last token",
            "learned",
            _accuracy("changing", at_least=0.8),
            _accuracy("keeping", at_least=0.8),
        ),
        _finding(
            "Control: a random subspace",
            "Swapping a random direction does not change the tense.",
            "14% accuracy, all from pairs whose tense should not change",
            "random subspace",
            _accuracy("changing", at_most=0.1),
        ),
        _finding(
            "Control: random weights",
            "The search finds no such direction in a model with random weights.",
            "0%, by a measure that it does not describe; by ours, chance is 50%",
            "random model",
            Criterion(
                "tense is right, over all pairs",
                share_of(_right("changing") + _right("keeping"), 2 * pl.col("pairs")),
                at_most=0.6,
            ),
        ),
        _finding(
            "Control: numbers as sources",
            "The direction also works when its value is taken from a plain number.",
            "over 90% in five layers; ours is at the best site",
            "numbers as sources",
            _accuracy("changing", at_least=0.8),
            _accuracy("keeping", at_least=0.8),
        ),
    )

    paired = tuple(
        Paired(name, "summary", pl.col(column), ["layer", "position"], rows=_LEARNED_ON_TEST)
        for name, column in (("Should change", "iia_changing"), ("Should not", "iia_keeping"))
    )
    phrases: ClassVar[Mapping[str, str]] = {
        "search": "the search {}",
        "positions": "token positions {} from the year's last token",
        "dimensions": "a subspace of dimension {}",
        "seeds": "random seeds: {}",
        "steps": "{} steps",
        "batch": "batches of {}",
        "rate": "learning rate {}",
        "pairs": "{} held-out pairs of each kind",
        "controls": "with the three controls",
    }

    def takeaway(self) -> str:
        if not len(best := self.tables["best"].filter(condition="learned")):
            return ""
        return (
            f"Swapping the learned direction changes the tense in {span(best['iia_changing'])} of "
            f"the pairs where it should, and keeps it in {span(best['iia_keeping'])} of the others."
        )

    def evidence(self, finding: Finding) -> pl.DataFrame:
        return super().evidence(finding).with_columns(pairs=self.config["search"]["pairs"])

    def derive(self) -> Tables:
        accuracies = pl.col("iia_changing", "iia_keeping")
        summary = (
            self.tables["iia"]
            .group_by(*_SITE, "condition", "split", maintain_order=True)
            .agg(accuracies.mean(), accuracies.std(ddof=0).name.suffix("_std"))
        )
        sites = []
        for (model,), rows in summary.filter(split="development").group_by(
            "model", maintain_order=True
        ):
            both = rows.select("layer", "position", pl.col("iia_changing") + pl.col("iia_keeping"))
            sites.append(
                (model, *best_site({Site(layer, at): iia for layer, at, iia in both.rows()}))
            )
        chosen = pl.DataFrame(sites, summary.select(_SITE).schema, orient="row")
        return {
            "summary": summary,
            "best": summary.filter(split="test").join(chosen, _SITE, maintain_order="left"),
        }

    def result_tables(self) -> Iterator[ResultTable]:
        title = "The subspace that carries the tense"
        key = ("Condition", "Should change", "Should not")
        yield ResultTable.of(title, _NOTE, self.tables["best"], _CELLS, key=key)

    def scores(self) -> Mapping[str, float | None]:
        return self.score_columns("best", ("iia_changing", "iia_keeping"), "model", "condition")

    def panels(self) -> Iterator[Panel]:
        for (model,), rows in self.groups("summary", "model"):
            # Average the accuracy on year pairs whose tense should change and on those where it
            # should not. On the former alone, an intervention that flips every tense scores 100%.
            rows = rows.with_columns(both=(pl.col("iia_changing") + pl.col("iia_keeping")) / 2)
            tested = rows.filter(split="test").group_by("condition", maintain_order=True)
            names = {p: f"year {p:+}" if p else "year's end" for p in sorted(set(rows["position"]))}
            maps = {str(condition): group for (condition,), group in tested}
            figure = charts.heat_maps(maps, "both", names, "Accuracy; 0.5 is chance", (0.5, 1))
            yield Panel("Interchange accuracy", model, figure)
        for model, layer, position in (
            self.tables["best"].select(_SITE).unique(maintain_order=True).iter_rows()
        ):
            rows = self.tables["projections"].filter(model=model, layer=layer, position=position)
            figure, axes = charts.chart(charts.YEAR_AXIS, "Projection on the direction")
            for non_past, colour, marker in ((False, charts.BLUE, "s"), (True, charts.ORANGE, "o")):
                years, label = rows.filter(non_past=non_past), "non-past" if non_past else "past"
                axes.plot(
                    years["year"],
                    years["projection"],
                    marker,
                    color=colour,
                    markersize=2,
                    label=label,
                )
            charts.legend(axes, 2)
            yield Panel(
                "Years along the learned direction",
                f"{model}, layer {layer}, position {position}",
                figure,
            )
