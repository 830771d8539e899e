"""Test the ACY with other probe sentences, verbs and chat layouts, and with the verb first."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import model_validator

from whatyear.core.models.shape import Shape
from whatyear.core.protocol import (
    BASELINE_PROMPT,
    DEFAULT_FRAMING,
    MANY_NON_PAST,
    MANY_PAST,
    SYSTEM_PROMPT,
    with_date,
)
from whatyear.jobs.config.prompt_names import NamedPrompts
from whatyear.jobs.config.schema import (
    FrameTemplate,
    FramingName,
    PromptText,
    ScanSettings,
    Several,
    Some,
    SystemTemplate,
    Targets,
    VerbList,
)
from whatyear.jobs.experiments.both_years import CURVE, TENSE, tense_row
from whatyear.jobs.experiments.framings import FRAMING_TABLES, framing_tasks, longest_in_framings
from whatyear.jobs.io.documents import Settings, check
from whatyear.jobs.sources.models import ModelFacts
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.experiment import Experiment
from whatyear.jobs.tasks.task import Columns, Rows, Task

if TYPE_CHECKING:
    from whatyear.core.models.formatter import ChatFormatter

_PROBE: Columns = {"frame": str, "verbs": str}
_TOKENS_PER_YEAR = 3
# Default years to state in the prompt: balanced around the present, with every last digit.
_TARGETS = range(1957, 2094, 7)


class VerbSet(Settings):
    past: VerbList
    non_past: VerbList


class ScanFrame(Task):
    # The name of the verb list.
    verbs: str
    acy: ScanSettings

    @property
    def label(self) -> str:
        return f"{self.acy.frame}, {self.verbs} verbs"

    def tokens(self, shape: Shape) -> int:
        return self.acy.probe().steps * _TOKENS_PER_YEAR

    def run(self, context: TaskContext) -> Rows:
        from whatyear.core.probes.acy import measure_acy

        lm, cell = context.load(), {"frame": self.acy.frame, "verbs": self.verbs}
        [acy] = measure_acy(lm.engine, lm.formatter, [None], self.acy.probe())
        return {
            "frames": [cell | tense_row(acy)],
            "curves": [cell | p._asdict() for p in acy.curve],
        }


class ScoreOpenings(Task):
    openings: tuple[str, ...]
    first: int
    last: int

    @property
    def label(self) -> str:
        return "tense before year"

    def tokens(self, shape: Shape) -> int:
        return (self.last - self.first + 1) * len(self.openings) // 4

    def run(self, context: TaskContext) -> Rows:
        from whatyear.core.probes.year_after_verb import last_likely_year, year_logprobs

        lm, years = context.load(), range(self.first, self.last + 1)
        rows: Rows = {"openings": [], "year_curves": []}
        for opening in self.openings:
            logprobs, cell = (
                year_logprobs(lm.engine, opening, years),
                {"opening": opening},
            )
            rows["openings"].append(cell | {"last_likely_year": last_likely_year(years, logprobs)})
            rows["year_curves"] += [
                cell | {"year": year, "logprob": logprob}
                for year, logprob in zip(years, logprobs, strict=True)
            ]
        return rows


class Robustness(Experiment, NamedPrompts):
    version: ClassVar[int] = 3
    section: ClassVar[str] = "whatyear.reports.sections.robustness:Robustness"
    tables: ClassVar[Mapping[str, Columns]] = {
        "frames": {**_PROBE, **TENSE},
        "curves": {**_PROBE, **CURVE},
        "openings": {"opening": str, "last_likely_year": int},
        "year_curves": {"opening": str, "year": int, "logprob": float},
        **FRAMING_TABLES,
    }

    acy: ScanSettings = ScanSettings()
    frames: Several[FrameTemplate] = (
        *("In {year} there", "During {year} there", "In {year}, there", "In {year} they"),
        "In the year {year} there",
    )
    # Verb sets to try in addition to the one in `acy`, by name.
    verbs: dict[str, VerbSet] = {"many": VerbSet(past=MANY_PAST, non_past=MANY_NON_PAST)}
    openings: Several[PromptText] = (
        *("There was a meeting in", "There is a meeting in", "There will be a meeting in"),
    )
    # Chat positions of the probe sentence; each is tested with every target year in the prompt.
    framings: Some[FramingName] = (DEFAULT_FRAMING, "empty_request", "user_turn", "plain")
    system_prompt: SystemTemplate = SYSTEM_PROMPT
    targets: Targets | None = None

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        self.acy.check_reach(self.targets or ())
        return self

    def _probes(self) -> Iterator[tuple[str, ScanSettings]]:
        sets = {"protocol": {}, **{name: dict(verbs) for name, verbs in self.verbs.items()}}
        for frame in self.frames:
            for name, verbs in sets.items():
                yield (
                    name,
                    check(
                        ScanSettings, {**dict(self.acy), "frame": frame, **verbs}, f"verbs.{name}"
                    ),
                )

    def tasks(self, model: ModelFacts) -> Iterator[Task]:
        for name, acy in self._probes():
            yield ScanFrame(verbs=name, acy=acy)
        yield ScoreOpenings(openings=self.openings, first=self.acy.first, last=self.acy.last)
        if model.kind == "chat":
            targets = self.targets or [y for y in _TARGETS if self.acy.first < y <= self.acy.last]
            framings = dict.fromkeys(self.framings)
            yield from framing_tasks(
                framings, [self.system_prompt], BASELINE_PROMPT, targets, acy=self.acy
            )

    def longest_input(self, formatter: "ChatFormatter") -> int:
        opened = formatter.encode(
            [formatter.opening(None, "").then(f"{text} {self.acy.last}") for text in self.openings]
        )
        systems = [with_date(self.system_prompt, self.acy.last)] if formatter.chat else []
        return max(
            *map(len, opened),
            *(acy.longest(formatter, None) for _, acy in self._probes()),
            longest_in_framings(formatter, self.acy, self.framings, systems),
        )
