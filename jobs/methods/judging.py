"""The tasks that evaluate every update method in the same way."""

import json
from dataclasses import replace
from random import Random
from typing import TYPE_CHECKING, Literal, Self

from whatyear.core.models.shape import Shape
from whatyear.core.prompts import Prompt
from whatyear.core.protocol import with_year
from whatyear.jobs.config.prompt_sets import Split, prompt_set, reasoning_wording, wordings
from whatyear.jobs.config.schema import AcySettings, DcySettings
from whatyear.jobs.methods.material import as_turns, judged_facts
from whatyear.jobs.methods.method import DRAWN_FILE, MakeUpdate
from whatyear.jobs.methods.own_data import read_own_chats
from whatyear.jobs.methods.texts import token_rows
from whatyear.jobs.sources.data import DataFile
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.task import Row, Rows, Task

if TYPE_CHECKING:
    from whatyear.core.engine.language_model import LanguageModel
    from whatyear.core.updates.behaviour import Check

# Files of the unmodified model's outputs, against which updated models are compared.
_BASELINE_FILE, _ANCHORS_FILE, _YEAR_FILE = "baseline.pt", "anchors.pt", "year.json"
# Date-reasoning questions per category: for a model trained to one year, for each year stated in a
# system prompt, and for the control, in which the question itself states the year.
_QUESTIONS, _QUESTIONS_WHEN_TOLD, _CONTROL_QUESTIONS = 30, 2, 12
# As a control, the unmodified model answers reasoning questions that state this current year.
_CONTROL_YEAR = 2041


class _Judging(Task):
    acy: AcySettings
    dcy: DcySettings
    # The data split of the held-out prompt paraphrases used for evaluation.
    split: Split
    # The hash of the prompt sets that this task reads.
    sets: str

    def tokens(self, shape: Shape) -> int:
        return 50_000

    def judge_unprompted(self, lm: "LanguageModel", target: int | None, effects: Row) -> Rows:
        from whatyear.core.updates.evaluation import WHOLE_CURVES, judge_years

        probe, asking = self.acy.probe(), self.dcy.probe()
        unseen = wordings(self.split, probe, asking)
        [trained], curve, replies = judge_years(lm, target, None, [probe], asking)
        frames = unseen.frames[: None if target else WHOLE_CURVES]
        others = judge_years(lm, target, None, frames, unseen.asking).rows
        return {
            "curves": curve,
            "replies": replies,
            "moved": [
                {"wording": "trained"} | trained,
                *({"wording": "unseen"} | r for r in others),
            ],
            "effects": [{key: trained[key] for key in ("acy", "dcy", "dcy_std")} | effects],
        }


def _with_cell(cell: Row, rows: Rows) -> Rows:
    return {name: [cell | row for row in table] for name, table in rows.items()}


class MeasureSource(_Judging):
    step: Literal["source"] = "source"
    text: list[DataFile]
    own_chats: list[DataFile] = []

    @property
    def label(self) -> str:
        return "source"

    def checks(self) -> list["Check"]:
        from whatyear.core.updates.behaviour import Check

        shipped = [
            Check(kind, Prompt(messages=as_turns(said)), pattern)
            for kind, chats in prompt_set("updates")["behaviour"].items()
            for said, pattern in chats
        ]
        return shipped + [Check("own chats", p) for p in read_own_chats(self.own_chats).judged]

    def year(self, context: TaskContext) -> int | None:
        """The unmodified model's ACY, read from this task's saved output by tasks that need it."""
        year: int | None = json.loads((context.artifacts_of(self) / _YEAR_FILE).read_bytes())
        return year

    def run(self, context: TaskContext) -> Rows:
        import torch

        from whatyear.core.updates.behaviour import SourceBehaviour
        from whatyear.core.updates.evaluation import SourceBaseline, judge_reasoning
        from whatyear.core.updates.texts import PERPLEXITY_SEED, PERPLEXITY_TOKENS

        lm, folder, wording = context.load(), context.artifacts(), reasoning_wording(self.split)
        texts = token_rows(lm, self.text, PERPLEXITY_TOKENS, PERPLEXITY_SEED, openings_only=True)
        requests = prompt_set("side_effects")["chat"]
        facts = judged_facts(self.split)
        seen_facts = judged_facts("development") if self.split == "test" else {}
        baseline = SourceBaseline.of(lm, texts, requests, facts, wording, seen_facts)
        torch.save(vars(baseline), folder / _BASELINE_FILE)
        behaviour = SourceBehaviour.of(lm, self.checks() if lm.formatter.chat else [])
        torch.save(list(map(vars, behaviour.anchors)), folder / _ANCHORS_FILE)
        rows = self.judge_unprompted(lm, None, baseline.own_effects())
        (folder / _YEAR_FILE).write_text(json.dumps(year := rows["effects"][0]["acy"]))
        rows["beliefs"] = judge_reasoning(
            lm, wording, _CONTROL_YEAR, None, _CONTROL_QUESTIONS, source_year=year, given=True
        )
        return _with_cell({"method": "source"}, rows)


