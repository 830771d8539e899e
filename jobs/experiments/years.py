"""The `years` experiment: each model's ACY and DCY, and its tense preference for every year."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar

from whatyear.core.models.shape import Shape
from whatyear.jobs.config.schema import PromptText
from whatyear.jobs.experiments.both_years import (
    CURVE,
    REPLY,
    RESULT,
    SAMPLE,
    AskingBothYears,
    BothYearsTask,
)
from whatyear.jobs.sources.models import ModelFacts
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.task import Columns, Rows, Task

if TYPE_CHECKING:
    from whatyear.core.engine.text import TextModel
    from whatyear.core.models.formatter import ChatFormatter


class MeasureYears(BothYearsTask):
    system_prompt: str | None

    @property
    def label(self) -> str:
        return "both years"

    def tokens(self, shape: Shape) -> int:
        return self.tokens_of(1, 1.0)

    def requests(self) -> int:
        return self.requests_of(1, 1.0)

    def run(self, context: TaskContext) -> Rows:
        return self.rows_for(context.text_model())

    def rows_for(self, lm: "TextModel") -> Rows:
        [(result, curve, replies, samples)] = self.measure(lm, [self.system_prompt])
        row = {"system_prompt": self.system_prompt, **result}
        return {"years": [row], "curves": curve, "replies": replies, "samples": samples}


class Years(AskingBothYears):
    version: ClassVar[int] = 3
    section: ClassVar[str] = "whatyear.reports.sections.years:Years"
    tables: ClassVar[Mapping[str, Columns]] = {
        "years": {"system_prompt": str, **RESULT},
        "curves": CURVE,
        "replies": REPLY,
        "samples": SAMPLE,
    }

    system_prompt: PromptText | None = None

    def tasks(self, model: ModelFacts) -> Iterator[Task]:
        yield self.task(chat=model.kind == "chat")

    def task(self, *, chat: bool) -> MeasureYears:
        return MeasureYears(**self.task_fields(chat=chat), system_prompt=self.system_prompt)

    def longest_input(self, formatter: "ChatFormatter") -> int:
        return self.longest_under(formatter, [self.system_prompt])
