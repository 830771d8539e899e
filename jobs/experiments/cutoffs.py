"""Estimate each model's training cutoff to the month, and compare it with ACY and perplexity."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import model_validator

from whatyear.core.models.shape import Shape
from whatyear.core.probes import datelines
from whatyear.core.probes.acy import measure_acy
from whatyear.core.probes.cutoff import TENSE_YEARS, estimate_cutoff
from whatyear.core.probes.dating import in_years
from whatyear.core.probes.quiz import MAX_TOKENS, Question, prompt_for
from whatyear.core.prompts import Prompt
from whatyear.jobs.config.schema import AcySettings, Config, Some, Text
from whatyear.jobs.experiments.both_years import CURVE, TENSE, tense_row
from whatyear.jobs.experiments.perplexity import Perplexity
from whatyear.jobs.sources.data import find_files
from whatyear.jobs.sources.models import ModelFacts
from whatyear.jobs.sources.quiz_file import read_quiz
from whatyear.jobs.store.lineage import is_updated
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.experiment import Experiment, check_experiment
from whatyear.jobs.tasks.task import Columns, Rows, Task

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from whatyear.core.engine.text import TextModel
    from whatyear.core.models.formatter import ChatFormatter

_DATING: Columns = dict.fromkeys(("status", "month", "low", "high"), str)
_TOKENS, _TOKENS_PER_QUESTION = 2200, 100


class EstimateCutoff(Task):
    acy: AcySettings = AcySettings()
    questions: tuple[Question, ...] = ()

    @property
    def label(self) -> str:
        return "cutoff"

    def tokens(self, shape: Shape) -> int:
        return _TOKENS + _TOKENS_PER_QUESTION * len(self.questions)

    def requests(self) -> int:
        """The most HTTP requests needed; a server without log-probabilities needs fewer."""
        tense = self.acy.probe().steps + 12 * (sum(TENSE_YEARS) + 1)
        return datelines.MOST_REQUESTS + tense + len(self.questions)

    def run(self, context: TaskContext) -> Rows:
        return self.rows_for(context.text_model(), is_updated=is_updated(context.model))

    def rows_for(self, lm: "TextModel", *, is_updated: bool) -> Rows:
        [acy] = measure_acy(lm.engine, lm.formatter, [None], self.acy.probe(), stop_early=True)
        estimate = estimate_cutoff(lm, acy, self.questions, is_updated=is_updated)
        found = estimate.found
        row = tense_row(acy) | found._asdict() | {"based_on": estimate.based_on}
        row |= {"note": estimate.note, "estimate": in_years(found.month)}
        row |= {"estimate_low": in_years(found.low), "estimate_high": in_years(found.high)}
        return {
            "estimates": [row],
            "signals": [{"signal": name, **s._asdict()} for name, s in estimate.signals.items()],
            "datelines": datelines.dateline_rows(estimate.datelines),
            "tenses": [point._asdict() for point in estimate.tense_curve],
            "quiz": [
                {"id": q.id, "month": q.month, "question": q.text, "answer": q.answer}
                | {"is_control": q.is_control, **answer._asdict()}
                for q, answer in zip(self.questions, estimate.answers, strict=True)
            ],
        }


class Cutoffs(Experiment):
    version: ClassVar[int] = 3
    section: ClassVar[str] = "whatyear.reports.sections.cutoffs:Cutoffs"
    runs_on_a_server: ClassVar[bool] = True
    tables: ClassVar[Mapping[str, Columns]] = {
        "estimates": {
            **TENSE,
            **_DATING,
            **dict.fromkeys(("based_on", "note"), str),
            **dict.fromkeys(("estimate", "estimate_low", "estimate_high"), float),
        },
        "signals": {"signal": str, **_DATING},
        "datelines": {"order": str, "month": str, "logprob": float},
        "tenses": CURVE,
        "quiz": {
            **dict.fromkeys(("id", "month", "question", "answer", "reply", "letter"), str),
            **dict.fromkeys(("is_control", "right"), bool),
        },
        **Perplexity.tables,
    }

    acy: AcySettings = AcySettings()
    quiz: Some[Text] = ()
    # Settings of a `perplexity` experiment, whose results are shown beside the estimate.
    perplexity: dict[str, Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_recency(cls, given: Any) -> Any:
        """Drop the retired key `recency` if it is null, as in older saved configs; else raise."""
        if isinstance(given, Mapping) and given.get("recency") is not None:
            raise ValueError("recency dates no model: remove the key, or run `experiment: recency`")
        return (
            {k: v for k, v in given.items() if k != "recency"}
            if isinstance(given, Mapping)
            else given
        )

    @cached_property
    def _questions(self) -> tuple[Question, ...]:
        return tuple(read_quiz(find_files(self.quiz))) if self.quiz else ()

    @cached_property
    def _beside(self) -> list[Experiment]:
        if self.perplexity is None:
            return []
        common = self.model_dump(mode="json", include=set(Config.model_fields), exclude_unset=True)
        keys = common | self.perplexity | {"experiment": "perplexity"}
        return [check_experiment(keys, "perplexity")]

    def tasks(self, model: ModelFacts) -> Iterator[Task]:
        yield EstimateCutoff(acy=self.acy, questions=self._questions)
        for experiment in self._beside:
            yield from experiment.tasks(model)

    def check_data(self) -> None:
        for experiment in self._beside:
            experiment.check_data()

    def check_model(self, outline: "PreTrainedModel", formatter: "ChatFormatter") -> None:
        for experiment in self._beside:
            experiment.check_model(outline, formatter)

    def longest_input(self, formatter: "ChatFormatter") -> int:
        dated = formatter.encode([Prompt(text) for text in datelines.longest_texts()])
        asked = formatter.encode([prompt_for(formatter, q) for q in self._questions])
        return max(
            self.acy.longest(formatter, None),
            *map(len, dated),
            *(len(prompt) + MAX_TOKENS for prompt in asked),
            *(experiment.longest_input(formatter) for experiment in self._beside),
        )
