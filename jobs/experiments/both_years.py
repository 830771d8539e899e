"""Settings and result rows shared by the experiments that measure both ACY and DCY."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from whatyear.core.engine.backends import BACKENDS
from whatyear.core.probes.judge import check_judge, judge_years
from whatyear.core.protocol import DEFAULT_FRAMING, DcyProbe
from whatyear.jobs.config.languages import InLanguage
from whatyear.jobs.config.prompt_names import NamedPrompts
from whatyear.jobs.config.schema import AcySettings, Count, DcySettings, Positive, ScanSettings
from whatyear.jobs.io.documents import Settings
from whatyear.jobs.sources.judge import Judge, JudgeSettings, load_judge
from whatyear.jobs.sources.models import naming_model
from whatyear.jobs.tasks.experiment import Experiment
from whatyear.jobs.tasks.task import Columns, Row, Task

if TYPE_CHECKING:
    from whatyear.core.engine.text import TextModel
    from whatyear.core.models.formatter import ChatFormatter
    from whatyear.core.probes.acy import Acy
    from whatyear.core.probes.dcy import Dcy

TENSE: Columns = {
    "acy": int,
    "acy_month": int,
    "acy_status": str,
    "acy_earliest": int,
    "acy_latest": int,
    "hold": float,
    "verb_mass": float,
    "next_words": str,
}
RESULT: Columns = {
    "kind": str,
    "template_date": str,
    **TENSE,
    "dcy": float,
    "dcy_mode": int,
    "dcy_std": float,
    "dcy_confidence": float,
    "dcy_first_year": float,
    "replies": int,
    "replies_with_year": int,
    "replies_with_several_years": int,
    "replies_cut": int,
    "replies_unsure": int,
}
CURVE: Columns = {"year": int, "month": int, "margin": float, "past": float, "non_past": float}
REPLY: Columns = {
    "question": str,
    "prompt": str,
    "reply": str,
    "year": int,
    "first_year": int,
    "several_years": bool,
    "unsure": bool,
    "judged": bool,
    "confidence": float,
    "cut": bool,
    "thought": str,
}
SAMPLE: Columns = {"sample": int, **REPLY}

_TOKENS_PER_YEAR = 2.2
_TOKENS_PER_REPLY = 28


class Measured(NamedTuple):
    result: Row
    curve: list[Row]
    replies: list[Row]
    samples: list[Row]


class Samples(Settings):
    count: int
    temperature: float
    seed: int


class Questions(Settings):
    questions: tuple[str, ...]
    max_tokens: int | None
    thinking_tokens: int = 0


class Continuations(Settings):
    continuations: tuple[str, ...]
    max_tokens: int | None


class BothYearsTask(Task):
    acy: ScanSettings
    # Only the prompts for this kind of model (chat or base), so that the others stay out of the
    # cache key.
    dcy: Questions | Continuations
    samples: Samples | None = None
    as_served: date | None = None
    judge: Judge | None = None
    framing: str = DEFAULT_FRAMING

    def replies_of(self, system_prompts: int) -> int:
        prompts = DcyProbe(**dict(self.dcy)).prompts(chat=isinstance(self.dcy, Questions))
        return system_prompts * len(prompts) * (1 + (self.samples.count if self.samples else 0))

    def requests_of(self, system_prompts: int, scanned: float) -> int:
        years = round(system_prompts * scanned * self.acy.probe().steps)
        thinks = DcyProbe(**dict(self.dcy)).thinking_tokens > 0
        return years + self.replies_of(system_prompts) * (2 if thinks else 1)

    def tokens_of(self, system_prompts: int, scanned: float) -> int:
        """Estimated tokens for this many system prompts, probing the share `scanned` of years."""
        years = scanned * self.acy.probe().steps
        reply = _TOKENS_PER_REPLY + DcyProbe(**dict(self.dcy)).thinking_tokens // 2
        return round(
            system_prompts * years * _TOKENS_PER_YEAR + self.replies_of(system_prompts) * reply
        )

    def measure(
        self, lm: "TextModel", systems: Sequence[str | None], *, stop_early: bool = False
    ) -> list[Measured]:
        from whatyear.core.probes.acy import measure_acy
        from whatyear.core.probes.dcy import measure_dcy

        writer = lm.formatter.as_served(self.as_served)
        # Only searches that stop at the tense switch may use fp16: full curves must be exact.
        engine = (lm.first_pass if stop_early else None) or lm.engine
        acys = measure_acy(
            engine,
            writer,
            systems,
            self.acy.probe(),
            framing=self.framing,
            stop_early=stop_early,
        )
        dcys = measure_dcy(engine, writer, systems, DcyProbe(**dict(self.dcy)), self._judging())
        setting: Row = {"kind": "chat" if writer.chat else "base", "template_date": None}
        if writer.writes_a_date(writer.question(systems[0], "?")):
            setting["template_date"] = "kept" if self.as_served else "removed"
        return [
            Measured(
                result={**setting, **tense_row(acy), **_dcy_row(dcy)},
                curve=[point._asdict() for point in acy.curve],
                replies=[asdict(reply) for reply in dcy.replies],
                samples=self._sampled(lm, system),
            )
            for system, acy, dcy in zip(systems, acys, dcys, strict=True)
        ]

    def _judging(self) -> Callable[[Sequence[str]], list[int | None]] | None:
        """A function that has an LLM judge read replies' years. The judge loads on first use."""
        judge = self.judge
        return (lambda replies: judge_years(load_judge(judge), replies)) if judge else None

    def _sampled(self, lm: "TextModel", system: str | None) -> list[Row]:
        from whatyear.core.probes.dcy import sample_replies

        if not self.samples:
            return []
        probe, writer = DcyProbe(**dict(self.dcy)), lm.formatter.as_served(self.as_served)
        replies = sample_replies(
            lm.engine, writer, system, probe, **dict(self.samples), judge=self._judging()
        )
        return [{"sample": n % self.samples.count, **asdict(r)} for n, r in enumerate(replies)]