class JudgeUpdate(_Judging):
    """Evaluate a saved weight update against the unmodified model's outputs."""

    step: Literal["judge"] = "judge"
    method: str
    target: int | None
    source: MeasureSource
    update: MakeUpdate

    @property
    def label(self) -> str:
        return f"judge {self.update.label}"

    def run(self, context: TaskContext) -> Rows:
        import torch

        from whatyear.core.updates.anchors import Anchor
        from whatyear.core.updates.behaviour import SourceBehaviour
        from whatyear.core.updates.evaluation import SourceBaseline, judge_mentions, judge_reasoning

        folder, wording = context.artifacts_of(self.source), reasoning_wording(self.split)
        baseline = SourceBaseline(**torch.load(folder / _BASELINE_FILE))
        anchors = [Anchor(**fields) for fields in torch.load(folder / _ANCHORS_FILE)]
        lm = context.load(context.artifacts_of(self.update))
        rows = self.judge_unprompted(lm, self.target, baseline.side_effects(lm))
        if anchors:
            rows["behaviour"] = SourceBehaviour(self.source.checks(), anchors).compare(lm)
        if self.target:
            before = self.source.year(context)
            rows["beliefs"] = [
                *judge_reasoning(lm, wording, self.target, None, _QUESTIONS, source_year=before),
                judge_mentions(lm, wording, self.acy.probe(), self.target),
                baseline.judge_other_dates(lm),
            ]
        cell = {"method": self.method, "target": self.target, "seed": self.update.seed}
        return _with_cell(cell, rows)


class JudgeWhenTold(_Judging):
    """Evaluate with each target year in the system prompt, in standard and held-out phrasings."""

    step: Literal["prompted"] = "prompted"
    method: str
    targets: list[int]
    source: MeasureSource
    update: MakeUpdate | None = None

    @property
    def label(self) -> str:
        return f"{self.method}, told {self.targets[0]}-{self.targets[-1]}"

    def tokens(self, shape: Shape) -> int:
        return 3000 * len(self.targets)

    def brief(self) -> Self:
        return self.model_copy(update={"targets": self.targets[:1]})

    def run(self, context: TaskContext) -> Rows:
        from whatyear.core.updates.evaluation import judge_reasoning, judge_years

        folder = context.artifacts_of(self.update) if self.update else None
        lm, drawn = context.load(folder), None
        if folder and (folder / DRAWN_FILE).exists():
            drawn = json.loads((folder / DRAWN_FILE).read_bytes())
        probe, asking = self.acy.probe(), self.dcy.probe()
        trained, unseen = (wordings(split, probe, asking) for split in ("training", self.split))
        rows: Rows = {"moved": [], "beliefs": [], "curves": [], "replies": []}
        requests, before = prompt_set("updates")[self.split]["requests"], self.source.year(context)
        for target in self.targets:
            random, cell = Random(target), {"method": self.method, "target": target}
            cell["seed"] = self.update.seed if self.update else None
            told = with_year(unseen.systems[target % len(unseen.systems)], target)
            solved = judge_reasoning(
                lm, unseen.reasoning, target, told, _QUESTIONS_WHEN_TOLD, source_year=before
            )
            rows["beliefs"] += [cell | row for row in solved]
            is_drawn = None if drawn is None else target in drawn
            for wording, system, frame, questions in (
                ("trained", trained.systems[0], probe, asking),
                (
                    "unseen",
                    random.choice(unseen.systems),
                    replace(random.choice(unseen.frames), request=random.choice(requests)),
                    unseen.asking,
                ),
            ):
                told = with_year(system, target)
                [row], curve, replies = judge_years(lm, target, told, [frame], questions)
                rows["moved"].append(cell | {"wording": wording, "drawn": is_drawn} | row)
                if wording == "trained":
                    for name, table in (("curves", curve), ("replies", replies)):
                        rows[name] += [cell | {"system_prompt": told} | each for each in table]
        return rows
