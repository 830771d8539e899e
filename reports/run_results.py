"""The results of a run's finished work units, as one report section for each experiment."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from itertools import groupby
from pkgutil import resolve_name

from whatyear.core.batches import in_batches
from whatyear.core.errors import InputError
from whatyear.jobs.sources.models import PinnedModel
from whatyear.jobs.store.plan import Plan
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.store.tables import Tables, as_declared, collect_tables, read_provenance
from whatyear.jobs.tasks.experiment import find_experiment
from whatyear.jobs.tasks.task import Columns
from whatyear.reports.charts import house_style, side_by_side
from whatyear.reports.scorecard import Judgement, judgements, scorecard
from whatyear.reports.section import Panel, ResultTable, Section

RECORDED = ("date", "device", "server_writes_date")
_PLOTS_PER_SHEET = 16


class RunResults:
    def __init__(self, store: Store, plan: Plan) -> None:
        # While `--redo` recomputes a work unit, its old results are shown until new ones exist.
        done, stored = store.done(), store.stored() & plan.unit_keyed.keys()
        for cause in store.damage(plan, artifacts=False).values():
            raise InputError(f"{cause}; run again to redo it")
        self._unit_paths = [store.unit_path(key) for key in sorted(stored)]
        self.plan, self.units_done = plan, len(done & stored)
        self._measured: dict[str, set[str]] = {}
        self.sections: dict[str, Section] = {}
        for part, config in plan.parts.items():
            units = [unit for unit in plan.units if unit.part == part]
            kind, declared, summed = _describe(config["experiment"])
            if tables := collect_tables(store, [u for u in units if u.key in stored], summed):
                complete = {u.model for u in units} - {u.model for u in units if u.key not in done}
                self._measured[part] = {u.model for u in units if u.key in stored}
                tables = as_declared(tables, declared)
                self.sections[part] = kind(
                    tables, config, plan.model_named, frozenset(complete), self.sections
                )
        for section in self.sections.values():
            section.tables |= section.derive()

    @cached_property
    def tables(self) -> Tables:
        tables = {
            _joined(part, ".", name): table
            for part, section in self.sections.items()
            for name, table in section.tables.items()
        }
        is_study = any(self.sections.keys())
        return tables | ({"scorecard": scorecard(self.judgements)} if is_study else {})

    @cached_property
    def judgements(self) -> list[Judgement]:
        return judgements(self.sections)

    @cached_property
    def provenance(self) -> Mapping[str, Counter[str]]:
        """How many work units ran with each library version, and each date, device and so on."""
        counts = defaultdict[str, Counter[str]](Counter)
        for path in self._unit_paths:
            facts = read_provenance(path)
            recorded = {name: facts[name] for name in RECORDED if name in facts}
            for name, value in (facts["versions"] | recorded).items():
                counts[name][str(value)] += 1
        return dict(counts)

    def models_in(self, *parts: str) -> list[PinnedModel]:
        """The models that have results in any of the run's experiments named in `parts`."""
        names = set[str]().union(*(self._measured[part] for part in parts))
        return [model for model in self.plan.models if model.name in names]

    def heading(self, part: str) -> str:
        section = self.sections[part]
        title, kind = section.title or part or section.config["experiment"], type(section)
        is_shared = sum(type(each) is kind for each in self.sections.values()) > 1
        return f"{title} ({part})" if section.title and is_shared else str(title)

    def title(self) -> str:
        """A run of one experiment is named after that experiment."""
        titles = {section.title for section in self.sections.values()}
        return (titles.pop() if len(titles) == 1 else "") or "What year does the model think it is?"

    def uses_the_papers_measures(self) -> bool:
        return any(config.keys() & {"acy", "dcy"} for config in self.plan.parts.values())

    def result_tables(self) -> Iterator[ResultTable]:
        for part in self.sections:
            for table in self.result_tables_of(part):
                yield table._replace(title=_joined(part, ": ", table.title))

    def result_tables_of(self, part: str) -> Iterator[ResultTable]:
        for table in self.sections[part].result_tables():
            if table.rows:
                yield table._replace(title=self._marked(part, table.title))

    def panels(self) -> Iterator[Panel]:
        for part in self.sections:
            for panel in self.panels_of(part):
                yield panel._replace(heading=_joined(part, ": ", panel.heading))

    def panels_of(self, part: str) -> Iterator[Panel]:
        for panel in iter(partial(_next_in_style, self.sections[part].panels()), None):
            yield panel._replace(caption=self._marked(part, panel.caption))

    def sheets(self, width: float) -> Iterator[Panel]:
        """Multi-panel figures for a paper, each combining the plots that share a heading."""
        for part, section in self.sections.items():
            for heading, plots in groupby(section.plots(), lambda plot: plot.heading):
                for number, batch in enumerate(in_batches(plots, _PLOTS_PER_SHEET), start=1):
                    if len(batch) > 1:
                        with house_style():
                            figure = side_by_side(batch, width)
                        caption = self._marked(part, f"panels {number}")
                        yield Panel(_joined(part, ": ", heading), caption, figure)

    def _marked(self, part: str, name: str) -> str:
        section = self.sections[part]
        is_marked = section.uses_generated_data() and name not in section.tables_without_data
        return f"{name} (with generated data)" if is_marked else name

    def scores(self) -> Mapping[str, float]:
        return {
            _joined(name, " in ", part): score
            for part, section in self.sections.items()
            for name, score in section.scores().items()
            if score is not None
        }


def _next_in_style(panels: Iterator[Panel]) -> Panel | None:
    """Draw one panel, so that matplotlib's global style is restored before the caller runs."""
    with house_style():
        return next(panels, None)


def _describe(
    name: str,
) -> tuple[type[Section], Mapping[str, Columns], Mapping[str, tuple[str, ...]]]:
    """An experiment's section class and tables; defaults if its plug-in is not installed."""
    try:
        experiment = find_experiment(name)
    except InputError:
        return Section, {}, {}
    section = resolve_name(experiment.section) if experiment.section else Section
    return section, experiment.tables, experiment.summed_tables


def _joined(first: str, joint: str, second: str) -> str:
    return joint.join(filter(None, (first, second)))
