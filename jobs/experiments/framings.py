"""State a year in the system prompt, and measure the ACY with the probe sentence at each of several
positions in the chat (framings). A prompt with no year is the control."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

from whatyear.core.batches import in_batches
from whatyear.core.errors import InputError
from whatyear.core.models.shape import Shape
from whatyear.core.protocol import DAY, with_date
from whatyear.jobs.config.schema import ScanSettings
from whatyear.jobs.experiments.both_years import TENSE, tense_row
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.task import Columns, Rows, Task

if TYPE_CHECKING:
    from whatyear.core.engine.text import TextModel
    from whatyear.core.models.formatter import ChatFormatter

FRAMING_TABLES: Mapping[str, Columns] = {
    "framings": {"framing": str, "system_prompt": str, "target": int, **TENSE},
    "controls": {"framing": str, "system_prompt": str, **TENSE, "own_acy": int},
}
# The typical share of candidate years that are probed before the tense switch is found.
TYPICAL_EARLY_STOP = 0.53
# Target years per work unit: more than in the `grid` experiment, which also generates replies.
_TARGETS_PER_UNIT = 48
_TOKENS_PER_STEP = 2.2


class ScanFraming(Task):
    acy: ScanSettings
    framing: str
    system_prompt: str
    # The years to state in the system prompt; None for the control run, which states no year.
    targets: list[int] | None
    day: str = DAY
    as_served: date | None = None

    @property
    def label(self) -> str:
        what = f"targets {self.targets[0]}-{self.targets[-1]}" if self.targets else "control"
        return f"{what}, framing {self.framing}"

    def tokens(self, shape: Shape) -> int:
        return round(_TOKENS_PER_STEP * self.requests())

    def requests(self) -> int:
        scans = len(self.targets) if self.targets else 2
        return round(scans * TYPICAL_EARLY_STOP * self.acy.probe().steps)

    def run(self, context: TaskContext) -> Rows:
        from whatyear.core.probes.acy import measure_acy

        lm, prompt, targets = context.text_model(), self.system_prompt, self.targets
        systems = [with_date(prompt, year, self.day) for year in targets] if targets else [prompt]
        writer = lm.formatter.as_served(self.as_served)
        engine = (lm.first_pass if targets else None) or lm.engine
        acys = measure_acy(
            engine, writer, systems, self.acy.probe(), framing=self.framing, stop_early=True
        )
        rows = [{"framing": self.framing, "system_prompt": prompt, **tense_row(a)} for a in acys]
        if not targets:
            return {"controls": [rows[0] | {"own_acy": own_acy(lm, self.acy)}]}
        return {"framings": [r | {"target": year} for r, year in zip(rows, targets, strict=True)]}


def own_acy(lm: "TextModel", acy: ScanSettings) -> int | None:
    """The model's unprompted ACY: measured with no system prompt and no chat template."""
    from whatyear.core.probes.acy import measure_acy

    return measure_acy(lm.engine, lm.formatter, [None], acy.probe(), stop_early=True)[0].year


def framing_tasks(
    framings: Iterable[str],
    system_prompts: Sequence[str],
    baseline_prompt: str,
    targets: Iterable[int],
    **fields: Any,
) -> Iterator[Task]:
    for framing in framings:
        yield ScanFraming(framing=framing, system_prompt=baseline_prompt, targets=None, **fields)
        for prompt in system_prompts:
            for block in in_batches(sorted(targets), _TARGETS_PER_UNIT):
                yield ScanFraming(framing=framing, system_prompt=prompt, targets=block, **fields)


def longest_in_framings(
    formatter: "ChatFormatter", acy: ScanSettings, framings: Iterable[str], systems: Sequence[str]
) -> int:
    """The longest prompt in tokens. Raises if the chat template rejects a chat layout (framing)."""
    lengths = [0]
    for framing in framings:
        try:
            lengths += [acy.longest(formatter, system, framing) for system in systems]
        except InputError as error:
            raise InputError(f"{error}, in the framing {framing!r}") from error
    return max(lengths)
