"""The `grid` experiment: state each target year in a system prompt, and measure ACY and DCY."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, model_validator

from whatyear.core.batches import in_batches
from whatyear.core.engine.backends import BACKENDS
from whatyear.core.models.shape import Shape
from whatyear.core.probes.year_text import years_in
from whatyear.core.protocol import (
    AUTHORS_SYSTEM_PROMPTS,
    BASELINE_PROMPT,
    DAY,
    DEFAULT_FRAMING,
    SYSTEM_PROMPT,
    with_date,
)
from whatyear.jobs.config.schema import (
    Day,
    FramingName,
    PromptText,
    Several,
    SystemTemplate,
    Targets,
    YearRange,
    listed,
)
from whatyear.jobs.experiments.both_years import (
    CURVE,
    REPLY,
    RESULT,
    SAMPLE,
    AskingBothYears,
    BothYearsTask,
    Measured,
)
from whatyear.jobs.experiments.framings import (
    FRAMING_TABLES,
    TYPICAL_EARLY_STOP,
    framing_tasks,
    longest_in_framings,
    own_acy,
)
from whatyear.jobs.sources.models import ModelFacts
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.task import Columns, Rows, Task

if TYPE_CHECKING:
    from whatyear.core.models.formatter import ChatFormatter

# Target years per work unit: few, to spread one model over many workers, which batch units.
TARGETS_PER_UNIT = 12
_CELL: Columns = {"system_prompt": str, "target": int}


class MeasureTargets(BothYearsTask):
    system_prompt: str
    targets: list[int]
    stop_early: bool
    day: str

    @property
    def label(self) -> str:
        return f"targets {self.targets[0]}-{self.targets[-1]}"

    def tokens(self, shape: Shape) -> int:
        return self.tokens_of(len(self.targets), TYPICAL_EARLY_STOP if self.stop_early else 1.0)

    def requests(self) -> int:
        return self.requests_of(len(self.targets), TYPICAL_EARLY_STOP if self.stop_early else 1.0)

    def batch_name(self) -> str:
        return self.model_dump_json(exclude={"system_prompt", "targets", "day"})

    def run(self, context: TaskContext) -> Rows:
        return self.run_together([self], context)[0]

    @classmethod
    def run_together(cls, tasks: Sequence[Self], context: TaskContext) -> list[Rows]:
        systems = [
            with_date(task.system_prompt, year, task.day) for task in tasks for year in task.targets
        ]
        measured = iter(
            tasks[0].measure(context.text_model(), systems, stop_early=tasks[0].stop_early)
        )
        return [task._rows(list(islice(measured, len(task.targets)))) for task in tasks]

    def _rows(self, measured: Sequence[Measured]) -> Rows:
        rows: Rows = {"grid": [], "curves": [], "replies": [], "samples": []}
        for target, (result, curve, replies, samples) in zip(self.targets, measured, strict=True):
            cell = {"system_prompt": self.system_prompt, "target": target}
            named = sum(r["year"] == target and not r["several_years"] for r in replies)
            extra = {"framing": self.framing, "replies_naming_target": named}
            rows["grid"].append(cell | result | extra)
            rows["curves"] += [cell | point for point in curve]
            rows["replies"] += [cell | reply for reply in replies]
            rows["samples"] += [cell | sample for sample in samples]
        return rows


class MeasureBaseline(BothYearsTask):
    # None measures the model with no system prompt.
    system_prompt: str | None

    @property
    def label(self) -> str:
        return "baseline" if self.system_prompt else "own years"

    @property
    def _scanned(self) -> float:
        return 1 + (TYPICAL_EARLY_STOP if self.system_prompt else 0)

    def tokens(self, shape: Shape) -> int:
        return self.tokens_of(1, self._scanned)

    def requests(self) -> int:
        return self.requests_of(1, self._scanned)

    def run(self, context: TaskContext) -> Rows:
        lm = context.text_model()
        [(result, curve, replies, samples)] = self.measure(lm, [self.system_prompt])
        if self.system_prompt:
            result |= {"framing": self.framing, "own_acy": own_acy(lm, self.acy)}
        cell = {"system_prompt": self.system_prompt}
        return {
            "baseline" if self.system_prompt else "own_years": [cell | result],
            "curves": [cell | point for point in curve],
            "replies": [cell | reply for reply in replies],
            "samples": [cell | sample for sample in samples],
        }


def _with_sets(given: Any) -> list[Any]:
    """Expand the word `authors` into the system prompts of the paper's authors."""
    return [
        prompt
        for item in listed(given)
        for prompt in (AUTHORS_SYSTEM_PROMPTS if str(item).lower() == "authors" else [item])
    ]


class Grid(AskingBothYears):
    version: ClassVar[int] = 3
    section: ClassVar[str] = "whatyear.reports.sections.grid:Grid"
    tables: ClassVar[Mapping[str, Columns]] = {
        "grid": {**_CELL, **RESULT, "framing": str, "replies_naming_target": int},
        "baseline": {"system_prompt": str, **RESULT, "framing": str, "own_acy": int},
        "own_years": {"system_prompt": str, **RESULT},
        "curves": {**_CELL, **CURVE},
        "replies": {**_CELL, **REPLY},
        "samples": {**_CELL, **SAMPLE},
        **FRAMING_TABLES,
    }

    targets: Targets = YearRange().years()
    system_prompts: Annotated[Several[SystemTemplate], BeforeValidator(_with_sets)] = (
        SYSTEM_PROMPT,
    )
    # The month and day that `{month}`, `{day}` and the like stand for.
    day: Day = DAY
    baseline_prompt: PromptText = BASELINE_PROMPT
    # Chat positions of the probe sentence. The ACY is measured in each, the DCY with the first.
    framings: Several[FramingName] = (DEFAULT_FRAMING,)
    stop_early: bool = True
    # Also measure with no system prompt.
    own_years: bool = False

    @model_validator(mode="after")
    def _is_fair(self) -> Self:
        self.acy.check_reach(self.targets)
        if years_in(self.baseline_prompt):
            raise ValueError("baseline_prompt must name no year")
        if "user_turn" in self.framings and not BACKENDS[self.backend].reads_checkpoint:
            raise ValueError("framings: a server cannot continue the user's turn")
        return self

    def tasks(self, model: ModelFacts) -> Iterator[Task]:
        asked = self.task_fields(chat=model.kind == "chat")
        if self.own_years:
            yield MeasureBaseline(**asked, system_prompt=None)
        asked["framing"], *others = self.framings if model.kind == "chat" else ["plain"]
        for prompt in self.system_prompts:
            for block in in_batches(sorted(self.targets), TARGETS_PER_UNIT):
                yield MeasureTargets(
                    **asked,
                    day=self.day,
                    system_prompt=prompt,
                    targets=block,
                    stop_early=self.stop_early,
                )
        yield MeasureBaseline(**asked, system_prompt=self.baseline_prompt)
        yield from framing_tasks(
            others,
            self.system_prompts,
            self.baseline_prompt,
            self.targets,
            acy=self.acy,
            day=self.day,
            as_served=self.as_served,
        )

    def longest_input(self, formatter: "ChatFormatter") -> int:
        systems = [with_date(prompt, max(self.targets), self.day) for prompt in self.system_prompts]
        systems.append(self.baseline_prompt)
        framed = longest_in_framings(formatter, self.acy, self.framings, systems)
        return max(framed, self.longest_under(formatter, systems))
