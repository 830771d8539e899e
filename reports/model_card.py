"""A run's results as Markdown, to paste into a model card. All text is escaped."""

import re
from collections.abc import Iterator, Sequence

from whatyear.reports.methods import methods_text, models_table
from whatyear.reports.run_results import RunResults
from whatyear.reports.section import ResultTable
from whatyear.reports.summary import TERMS, against_the_paper

# Characters that would start markup, mathematics, a link, an emoji, a list or a horizontal rule.
_SPECIAL = re.compile(
    r"[`*_\[\]<>|&~$#@]|:(?=\S)|(?<=www)\.|^[-+=](?=[-+= ]|$)", flags=re.IGNORECASE
)
_NUMBERED = re.compile(r"^(\d+)([.)] )")


def _escaped(text: object) -> str:
    # The Hugging Face Hub renders \\( and \\[ as mathematics, so backslashes become HTML entities.
    plain = _SPECIAL.sub(
        lambda found: f"\0{found[0]}", " ".join(str(text).replace("\0", "").split())
    )
    return _NUMBERED.sub("\\1\0\\2", plain).replace("\\", "&#92;").replace("\0", "\\")


def as_markdown(table: ResultTable) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_escaped, cells))} |"

    rows = [line(table.columns), "|" + "---|" * len(table.columns), *map(line, table.rows)]
    blocks = (f"#### {_escaped(table.title)}", "\n".join(rows), _escaped(table.note))
    return "\n\n".join(filter(None, blocks))


def model_card(results: RunResults) -> str:
    return "\n\n".join(filter(None, _blocks(results))) + "\n"


def _blocks(results: RunResults) -> Iterator[str]:
    yield f"## {_escaped(results.title())}"
    if results.units_done < (units := len(results.plan.unit_keyed)):
        yield f"**This run is incomplete:** {results.units_done} of {units} units are done."
    yield _escaped(f"Measured with whatyear. {TERMS * results.uses_the_papers_measures()}")
    for part, section in results.sections.items():
        yield f"### {_escaped(results.heading(part))}" if part else "### Results"
        yield _escaped(section.takeaway())
        yield from map(as_markdown, results.result_tables_of(part))
    if tally := against_the_paper(results.judgements):
        rows = [
            [
                each.finding.name,
                each.verdict,
                each.finding.paper,
                each.this_run(),
                each.finding.rule(),
            ]
            for each in results.judgements
            if each.verdict != "not run"
        ]
        columns = ["Finding", "Verdict", "The paper", "This run", "Rule"]
        yield "### Compared with the paper"
        yield as_markdown(ResultTable("Findings", tally, columns, rows))
    yield "### Methods"
    yield from (f"**{_escaped(title)}** {_escaped(text)}" for title, text in methods_text(results))
    yield as_markdown(models_table(results.plan))
