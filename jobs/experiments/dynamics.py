"""Track ACY and DCY over training checkpoints, and count year mentions in each stage's data."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Self

from pydantic import model_validator

from whatyear.core.protocol import Punkt
from whatyear.jobs.config.schema import AnyCase, Text
from whatyear.jobs.experiments.counted import (
    COUNTED,
    SUMMED,
    CorpusFiles,
    shard_tasks,
    tense_tasks,
    try_corpora,
)
from whatyear.jobs.experiments.years import Years
from whatyear.jobs.tasks.task import Columns, DataTask


class Dynamics(Years):
    section: ClassVar[str] = "whatyear.reports.sections.dynamics:Dynamics"
    tables: ClassVar[Mapping[str, Columns]] = {**Years.tables, **COUNTED}
    summed_tables: ClassVar[Mapping[str, tuple[str, ...]]] = SUMMED

    # The training data, by stage name.
    corpora: dict[Text, CorpusFiles] = {}
    # The sentence splitter. If set, tenses are counted too, for a `corpus` experiment to reuse.
    sentences: AnyCase[Punkt] | None = None

    @model_validator(mode="after")
    def _can_count(self) -> Self:
        if self.sentences and self.acy.probe().steps_per_year > 1:
            raise ValueError("tenses are counted by year: with `sentences`, leave out the month")
        return self

    def data_tasks(self) -> Iterator[tuple[str, DataTask]]:
        if self.sentences:
            return tense_tasks(self.corpora, self.acy, self.sentences)
        return shard_tasks(self.corpora)

    def check_data(self) -> None:
        super().check_data()
        from whatyear.core.corpus.sentences import splitter

        splitter(self.sentences or "untrained")
        try_corpora(self.corpora)
