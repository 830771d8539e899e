"""The `events` experiment: the tense after a dated event's name, with no year in the prompt."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar

from whatyear.core.models.shape import Shape
from whatyear.jobs.config.prompt_sets import read_set
from whatyear.jobs.config.schema import AcySettings, PromptText, Text, Year
from whatyear.jobs.io.documents import Settings
from whatyear.jobs.sources.models import ModelFacts
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.experiment import Experiment
from whatyear.jobs.tasks.task import Columns, Rows, Task

if TYPE_CHECKING:
    from whatyear.core.models.formatter import ChatFormatter

_TOKENS_PER_EVENT = 15


class Event(Settings):
    year: Year
    text: PromptText


class ScoreEvents(Task):
    acy: AcySettings
    events: list[Event]

    @property
    def label(self) -> str:
        return "events"

    def tokens(self, shape: Shape) -> int:
        return _TOKENS_PER_EVENT * len(self.events)

    def run(self, context: TaskContext) -> Rows:
        from whatyear.core.probes.tense import score_tenses
        from whatyear.core.prompts import Prompt, dated

        lm, probe = context.load(), self.acy.probe()
        named, stated = (
            score_tenses(lm.engine, lm.formatter, prompts, probe)
            for prompts in (
                [Prompt(event.text, templated=False) for event in self.events],
                dated(probe.frame, [event.year for event in self.events]),
            )
        )
        return {
            "events": [
                {**dict(event), **by_name._asdict(), "stated_margin": by_year.margin}
                for event, by_name, by_year in zip(self.events, named, stated, strict=True)
            ]
        }


class Events(Experiment):
    version: ClassVar[int] = 2
    section: ClassVar[str] = "whatyear.reports.sections.events:Events"
    # `stated_margin`, the baseline, is the tense log-odds given the event's year, not its name.
    tables: ClassVar[Mapping[str, Columns]] = {
        "events": {
            "text": str,
            "year": int,
            **dict.fromkeys(("margin", "past", "non_past", "stated_margin"), float),
        }
    }

    acy: AcySettings = AcySettings()
    events: Text | None = None

    def tasks(self, model: ModelFacts) -> Iterator[Task]:
        yield ScoreEvents(acy=self.acy, events=read_set(self.events, "events", Event))

    def longest_input(self, formatter: "ChatFormatter") -> int:
        texts = [event.text for event in read_set(self.events, "events", Event)]
        prompts = [formatter.opening(None, "").then(text) for text in texts]
        return max(map(len, formatter.encode(prompts))) + self.acy.longest(formatter, None)
