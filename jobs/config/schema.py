"""The settings that every experiment shares."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from whatyear.core.engine.backends import BACKENDS
from whatyear.core.protocol import (
    DATE_PARTS,
    DEFAULT_FRAMING,
    FRAMINGS,
    SEPARATORS,
    YEAR,
    AcyProbe,
    DcyProbe,
    with_month,
)
from whatyear.jobs.config.placeholders import OFFSET, check_placeholders
from whatyear.jobs.io.documents import Settings, suggestion
from whatyear.jobs.io.secrets import refuse_secrets

if TYPE_CHECKING:
    from whatyear.core.models.formatter import ChatFormatter

Item = TypeVar("Item", bound=Hashable)
Kind = Literal["base", "chat"]


def one_of(known: Collection[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in known:
            raise ValueError(f"{name!r} is unknown; {suggestion(name, known)}")
        return name

    return AfterValidator(check)


def listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple | range) else [given]


def _some_and_distinct[Item: Hashable](items: tuple[Item, ...]) -> tuple[Item, ...]:
    if not items:
        raise ValueError("the list is empty")
    item, count = Counter(items).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{item} is listed twice")
    return items


def _trimmed(text: str) -> str:
    """Strip outer white space, which YAML blocks add and which would change the tokens."""
    if not text.strip():
        raise ValueError("the text is empty")
    return text.strip()


def _template(*placeholders: str) -> AfterValidator:
    def check(text: str) -> str:
        if YEAR not in check_placeholders(text, [YEAR, *placeholders]):
            raise ValueError(f"{text!r} has no {YEAR} in it")
        return text

    return AfterValidator(check)


def _is_a_day(text: str) -> str:
    try:
        date.fromisoformat(f"2001-{text}")
    except ValueError:
        raise ValueError(f"{text!r} is not a day of every year, as MM-DD") from None
    return text


def _verbs(given: Any) -> Any:
    """Split verb lists at commas and the like: `is,are,will` is three, `will have been` is one."""
    items = [
        part.strip() if isinstance(item, str) else part
        for item in listed(given)
        for part in (
            re.split(r"[,;/|\u3001\uff0c\uff1b]", item) if isinstance(item, str) else [item]
        )
    ]
    for words in (item.split() for item in items if isinstance(item, str)):
        if len(words) > 1 and set(words) <= {*AcyProbe.past, *AcyProbe.non_past}:
            raise ValueError(f"{' '.join(words)!r} is several verbs: put commas between them")
    return items


def _framing(text: str) -> str:
    """Validate a framing (where the probe sentence goes in a chat): a known name, or a sentence to
    use as the user's turn. Any other single word is taken for a typo."""
    known = [DEFAULT_FRAMING, *FRAMINGS]
    if (name := re.sub("[ -]", "_", text.lower())) in known:
        return name
    if re.fullmatch(r"[a-z]+|\w*[_-]\w*", text, re.ASCII):
        raise ValueError(f"{text!r} is no framing, nor a sentence; {suggestion(text, known)}")
    return text


def _without_hub_token(options: Any) -> Any:
    """Drop `hf_token`, which a backend never needs: it loads from a local folder."""
    if not isinstance(options, dict):
        return options
    return refuse_secrets({name: options[name] for name in options if name != "hf_token"})


def _is_month(text: str) -> str:
    if not re.fullmatch(r"[12]\d{3}-(0[1-9]|1[0-2])", text):
        raise ValueError(f"{text!r} is not a month as YYYY-MM")
    return text