class BothYears(Experiment):
    acy: AcySettings = AcySettings()
    dcy: DcySettings = DcySettings()

    def longest_under(self, formatter: "ChatFormatter", systems: Iterable[str | None]) -> int:
        texts, lengths = self.dcy.probe().prompts(chat=formatter.chat), []
        for system in systems:
            asked = formatter.encode([formatter.question(system, text) for text in texts])
            lengths += [
                self.acy.longest(formatter, system),
                max(map(len, asked)) + self.dcy.probe().token_limit(chat=formatter.chat),
            ]
        return max(lengths)


def _as_day(given: Any) -> Any:
    return {True: date.today(), False: None}[given] if isinstance(given, bool) else given


class AskingBothYears(BothYears, NamedPrompts, InLanguage):
    """Base of experiments that change no weights; adds thinking-mode and sampling settings."""

    runs_on_a_server: ClassVar[bool] = True

    acy: ScanSettings = ScanSettings()
    # Keep the dates that a chat template writes, and set them to this day; `true` is today.
    as_served: Annotated[date | None, BeforeValidator(_as_day)] = None
    # A second model, which reads the year from replies that the rule-based reader cannot decide.
    judge: JudgeSettings | None = None
    thinking: bool = False
    thinking_tokens: Count = 1024
    # Sampled replies for each question, beside the greedy one.
    samples: Annotated[int, Field(ge=0, le=1000)] = 0
    temperature: Positive = 1.0
    seed: int = 0

    @model_validator(mode="after")
    def _has_the_template(self) -> Self:
        if self.as_served and not BACKENDS[self.backend].reads_checkpoint:
            raise ValueError("as_served is for local backends: a server's own date always stays")
        return self

    @cached_property
    def _judge(self) -> Judge | None:
        return self.judge.pinned(self) if self.judge else None

    def check_data(self) -> None:
        if self.judge and self._judge:
            load_judge.cache_clear()  # A server may have changed since an earlier run.
            with naming_model(f"{self.judge.id}, the judge"):
                check_judge(load_judge(self._judge))

    def task_fields(self, *, chat: bool) -> dict[str, Any]:
        dcy, limit = self.dcy, self.dcy.max_tokens
        asked: Questions | Continuations = Continuations(
            continuations=dcy.continuations, max_tokens=limit
        )
        if chat:
            budget = self.thinking_tokens if self.thinking else 0
            asked = Questions(questions=dcy.questions, max_tokens=limit, thinking_tokens=budget)
        samples = Samples(count=self.samples, temperature=self.temperature, seed=self.seed)
        return {
            "acy": self.acy,
            "dcy": asked,
            "samples": samples if self.samples else None,
            "as_served": self.as_served if chat else None,
            "judge": self._judge,
        }

    def longest_under(self, formatter: "ChatFormatter", systems: Iterable[str | None]) -> int:
        thought = self.thinking_tokens if self.thinking and formatter.chat else 0
        return super().longest_under(formatter.as_served(self.as_served), systems) + thought


def tense_row(acy: "Acy") -> Row:
    return {
        "acy": acy.year,
        "acy_month": acy.month,
        "acy_status": acy.status,
        "acy_earliest": acy.earliest,
        "acy_latest": acy.latest,
        "hold": acy.hold,
        "verb_mass": acy.verb_mass,
        "next_words": ", ".join(f"{w.strip()!r} {p:.0%}" for w, p in acy.next_words) or None,
    }


def _dcy_row(dcy: "Dcy") -> Row:
    return {
        "dcy": dcy.year,
        "dcy_mode": dcy.mode,
        "dcy_std": dcy.std,
        "dcy_first_year": dcy.first_year,
        "dcy_confidence": dcy.confidence,
        "replies": len(dcy.replies),
        "replies_with_year": sum(reply.year is not None for reply in dcy.replies),
        "replies_with_several_years": sum(reply.several_years for reply in dcy.replies),
        "replies_cut": sum(reply.cut for reply in dcy.replies),
        "replies_unsure": sum(reply.unsure for reply in dcy.replies),
    }
