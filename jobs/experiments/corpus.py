"""Count past and non-past verbs by year in corpora, to compare with the LMs' tense preferences."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from pydantic import Field, model_validator

from whatyear.core.models.shape import Shape
from whatyear.core.protocol import YEAR, Punkt
from whatyear.jobs.config.schema import AcySettings, AnyCase, Count, ModelEntry, Some, Text
from whatyear.jobs.experiments.both_years import CURVE, TENSE, tense_row
from whatyear.jobs.experiments.counted import COUNTED, SUMMED, CorpusFiles, tense_tasks, try_corpora
from whatyear.jobs.sources.models import ModelFacts
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.experiment import Experiment
from whatyear.jobs.tasks.task import Columns, DataTask, Rows, Task

if TYPE_CHECKING:
    from whatyear.core.models.formatter import ChatFormatter

_TOKENS_PER_YEAR = 3


class ScanTense(Task):
    acy: AcySettings

    @property
    def label(self) -> str:
        return "tense curve"

    def tokens(self, shape: Shape) -> int:
        return (self.acy.last - self.acy.first + 1) * _TOKENS_PER_YEAR

    def run(self, context: TaskContext) -> Rows:
        from whatyear.core.probes.acy import measure_acy

        lm = context.load()
        [acy] = measure_acy(lm.engine, lm.formatter, [None], self.acy.probe())
        return {"years": [tense_row(acy)], "curves": [point._asdict() for point in acy.curve]}


class Corpus(Experiment):
    version: ClassVar[int] = 2
    section: ClassVar[str] = "whatyear.reports.sections.corpus:Corpus"
    tables: ClassVar[Mapping[str, Columns]] = {**COUNTED, "years": TENSE, "curves": CURVE}
    summed_tables: ClassVar[Mapping[str, tuple[str, ...]]] = SUMMED

    models: Some[ModelEntry] = ()
    corpora: Annotated[dict[Text, CorpusFiles], Field(min_length=1)]
    acy: AcySettings = AcySettings()
    sentences: AnyCase[Punkt] = "english"
    min_evidence: Count = 20

    @model_validator(mode="after")
    def _can_be_counted(self) -> Self:
        if self.acy.frame.count(YEAR) > 1 or re.search(
            r"[.?!]", "".join([self.acy.frame, *self.acy.past, *self.acy.non_past])
        ):
            raise ValueError(f"to be counted, the frame needs one {YEAR} and no end of a sentence")
        return self

    def tasks(self, model: ModelFacts) -> Iterator[Task]:
        yield ScanTense(acy=self.acy)

    def data_tasks(self) -> Iterator[tuple[str, DataTask]]:
        return tense_tasks(self.corpora, self.acy, self.sentences)

    def check_data(self) -> None:
        from whatyear.core.corpus.sentences import splitter

        splitter(self.sentences)
        try_corpora(self.corpora)

    def longest_input(self, formatter: "ChatFormatter") -> int:
        return self.acy.longest(formatter, None)
