"""The report: one self-contained HTML file, which shows one run or compares several."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from whatyear.jobs.store.progress import Progress
from whatyear.reports import charts, comparison, rerun
from whatyear.reports.evidence import criterion_strips, evidence_tables
from whatyear.reports.expectations import judge_expectations
from whatyear.reports.explorer import explorer_views
from whatyear.reports.layout import key_columns, may_break, short_names
from whatyear.reports.methods import methods_text, models_table
from whatyear.reports.run_results import RunResults
from whatyear.reports.scorecard import Judgement
from whatyear.reports.section import KeyColumn, Panel, ResultTable, WithDetails
from whatyear.reports.summary import TERMS, against_the_paper


class Run(NamedTuple):
    progress: Progress
    results: RunResults


class Image(NamedTuple):
    heading: str
    caption: str
    source: str

    @classmethod
    def of(cls, panel: Panel, run: str = "") -> "Image":
        svg = b64encode(charts.saved(charts.legible(panel.figure), "svg")).decode()
        caption = f"{run}: {panel.caption}" if run else panel.caption
        return cls(panel.heading, caption, f"data:image/svg+xml;base64,{svg}")


class Claim(NamedTuple):
    """A claim of the paper with one run's verdict on it, and its link anchor in the HTML report."""

    anchor: str
    run: str
    judged: Judgement

    def images(self) -> Iterator[Image]:
        for plot in self.judged.finding.plots(self.judged.rows):
            with charts.house_style():
                image = Image.of(Panel(plot.heading, plot.caption, charts.alone(plot)))
            yield image


@dataclass
class Chapter:
    """An experiment's tables and figures."""

    name: str
    title: str
    about: str
    takeaways: list[str] = field(default_factory=list)
    sources: dict[str, None] = field(default_factory=dict)
    tables: dict[tuple[str, ...], ResultTable] = field(default_factory=dict)
    figures: dict[str, list[Image]] = field(default_factory=dict)
    claims: list[Claim] = field(default_factory=list)

    def add(self, results: RunResults, part: str, run: str) -> None:
        section = results.sections[part]
        self.sources |= dict.fromkeys(section.sources())
        if takeaway := section.takeaway():
            self.takeaways.append(f"{run}: {takeaway}" if run else takeaway)
        for table in results.result_tables_of(part):
            shown = _with_run(table, run) if run else table
            merged = self.tables.setdefault((table.title, *table.columns), shown._replace(rows=[]))
            merged.rows.extend(shown.rows)
        for panel in results.panels_of(part):
            self.figures.setdefault(panel.heading, []).append(Image.of(panel, run))


def _with_run(table: ResultTable, run: str) -> ResultTable:
    key = key_columns(table)
    columns = [KeyColumn(name) if at in key else name for at, name in enumerate(table.columns)]
    rows = [[WithDetails(run, getattr(row[0], "details", None)), *row] for row in table.rows]
    return table._replace(columns=["Run", *columns], rows=rows)


def render_page(by_folder: Mapping[str, Run]) -> str:
    """Render the HTML report, with one chapter for each experiment. A lone run has the key `""`."""
    runs = {short: by_folder[folder] for folder, short in short_names(by_folder).items()}
    chapters: dict[str, Chapter] = {}
    claims: list[Claim] = []
    for name, run in runs.items():
        chapter_of = {}
        kinds = Counter(section.config["experiment"] for section in run.results.sections.values())
        for part, section in run.results.sections.items():
            kind = section.config["experiment"]
            key = kind if name or not part else part
            title = (section.title or kind) if name else run.results.heading(part)
            chapter_of[part] = chapters.setdefault(key, Chapter(key, title, section.about))
            label = f"{name}: {part}" if name and kinds[kind] > 1 else name
            chapter_of[part].add(run.results, part, label)
        for judged in run.results.judgements:
            claims.append(claim := Claim(f"finding-{len(claims) + 1}", name, judged))
            if judged.part is not None:
                chapter_of[judged.part].claims.append(claim)
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    models = [model.name for run in runs.values() for model in run.results.plan.models]
    templates.globals |= {
        "key_columns": key_columns,
        "may_break": may_break,
        "criterion_strips": criterion_strips,
        "short": short_names(models),
    }
    compared = {name: run.results for name, run in runs.items()}
    images = (each[0] for chapter in chapters.values() for each in chapter.figures.values())
    return templates.get_template("page.html.jinja").render(
        runs=runs,
        folders=list(by_folder),
        lead=next(images, None),
        claims=claims,
        chapters=list(chapters.values()),
        evidence_tables=evidence_tables,
        against_the_paper=against_the_paper,
        views=[
            (": ".join(filter(None, (name, part, *names))), packed)
            for name, run in runs.items()
            for part, section in run.results.sections.items()
            for names, packed in explorer_views(section)
        ],
        terms=TERMS,
        differences=comparison.differences(compared) if len(runs) > 1 else None,
        settings=comparison.settings_table(compared) if len(runs) > 1 else None,
        comparison=comparison,
        rerun=rerun,
        judge_expectations=judge_expectations,
        methods_text=methods_text,
        models_table=models_table,
    )