def _is_device(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", text):
        raise ValueError(f"{text!r} is not auto, cpu, cuda or cuda:N")
    return text


def _expanded(given: Any) -> Any:
    return YearRange.model_validate(given).years() if isinstance(given, dict) else given


def check_order(first: int, last: int) -> None:
    if first > last:
        raise ValueError(f"the range is reversed, so it is empty: first {first} > last {last}")


Some = Annotated[tuple[Item, ...], BeforeValidator(listed)]
Several = Annotated[Some[Item], AfterValidator(_some_and_distinct)]
Text = Annotated[str, AfterValidator(_trimmed)]
PromptText = Annotated[Text, AfterValidator(check_placeholders)]
YearTemplate = Annotated[Text, _template()]
FrameTemplate = Annotated[Text, _template("{month}", "{month_name}")]
SystemTemplate = Annotated[Text, _template(OFFSET, *DATE_PARTS)]
VerbList = Annotated[Several[PromptText], BeforeValidator(_verbs)]
FramingName = Annotated[PromptText, AfterValidator(_framing)]
AnyCase = Annotated[Item, BeforeValidator(lambda v: v.lower() if isinstance(v, str) else v)]
# A month and a day, as MM-DD.
Day = Annotated[str, AfterValidator(_is_a_day)]
Year = Annotated[int, Field(ge=1000, le=2999)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Month = Annotated[str, AfterValidator(_is_month)]
BackendOptions = Annotated[dict[str, JsonValue], BeforeValidator(_without_hub_token)]


class YearRange(Settings):
    first: Year = 1900
    last: Year = 2250
    step: Count = 1

    def years(self) -> tuple[int, ...]:
        check_order(self.first, self.last)
        return tuple(range(self.first, self.last + 1, self.step))


Targets = Annotated[Several[Year], BeforeValidator(_expanded)]


class ModelEntry(Settings):
    id: Text
    revision: Text | None = None
    name: Text | None = None
    kind: AnyCase[Kind] | None = None
    # A glob of hub branches; a folder's `id` may be a glob too. Every `every`-th match is kept.
    branches: Text | None = None
    every: Count = 1
    series: Text | None = None
    stage: Text | None = None
    cutoff: Month | None = None
    # The folder of a saved weight update or PEFT adapter to apply to the model.
    update: Text | None = None
    # The hub id or folder of a tokenizer, for a checkpoint that was saved without one.
    tokenizer: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return given if isinstance(given, dict | ModelEntry) else {"id": given}

    def __str__(self) -> str:
        located = "@".join(filter(None, (self.id, self.revision or self.branches)))
        return self.name or "+".join(filter(None, (located, self.update)))


class AcySettings(Settings):
    frame: YearTemplate = AcyProbe.frame
    past: VerbList = AcyProbe.past
    non_past: VerbList = AcyProbe.non_past
    first: Year = AcyProbe.first
    last: Year = AcyProbe.last
    hold_years: Annotated[int, Field(ge=1, le=100)] = AcyProbe.hold_years
    min_verb_mass: Annotated[float, Field(ge=0, lt=1)] = AcyProbe.min_verb_mass
    request: PromptText = AcyProbe.request

    @model_validator(mode="after")
    def _can_cross(self) -> Self:
        check_order(self.first, self.last)
        if self.probe().steps == 1:
            raise ValueError("a scan of one year cannot cross")
        if both := set(self.past) & set(self.non_past):
            raise ValueError(f"{min(both)!r} is both past and non-past")
        return self

    def longest(
        self, formatter: "ChatFormatter", system: str | None, framing: str = DEFAULT_FRAMING
    ) -> int:
        """The length in tokens of the longest prompt that the tense probe sends."""
        probe = self.probe()
        sentence = with_month(self.frame, self.last, 9) + max(probe.endings, key=len)
        opening = formatter.framed(system, probe.framing(framing))
        return len(formatter.encode([opening.then(sentence)])[0])

    def check_reach(self, targets: Iterable[int]) -> None:
        if missed := [year for year in targets if not self.first < year <= self.last]:
            raise ValueError(
                f"the ACY could never match the target {missed[0]}: it is scanned for from "
                f"{self.first + 1} to {self.last}; widen acy.first and acy.last"
            )

    def probe(self) -> AcyProbe:
        return AcyProbe(**dict(self))


class ScanSettings(AcySettings):
    """Tense-probe settings whose sentence may also name a month; not for training experiments."""

    frame: FrameTemplate = AcyProbe.frame


class DcySettings(Settings):
    questions: Several[PromptText] = DcyProbe.questions
    continuations: Several[PromptText] = DcyProbe.continuations
    max_tokens: Annotated[int, Field(ge=1, le=1024)] | None = DcyProbe.max_tokens

    def probe(self) -> DcyProbe:
        return DcyProbe(**dict(self))


class WandbSettings(Settings):
    project: Text
    entity: Text | None = None
    name: Text | None = None


class Config(Settings):
    experiment: str
    models: Several[ModelEntry]
    device: AnyCase[Annotated[str, AfterValidator(_is_device)]] = "auto"
    dtype: AnyCase[Literal["float32", "bfloat16", "auto"]] = "auto"
    backend: AnyCase[Annotated[str, one_of(BACKENDS)]] = "torch"
    # In a config file, this key is named after the backend, as in `vllm_options`.
    backend_options: BackendOptions = {}
    base_separator: AnyCase[Annotated[str, one_of(SEPARATORS)]] = "newline"
    workers: Count | None = None
    gpus_per_worker: Count | None = None
    batch_tokens: Count | None = None
    disk_budget_gib: Positive = 200
    # The default tokenizer, for models that have none and name none.
    tokenizer: Text | None = None
    trust_remote_code: bool = False
    wandb: WandbSettings | None = None

    @property
    def gpu(self) -> int | None:
        """The N of `cuda:N`."""
        return int(self.device[5:]) if ":" in self.device else None

    @model_validator(mode="before")
    @classmethod
    def _take_backend_options(cls, given: Any) -> Any:
        for name in BACKENDS if isinstance(given, dict) else ():
            if f"{name}_options" in given:
                options = (given := dict(given)).pop(f"{name}_options")
                if options and str(given.get("backend")).lower() != name:
                    raise ValueError(f"{name}_options needs `backend: {name}`")
                given["backend_options"] = options
        return given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        BACKENDS[self.backend].check_options(self.backend_options)
        takes_one = {self.workers, self.gpus_per_worker} <= {None, 1} and self.backend == "torch"
        if self.gpu is not None and not takes_one:
            raise ValueError(f"{self.device} is for one torch worker: use CUDA_VISIBLE_DEVICES")
        if self.models:
            _some_and_distinct(tuple(map(str, self.models)))
        return self
