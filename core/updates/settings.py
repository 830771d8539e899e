"""Hyperparameters of the update methods. No heavy imports, so that configs validate quickly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from whatyear.core.errors import require_positive
from whatyear.core.probes.reasoning import Problem, ReasoningWording
from whatyear.core.prompts import Prompt
from whatyear.core.protocol import AcyProbe, DcyProbe

# A key covariance is estimated from this many tokens per dimension of the MLP's hidden layer.
TOKENS_PER_KEY_DIMENSION = 10
# Records a step's losses, by name.
Log = Callable[[int, Mapping[str, float]], None]


class Wordings(NamedTuple):
    """One data split's prompts: tense probes, year questions, system prompts and date problems."""

    frames: list[AcyProbe]
    asking: DcyProbe
    systems: list[str]
    reasoning: ReasoningWording


class TuningText(NamedTuple):
    """Templates for fine-tuning examples; configs/prompts/tuning.yaml describes each field."""

    times: Mapping[str, Sequence[str]]
    shares: Mapping[str, float]
    requests: Sequence[str]
    forms: Sequence[str]
    form_requests: Sequence[str]
    joiners: Sequence[str]
    matters: Sequence[str]
    things: Sequence[str]
    subjects: Sequence[str]
    timeless: Sequence[str]
    instructions: Sequence[str]
    distractors: Sequence[str]
    date_lines: Sequence[str]
    date_formats: Sequence[str]
    small_talk: Sequence[Sequence[str]]


class TrainingData(NamedTuple):
    training: Wordings
    development: Wordings
    # Templates and topics for the KL-reference texts, from configs/prompts/anchors.yaml.
    seeds: Mapping[str, Sequence[Any]]
    text: TuningText
    # The user's own conversations, on which a KL loss keeps the model close to the original.
    chats: Sequence[Prompt] = ()


def is_held_out(problem: Problem, year: int) -> bool:
    """Whether a problem is test-only: its age or count of years ago is a multiple of 3."""
    count = {"age": year - problem.operand, "years ago": -problem.operand}.get(problem.kind)
    return count is not None and count % 3 == 0


@dataclass(frozen=True)
class Tuning:
    # An upper limit: training stops early once the development split is answered correctly.
    steps: int
    rate: float = 7e-4
    rank: int = 16
    # The weight of the KL loss against the original model, on text where the year is irrelevant.
    preservation: float = 6.0
    # A limit on held-out KL in nats per token, roughly the relative rise in perplexity. Above it
    # the KL weight is raised, and far above it the learning rate is halved.
    drift_limit: float = 0.012
    # The margin, in nats, by which the tense loss wants the right tense to lead.
    lead: float = 3.0
    # The weights of the losses. `answer` is on direct questions about the year, `date` on the
    # dates within other replies, `wording` on the rest of those replies, and `mention` on a year
    # that follows its verb.
    tense_weight: float = 1.0
    answer_weight: float = 4.0
    date_weight: float = 3.0
    wording_weight: float = 0.5
    mention_weight: float = 0.5
    # Examples per step: dated replies distilled from the original model, and forms to fill in.
    replies: int = 4
    forms: int = 2
    # Use bf16 matmuls on a CPU; by default, if it has AVX-512 BF16. A GPU always uses bf16.
    bfloat16: bool | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        weights = (f"{loss}_weight" for loss in ("tense", "answer", "date", "wording", "mention"))
        require_positive(self, "seed", "preservation", "lead", "replies", "forms", *weights)

    def loss_weights(self) -> dict[str, float]:
        return {
            "tense": self.tense_weight,
            "margin": self.tense_weight,
            "answer": self.answer_weight,
            "date": self.date_weight,
            "wording": self.wording_weight,
            "mention": self.mention_weight,
        }


@dataclass(frozen=True)
class AdapterTuning(Tuning):
    steps: int = 320
    preservation: float = 8.0
    lead: float = 2.0


@dataclass(frozen=True)
class ClockTuning(Tuning):
    steps: int = 240
    forms: int = 6


@dataclass(frozen=True)
class Editing:
    # The fractions of the model's depth that are tried, unless `layers` is given.
    depths: ClassVar[tuple[float, ...]] = (0.1, 0.2, 0.35, 0.5, 0.65)

    # The layers to edit. If None, they are chosen by trial edits to other target years.
    layers: tuple[int, ...] | None = None
    steps: int = 20
    # The learning rate, relative to the edited vector's root mean square, so that it suits any
    # model.
    rate: float = 0.2
    kl: float = 0.0625
    decay: float = 0.5
    clamp: float = 4.0
    # MEMIT's `mom2_update_weight`: the weight of the key covariance against the new keys. 0 inserts
    # the keys exactly, as ROME does.
    stiffness: float = 0.0

    def __post_init__(self) -> None:
        require_positive(self, "kl", "decay", "stiffness", "protection")
        if self.layers is not None and (not self.layers or min(self.layers) < 0):
            raise ValueError("layers must list at least one layer, counted from 0")

    def span(self, depth: int) -> int:
        """How many layers to edit in a model with `depth` layers."""
        return 1


@dataclass(frozen=True)
class SubjectEditing(Editing):
    """ROME."""

    # Whether to edit at each prompt that asks the year, instead of only at "The current year".
    each_prompt: bool = False


@dataclass(frozen=True)
class MassEditing(Editing):
    """MEMIT, with its paper's hyperparameters."""

    depths: ClassVar[tuple[float, ...]] = (0.05, 0.15, 0.3, 0.45)

    clamp: float = 0.75
    stiffness: float = 15_000.0
    # The weight of the unedited years' keys, whose outputs the edit should preserve.
    protection: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.stiffness:
            raise ValueError("stiffness must be positive")

    def span(self, depth: int) -> int:
        return max(1, min(5, depth // 4))


@dataclass(frozen=True)
class ProtectedEditing(MassEditing):
    """MEMIT that preserves the unedited years, to which an edit spreads as their keys are alike."""

    stiffness: float = 300.0
    protection: float = 1.0


@dataclass(frozen=True)
class Sft:
    """The defaults are the paper's."""

    batch: int = 192
    micro_batch: int = 4
    rate: float = 5e-5
    epochs: float = 1.0
    max_tokens: int = 1024
    # None for full fine-tuning.
    lora_rank: int | None = None
    examples: int | None = None
    # The year that the fine-tuning data treats as the present.
    data_year: int = 2024
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "seed")
        if self.batch % self.micro_batch:
            raise ValueError("micro_batch must divide batch")
